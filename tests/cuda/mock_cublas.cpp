// cuBLASLt as plain loops, by the definitions in its manual.

#include "mock.h"

using namespace mock;

namespace {

constexpr int kInvalidValue = 7;
constexpr size_t kWorkspaceBytes = 1024;

struct Product : Described {
  int compute = 0;
  int scale = 0;
};

/// Column-major.
struct Matrix : Described {
  int64_t at(int64_t batch, int64_t row, int64_t column, bool transposed) const {
    if (transposed) std::swap(row, column);
    return batch * get<int64_t>(kBlasBatchStride) + row + column * leading;
  }

  int type = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
};

int set(Handle descriptor, int attribute, const void* value, size_t bytes, size_t expected) {
  static_cast<Described*>(descriptor)->set(attribute, value, bytes);
  return bytes == expected ? 0 : kInvalidValue;
}

}  // namespace

extern "C" {

const char* cublasLtGetStatusString(int) { return "mock error"; }
int cublasLtCreate(Handle* library) { return *library = new char, planned_failure(__func__); }
int cublasLtMatmulDescCreate(Handle* made, int compute, int scale) {
  return *made = new Product{{}, compute, scale}, 0;
}
int cublasLtMatmulDescDestroy(Handle made) { return delete static_cast<Product*>(made), 0; }
int cublasLtMatmulDescSetAttribute(Handle product, int name, const void* value, size_t bytes) {
  return set(product, name, value, bytes, name == kBlasBias ? 8 : 4);
}
int cublasLtMatrixLayoutCreate(Handle* made, int type, int64_t rows, int64_t columns,
                               int64_t leading) {
  return *made = new Matrix{{}, type, rows, columns, leading}, leading < rows ? kInvalidValue : 0;
}
int cublasLtMatrixLayoutDestroy(Handle made) { return delete static_cast<Matrix*>(made), 0; }
int cublasLtMatrixLayoutSetAttribute(Handle matrix, int name, const void* value, size_t bytes) {
  return set(matrix, name, value, bytes, name == kBlasBatchStride ? 8 : 4);
}
int cublasLtMatmulPreferenceCreate(Handle* made) { return *made = new Described, 0; }
int cublasLtMatmulPreferenceDestroy(Handle made) { return delete static_cast<Described*>(made), 0; }
int cublasLtMatmulPreferenceSetAttribute(Handle wishes, int name, const void* value, size_t bytes) {
  return set(wishes, name, value, bytes, name == kBlasMostWorkspace ? 8 : 4);
}

// The "algorithm" is the alignments that it counts on.
int cublasLtMatmulAlgoGetHeuristic(Handle, Handle, Handle, Handle, Handle, Handle, Handle wishes,
                                   int, ProductMethod* method, int* count) {
  for (int i = 0; i < 3; ++i) {
    method->algorithm[i] = static_cast<Described*>(wishes)->get(kBlasAlignmentOfA + i, 0, 256);
  }
  method->workspace_bytes = kWorkspaceBytes;
  return *count = 1, planned_failure(__func__);
}

int cublasLtMatmul(Handle, Handle described, const void* alpha, const void* a, Handle a_layout,
                   const void* b, Handle b_layout, const void* beta, const void* c, Handle, void* d,
                   Handle d_layout, const uint64_t* alignments, void* workspace, size_t bytes,
                   Handle stream) {
  const Product product = *static_cast<Product*>(described);
  const Matrix left = *static_cast<Matrix*>(a_layout);
  const Matrix right = *static_cast<Matrix*>(b_layout);
  const Matrix result = *static_cast<Matrix*>(d_layout);
  const bool flips_a = product.get<int>(kBlasTransposeA) == kBlasTransposed;
  const bool flips_b = product.get<int>(kBlasTransposeB) == kBlasTransposed;
  const int64_t length = flips_a ? left.rows : left.columns;
  const bool is_wide = left.type == kBlasFloat64;
  const auto is_aligned = [](const void* p, uint64_t to) {
    return reinterpret_cast<uintptr_t>(p) % to == 0;
  };
  if ((flips_a ? left.columns : left.rows) != result.rows ||
      (flips_b ? right.rows : right.columns) != result.columns ||
      (flips_b ? right.columns : right.rows) != length || left.type != right.type ||
      (result.type != left.type && result.type != kBlasFloat32) ||
      is_wide != (product.compute == kBlasCompute64) ||
      is_wide != (product.scale == kBlasFloat64) || !is_aligned(a, alignments[0]) ||
      !is_aligned(b, alignments[1]) || !is_aligned(d, alignments[2]) ||
      !is_aligned(workspace, 256) || bytes < kWorkspaceBytes || c != d) {
    return kInvalidValue;
  }
  const bool is_half = left.type == kBlasFloat16 || left.type == kBlasBFloat16;
  const char* counter = is_half                               ? "half products"
                        : product.compute == kBlasComputeTf32 ? "tf32 products"
                                                              : "products";
  const double scale = Array{alpha, product.scale}.get(0);
  const double kept = Array{beta, product.scale}.get(0);
  const bool has_bias = product.get<int>(kBlasEpilogue) == kBlasAddsBias;
  return queue(stream, counter, [=] {
    const Array sums{d, result.type};
    const Array bias{product.get<void*>(kBlasBias), result.type};
    const std::array sizes = {1, 1, result.get(kBlasBatch, 0, 1), static_cast<int>(result.columns),
                              static_cast<int>(result.rows)};
    for_each_index(sizes, [&](const std::array<int, 5>& index) {
      const auto [unused, unused_too, batch, column, row] = index;
      const int64_t a_start = left.at(batch, row, 0, flips_a);
      const int64_t b_start = right.at(batch, 0, column, flips_b);
      double sum = 0;
      for (int64_t i = 0; i < length; ++i) {
        sum += Array{a, left.type}.get(a_start + i * (flips_a ? 1 : left.leading)) *
               Array{b, right.type}.get(b_start + i * (flips_b ? right.leading : 1));
      }
      const int64_t at = result.at(batch, row, column, false);
      sums.set(
          at, scale * sum + (kept == 0 ? 0 : kept * sums.get(at)) + (has_bias ? bias.get(row) : 0));
    });
  });
}

}  // extern "C"
