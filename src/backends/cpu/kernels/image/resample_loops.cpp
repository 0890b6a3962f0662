#include "backends/cpu/kernels/image/resample_loops.h"

#include <algorithm>

#include "backends/cpu/kernels/staging.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/image/resample_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// The weighted sum of `terms` runs of `size` elements, where run `i` starts at `from + runs[i] *
/// size`. A lone term of weight 1 is copied exactly.
template <typename T>
HWY_INLINE void blend(const T* from, const int64_t* runs, const T* weights, int64_t terms,
                      int64_t size, T* to) {
  if (terms == 0) {
    std::fill_n(to, size, T{0});
    return;
  }
  for_each_vector<T>(size, [&](auto d, int64_t index) HWY_ATTR {
    auto sum = hn::Mul(hn::Set(d, weights[0]), hn::LoadU(d, from + runs[0] * size + index));
    for (int64_t i = 1; i < terms; ++i) {
      sum = hn::MulAdd(hn::Set(d, weights[i]), hn::LoadU(d, from + runs[i] * size + index), sum);
    }
    hn::StoreU(sum, d, to + index);
  });
}

template <typename T>
HWY_NOINLINE void resample_width(const ResampleMatrix<T>& width, int64_t channels, const T* from,
                                 T* to) {
  const int64_t* starts = width.starts.data();
  const int64_t* sources = width.sources.data();
  const T* weights = width.weights.data();
  const int64_t size = width.size();
  if (channels > 1) {
    for (int64_t x = 0; x < size; ++x) {
      blend(from, sources + starts[x], weights + starts[x], starts[x + 1] - starts[x], channels,
            to + x * channels);
    }
    return;
  }
  const hn::CappedTag<T, 1> d;
  for (int64_t x = 0, i = 0; x < size; ++x) {
    auto sum = hn::Zero(d);
    if (const int64_t end = starts[x + 1]; i < end) {
      sum = hn::Mul(hn::LoadU(d, weights + i), hn::LoadU(d, from + sources[i]));
      for (++i; i < end; ++i) {
        sum = hn::MulAdd(hn::LoadU(d, weights + i), hn::LoadU(d, from + sources[i]), sum);
      }
    }
    hn::StoreU(sum, d, to + x);
  }
}

/// The rows of the source that one row of the destination sums.
template <typename T>
struct SourceRows {
  std::vector<int64_t> rows;
  std::vector<T> weights;

  HWY_NOINLINE void find(const ResamplePass<T>& pass, int64_t row) {
    const auto& [depth, height, width] = pass.matrices;
    const int64_t y = row % height.size();
    const int64_t z = row / height.size() % depth.size();
    const int64_t image = row / height.size() / depth.size();
    rows.clear();
    weights.clear();
    for (int64_t i = depth.starts[z]; i < depth.starts[z + 1]; ++i) {
      const int64_t plane = image * depth.source_size + depth.sources[i];
      for (int64_t j = height.starts[y]; j < height.starts[y + 1]; ++j) {
        rows.push_back(plane * height.source_size + height.sources[j]);
        weights.push_back(depth.weights[i] * height.weights[j]);
      }
    }
  }
};

/// Blends the source's rows into one that stays in cache, and resamples that along the width.
template <typename T>
void resample(const ResamplePass<T>& pass, int64_t begin, int64_t end) {
  const ResampleMatrix<T>& width = pass.matrices[2];
  const int64_t source_row = width.source_size * pass.channels;
  const int64_t row_size = width.size() * pass.channels;
  const Scratch blended(source_row * static_cast<int64_t>(sizeof(T)));
  SourceRows<T> current;
  SourceRows<T> previous;
  for (int64_t row = begin; row < end; ++row) {
    T* to = pass.destination + row * row_size;
    std::swap(current, previous);
    current.find(pass, row);
    if (row > begin && current.rows == previous.rows && current.weights == previous.weights) {
      std::copy_n(to - row_size, row_size, to);
    } else if (current.rows.size() == 1 && current.weights[0] == 1) {
      resample_width(width, pass.channels, pass.source + current.rows[0] * source_row, to);
    } else {
      blend(pass.source, current.rows.data(), current.weights.data(), std::ssize(current.rows),
            source_row, blended.data<T>());
      resample_width(width, pass.channels, blended.data<T>(), to);
    }
  }
}

void resample_floats(const ResamplePass<float>& pass, int64_t begin, int64_t end) {
  resample(pass, begin, end);
}

void resample_doubles(const ResamplePass<double>& pass, int64_t begin, int64_t end) {
  resample(pass, begin, end);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(resample_floats);
HWY_EXPORT(resample_doubles);

void resample_rows(const ResamplePass<float>& pass, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(resample_floats)(pass, begin, end);
}

void resample_rows(const ResamplePass<double>& pass, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(resample_doubles)(pass, begin, end);
}

}  // namespace plait::cpu
#endif
