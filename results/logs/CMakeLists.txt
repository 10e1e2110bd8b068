find_package(ZLIB REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)

# The logs of other programs. The command worker links this, and so never SQLite.
rlbits_library(rlbits_logs
  SOURCES event_files.cpp follower.cpp forms.cpp lines.cpp log.cpp names.cpp precision.cpp reader.cpp scan.cpp
          spool.cpp stacks.cpp step_times.cpp steps.cpp stream.cpp
          forms/areal.cpp forms/csv.cpp forms/csv_cells.cpp forms/csv_header.cpp forms/csv_runs.cpp forms/json_lines.cpp
          forms/megatron.cpp forms/nemo_rl.cpp forms/openrlhf.cpp forms/playground.cpp forms/prime_rl.cpp
          forms/rsl_rl.cpp forms/sb3.cpp forms/shapes.cpp forms/skyrl.cpp forms/slime.cpp
          forms/torchtitan.cpp forms/torchtitan_rl.cpp forms/trainer.cpp forms/trainer_state.cpp forms/verl.cpp
  PUBLIC rlbits_events
  PRIVATE Boost::headers ZLIB::ZLIB fmt::fmt)

if(PROTOZERO_INCLUDE_DIR)
  target_sources(rlbits_logs PRIVATE forms/tensorboard.cpp)
  target_include_directories(rlbits_logs SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
else()
  message(NOTICE "TensorBoard event files can't be read without protozero (libprotozero-dev).")
  target_sources(rlbits_logs PRIVATE forms/no_tensorboard.cpp)
endif()
