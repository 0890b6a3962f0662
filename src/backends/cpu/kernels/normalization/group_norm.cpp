// Group norm is made of two passes, a sum and an affine map, whose coefficients belong to one
// channel of one sample, a "plane". Both work on row-major and on channels-last memory.

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/kernels/channel_order.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/typed_dispatch.h"
#include "core/dispatch.h"
#include "ops/attributes/sample_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/normalization/group_norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"
#include "backends/cpu/simd/vector_sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// The loops take a dense (rows, columns) matrix whose planes are its rows or its columns.

/// Adds the sums of w and of w * (x - pivot) to each plane's pair in `sums`, where w is `grad` or,
/// if that is null, x - pivot.
template <typename T>
void sum_planes(bool are_rows, int64_t rows, int64_t columns, const T* x, const T* grad,
                const T* pivot, double* sums) {
  const auto deviation = [=](auto d, int64_t i, auto center)
                             HWY_ATTR { return hn::Sub(hn::LoadU(d, x + i), center); };
  const auto weight = [=](auto d, int64_t i, auto center) HWY_ATTR {
    return grad != nullptr ? hn::LoadU(d, grad + i) : deviation(d, i, center);
  };
  if (are_rows) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t start = row * columns;
      sums[2 * row] += vector_sum<T>(columns, [&](auto d, int64_t i) HWY_ATTR {
        return weight(d, start + i, hn::Set(d, pivot[row]));
      });
      sums[2 * row + 1] += vector_sum<T>(columns, [&](auto d, int64_t i) HWY_ATTR {
        const auto center = hn::Set(d, pivot[row]);
        return hn::Mul(weight(d, start + i, center), deviation(d, start + i, center));
      });
    }
    return;
  }
  constexpr int64_t kRowsPerSum = 32;
  for (int64_t first = 0; first < rows; first += kRowsPerSum) {
    const int64_t last = std::min(rows, first + kRowsPerSum);
    for_each_vector<T>(columns, [&](auto d, int64_t column) HWY_ATTR {
      const auto center = hn::LoadU(d, pivot + column);
      auto weights = hn::Zero(d);
      auto products = hn::Zero(d);
      for (int64_t i = first * columns + column; i < last * columns; i += columns) {
        const auto w = weight(d, i, center);
        weights = hn::Add(weights, w);
        products = hn::MulAdd(w, deviation(d, i, center), products);
      }
      constexpr auto kCount = static_cast<int64_t>(2 * hn::MaxLanes(decltype(d)()));
      T pairs[kCount];
      hn::StoreInterleaved2(weights, products, d, pairs);
      for (int64_t i = 0; i < kCount; ++i) sums[2 * column + i] += pairs[i];
    });
  }
}

/// result = (x - pivot) * slope + offset + grad * scale, without the last term if `grad` is null.
/// `pivot` is followed by slope, offset and scale, each `pitch` further on.
template <typename T>
void map_planes(bool are_rows, int64_t rows, int64_t columns, const T* x, const T* grad,
                const T* pivot, int64_t pitch, T* result) {
  const auto map = [=](auto d, int64_t i, const auto& coefficient) HWY_ATTR {
    auto value =
        hn::MulAdd(hn::Sub(hn::LoadU(d, x + i), coefficient(0)), coefficient(1), coefficient(2));
    if (grad != nullptr) value = hn::MulAdd(hn::LoadU(d, grad + i), coefficient(3), value);
    hn::StoreU(value, d, result + i);
  };
  for (int64_t row = 0; row < rows; ++row) {
    if (are_rows) {
      const T own[] = {pivot[row], pivot[pitch + row], pivot[2 * pitch + row],
                       pivot[3 * pitch + row]};
      for_each_vector<T>(columns, [&](auto d, int64_t i) HWY_ATTR {
        map(d, row * columns + i, [&](int64_t k) HWY_ATTR { return hn::Set(d, own[k]); });
      });
    } else {
      for_each_vector<T>(columns, [&](auto d, int64_t i) HWY_ATTR {
        map(d, row * columns + i,
            [&](int64_t k) HWY_ATTR { return hn::LoadU(d, pivot + k * pitch + i); });
      });
    }
  }
}

PLAIT_INSTANTIATE_FLOATS(sum_planes)
PLAIT_INSTANTIATE_FLOATS(map_planes)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

PLAIT_EXPORT_FLOATS(sum_planes)
PLAIT_EXPORT_FLOATS(map_planes)

TensorView view_of(std::vector<double>& values, const Dims& shape) {
  return {values.data(), DType::Float64, Layout::contiguous(shape)};
}

/// The values of a tensor, or `absent` for each if it was left out.
std::vector<double> read(const TensorView& tensor, int64_t count, double absent = 0) {
  std::vector<double> values(count, absent);
  if (tensor.defined) copy(view_of(values, tensor.shape), tensor);
  return values;
}

/// The input's own order, unless its rows would not fill a vector and the other's are longer.
Order order_for(const TensorView& input, int64_t channels, int64_t positions) {
  constexpr int64_t kShortest = 8;
  if (input.rank() < 3) return Order::RowMajor;
  if (std::min(channels, positions) >= kShortest) return nearest_order(input);
  return channels > positions ? Order::ChannelsLast : Order::RowMajor;
}

/// An input and, optionally, its gradient, with the coefficients of `map_planes` for each plane.
template <typename T>
class Planes {
 public:
  Planes(const TensorView& input, const TensorView& grad)
      : channels(input.shape[1]),
        count(input.shape[0] * channels),
        positions(input.numel() / count),
        order_(order_for(input, channels, positions)),
        are_rows_(order_ == Order::RowMajor && positions > 1),
        input_(input, dtype_of<T>(), order_),
        grad_(grad, dtype_of<T>(), order_),
        coefficients_(4 * count) {}

  T& pivot(int64_t plane) { return coefficients_[plane]; }
  void set_map(int64_t plane, double slope, double offset, double scale = 0) {
    coefficients_[count + plane] = static_cast<T>(slope);
    coefficients_[2 * count + plane] = static_cast<T>(offset);
    coefficients_[3 * count + plane] = static_cast<T>(scale);
  }

  void pivot_on_first_values() {
    const T* x = input_.data<T>();
    for (int64_t first = 0; first < count; first += channels) {
      for (int64_t c = 0; c < channels; ++c) {
        pivot(first + c) = x[first * positions + (are_rows_ ? c * positions : c)];
      }
    }
  }

  /// The pair of sums of each plane.
  std::vector<double> sum() const {
    std::vector<double> sums(parts() * 2 * count);
    for_each_matrix([&](int64_t rows, int64_t columns, int64_t start, int64_t plane, int64_t part) {
      dispatched_sum_planes<T>()(are_rows_, rows, columns, input_.data<T>() + start, grad_at(start),
                                 &coefficients_[plane], &sums[2 * (part * count + plane)]);
    });
    for (int64_t part = 1; part < parts(); ++part) {
      for (int64_t i = 0; i < 2 * count; ++i) sums[i] += sums[part * 2 * count + i];
    }
    return sums;
  }

  void map(const TensorView& output) const {
    const StagedOutput result(output, dtype_of<T>(), order_);
    for_each_matrix([&](int64_t rows, int64_t columns, int64_t start, int64_t plane, int64_t) {
      dispatched_map_planes<T>()(are_rows_, rows, columns, input_.data<T>() + start, grad_at(start),
                                 &coefficients_[plane], count, result.data<T>() + start);
    });
    result.commit();
  }

  const int64_t channels;
  const int64_t count;
  const int64_t positions;

 private:
  /// Threads share a channels-last sample in parts of this many positions.
  static constexpr int64_t kPartPositions = 512;

  int64_t parts() const { return are_rows_ ? 1 : ceil_div(positions, kPartPositions); }
  const T* grad_at(int64_t start) const {
    return grad_.view().defined ? grad_.data<T>() + start : nullptr;
  }

  /// Calls `body(rows, columns, first element, first plane, part)` in parallel.
  void for_each_matrix(FunctionRef<void(int64_t, int64_t, int64_t, int64_t, int64_t)> body) const {
    if (are_rows_) {
      parallel_for(count, grain_for(positions), [&](int64_t begin, int64_t end) {
        body(end - begin, positions, begin * positions, begin, 0);
      });
      return;
    }
    const int64_t grain = grain_for(channels * std::min(positions, kPartPositions));
    parallel_for(count / channels * parts(), grain, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t plane = item / parts() * channels;
        const int64_t part = item % parts();
        const int64_t position = part * kPartPositions;
        body(std::min(kPartPositions, positions - position), channels,
             plane * positions + position * channels, plane, part);
      }
    });
  }

  Order order_;
  bool are_rows_;
  StagedInput input_;
  StagedInput grad_;
  std::vector<T> coefficients_;
};

template <typename T>
void normalize(const GroupNormAttributes& norm, ViewSpan inputs, ViewSpan outputs) {
  Planes<T> planes(inputs[0], {});
  const int64_t width = planes.channels / norm.groups;
  const auto positions = static_cast<double>(planes.positions);
  const double values = positions * static_cast<double>(width);
  const std::vector<double> weight = read(inputs[1], planes.channels, 1);
  const std::vector<double> bias = read(inputs[2], planes.channels);
  // Sums of deviations from each plane's first value do not cancel as sums of the values would.
  planes.pivot_on_first_values();
  const std::vector<double> sums = planes.sum();

  std::vector<double> means(planes.count / width);
  std::vector<double> variances(means.size());
  for (int64_t group = 0; group < std::ssize(means); ++group) {
    const int64_t first = group * width;
    double mean = 0;
    for (int64_t p = first; p < first + width; ++p) {
      mean += planes.pivot(p) * positions + sums[2 * p];
    }
    mean /= values;
    double squares = 0;
    for (int64_t p = first; p < first + width; ++p) {
      const double shift = planes.pivot(p) - mean;
      squares += sums[2 * p + 1] + shift * (2 * sums[2 * p] + shift * positions);
    }
    means[group] = mean;
    variances[group] = std::max(squares / values, 0.0);
    const double scale = 1 / std::sqrt(variances[group] + norm.eps);
    for (int64_t p = first, c = first % planes.channels; p < first + width; ++p, ++c) {
      planes.pivot(p) = static_cast<T>(mean);
      planes.set_map(p, scale * weight[c], bias[c]);
    }
  }
  planes.map(outputs[0]);
  copy(outputs[1], view_of(means, outputs[1].shape));
  copy(outputs[2], view_of(variances, outputs[2].shape));
}

template <typename T>
void differentiate(const GroupNormAttributes& norm, ViewSpan inputs, ViewSpan outputs) {
  Planes<T> planes(inputs[1], inputs[0]);
  const int64_t width = planes.channels / norm.groups;
  const int64_t groups = planes.count / width;
  const auto values = static_cast<double>(planes.positions * width);
  const std::vector<double> weight = read(inputs[2], planes.channels, 1);
  const std::vector<double> means = read(inputs[3], groups);
  const std::vector<double> variances = read(inputs[4], groups);
  for (int64_t group = 0; group < groups; ++group) {
    std::fill_n(&planes.pivot(group * width), width, static_cast<T>(means[group]));
  }
  const std::vector<double> sums = planes.sum();

  std::vector<double> weight_grad(planes.channels);
  std::vector<double> bias_grad(planes.channels);
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = group * width;
    const double scale = 1 / std::sqrt(variances[group] + norm.eps);
    double offset = 0;
    double slope = 0;
    for (int64_t p = first, c = first % planes.channels; p < first + width; ++p, ++c) {
      bias_grad[c] += sums[2 * p];
      weight_grad[c] += sums[2 * p + 1] * scale;
      offset -= sums[2 * p] * weight[c];
      slope -= sums[2 * p + 1] * weight[c];
    }
    offset *= scale / values;
    slope *= scale * scale * scale / values;
    for (int64_t p = first, c = first % planes.channels; p < first + width; ++p, ++c) {
      planes.set_map(p, slope, offset, scale * weight[c]);
    }
  }
  planes.map(outputs[0]);
  copy(outputs[1], view_of(weight_grad, planes.channels));
  copy(outputs[2], view_of(bias_grad, planes.channels));
}

void group_norm(const GroupNormAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  dispatch_float(inputs[0].dtype, [&]<typename T>() { normalize<T>(attributes, inputs, outputs); });
}

void group_norm_backward(const GroupNormBackwardAttributes& attributes, ViewSpan inputs,
                         ViewSpan outputs) {
  dispatch_float(inputs[1].dtype,
                 [&]<typename T>() { differentiate<T>(attributes.forward, inputs, outputs); });
}

const KernelRegistration<GroupNormAttributes, group_norm> kGroupNorm;
const KernelRegistration<GroupNormBackwardAttributes, group_norm_backward> kGroupNormBackward;

}  // namespace
}  // namespace plait::cpu
#endif
