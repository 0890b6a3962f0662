#include "backends/cpu/kernels/image/pooling_loops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/image/pooling_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"
#include "backends/cpu/simd/vector_sum-inl.h"
#include "backends/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// A row of the other side that shares windows with the row being written.
struct LinkedRow {
  /// Of its first element.
  int64_t offset = 0;
  /// The code of the first tap that links the two.
  int64_t code = 0;
  /// What depth and height contribute to the divisor of a mean.
  double divisor = 1;
};

using LinkedRows = SmallVector<LinkedRow, 16>;

int64_t first_code(const PoolAxes& axes, int64_t depth_tap, int64_t height_tap) {
  return (depth_tap * axes[1].max_taps() + height_tap) * axes[2].max_taps();
}

double row_divisor(const PoolPass& pass, const PoolWindow& deep, const PoolWindow& high) {
  if (pass.average == nullptr) return 1;
  const AvgPoolAttributes& average = *pass.average;
  if (average.divisor_override) return static_cast<double>(*average.divisor_override);
  return static_cast<double>(average.counted_taps(deep) * average.counted_taps(high));
}

template <typename T>
T window_divisor(const AvgPoolAttributes& average, const LinkedRow& row, const PoolWindow& wide) {
  const int64_t taps = average.divisor_override ? 1 : average.counted_taps(wide);
  return static_cast<T>(row.divisor * static_cast<double>(taps));
}

HWY_NOINLINE void find_input_rows(const PoolPass& pass, int64_t output_row, LinkedRows& rows) {
  const auto& [depth, height, width] = pass.axes;
  const int64_t plane = output_row / height.output;
  const int64_t image = plane / depth.output;
  const PoolWindow& deep = pass.windows[0][plane % depth.output];
  const PoolWindow& high = pass.windows[1][output_row % height.output];
  const double divisor = row_divisor(pass, deep, high);
  rows.clear();
  for (int64_t i = 0; i < deep.taps; ++i) {
    const int64_t input_plane = image * depth.input + deep.start + i * depth.dilation;
    for (int64_t j = 0; j < high.taps; ++j) {
      const int64_t row = input_plane * height.input + high.start + j * height.dilation;
      rows.push_back({row * width.input * pass.channels, first_code(pass.axes, i, j), divisor});
    }
  }
}

HWY_NOINLINE void find_output_rows(const PoolPass& pass, int64_t input_row, LinkedRows& rows) {
  const auto& [depth, height, width] = pass.axes;
  const int64_t plane = input_row / height.input;
  const int64_t image = plane / depth.input;
  rows.clear();
  for (const PoolReader& deep : pass.readers[0][plane % depth.input]) {
    for (const PoolReader& high : pass.readers[1][input_row % height.input]) {
      const int64_t row = (image * depth.output + deep.output) * height.output + high.output;
      rows.push_back(
          {row * width.output * pass.channels, first_code(pass.axes, deep.tap, high.tap),
           row_divisor(pass, pass.windows[0][deep.output], pass.windows[1][high.output])});
    }
  }
}

/// How far the next output row's input lies ahead. The forward passes prefetch it, since the
/// processor does not recognize several short rows that are read in step.
int64_t lookahead(const PoolPass& pass) {
  return pass.axes[1].stride * pass.axes[2].input * pass.channels;
}

template <class D, typename Code>
HWY_INLINE void store_codes(hn::Vec<D> codes, D d, Code* to) {
  if constexpr (sizeof(Code) == sizeof(hn::TFromD<D>)) {
    hn::StoreU(codes, d, to);
  } else {
    const hn::Rebind<Code, D> narrow;
    hn::StoreU(hn::TruncateTo(narrow, codes), narrow, to);
  }
}

template <class D, typename Code>
HWY_INLINE hn::Vec<D> load_codes(D d, const Code* from) {
  if constexpr (sizeof(Code) == sizeof(hn::TFromD<D>)) {
    return hn::LoadU(d, from);
  } else if constexpr (sizeof(hn::TFromD<D>) == sizeof(uint64_t)) {
    return hn::PromoteTo(d, load_codes(hn::Rebind<uint32_t, D>(), from));
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Code, D>(), from));
  }
}

/// Stores the greatest tap and its code for each lane. `load(position)` reads the lanes of one tap,
/// and the taps of a row lie `step` apart from `start` on.
template <class D, typename Stored, typename Code, class Load>
HWY_INLINE void store_maxima(D d, std::span<const LinkedRow> rows, int64_t start, int64_t taps,
                             int64_t step, const Load& load, Stored* output, Code* codes) {
  const hn::RebindToUnsigned<D> du;
  auto best = hn::Set(d, -std::numeric_limits<hn::TFromD<D>>::infinity());
  auto best_code = hn::Zero(du);
  for (const LinkedRow& row : rows) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const auto value = load(row.offset + start + tap * step);
      const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
      best = hn::IfThenElse(wins, value, best);
      best_code = hn::IfThenElse(hn::RebindMask(du, wins), hn::Set(du, row.code + tap), best_code);
    }
  }
  store_narrowed(best, d, output);
  store_codes(best_code, du, codes);
}

/// The same for one lane and many taps. Few of those win, so a branch beats a chain of selections.
template <typename T, typename Code>
void store_maximum(const T* input, std::span<const LinkedRow> rows, int64_t taps, int64_t step,
                   T* output, Code* code) {
  T best = -std::numeric_limits<T>::infinity();
  int64_t best_code = 0;
  for (const LinkedRow& row : rows) {
    const T* first = input + row.offset;
#pragma GCC unroll 4
    for (int64_t tap = 0; tap < taps; ++tap) {
      const T value = first[tap * step];
      if (HWY_LIKELY(value <= best) || (std::isnan(best) && !std::isnan(value))) continue;
      best = value;
      best_code = row.code + tap;
    }
  }
  *output = best;
  *code = static_cast<Code>(best_code);
}

/// A vector of neighbouring elements, or of every other one. It reads no others beyond its last.
template <class D, typename T>
HWY_INLINE hn::Vec<D> load_with_stride(D d, const T* from, [[maybe_unused]] int64_t stride) {
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2) {
    const auto low = hn::LoadU(d, from);
    const auto high = hn::LoadU(d, from + hn::Lanes(d) - 1);
    return hn::ConcatUpperLower(d, hn::ConcatOdd(d, high, low), hn::ConcatEven(d, high, low));
  }
#endif
  return hn::LoadU(d, from);
}

/// For images of one channel, where the lanes are neighbouring windows instead.
template <typename T, typename Code>
void take_maxima_along_rows(const PoolPass& pass, int64_t begin, int64_t end) {
  constexpr hn::CappedTag<T, 8> kWide;
  constexpr hn::CappedTag<T, 1> kSingle;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kWide));
  const PoolAxis width = pass.axes[2];
  const PoolWindow* windows = pass.windows[2].data();
  const auto* input = static_cast<const T*>(pass.source);
  const auto load_wide = [=](int64_t at)
                             HWY_ATTR { return load_with_stride(kWide, input + at, width.stride); };
  const auto load_single = [=](int64_t at) HWY_ATTR { return hn::LoadU(kSingle, input + at); };
  LinkedRows rows;
  for (int64_t index = begin; index < end; ++index) {
    find_input_rows(pass, index, rows);
    T* output = static_cast<T*>(pass.destination) + index * width.output;
    Code* codes = static_cast<Code*>(pass.codes) + index * width.output;
    for (int64_t i = 0; i < width.output;) {
      const PoolWindow window = windows[i];
      // Only windows at the ends of a row are cut short.
      if (i + kLanes <= width.output && window.taps == width.kernel &&
          windows[i + kLanes - 1].taps == width.kernel) {
        store_maxima(kWide, rows, window.start, window.taps, width.dilation, load_wide, output + i,
                     codes + i);
        i += kLanes;
      } else {
        store_maxima(kSingle, rows, window.start, window.taps, width.dilation, load_single,
                     output + i, codes + i);
        ++i;
      }
    }
  }
}

template <typename T, typename Code, typename Stored = T>
void take_maxima(const PoolPass& pass, int64_t begin, int64_t end) {
  const int64_t channels = pass.channels;
  if (channels == 1 && !pass.axes[2].adaptive && pass.axes[2].stride <= 2) {
    return take_maxima_along_rows<T, Code>(pass, begin, end);
  }
  const int64_t step = pass.axes[2].dilation * channels;
  const auto* input = static_cast<const Stored*>(pass.source);
  Stored* output = static_cast<Stored*>(pass.destination) + begin * pass.axes[2].output * channels;
  Code* codes = static_cast<Code*>(pass.codes) + begin * pass.axes[2].output * channels;
  const int64_t ahead = lookahead(pass);
  LinkedRows linked;
  for (int64_t index = begin; index < end; ++index) {
    find_input_rows(pass, index, linked);
    const std::span<const LinkedRow> rows(linked);
    for (const PoolWindow window : pass.windows[2]) {
      if constexpr (std::is_same_v<T, Stored>) {
        constexpr int64_t kManyTaps = 64;
        if (channels == 1 && std::ssize(rows) * window.taps >= kManyTaps) {
          store_maximum(input + window.start, rows, window.taps, step, output++, codes++);
          continue;
        }
      }
      for_each_vector<T>(channels, [&]<class D>(D d, int64_t channel) HWY_ATTR {
        const auto load = [=](int64_t at)
                              HWY_ATTR { return load_and_prefetch(d, input + at, ahead); };
        store_maxima(d, rows, window.start * channels + channel, window.taps, step, load,
                     output + channel, codes + channel);
      });
      output += channels;
      codes += channels;
    }
  }
}

// The backward passes clear one row and add to it while it is in cache. So memory is written once,
// and no two threads add to the same element.

template <typename T, typename Code, typename Stored = T>
void route_to_maxima(const PoolPass& pass, int64_t begin, int64_t end) {
  const int64_t channels = pass.channels;
  const int64_t step = pass.axes[2].dilation * channels;
  const int64_t row_size = pass.axes[2].input * channels;
  std::vector<T> wide_row(std::is_same_v<T, Stored> ? 0 : row_size);
  LinkedRows rows;
  for (int64_t index = begin; index < end; ++index) {
    Stored* destination = static_cast<Stored*>(pass.destination) + index * row_size;
    T* result = wide_row.data();
    if constexpr (std::is_same_v<T, Stored>) result = destination;
    std::fill_n(result, row_size, T{0});
    find_output_rows(pass, index, rows);
    for (const LinkedRow row : rows) {
      const Stored* grad = static_cast<const Stored*>(pass.source) + row.offset;
      const Code* codes = static_cast<const Code*>(pass.codes) + row.offset;
      for (const PoolWindow window : pass.windows[2]) {
        for_each_vector<T>(channels, [&]<class D>(D d, int64_t channel) HWY_ATTR {
          const hn::RebindToUnsigned<D> du;
          const auto value = load_widened(d, grad + channel);
          const auto code = load_codes(du, codes + channel);
          T* first = result + window.start * channels + channel;
          for (int64_t tap = 0; tap < window.taps; ++tap) {
            const auto won = hn::RebindMask(d, hn::Eq(code, hn::Set(du, row.code + tap)));
            T* sum = first + tap * step;
            hn::StoreU(hn::Add(hn::LoadU(d, sum), hn::IfThenElseZero(won, value)), d, sum);
          }
        });
        grad += channels;
        codes += channels;
      }
    }
    if constexpr (!std::is_same_v<T, Stored>) {
      for_each_vector<T>(row_size, [&](auto d, int64_t i) HWY_ATTR {
        store_narrowed(hn::LoadU(d, result + i), d, destination + i);
      });
    }
  }
}

/// From this width on, the taps of a single channel's window are worth summing as vectors.
constexpr int64_t kWideWindow = 32;

template <typename T>
double sum_wide_window(const T* input, std::span<const LinkedRow> rows, PoolWindow window) {
  double total = 0;
  for (const LinkedRow& row : rows) {
    const T* first = input + row.offset + window.start;
    total += vector_sum<T>(window.taps,
                           [=](auto d, int64_t tap) HWY_ATTR { return hn::LoadU(d, first + tap); });
  }
  return total;
}

template <typename T>
void take_means(const PoolPass& pass, int64_t begin, int64_t end) {
  const int64_t channels = pass.channels;
  const auto* input = static_cast<const T*>(pass.source);
  T* output = static_cast<T*>(pass.destination) + begin * pass.axes[2].output * channels;
  const int64_t ahead = lookahead(pass);
  LinkedRows linked;
  for (int64_t index = begin; index < end; ++index) {
    find_input_rows(pass, index, linked);
    const std::span<const LinkedRow> rows(linked);
    for (const PoolWindow window : pass.windows[2]) {
      const T divisor = window_divisor<T>(*pass.average, rows.front(), window);
      if (channels == 1 && window.taps >= kWideWindow) {
        *output++ = static_cast<T>(sum_wide_window(input, rows, window) / divisor);
        continue;
      }
      for_each_vector<T>(channels, [&](auto d, int64_t channel) HWY_ATTR {
        auto total = hn::Zero(d);
        for (const LinkedRow& row : rows) {
          const T* first = input + row.offset + window.start * channels + channel;
          // Summing each row apart keeps large windows accurate.
          auto sum = load_and_prefetch(d, first, ahead);
          for (int64_t tap = 1; tap < window.taps; ++tap) {
            sum = hn::Add(sum, load_and_prefetch(d, first + tap * channels, ahead));
          }
          total = hn::Add(total, sum);
        }
        hn::StoreU(hn::Div(total, hn::Set(d, divisor)), d, output + channel);
      });
      output += channels;
    }
  }
}

template <typename T>
void spread_over_windows(const PoolPass& pass, int64_t begin, int64_t end) {
  const int64_t channels = pass.channels;
  const int64_t row_size = pass.axes[2].input * channels;
  LinkedRows rows;
  for (int64_t index = begin; index < end; ++index) {
    T* result = static_cast<T*>(pass.destination) + index * row_size;
    std::fill_n(result, row_size, T{0});
    find_output_rows(pass, index, rows);
    for (const LinkedRow row : rows) {
      const T* grad = static_cast<const T*>(pass.source) + row.offset;
      for (const PoolWindow window : pass.windows[2]) {
        const T divisor = window_divisor<T>(*pass.average, row, window);
        for_each_vector<T>(channels, [&](auto d, int64_t channel) HWY_ATTR {
          const auto share = hn::Div(hn::LoadU(d, grad + channel), hn::Set(d, divisor));
          T* first = result + window.start * channels + channel;
          for (int64_t tap = 0; tap < window.taps; ++tap) {
            T* sum = first + tap * channels;
            hn::StoreU(hn::Add(hn::LoadU(d, sum), share), d, sum);
          }
        });
        grad += channels;
      }
    }
  }
}

void max_forward(const PoolPass& pass, int64_t begin, int64_t end) {
  const bool bytes = pass.code_dtype == DType::UInt8;
  if (pass.dtype == DType::BFloat16) {
    take_maxima<float, uint8_t, BFloat16>(pass, begin, end);
  } else if (pass.dtype == DType::Float32) {
    (bytes ? take_maxima<float, uint8_t> : take_maxima<float, uint32_t>)(pass, begin, end);
  } else {
    (bytes ? take_maxima<double, uint8_t> : take_maxima<double, uint32_t>)(pass, begin, end);
  }
}

void max_backward(const PoolPass& pass, int64_t begin, int64_t end) {
  const bool bytes = pass.code_dtype == DType::UInt8;
  if (pass.dtype == DType::BFloat16) {
    route_to_maxima<float, uint8_t, BFloat16>(pass, begin, end);
  } else if (pass.dtype == DType::Float32) {
    (bytes ? route_to_maxima<float, uint8_t> : route_to_maxima<float, uint32_t>)(pass, begin, end);
  } else {
    (bytes ? route_to_maxima<double, uint8_t> : route_to_maxima<double, uint32_t>)(pass, begin,
                                                                                   end);
  }
}

void avg_forward(const PoolPass& pass, int64_t begin, int64_t end) {
  (pass.dtype == DType::Float32 ? take_means<float> : take_means<double>)(pass, begin, end);
}

void avg_backward(const PoolPass& pass, int64_t begin, int64_t end) {
  (pass.dtype == DType::Float32 ? spread_over_windows<float>
                                : spread_over_windows<double>)(pass, begin, end);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(max_forward);
HWY_EXPORT(max_backward);
HWY_EXPORT(avg_forward);
HWY_EXPORT(avg_backward);

void max_pool_rows(const PoolPass& pass, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(max_forward)(pass, begin, end);
}

void max_pool_backward_rows(const PoolPass& pass, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(max_backward)(pass, begin, end);
}

void avg_pool_rows(const PoolPass& pass, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(avg_forward)(pass, begin, end);
}

void avg_pool_backward_rows(const PoolPass& pass, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(avg_backward)(pass, begin, end);
}

}  // namespace plait::cpu
#endif
