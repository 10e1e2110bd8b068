find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

rlbits_test(results_test
  SOURCES collect_test.cpp compare_test.cpp database_test.cpp events_test.cpp query_test.cpp run_folder_test.cpp
          quality_test.cpp samples.cpp simulation_test.cpp statistics_test.cpp verdict_test.cpp
          learning_troubles_test.cpp mixed_simulation_test.cpp planted_logs.cpp troubles_test.cpp
          history_test.cpp import_csv_test.cpp import_forms_test.cpp import_verdict_test.cpp regress_test.cpp
          lanes_test.cpp one_run_test.cpp
  PRIVATE rlbits_import SQLite3::SQLite3 Threads::Threads ZLIB::ZLIB fmt::fmt)
# The simulations draw millions of steps.
set_source_files_properties(planted_logs.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>
  SKIP_UNITY_BUILD_INCLUSION ON)

rlbits_test(logs_test SOURCES log_samples_test.cpp log_stream_test.cpp PRIVATE rlbits_logs fmt::fmt)
target_compile_definitions(logs_test PRIVATE RLBITS_READS_EVENT_FILES=$<BOOL:${PROTOZERO_INCLUDE_DIR}>)

# Times collect, status and compare on many runs. Built on request.
rlbits_program(results_bench SOURCES store_bench.cpp PRIVATE rlbits_results rlbits_test_support fmt::fmt)
target_compile_definitions(results_bench PRIVATE RLBITS_PROGRAM="$<TARGET_FILE:rlbits>")
add_dependencies(results_bench rlbits)
set_target_properties(results_bench PROPERTIES EXCLUDE_FROM_ALL ON)
