rlbits_library(rlbits_test_rig SOURCES rig.cpp PUBLIC rlbits_kernels GTest::gtest)

rlbits_test(kernels_test
  SOURCES
    attention_test.cpp
    control_test.cpp
    experts_test.cpp family_operations_test.cpp
    formats_test.cpp
    four_bit_test.cpp
    grouped_gemm_test.cpp
    matmul_test.cpp
    optimizer_test.cpp
    physics_test.cpp
    quantize_test.cpp
    row_operations_test.cpp
    softmax_test.cpp
    widened_mx_test.cpp
  PRIVATE rlbits_test_rig nlohmann_json::nlohmann_json)
