// Each lane of a vector computes the product of another frequency.

#include "ops/attributes/spectral_product.h"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/products/spectral_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A vector's worth of frequencies. In a packed matrix, an entry is a vector of real parts and then
/// one of imaginary parts, and the summed dimension varies fastest.
template <typename T>
struct Strip {
  static constexpr hn::ScalableTag<T> kTag{};
  using V = hn::Vec<hn::ScalableTag<T>>;
  static constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kTag));
  static constexpr int64_t kEntry = 2 * kLanes;
  /// The results that are summed at once, in registers.
  static constexpr int64_t kRows = sizeof(V) == 64 ? 4 : 2;
  static constexpr int64_t kColumns = 2;

  int64_t first;
  int64_t count;

  /// `dim` is the dimension that is not summed. Its `lines` beyond the view's are zeros.
  void pack(const TensorView& view, int dim, int64_t lines, bool conjugates, T* packed) const {
    const int64_t depth = view.shape[1 - dim];
    std::array<T, kEntry> partial{};
    for (int64_t line = 0; line < view.shape[dim]; ++line) {
      for (int64_t k = 0; k < depth; ++k, packed += kEntry) {
        const T* pairs =
            view.data<T>() + line * view.strides[dim] + k * view.strides[1 - dim] + 2 * first;
        if (count < kLanes) {
          std::copy_n(pairs, 2 * count, partial.data());
          pairs = partial.data();
        }
        V real;
        V imaginary;
        hn::LoadInterleaved2(kTag, pairs, real, imaginary);
        hn::Store(real, kTag, packed);
        hn::Store(conjugates ? hn::Neg(imaginary) : imaginary, kTag, packed + kLanes);
      }
    }
    std::fill_n(packed, (lines - view.shape[dim]) * depth * kEntry, T{0});
  }

  void multiply_tile(const T* a, const T* b, int64_t depth, const TensorView& result, int64_t row,
                     int64_t column) const {
    V real[kRows][kColumns];
    V imaginary[kRows][kColumns];
    for (int64_t i = 0; i < kRows; ++i) {
      for (int64_t j = 0; j < kColumns; ++j) real[i][j] = imaginary[i][j] = hn::Zero(kTag);
    }
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < kRows; ++i) {
        const T* x = a + ((row + i) * depth + k) * kEntry;
        for (int64_t j = 0; j < kColumns; ++j) {
          const T* y = b + ((column + j) * depth + k) * kEntry;
          const V x_real = hn::Load(kTag, x);
          const V x_imaginary = hn::Load(kTag, x + kLanes);
          const V y_real = hn::Load(kTag, y);
          const V y_imaginary = hn::Load(kTag, y + kLanes);
          real[i][j] =
              hn::NegMulAdd(x_imaginary, y_imaginary, hn::MulAdd(x_real, y_real, real[i][j]));
          imaginary[i][j] =
              hn::MulAdd(x_imaginary, y_real, hn::MulAdd(x_real, y_imaginary, imaginary[i][j]));
        }
      }
    }
    for (int64_t i = 0; i < kRows; ++i) {
      for (int64_t j = 0; j < kColumns; ++j) {
        if (row + i >= result.shape[0] || column + j >= result.shape[1]) continue;
        T* pairs = result.data<T>() + (row + i) * result.strides[0] +
                   (column + j) * result.strides[1] + 2 * first;
        std::array<T, kEntry> partial;
        hn::StoreInterleaved2(real[i][j], imaginary[i][j], kTag,
                              count < kLanes ? partial.data() : pairs);
        if (count < kLanes) std::copy_n(partial.data(), 2 * count, pairs);
      }
    }
  }
};

template <typename T>
void multiply_spectra(const SpectralProductAttributes& attributes, const TensorView& a,
                      const TensorView& b, const TensorView& result) {
  using S = Strip<T>;
  const int64_t rows = ceil_div(a.shape[0], S::kRows) * S::kRows;
  const int64_t columns = ceil_div(b.shape[1], S::kColumns) * S::kColumns;
  const int64_t depth = a.shape[1];
  const int64_t frequencies = a.shape[2];
  const auto multiply_strips = [&](int64_t begin, int64_t end) HWY_ATTR {
    const Scratch memory((rows + columns) * depth * S::kEntry * int64_t{sizeof(T)});
    T* left = memory.data<T>();
    T* right = left + rows * depth * S::kEntry;
    for (int64_t first = begin * S::kLanes; first < end * S::kLanes; first += S::kLanes) {
      const S strip{first, std::min(S::kLanes, frequencies - first)};
      strip.pack(a, 0, rows, attributes.conjugate_a, left);
      strip.pack(b, 1, columns, attributes.conjugate_b, right);
      for (int64_t row = 0; row < rows; row += S::kRows) {
        for (int64_t column = 0; column < columns; column += S::kColumns) {
          strip.multiply_tile(left, right, depth, result, row, column);
        }
      }
    }
  };
  parallel_for(ceil_div(frequencies, S::kLanes), grain_for(4 * rows * columns * depth),
               multiply_strips);
}

}  // namespace

void multiply_any_spectra(const SpectralProductAttributes& attributes, const TensorView& a,
                          const TensorView& b, const TensorView& result) {
  if (result.dtype == DType::Float64) return multiply_spectra<double>(attributes, a, b, result);
  multiply_spectra<float>(attributes, a, b, result);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

HWY_EXPORT(multiply_any_spectra);

void spectral_product(const SpectralProductAttributes& attributes, ViewSpan inputs,
                      ViewSpan outputs) {
  const DType dtype = outputs[0].dtype;
  // Rows and columns may have any strides.
  std::array<std::optional<StagedInput>, 2> copies;
  const auto factor = [&](size_t i) -> const TensorView& {
    const bool is_dense = inputs[i].strides[2] == 2 && inputs[i].strides[3] == 1;
    return is_dense ? inputs[i] : copies[i].emplace(inputs[i], dtype).view();
  };
  const StagedOutput result(outputs[0], dtype);
  HWY_DYNAMIC_DISPATCH(multiply_any_spectra)(attributes, factor(0), factor(1), result.view());
  result.commit();
}

const KernelRegistration<SpectralProductAttributes, spectral_product> kSpectralProduct;

}  // namespace
}  // namespace plait::cpu
#endif
