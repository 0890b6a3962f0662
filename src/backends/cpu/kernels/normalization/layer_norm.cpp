#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/typed_dispatch.h"
#include "core/dispatch.h"
#include "ops/attributes/sample_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/normalization/layer_norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"
#include "backends/cpu/simd/vector_sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// A row is normalized by (x - mean) * scale.
template <typename T>
struct RowStatistics {
  T mean = 0;
  T scale = 0;
};

template <typename T>
RowStatistics<T> row_statistics(const LayerNormAttributes& norm, const T* x, int64_t length) {
  const auto count = static_cast<double>(length);
  const auto value = [&](auto d, int64_t i) HWY_ATTR { return hn::LoadU(d, x + i); };
  const T mean = norm.centered ? static_cast<T>(vector_sum<T>(length, value) / count) : 0;
  const double squares = vector_sum<T>(length, [&](auto d, int64_t i) HWY_ATTR {
    const auto deviation = hn::Sub(value(d, i), hn::Set(d, mean));
    return hn::Mul(deviation, deviation);
  });
  return {mean, static_cast<T>(1 / std::sqrt(squares / count + norm.eps))};
}

template <class D, typename T>
HWY_INLINE hn::Vec<D> load_unit(D d, const T* x, RowStatistics<T> row) {
  return hn::Mul(hn::Sub(hn::LoadU(d, x), hn::Set(d, row.mean)), hn::Set(d, row.scale));
}

template <typename T>
void normalize_row(const LayerNormAttributes& norm, int64_t length, const T* x, const T* weight,
                   const T* bias, T* result) {
  const RowStatistics<T> row = row_statistics(norm, x, length);
  for_each_vector<T>(length, [=](auto d, int64_t i) HWY_ATTR {
    const auto unit = load_unit(d, x + i, row);
    hn::StoreU(hn::MulAdd(unit, hn::LoadU(d, weight + i), hn::LoadU(d, bias + i)), d, result + i);
  });
}

/// Adds the row's share of the gradients of weight and bias to `sums`, a (2, length) matrix.
template <typename T>
void differentiate_row(const LayerNormAttributes& norm, int64_t length, const T* grad, const T* x,
                       const T* weight, T* result, T* sums) {
  const RowStatistics<T> row = row_statistics(norm, x, length);
  const auto count = static_cast<double>(length);
  const auto unit_grad = [=](auto d, int64_t i) HWY_ATTR {
    return hn::Mul(hn::LoadU(d, grad + i), hn::LoadU(d, weight + i));
  };
  const auto product = [=](auto d, int64_t i)
                           HWY_ATTR { return hn::Mul(unit_grad(d, i), load_unit(d, x + i, row)); };
  const T offset = norm.centered ? static_cast<T>(vector_sum<T>(length, unit_grad) / count) : 0;
  const auto slope = static_cast<T>(vector_sum<T>(length, product) / count);
  for_each_vector<T>(length, [=](auto d, int64_t i) HWY_ATTR {
    const auto g = hn::LoadU(d, grad + i);
    const auto unit = load_unit(d, x + i, row);
    const auto projected =
        hn::NegMulAdd(unit, hn::Set(d, slope), hn::Sub(unit_grad(d, i), hn::Set(d, offset)));
    hn::StoreU(hn::Mul(projected, hn::Set(d, row.scale)), d, result + i);
    hn::StoreU(hn::MulAdd(g, unit, hn::LoadU(d, sums + i)), d, sums + i);
    hn::StoreU(hn::Add(g, hn::LoadU(d, sums + length + i)), d, sums + length + i);
  });
}

PLAIT_INSTANTIATE_FLOATS(normalize_row)
PLAIT_INSTANTIATE_FLOATS(differentiate_row)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

PLAIT_EXPORT_FLOATS(normalize_row)
PLAIT_EXPORT_FLOATS(differentiate_row)

/// A weight or a bias, with `absent` for each value if it was left out.
template <typename T>
Scratch read_parameter(const TensorView& parameter, int64_t length, T absent) {
  Scratch values(length * itemsize(dtype_of<T>()));
  if (parameter.defined) {
    copy({values.data(), dtype_of<T>(), Layout::contiguous(parameter.shape)}, parameter);
  } else {
    std::fill_n(values.data<T>(), length, absent);
  }
  return values;
}

void layer_norm(const LayerNormAttributes& norm, ViewSpan inputs, ViewSpan outputs) {
  const Dims& shape = inputs[0].shape;
  const int64_t length = Dims(shape.end() - norm.rank, shape.end()).product();
  dispatch_float(inputs[0].dtype, [&]<typename T>() {
    const StagedInput input(inputs[0], dtype_of<T>());
    const Scratch weight = read_parameter<T>(inputs[1], length, 1);
    const Scratch bias = read_parameter<T>(inputs[2], length, 0);
    const StagedOutput result(outputs[0], dtype_of<T>());
    parallel_for(shape.product() / length, grain_for(length), [&](int64_t begin, int64_t end) {
      for (int64_t start = begin * length; start < end * length; start += length) {
        dispatched_normalize_row<T>()(norm, length, input.data<T>() + start, weight.data<T>(),
                                      bias.data<T>(), result.data<T>() + start);
      }
    });
    result.commit();
  });
}

void layer_norm_backward(const LayerNormBackwardAttributes& attributes, ViewSpan inputs,
                         ViewSpan outputs) {
  const int64_t length = outputs[1].numel();
  const int64_t rows = inputs[1].numel() / length;
  // The chunks depend on the shape alone, so that the thread count cannot change the rounding.
  constexpr int64_t kMaxChunks = 32;
  constexpr int64_t kRowsPerSum = 64;
  const int64_t chunk_rows = std::max({grain_for(length), ceil_div(rows, kMaxChunks), int64_t{8}});
  const int64_t chunks = std::max<int64_t>(ceil_div(rows, chunk_rows), 1);
  const Scratch chunk_totals(chunks * 2 * length * itemsize(DType::Float64));
  auto* totals = chunk_totals.data<double>();

  dispatch_float(inputs[1].dtype, [&]<typename T>() {
    const StagedInput grad(inputs[0], dtype_of<T>());
    const StagedInput input(inputs[1], dtype_of<T>());
    const Scratch weight = read_parameter<T>(inputs[2], length, 1);
    const StagedOutput result(outputs[0], dtype_of<T>());
    parallel_for(chunks, 1, [&](int64_t first_chunk, int64_t last_chunk) {
      const Scratch scratch(2 * length * itemsize(dtype_of<T>()));
      T* sums = scratch.data<T>();
      for (int64_t chunk = first_chunk; chunk < last_chunk; ++chunk) {
        double* total = totals + chunk * 2 * length;
        std::fill_n(total, 2 * length, 0.0);
        const int64_t end = std::min(rows, (chunk + 1) * chunk_rows);
        for (int64_t row = chunk * chunk_rows; row < end;) {
          std::fill_n(sums, 2 * length, T{0});
          for (const int64_t stop = std::min(end, row + kRowsPerSum); row < stop; ++row) {
            const int64_t start = row * length;
            dispatched_differentiate_row<T>()(attributes.forward, length, grad.data<T>() + start,
                                              input.data<T>() + start, weight.data<T>(),
                                              result.data<T>() + start, sums);
          }
          for (int64_t i = 0; i < 2 * length; ++i) total[i] += sums[i];
        }
      }
    });
    result.commit();
  });

  for (int64_t chunk = 1; chunk < chunks; ++chunk) {
    for (int64_t i = 0; i < 2 * length; ++i) totals[i] += totals[chunk * 2 * length + i];
  }
  const Layout layout = Layout::contiguous(outputs[1].shape);
  copy(outputs[1], {totals, DType::Float64, layout});
  copy(outputs[2], {totals + length, DType::Float64, layout});
}

const KernelRegistration<LayerNormAttributes, layer_norm> kLayerNorm;
const KernelRegistration<LayerNormBackwardAttributes, layer_norm_backward> kLayerNormBackward;

}  // namespace
}  // namespace plait::cpu
#endif
