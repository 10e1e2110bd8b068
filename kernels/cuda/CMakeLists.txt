rlbits_library(rlbits_cuda
  SOURCES
    attention/attention.cpp
    attention/decode_attention.cu
    attention/flash_attention.cu
    backend.cpp
    experts/family_operations.cu
    experts/grouped_matmul.cpp
    experts/quantize_experts.cu
    experts/routing.cu
    experts/sorted_rows.cu
    experts/spread_rows.cu
    gemm/cublas_plan.cpp
    gemm/four_bit_matmul.cpp
    gemm/matmul.cpp
    gemm/grouped_gemm_emulated.cu
    gemm/groupwise_matmul.cpp
    gemm/groupwise_passes.cu
    gemm/persistent/plain_gemm_sm90.cu
    gemm/persistent/swiglu_gemm_sm90.cu
    gemm/skinny_matmul_sm90.cu
    gemm/skinny_widening_sm90.cu
    gemm/tma_descriptor.cpp
    gemm/tuner.cpp
    gemm/tuning_cache.cpp
    gemm/wide/matmul_sm90.cu
    ops/control.cu
    ops/norm.cu
    ops/nucleus.cu
    ops/optimizer.cu
    ops/physics.cu
    ops/rope.cu
    ops/rows.cu
    ops/softmax.cu
    ops/swiglu.cu
    quantize/convert.cu
    quantize/four_bit_quantize.cu
    quantize/groupwise_quantize.cu
    quantize/quantize.cu
    quantize/scaling.cu
    quantize/widen.cu
    runtime/nvml.cpp
  PRIVATE rlbits_formats fmt::fmt CUDA::cudart CUDA::cublasLt ${CMAKE_DL_LIBS})
target_compile_options(rlbits_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${RLBITS_CUDA_FLAGS}>")
list(JOIN RLBITS_BUILT_ARCHITECTURES " " built_for)
target_compile_definitions(rlbits_cuda PRIVATE RLBITS_ARCHITECTURES="${built_for}")

# cuDNN may come with the toolkit, from the system, or from a PyTorch installation named by CUDNN_ROOT.
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_ROOT} ENV CUDNN_ROOT PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS "${CUDAToolkit_LIBRARY_DIR}" ${CUDNN_ROOT} ENV CUDNN_ROOT
             PATH_SUFFIXES lib lib64)
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS "${RLBITS_DEPS}/cudnn-frontend/include")
if(CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY AND CUDNN_FRONTEND_INCLUDE_DIR)
  target_sources(rlbits_cuda PRIVATE attention/cudnn_attention.cpp)
  # The front end is large and brings its own copy of a JSON library, so it is compiled alone and without that.
  set_source_files_properties(attention/cudnn_attention.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS CUDNN_FRONTEND_SKIP_JSON_LIB COMPILE_OPTIONS -O1)
  target_include_directories(rlbits_cuda SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}" "${CUDNN_FRONTEND_INCLUDE_DIR}")
  target_link_libraries(rlbits_cuda PRIVATE "${CUDNN_LIBRARY}" CUDA::nvrtc)
else()
  message(NOTICE "Without cuDNN, BF16 training attention is slow: install cuDNN 9 or set CUDNN_ROOT, and run scripts/setup")
  target_sources(rlbits_cuda PRIVATE attention/no_cudnn.cpp)
endif()
