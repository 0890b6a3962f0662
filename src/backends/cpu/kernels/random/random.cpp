// Turns random bits into samples, by the rules in ops/attributes/random.h.

#include "ops/attributes/random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/random/philox.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/random/random.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void uniform_floats(const UniformAttributes& range, const void* bits, int64_t count, void* out) {
  const auto* draws = static_cast<const uint32_t*>(bits);
  const double step = range.width * 0x1p-24;
  const double from = range.from;
  const auto highest = static_cast<float>(range.highest);
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<float>(from + static_cast<int32_t>(draws[i] >> 8) * step);
    static_cast<float*>(out)[i] = value < highest ? value : highest;
  }
}

void uniform_doubles(const UniformAttributes& range, const void* bits, int64_t count, void* out) {
  const auto* draws = static_cast<const uint64_t*>(bits);
  const auto [from, width, highest] = std::array{range.from, range.width, range.highest};
  for (int64_t i = 0; i < count; ++i) {
    const double fraction = static_cast<double>(static_cast<int64_t>(draws[i] >> 11)) * 0x1p-53;
    const double value = std::fma(fraction, width, from);
    static_cast<double*>(out)[i] = value < highest ? value : highest;
  }
}

template <typename T>
HWY_INLINE void box_muller(const NormalAttributes& normal, const void* bits, int64_t count,
                           T* out) {
  const hn::ScalableTag<T> d;
  const hn::RebindToUnsigned<decltype(d)> unsigned_lanes;
  const hn::RebindToSigned<decltype(d)> signed_lanes;
  constexpr T kSignedUnit = sizeof(T) == 4 ? 0x1p-31 : 0x1p-63;
  const auto* draws = static_cast<const hwy::MakeUnsigned<T>*>(bits);
  const auto mean = hn::Set(d, static_cast<T>(normal.mean));
  const auto deviation = hn::Set(d, static_cast<T>(normal.std));
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(2 * hn::Lanes(d))) {
    auto a = hn::Zero(unsigned_lanes);
    auto b = hn::Zero(unsigned_lanes);
    hn::LoadInterleaved2(unsigned_lanes, draws + i, a, b);
    const auto halved = hn::ConvertTo(d, hn::BitCast(signed_lanes, hn::ShiftRight<1>(a)));
    const auto fraction = hn::MulAdd(halved, hn::Set(d, kSignedUnit), hn::Set(d, kSignedUnit / 2));
    const auto radius = hn::Mul(deviation, hn::Sqrt(hn::Mul(hn::Set(d, -2), hn::Log(d, fraction))));
    const auto angle = hn::Mul(hn::ConvertTo(d, hn::BitCast(signed_lanes, b)),
                               hn::Set(d, std::numbers::pi_v<T> * kSignedUnit));
    hn::StoreInterleaved2(hn::MulAdd(radius, hn::Cos(d, angle), mean),
                          hn::MulAdd(radius, hn::Sin(d, angle), mean), d, out + i);
  }
}

void normal_floats(const NormalAttributes& normal, const void* bits, int64_t count, void* out) {
  box_muller(normal, bits, count, static_cast<float*>(out));
}

void normal_doubles(const NormalAttributes& normal, const void* bits, int64_t count, void* out) {
  box_muller(normal, bits, count, static_cast<double*>(out));
}

void bernoulli_bools(const BernoulliAttributes& trial, const void* bits, int64_t count, void* out) {
  const auto* draws = static_cast<const uint32_t*>(bits);
  const auto threshold = static_cast<uint32_t>(trial.threshold);
  const auto certain = static_cast<uint8_t>(trial.threshold >> 32);
  for (int64_t i = 0; i < count; ++i) {
    static_cast<uint8_t*>(out)[i] = static_cast<uint8_t>(draws[i] < threshold) | certain;
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

HWY_EXPORT(uniform_floats);
HWY_EXPORT(uniform_doubles);
HWY_EXPORT(normal_floats);
HWY_EXPORT(normal_doubles);
HWY_EXPORT(bernoulli_bools);

using UInt128 = unsigned __int128;

/// The elements that are sampled at a time; their bits stay in the first-level cache.
constexpr int64_t kTile = 2048;
/// Whole vectors of pairs on every target, so that no element takes a different path.
constexpr int64_t kGroup = 32;

/// Makes `count` values from as many draws. `count` is a multiple of kGroup.
template <typename Attributes>
using Transform = void (*)(const Attributes&, const void* bits, int64_t count, void* out);

/// Stretches of an output whose elements follow each other in the whole too.
class Runs {
 public:
  Runs(const Dims& shape, const TensorPart& part) : shape_(shape), part_(part) {
    outer_ = part.is_whole() ? 0 : shape.rank() - 1;
    while (outer_ > 0 && shape[outer_] == part.whole[outer_]) --outer_;
    length_ = Dims(shape.begin() + outer_, shape.end()).product();
  }

  int64_t length() const { return length_; }

  /// The position in the whole of a run's first element.
  int64_t start(int64_t run) const {
    int64_t position = 0;
    int64_t step = 1;
    for (int64_t d = part_.whole.rank(); d-- > 0; step *= part_.whole[d]) {
      position += (part_.origin[d] + (d < outer_ ? run % shape_[d] : 0)) * step;
      if (d < outer_) run /= shape_[d];
    }
    return position;
  }

 private:
  const Dims& shape_;
  const TensorPart& part_;
  /// The dimensions that count the runs.
  int64_t outer_;
  int64_t length_;
};

/// Fills `output` with values of dtype `produced`, each made from `draw_bytes` of the stream.
template <typename Attributes>
void sample(const Attributes& attributes, Transform<Attributes> transform, int64_t draw_bytes,
            DType produced, const TensorView& output) {
  const StagedOutput staged(output, output.dtype);
  const int64_t total = output.numel();
  const TensorView flat(staged.view().bytes(), output.dtype, Layout::contiguous({total}));
  const Runs runs(output.shape, attributes.part);
  const int64_t tiles = ceil_div(runs.length(), kTile);
  const int64_t grain = grain_for(2 * std::min(kTile, runs.length()));
  parallel_for(total / runs.length() * tiles, grain, [&](int64_t begin, int64_t end) {
    alignas(64) uint64_t bits[2 * (kTile + kGroup)];
    alignas(64) std::byte values[(kTile + kGroup) * sizeof(double)];
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t within = tile % tiles * kTile;
      const int64_t first = tile / tiles * runs.length() + within;
      const int64_t count = std::min(kTile, runs.length() - within);
      const int64_t position = runs.start(tile / tiles) + within;
      const int64_t skipped = position % kGroup;
      const int64_t padded = ceil_div(skipped + count, kGroup) * kGroup;
      philox_blocks(attributes.stream, (position - skipped) / kPhiloxBlockBytes * draw_bytes,
                    padded * draw_bytes / kPhiloxBlockBytes, bits);
      std::byte* destination = flat.bytes() + first * itemsize(flat.dtype);
      const bool is_direct = produced == flat.dtype && padded == count;
      transform(attributes, bits, padded, is_direct ? destination : values);
      std::byte* wanted = values + skipped * itemsize(produced);
      if (produced != flat.dtype) {
        copy(flat.with(flat.narrowed(0, first, count)),
             TensorView(wanted, produced, Layout::contiguous({count})));
      } else if (!is_direct) {
        std::memcpy(destination, wanted, count * itemsize(produced));
      }
    }
  });
  staged.commit();
}

void uniform(const UniformAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs) {
  const DType dtype = compute_dtype(outputs[0].dtype);
  const auto transform = dtype == DType::Float64 ? &HWY_DYNAMIC_DISPATCH(uniform_doubles)
                                                 : &HWY_DYNAMIC_DISPATCH(uniform_floats);
  sample(attributes, transform, itemsize(dtype), dtype, outputs[0]);
}

void normal(const NormalAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs) {
  const DType dtype = compute_dtype(outputs[0].dtype);
  const auto transform = dtype == DType::Float64 ? &HWY_DYNAMIC_DISPATCH(normal_doubles)
                                                 : &HWY_DYNAMIC_DISPATCH(normal_floats);
  sample(attributes, transform, itemsize(dtype), dtype, outputs[0]);
}

void bernoulli(const BernoulliAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs) {
  sample(attributes, &HWY_DYNAMIC_DISPATCH(bernoulli_bools), 4, DType::Bool, outputs[0]);
}

/// One less than the number of values, which can be 2^64.
uint64_t span_of(const RandomIntegerAttributes& range) {
  return static_cast<uint64_t>(range.highest) - static_cast<uint64_t>(range.lowest);
}

template <int kWords>
void scale_to_integers(const RandomIntegerAttributes& range, const void* bits, int64_t count,
                       void* out) {
  const UInt128 values = UInt128{span_of(range)} + 1;
  const auto* draw = static_cast<const uint64_t*>(bits);
  for (int64_t i = 0; i < count; ++i) {
    uint64_t carry = 0;
    for (int word = 0; word < kWords; ++word) {
      carry = static_cast<uint64_t>((*draw++ * values + carry) >> 64);
    }
    static_cast<uint64_t*>(out)[i] = static_cast<uint64_t>(range.lowest) + carry;
  }
}

void random_integers(const RandomIntegerAttributes& range, ViewSpan /*inputs*/, ViewSpan outputs) {
  if (span_of(range) >> 32 == 0) {
    sample(range, scale_to_integers<1>, 8, DType::Int64, outputs[0]);
  } else {
    sample(range, scale_to_integers<2>, 16, DType::Int64, outputs[0]);
  }
}

void permutation(const PermutationAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs) {
  const StagedOutput staged(outputs[0], DType::Int64);
  auto* order = staged.data<int64_t>();
  const int64_t total = outputs[0].numel();
  alignas(64) uint64_t draws[kTile];
  for (int64_t first = 0; first < total; first += kTile) {
    const int64_t count = std::min(kTile, total - first);
    philox_blocks(attributes.stream, first / 2, ceil_div(count, 2), draws);
    for (int64_t i = first; i < first + count; ++i) {
      const auto choices = static_cast<uint64_t>(i + 1);
      order[i] = i;
      std::swap(order[i], order[static_cast<int64_t>(UInt128{draws[i - first]} * choices >> 64)]);
    }
  }
  staged.commit();
}

const KernelRegistration<UniformAttributes, uniform> kUniform;
const KernelRegistration<NormalAttributes, normal> kNormal;
const KernelRegistration<BernoulliAttributes, bernoulli> kBernoulli;
const KernelRegistration<RandomIntegerAttributes, random_integers> kRandomIntegers;
const KernelRegistration<PermutationAttributes, permutation> kPermutation;

}  // namespace
}  // namespace plait::cpu
#endif
