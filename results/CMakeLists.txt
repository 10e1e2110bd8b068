# The run folder's files. Workers link this, and so never SQLite.
rlbits_library(rlbits_events
  SOURCES events/codec.cpp events/json_file.cpp events/reader.cpp events/run_folder.cpp events/run_spec.cpp
          events/status.cpp events/writer.cpp
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt)

find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

# The database, the statistics and the verdicts.
rlbits_library(rlbits_results
  SOURCES compare/advice.cpp compare/common_steps.cpp compare/compare.cpp compare/comparison.cpp compare/curves.cpp
          compare/load.cpp compare/means.cpp compare/measurements.cpp compare/pairing.cpp compare/quality.cpp
          compare/reason.cpp compare/statistics.cpp compare/verdict.cpp
          compare/learning/collapse.cpp compare/learning/ends.cpp compare/learning/metrics.cpp
          compare/learning/seeds.cpp
          compare/speed/attribution.cpp compare/speed/floors.cpp compare/speed/lanes.cpp compare/speed/speedup.cpp
          compare/speed/tokens.cpp
          compare/words/details.cpp compare/words/headline.cpp compare/words/learning.cpp compare/words/phrases.cpp
          compare/words/lanes.cpp compare/words/warnings.cpp
          history/coverage.cpp history/figures.cpp history/history.cpp history/instances.cpp history/junit.cpp
          history/regress.cpp history/shift.cpp
          store/curate.cpp store/fold.cpp store/log_copies.cpp store/merge.cpp store/timings.cpp store/verdicts.cpp
          store/collect.cpp store/database.cpp store/journal.cpp store/listing.cpp store/query.cpp store/run_rows.cpp
          store/schema.cpp store/spans.cpp store/sqlite.cpp
          text.cpp
  PUBLIC rlbits_events
  PRIVATE rlbits_logs Boost::headers SQLite3::SQLite3 fmt::fmt "${UTF8PROC_LIBRARY}")
target_include_directories(rlbits_results SYSTEM PRIVATE "${UTF8PROC_INCLUDE_DIR}")

add_subdirectory(views)
add_subdirectory(logs)

# Other programs' logs into run folders and the database.
rlbits_library(rlbits_import
  SOURCES import/earlier.cpp import/import.cpp
  PUBLIC rlbits_logs rlbits_results
  PRIVATE fmt::fmt)
