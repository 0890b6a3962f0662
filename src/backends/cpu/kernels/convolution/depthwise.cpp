// Depthwise convolution in float32. Vectors lie along the channels, and tiles are summed in
// registers. In general that takes a load for each product. The usual kernels *slide* along a row
// instead, so that each load serves all taps of a kernel's row.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/shares.h"
#include "backends/cpu/kernels/convolution/sweep.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/convolution/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kLanes = hn::MaxLanes(D());
/// The independent sums that hide the latency of a multiplication.
constexpr int64_t kSums = 8;
/// The pixels that a tile of a weight's gradient sums at a time.
constexpr int64_t kStretch = 64;

/// Hides a value from the compiler, which would otherwise compute all that follows from it ahead of
/// a loop, and run out of registers.
template <typename T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// A part of a run, whose "pixels" may each be several that adjoin.
struct Strip {
  const Run& run;
  /// In elements, from the run's start. It is the same in the source if pixels adjoin.
  int64_t offset;
  int64_t count;
  int64_t width;
  int64_t result_step;
  int64_t source_step;
};

class Depthwise {
 public:
  explicit Depthwise(const ConvolutionProblem& problem)
      : problem_(problem),
        sweep_(problem),
        channels_(problem.input.shape[1]),
        taps_(problem.geometry.kernel_size.product()),
        columns_(axes_of(problem.geometry)[2]),
        repeats_(count_repeats()),
        line_(ceil_div(repeats_ * channels_, kLanes) * kLanes) {}

  void write_image() const {
    const Scratch table((taps_ + 1) * line_ * itemsize(DType::Float32));
    auto* lines = table.data<float>();
    const float* weight = problem_.weight.data<float>();
    for (int64_t tap = 0; tap <= taps_; ++tap) {
      float* line = lines + tap * line_;
      if (tap < taps_) {
        for (int64_t c = 0; c < channels_; ++c) line[c] = weight[c * taps_ + tap];
      } else if (problem_.bias.defined) {
        std::copy_n(problem_.bias.data<float>(), channels_, line);
      } else {
        std::fill_n(line, channels_, 0.0F);
      }
      for (int64_t i = 1; i < repeats_; ++i) std::copy_n(line, channels_, line + i * channels_);
    }
    sweep_.write(kSums * kLanes, [&](Piece& piece) {
      if (slides([&]<int64_t kWidth>() { write_sliding<kWidth>(piece, lines); })) return;
      for_each_strip(piece, [&](const Strip& strip) { write_strip(strip, lines); });
    });
  }

  void write_weight() const {
    constexpr int64_t kMostShares = 128;
    const int64_t pieces = sweep_.pieces();
    const auto shares = static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(
        sweep_.result().count() / repeats_ / 128, 1, std::min(pieces, kMostShares))));
    const int64_t share_size = (taps_ + 1) * line_;
    const Scratch scratch(shares * share_size * itemsize(DType::Float32));
    auto* sums = scratch.data<float>();
    const int64_t tiles =
        slides([]<int64_t>() {}) ? taps_ / columns_.kernel : ceil_div(taps_, kSums + 1);
    const int64_t tile_size = ceil_div(std::min(kStretch, sweep_.result().width) * kLanes, tiles);
    parallel_for(shares, 1, [&](int64_t begin, int64_t end) {
      for (int64_t share = begin; share < end; ++share) {
        float* lines = sums + share * share_size;
        std::fill_n(lines, share_size, 0.0F);
        sweep_.visit(pieces * share / shares, pieces * (share + 1) / shares, tile_size,
                     [&](Piece& piece) {
                       if (slides([&]<int64_t kWidth>() { sum_sliding<kWidth>(piece, lines); }))
                         return;
                       for_each_strip(piece, [&](const Strip& strip) { sum_strip(strip, lines); });
                     });
      }
    });
    add_shares(sums, shares, share_size);
    for (int64_t tap = 0; tap <= taps_; ++tap) {
      float* line = sums + tap * line_;
      for (int64_t i = channels_; i < repeats_ * channels_; ++i) line[i % channels_] += line[i];
    }
    copy(problem_.weight.with({{channels_, taps_}, {taps_, 1}, problem_.weight.offset}),
         {sums, DType::Float32, {{channels_, taps_}, {1, line_}}});
    if (problem_.bias.defined) {
      std::copy_n(sums + taps_ * line_, channels_, problem_.bias.data<float>());
    }
  }

 private:
  /// At stride 1 neighbouring pixels adjoin, so that several together fill whole vectors.
  int64_t count_repeats() const {
    const int64_t repeats = std::lcm(channels_, kLanes) / channels_;
    const bool pays = channels_ < kLanes && sweep_.result().width >= 2 * repeats;
    return pays && columns_.stride == 1 ? repeats : 1;
  }

  /// Calls `body<the kernel's width>()` if the kernel can slide.
  template <class Body>
  bool slides(const Body& body) const {
    if (columns_.stride > 1 || columns_.dilation > 1 || channels_ < kLanes || kLanes < 4) {
      return false;
    }
    switch (columns_.kernel) {
      case 3:
        return body.template operator()<3>(), true;
      case 5:
        return body.template operator()<5>(), true;
      case 7:
        return body.template operator()<7>(), true;
      default:
        return false;
    }
  }

  /// A bit for each of `count` pixels from `first` on, which is set if the source's rows have it.
  uint32_t present(int64_t first, int64_t count) const {
    const auto below = [&](int64_t x) {
      return (1U << std::clamp<int64_t>(x - first, 0, count)) - 1;
    };
    return below(sweep_.source().width) & ~below(0);
  }

  /// The last vector overlaps the one before it, so that none is partial.
  template <int64_t kWidth>
  HWY_NOINLINE void write_sliding(Piece& piece, const float* lines) const {
    const D d;
    const int64_t channels = channels_;
    const bool is_mirrored = problem_.pass == ConvolutionPass::DataGradient;
    const int64_t left = is_mirrored ? kWidth - 1 - columns_.padding : columns_.padding;
    const int64_t tap_step = is_mirrored ? -line_ : line_;
    for (int64_t first = 0; first < channels; first += kLanes) {
      const int64_t channel = std::min(first, channels - kLanes);
      const float* weights = lines + channel + (is_mirrored ? (kWidth - 1) * line_ : 0);
      for (int64_t x = piece.begin; x < piece.end; x += kSums) {
        piece.upcoming.step();
        const uint32_t inside = present(x - left, kSums + kWidth - 1);
        V sums[kSums];
#pragma GCC unroll 8
        for (V& sum : sums) sum = hn::LoadU(d, lines + taps_ * line_ + channel);
        for (const Tap& row : piece.rows) {
          V taps[kWidth];
          const float* weight = weights + row.number * line_;
#pragma GCC unroll 7
          for (int64_t k = 0; k < kWidth; ++k, weight = opaque(weight + tap_step)) {
            taps[k] = hn::LoadU(d, weight);
          }
          const uint32_t bits = opaque(inside);
          int64_t offset = (x - left) * channels + channel;
#pragma GCC unroll 14
          for (int64_t j = 0; j < kSums + kWidth - 1; ++j, offset = opaque(offset + channels)) {
            if (HWY_UNLIKELY((bits & 1U << j) == 0)) continue;
            const V value = hn::LoadU(d, row.source + offset);
#pragma GCC unroll 7
            for (int64_t k = 0; k < kWidth; ++k) {
              if (j >= k && j - k < kSums) sums[j - k] = hn::MulAdd(value, taps[k], sums[j - k]);
            }
          }
        }
        float* result = piece.result + x * channels + channel;
        const int64_t count = piece.end - x;
#pragma GCC unroll 8
        for (int64_t i = 0; i < kSums; ++i) {
          if (i == count) break;
          hn::StoreU(sums[i], d, result + i * channels);
        }
      }
    }
  }

  template <int64_t kWidth>
  HWY_NOINLINE void sum_sliding(Piece& piece, float* lines) const {
    const D d;
    const int64_t channels = channels_;
    const auto width = static_cast<uint64_t>(sweep_.source().width);
    for (int64_t begin = piece.begin; begin < piece.end; begin += kStretch) {
      const int64_t end = std::min(begin + kStretch, piece.end);
      for (int64_t first = 0; first < channels; first += kLanes) {
        const int64_t channel = std::min(first, channels - kLanes);
        const auto overlap = hn::FirstN(d, first - channel);
        const float* grad = piece.result + channel;
        for (const Tap& row : piece.rows) {
          piece.upcoming.step();
          const auto input = [&](int64_t x) HWY_ATTR {
            return static_cast<uint64_t>(x) < width
                       ? hn::LoadU(d, row.source + x * channels + channel)
                       : hn::Zero(d);
          };
          // The window is a ring, in which `kWidth` steps bring each value back to its register.
          V window[kWidth];
          V sums[kWidth];
          int64_t ahead = begin - columns_.padding;
#pragma GCC unroll 7
          for (int64_t k = 0; k < kWidth; ++k) {
            window[k] = k + 1 < kWidth ? input(ahead++) : hn::Zero(d);
            sums[k] = hn::Zero(d);
          }
          for (int64_t x = begin; x < end;) {
#pragma GCC unroll 7
            for (int64_t i = 0; i < kWidth; ++i, ++x) {
              if (x == end) break;
              window[(i + kWidth - 1) % kWidth] = input(ahead++);
              const V factor = hn::LoadU(d, grad + x * channels);
#pragma GCC unroll 7
              for (int64_t k = 0; k < kWidth; ++k) {
                sums[k] = hn::MulAdd(window[(i + k) % kWidth], factor, sums[k]);
              }
            }
          }
#pragma GCC unroll 7
          for (int64_t k = 0; k < kWidth; ++k) {
            add_to(d, lines + (row.number + k) * line_ + channel,
                   hn::IfThenZeroElse(overlap, sums[k]));
          }
        }
        if (!problem_.bias.defined) continue;
        const V sum = sum_pixels(d, grad + begin * channels, end - begin, channels);
        add_to(d, lines + taps_ * line_ + channel, hn::IfThenZeroElse(overlap, sum));
      }
    }
  }

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> sum_pixels(Tag d, const float* first, int64_t count,
                                            int64_t step) {
    auto sum = hn::Zero(d);
    for (int64_t i = 0; i < count; ++i) sum = hn::Add(sum, hn::LoadU(d, first + i * step));
    return sum;
  }

  void for_each_strip(Piece& piece, FunctionRef<void(const Strip&)> body) const {
    sweep_.for_each_run(piece, [&](const Run& run) {
      const int64_t whole = run.count / repeats_;
      if (whole > 0) {
        body({run, 0, whole, repeats_ * channels_, repeats_ * run.result_step,
              repeats_ * run.source_step});
      }
      const int64_t rest = run.count - whole * repeats_;
      if (rest > 0) body({run, whole * repeats_ * channels_, 1, rest * channels_, 0, 0});
    });
  }

  HWY_NOINLINE void write_strip(const Strip& strip, const float* lines) const {
    int64_t pixel = 0;
    for (; pixel + kSums <= strip.count; pixel += kSums)
      write_pixels<kSums, 1>(strip, pixel, lines);
    for (; pixel + 4 <= strip.count; pixel += 4) write_pixels<4, 2>(strip, pixel, lines);
    for (; pixel < strip.count; ++pixel) write_pixels<1, 4>(strip, pixel, lines);
  }

  template <int64_t kPixels, int64_t kVectors>
  HWY_INLINE void write_pixels(const Strip& strip, int64_t pixel, const float* lines) const {
    int64_t first = 0;
    for (; kVectors > 1 && first + kVectors * kLanes <= strip.width; first += kVectors * kLanes) {
      write_tile<kPixels, kVectors>(D(), strip, pixel, first, lines);
    }
    for_each_vector<float>(strip.width - first, [&](auto d, int64_t i) HWY_ATTR {
      write_tile<kPixels, 1>(d, strip, pixel, first + i, lines);
    });
  }

  template <int64_t kPixels, int64_t kVectors, class Tag>
  HWY_INLINE void write_tile(Tag d, const Strip& strip, int64_t pixel, int64_t channel,
                             const float* lines) const {
    strip.run.upcoming.step();
    const int64_t step = strip.source_step;
    const int64_t offset = strip.offset + pixel * step + channel;
    lines += channel;
    hn::Vec<Tag> sums[kPixels * kVectors];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPixels * kVectors; ++i) {
      sums[i] = hn::LoadU(d, lines + taps_ * line_ + i % kVectors * kLanes);
    }
    for (const Tap& tap : strip.run.taps) {
      const float* source = tap.source + offset;
      const float* weight = lines + tap.number * line_;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kPixels * kVectors; ++i) {
        sums[i] = hn::MulAdd(hn::LoadU(d, source + i / kVectors * step + i % kVectors * kLanes),
                             hn::LoadU(d, weight + i % kVectors * kLanes), sums[i]);
      }
    }
    const int64_t result_step = strip.result_step;
    float* result = strip.run.result + strip.offset + pixel * result_step + channel;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPixels * kVectors; ++i) {
      hn::StoreU(sums[i], d, result + i / kVectors * result_step + i % kVectors * kLanes);
    }
  }

  HWY_NOINLINE void sum_strip(const Strip& strip, float* lines) const {
    const std::span<const Tap> taps = strip.run.taps;
    if (strip.count == 1) {
      const float* grad = strip.run.result + strip.offset;
      for (const Tap& tap : taps) {
        const float* source = tap.source + strip.offset;
        float* line = lines + tap.number * line_;
        for_each_vector<float>(strip.width, [&](auto d, int64_t i) HWY_ATTR {
          add_to(d, line + i, hn::Mul(hn::LoadU(d, source + i), hn::LoadU(d, grad + i)));
        });
      }
    }
    const int64_t stretch = ceil_div(strip.count, ceil_div(strip.count, kStretch));
    for (int64_t pixel = 0; pixel < strip.count; pixel += stretch) {
      const int64_t count = std::min(stretch, strip.count - pixel);
      for_each_vector<float>(strip.width, [&](auto d, int64_t channel) HWY_ATTR {
        const float* grad = strip.run.result + strip.offset + pixel * strip.result_step + channel;
        const int64_t offset = strip.offset + pixel * strip.source_step + channel;
        for (size_t first = 0; strip.count > 1 && first < taps.size(); first += kSums + 1) {
          strip.run.upcoming.step();
          const auto some = taps.subspan(first, std::min<size_t>(kSums + 1, taps.size() - first));
          some.size() > 4
              ? sum_tile<kSums + 1>(d, strip, some, offset, grad, count, lines + channel)
              : sum_tile<4>(d, strip, some, offset, grad, count, lines + channel);
        }
        if (!problem_.bias.defined) return;
        add_to(d, lines + taps_ * line_ + channel, sum_pixels(d, grad, count, strip.result_step));
      });
    }
  }

  /// The last tap stands in for any that are missing.
  template <size_t kTaps, class Tag>
  HWY_NOINLINE void sum_tile(Tag d, const Strip& strip, std::span<const Tap> taps, int64_t offset,
                             const float* grad, int64_t count, float* lines) const {
    const float* sources[kTaps];
    hn::Vec<Tag> sums[kTaps];
#pragma GCC unroll 9
    for (size_t i = 0; i < kTaps; ++i) {
      sources[i] = taps[std::min(i, taps.size() - 1)].source;
      sums[i] = hn::Zero(d);
    }
    for (; count > 0; --count, offset += strip.source_step, grad += strip.result_step) {
      const auto factor = hn::LoadU(d, grad);
#pragma GCC unroll 9
      for (size_t i = 0; i < kTaps; ++i) {
        sums[i] = hn::MulAdd(hn::LoadU(d, sources[i] + offset), factor, sums[i]);
      }
    }
#pragma GCC unroll 9
    for (size_t i = 0; i < kTaps; ++i) {
      if (i < taps.size()) add_to(d, lines + taps[i].number * line_, sums[i]);
    }
  }

  template <class Tag>
  static HWY_INLINE void add_to(Tag d, float* sum, hn::Vec<Tag> term) {
    hn::StoreU(hn::Add(hn::LoadU(d, sum), term), d, sum);
  }

  const ConvolutionProblem& problem_;
  Sweep sweep_;
  int64_t channels_;
  int64_t taps_;
  Axis columns_;
  /// The pixels that count as one.
  int64_t repeats_;
  /// Weights and their sums have a *line* of this length for each tap, and a last for the bias.
  int64_t line_;
};

void solve_depthwise(const ConvolutionProblem& problem) {
  const Depthwise depthwise(problem);
  problem.pass == ConvolutionPass::WeightGradient ? depthwise.write_weight()
                                                  : depthwise.write_image();
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(solve_depthwise);

void convolve_depthwise(const ConvolutionProblem& problem) {
  HWY_DYNAMIC_DISPATCH(solve_depthwise)(problem);
}

}  // namespace plait::cpu
#endif
