// cuBLAS is column-major, so it computes the result's transpose, from `b` and then `a`.

#include "backends/cuda/products.h"

#include <algorithm>

#include "backends/cuda/factors.h"
#include "backends/gpu/work_log.h"
#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::cuda {
namespace {

/// What NVIDIA recommends for Hopper and later.
constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20;
constexpr size_t kMostPlans = 4096;

int blas_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kBlasFloat16 : kBlasBFloat16;
  return dtype == DType::Float64 ? kBlasFloat64 : kBlasFloat32;
}

int compute_type(const gpu::Gemm& gemm) {
  if (gemm.dtype == DType::Float64) return kBlasCompute64;
  return gemm.dtype == DType::Float32 && gemm.allows_tf32 ? kBlasComputeTf32 : kBlasCompute32;
}

/// More than 16 bytes makes no kernel faster, and would make the choice depend on the allocator.
uint32_t alignment_of(const gpu::Gemm::Matrix& matrix) {
  return uint32_t{1} << std::countr_zero(matrix.address | 16);
}

template <typename T>
void set(decltype(CublasApi::cublasLtMatmulDescSetAttribute) setter, const Owned& descriptor,
         int attribute, T value) {
  cublas().check(setter(descriptor.get(), attribute, &value, sizeof(value)),
                 "describing a product");
}

Owned describe(const gpu::Gemm::Matrix& matrix, DType dtype, int64_t batch, int64_t rows,
               int64_t columns) {
  const CublasApi& api = cublas();
  Handle made = nullptr;
  if (matrix.transposed) std::swap(rows, columns);
  PLAIT_CALL(api, cublasLtMatrixLayoutCreate, &made, blas_type(dtype), columns, rows,
             matrix.leading);
  Owned layout(made, api.cublasLtMatrixLayoutDestroy);
  if (batch > 1) {
    set(api.cublasLtMatrixLayoutSetAttribute, layout, kBlasBatch, static_cast<int32_t>(batch));
    set(api.cublasLtMatrixLayoutSetAttribute, layout, kBlasBatchStride, matrix.batch_stride);
  }
  return layout;
}

}  // namespace

Products::Plan Products::make_plan(const gpu::Gemm& gemm) const {
  const CublasApi& api = cublas();
  Handle made = nullptr;
  PLAIT_CALL(api, cublasLtMatmulDescCreate, &made, compute_type(gemm),
             gemm.dtype == DType::Float64 ? kBlasFloat64 : kBlasFloat32);
  Plan plan{Owned(made, api.cublasLtMatmulDescDestroy),
            {describe(gemm.b, gemm.dtype, gemm.batch, gemm.k, gemm.n),
             describe(gemm.a, gemm.dtype, gemm.batch, gemm.m, gemm.k),
             describe(gemm.c, gemm.result_dtype, gemm.batch, gemm.m, gemm.n)}};
  const auto of_product = api.cublasLtMatmulDescSetAttribute;
  set(of_product, plan.product, kBlasTransposeA,
      gemm.b.transposed ? kBlasTransposed : kBlasAsStored);
  set(of_product, plan.product, kBlasTransposeB,
      gemm.a.transposed ? kBlasTransposed : kBlasAsStored);
  if (gemm.bias != 0) {
    set(of_product, plan.product, kBlasEpilogue, kBlasAddsBias);
    set(of_product, plan.product, kBlasBias, gemm.bias);
  }

  PLAIT_CALL(api, cublasLtMatmulPreferenceCreate, &made);
  const Owned wishes(made, api.cublasLtMatmulPreferenceDestroy);
  const auto wish = api.cublasLtMatmulPreferenceSetAttribute;
  set(wish, wishes, kBlasMostWorkspace, kMostWorkspaceBytes);
  // Other ways to add up the parts of a long sum round them to the result's dtype.
  if (is_half(gemm.result_dtype)) set(wish, wishes, kBlasReductions, kBlasWideSums);
  set(wish, wishes, kBlasAlignmentOfA, alignment_of(gemm.b));
  set(wish, wishes, kBlasAlignmentOfB, alignment_of(gemm.a));
  set(wish, wishes, kBlasAlignmentOfC, alignment_of(gemm.c));
  set(wish, wishes, kBlasAlignmentOfD, alignment_of(gemm.c));
  const auto& [b, a, c] = plan.matrices;
  ProductMethod method{};
  int count = 0;
  const int status =
      api.cublasLtMatmulAlgoGetHeuristic(handle_, plan.product.get(), b.get(), a.get(), c.get(),
                                         c.get(), wishes.get(), 1, &method, &count);
  if (status != kBlasNotSupported) api.check(status, "choosing a product's algorithm");
  if (status == 0 && count > 0) plan.method = method;
  return plan;
}

bool Products::run(const gpu::Gemm& gemm, Handle stream, plugin::Services& services) {
  const CublasApi& api = cublas();
  if (handle_ == nullptr) {
    gpu::with_room(services, [&] {
      Handle made = nullptr;
      PLAIT_CALL(api, cublasLtCreate, &made);
      handle_ = made;
    });
  }
  Key key = {blas_type(gemm.dtype),
             blas_type(gemm.result_dtype),
             compute_type(gemm),
             gemm.batch,
             gemm.m,
             gemm.n,
             gemm.k,
             gemm.bias != 0 ? 1 : 0};
  auto* next = key.begin() + 8;
  for (const gpu::Gemm::Matrix* matrix : {&gemm.a, &gemm.b, &gemm.c}) {
    next = std::ranges::copy(std::array<int64_t, 4>{matrix->transposed ? 1 : 0, matrix->leading,
                                                    matrix->batch_stride, alignment_of(*matrix)},
                             next)
               .out;
  }
  auto known = plans_.find(key);
  if (known == plans_.end()) {
    if (plans_.size() == kMostPlans) plans_.clear();
    known = plans_.emplace(key, make_plan(gemm)).first;
  }
  const Plan& plan = known->second;
  int status = kBlasNotSupported;
  if (plan.method) {
    if (gemm.bias != 0) set(api.cublasLtMatmulDescSetAttribute, plan.product, kBlasBias, gemm.bias);
    const Factors factors(gemm.dtype, gemm.scale, gemm.accumulates ? 1 : 0);
    const auto& [b, a, c] = plan.matrices;
    void* result = as_buffer(gemm.c.address);
    status = api.cublasLtMatmul(
        handle_, plan.product.get(), factors.alpha(), as_buffer(gemm.b.address), b.get(),
        as_buffer(gemm.a.address), a.get(), factors.beta(), result, c.get(), result, c.get(),
        plan.method->algorithm, as_buffer(services.scratch(plan.method->workspace_bytes)),
        plan.method->workspace_bytes, stream);
    services.release_scratch(1);
  }
  if (status != kBlasNotSupported) {
    api.check(status, "cublasLtMatmul");
  } else if (gpu::logs_work()) {
    gpu::log_work("fallback", 0,
                  fmt::format("cuBLASLt cannot multiply {} of {}x{}x{} in {}{}", gemm.batch, gemm.m,
                              gemm.k, gemm.n, gemm.dtype, gemm.bias != 0 ? " with a bias" : ""));
  }
  return status == 0;
}

}  // namespace plait::cuda
