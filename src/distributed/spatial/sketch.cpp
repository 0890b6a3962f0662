#include "distributed/spatial/sketch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "core/dispatch.h"

namespace plait::distributed {
namespace {

/// An element's factor is the product of one for each of its indices, so that dimensions can be
/// walked in any order.
struct Factor {
  double real = 1;
  uint64_t exact = 1;

  static Factor drawn(uint64_t seed) {
    const uint64_t bits = mixed(mixed(0, seed), 0);
    const double size = 0.8 + 0.45 * static_cast<double>(bits >> 11) * 0x1p-53;
    return {(bits & 2U) != 0 ? size : -size, bits | 1U};
  }
  Factor operator*(Factor other) const { return {real * other.real, exact * other.exact}; }
};

/// An index has a factor for its run of this length, and one from a table for its place in that.
constexpr int64_t kRun = 1024;

const Factor* factors_within_run(int64_t dim) {
  constexpr int64_t kShift = 13;
  static const auto kTable = [] {
    std::array<Factor, kRun + kShift * kMaxDims> table;
    for (size_t i = 0; i < table.size(); ++i) table[i] = Factor::drawn(i);
    return table;
  }();
  return kTable.data() + kShift * dim;
}

Factor factor_of_run(int64_t dim, int64_t index) {
  return index < kRun ? Factor() : Factor::drawn(mixed(dim, index / kRun));
}

Factor factor_of(int64_t dim, int64_t index) {
  return factor_of_run(dim, index) * factors_within_run(dim)[index % kRun];
}

template <typename T>
double widened(T value) {
  return static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(value);
}

/// With several totals, so that no addition waits for the one before.
template <typename T>
Sketch sketch_finite_run(const T* values, int64_t stride, int64_t count, const Factor* factors) {
  const auto add = [&](Sketch& total, int64_t i) {
    const double value = widened(values[i * stride]);
    total.sum += value * factors[i].real;
    total.squares += value * value;
  };
  Sketch a;
  Sketch b;
  Sketch c;
  int64_t i = 0;
  for (; i + 3 <= count; i += 3) {
    add(a, i);
    add(b, i + 1);
    add(c, i + 2);
  }
  for (; i < count; ++i) add(a, i);
  return {0, a.sum + b.sum + c.sum, a.squares + b.squares + c.squares};
}

template <typename T>
Sketch sketch_run(const T* values, int64_t stride, int64_t count, const Factor* factors) {
  Sketch run;
  if constexpr (std::is_integral_v<T>) {
    for (int64_t i = 0; i < count; ++i) {
      run.exact += static_cast<uint64_t>(int64_t{0} + values[i * stride]) * factors[i].exact;
    }
  } else {
    const Sketch hoped = sketch_finite_run(values, stride, count, factors);
    if (std::isfinite(hoped.squares)) return hoped;
    for (int64_t i = 0; i < count; ++i) {
      const double value = widened(values[i * stride]);
      if (std::isfinite(value)) {
        run.sum += value * factors[i].real;
        run.squares += value * value;
      } else {
        run.exact += (std::isnan(value) ? 1 : 2 + (value < 0 ? 1 : 0)) * factors[i].exact;
      }
    }
  }
  return run;
}

class Sketcher {
 public:
  Sketcher(const TensorView& values, const Dims& block) : values_(values), block_(block) {
    Dims counts = values.shape;
    for (int64_t d = 0; d < values.rank(); ++d) counts[d] = ceil_div(counts[d], block[d]);
    sketches_.resize(counts.product());
    block_strides_ = Layout::contiguous(counts).strides;
    for (const int64_t dim : stride_order(values.strides)) {
      if (counts[dim] == 1 && (values.strides[dim] == 0 || values.shape[dim] == 1)) {
        fold(dim);
      } else {
        order_.push_back(dim);
      }
    }
    // A kernel's few taps would make a short inner loop.
    constexpr int64_t kShortest = 8;
    const auto inner = std::find_if(order_.rbegin(), order_.rend(), [&](int64_t dim) {
      return std::min(values.shape[dim], block[dim]) >= kShortest;
    });
    if (inner != order_.rend()) std::rotate(order_.rbegin(), inner, inner + 1);
  }

  std::vector<Sketch> run() && {
    dispatch(values_.dtype, [&]<typename T>() { walk(values_.data<T>(), 0, folded_, 0); });
    return std::move(sketches_);
  }

 private:
  /// A dimension along which the values repeat is read once. It may be as large as a whole sample.
  void fold(int64_t dim) {
    Factor total{0, 0};
    for (int64_t i = 0; i < values_.shape[dim]; ++i) {
      const Factor factor = factor_of(dim, i);
      total = {total.real + factor.real, total.exact + factor.exact};
    }
    folded_ = folded_ * total;
    repeats_ *= static_cast<double>(values_.shape[dim]);
  }

  void add(int64_t place, const Sketch& run, Factor factor) {
    Sketch& total = sketches_[place];
    total = {total.exact + run.exact * factor.exact, total.sum + run.sum * factor.real,
             total.squares + run.squares * repeats_};
  }

  template <typename T>
  void walk(const T* first, size_t level, Factor factor, int64_t place) {
    if (order_.empty()) return add(0, sketch_run(first, 0, 1, &factor), {});
    const int64_t dim = order_[level];
    const int64_t size = values_.shape[dim];
    const int64_t stride = values_.strides[dim];
    const bool is_inner = level + 1 == order_.size();
    const int64_t step = is_inner ? std::min(block_[dim], kRun) : 1;
    for (int64_t i = 0; i < size; i += step) {
      const int64_t own = place + i / block_[dim] * block_strides_[dim];
      if (is_inner) {
        const Factor* factors = factors_within_run(dim) + i % kRun;
        add(own, sketch_run(first + i * stride, stride, std::min(step, size - i), factors),
            factor * factor_of_run(dim, i));
      } else {
        walk(first + i * stride, level + 1, factor * factor_of(dim, i), own);
      }
    }
  }

  const TensorView& values_;
  const Dims& block_;
  Dims block_strides_;
  /// The dimensions to walk, from the outermost in.
  std::vector<int64_t> order_;
  Factor folded_;
  double repeats_ = 1;
  std::vector<Sketch> sketches_;
};

}  // namespace

std::vector<Sketch> sketch_blocks(const TensorView& values, const Dims& block) {
  return values.numel() == 0 ? std::vector<Sketch>() : Sketcher(values, block).run();
}

}  // namespace plait::distributed
