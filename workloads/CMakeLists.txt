add_subdirectory(spec)

# Static where they can be, so that the worker also runs on nodes that lack them.
find_library(PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

rlbits_library(rlbits_workloads
  SOURCES
    bench/kernels.cpp
    bench/launches.cpp
    bench/operands.cpp
    control/actor.cpp
    control/agent.cpp
    control/context.cpp
    control/environments.cpp
    control/learner.cpp
    control/network.cpp
    control/phases.cpp
    control/physics_check.cpp
    control/ppo.cpp
    llm/activations.cpp
    llm/advantages.cpp
    llm/answer_task.cpp
    llm/backward.cpp
    llm/bucket_work.cpp
    llm/corpus_task.cpp
    llm/decoder.cpp
    llm/generator.cpp
    llm/grpo.cpp
    llm/handover.cpp
    llm/layout.cpp
    llm/naive_reshard.cpp
    llm/optimizer.cpp
    llm/packer.cpp
    llm/paged_cache.cpp
    llm/phases.cpp
    llm/policy.cpp
    llm/reshard_plan.cpp
    llm/reverse_task.cpp
    llm/rollout.cpp
    llm/rollout_weights.cpp
    llm/rope_table.cpp
    llm/sharding.cpp
    llm/single_phase.cpp
    llm/site_errors.cpp
    llm/sliced_weights.cpp
    llm/task.cpp
    llm/trainer.cpp
    llm/weights.cpp
    llm/windows.cpp
    matmul_log.cpp
    ranks/launcher.cpp
    ranks/merge.cpp
    ranks/ranks.cpp
    recorder.cpp
    text/answers.cpp
    text/byte_pairs.cpp
    text/chat.cpp
    text/pattern.cpp
    text/tokenizer.cpp
    workload.cpp
  PUBLIC rlbits_kernels rlbits_collectives rlbits_spec rlbits_events
  PRIVATE fmt::fmt "${PCRE2_LIBRARY}" "${UTF8PROC_LIBRARY}")
target_include_directories(rlbits_workloads SYSTEM PRIVATE "${PCRE2_INCLUDE_DIR}" "${UTF8PROC_INCLUDE_DIR}")

rlbits_program(rlbits-worker
  SOURCES worker/device.cpp worker/main.cpp worker/run.cpp worker/steps.cpp
  PRIVATE rlbits_workloads fmt::fmt)
