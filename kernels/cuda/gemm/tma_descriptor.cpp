#include "kernels/cuda/gemm/tma_descriptor.hpp"

#include <array>
#include <string_view>

namespace rlbits::kernels::cuda {
namespace {

int64_t stored_rows(const Operand& operand) { return operand.transposed ? operand.cols : operand.rows; }

}  // namespace

bool has_hopper_kernels(const Context& context) {
  return context.capability == 90 && std::string_view(RLBITS_ARCHITECTURES).find("90a") != std::string_view::npos;
}

CUtensorMap tma_descriptor(const Operand& operand, const TmaLayout& layout) {
  static const auto encode = [] {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault),
          "finding the driver's tensor maps");
#else
    check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault),
          "finding the driver's tensor maps");
#endif
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  const auto wide = [](int64_t value) { return static_cast<cuuint64_t>(value); };
  const auto small = [](int64_t value) { return static_cast<cuuint32_t>(value); };
  const int64_t row_bytes = operand.bytes() / stored_rows(operand);
  const int64_t size = layout.floats ? sizeof(float) : 1;
  const std::array sizes{wide(row_bytes / size), wide(layout.rows), wide(layout.halves), wide(layout.groups)};
  const std::array strides{wide(row_bytes), wide(layout.half_stride * row_bytes), wide(layout.group_bytes)};
  const std::array box{small(kStepBytes / size), small(layout.box_rows), small(layout.halves),
                       small(layout.box_groups)};
  const std::array<cuuint32_t, 4> every{1, 1, 1, 1};
  CUtensorMap map;
  if (encode(&map, layout.floats ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT8, 4, operand.data,
             sizes.data(), strides.data(), box.data(), every.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    throw CudaError("the driver refused a tensor map");
  }
  return map;
}

CUtensorMap tma_descriptor(const Operand& operand, int64_t box_rows) {
  const int64_t rows = stored_rows(operand);
  return tma_descriptor(operand,
                        {.rows = rows, .box_rows = box_rows, .half_stride = rows, .group_bytes = operand.bytes()});
}

}  // namespace rlbits::kernels::cuda
