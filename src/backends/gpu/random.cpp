// Samplers, by the rules in ops/attributes/random.h.

#include "ops/attributes/random.h"

#include "backends/gpu/kernels.h"
#include "core/plain_loop.h"

namespace plait::gpu {

constexpr std::string_view kPhilox = R"(
FUNCTION ulong draw64(ulong seed, ulong counter, ulong position) {
  uint w0 = (uint)(position >> 1), w1 = (uint)(position >> 33), w2 = (uint)counter, w3 = (uint)(counter >> 32);
  uint key0 = (uint)seed, key1 = (uint)(seed >> 32);
  for (int step = 0; step < 10; ++step) {
    const ulong first = (ulong)w0 * 0xD2511F53U, second = (ulong)w2 * 0xCD9E8D57U;
    w0 = (uint)(second >> 32) ^ w1 ^ key0;
    w1 = (uint)second;
    w2 = (uint)(first >> 32) ^ w3 ^ key1;
    w3 = (uint)first;
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return (position & 1) != 0 ? (ulong)w3 << 32 | w2 : (ulong)w1 << 32 | w0;
}
FUNCTION uint draw32(ulong seed, ulong counter, ulong position) {
  return (uint)(draw64(seed, counter, position >> 1) >> (32 * (position & 1)));
}
// `part` has each dimension's size, its size in the whole, and its origin there, the last first.
#define POSITION \
  ulong position = rank == 0 ? i : 0; \
  for (long d = 0, rest = i, step = 1; d < rank; ++d) { \
    GLOBAL const long* sizes = AS(long, part) + 3 * d; \
    position += (sizes[2] + rest % sizes[0]) * step; \
    rest /= sizes[0]; \
    step *= sizes[1]; \
  }
#define SEED (HAS(stream) ? AS(ulong, stream)[0] : given_seed)
#define COUNTER (HAS(stream) ? AS(ulong, stream)[1] : given_counter)
#define DRAW(position) (WIDTH == 32 ? draw32(SEED, COUNTER, position) : draw64(SEED, COUNTER, position))
)";

Launch& with_stream(Launch& launch, const Context& context, const RandomStream& stream) {
  const Address place = context.job().random_stream;
  return launch
      .array("stream", place == 0
                           ? TensorView()
                           : TensorView(as_buffer(place), DType::Int64, Layout::contiguous(2)))
      .bits("given_seed", stream.seed)
      .bits("given_counter", stream.counter);
}

namespace {

constexpr Source kUniform{Shape::Each, R"(
    POSITION
    const Widest fraction = WIDTH == 32 ? (DRAW(position) >> 8) / (Widest)0x1p24f
                                        : (DRAW(position) >> 11) / (Widest)0x1p53f;
    const T value = (T)fma(fraction, (Widest)width, (Widest)from);
    STORE(output, i, value < highest ? value : highest);)",
                          kPhilox};

constexpr Source kNormal{Shape::Each, R"(
    POSITION
    const T unit = WIDTH == 32 ? 0x1p-31f : 0x1p-63f;
    const T fraction = fma((T)(Bits)(DRAW(position & ~1UL) >> 1), unit, unit / 2);
    const T radius = deviation * sqrt(-2 * log(fraction));
    const T angle = (T)(Bits)DRAW(position | 1) * ((T)3.141592653589793 * unit);
    STORE(output, i, fma(radius, (position & 1) != 0 ? sin(angle) : cos(angle), mean));)",
                         kPhilox};

constexpr Source kBernoulli{Shape::Each, R"(
    POSITION
    STORE(output, i, draw32(SEED, COUNTER, position) < threshold ? 1 : 0);)",
                            kPhilox};

constexpr Source kIntegers{Shape::Each, R"(
    POSITION
    const ulong values = span + 1;
    ulong number = 0;
    if (span >> 32 == 0) {
      number = mul_hi(draw64(SEED, COUNTER, position), values);
    } else {
      const ulong carry = mul_hi(draw64(SEED, COUNTER, 2 * position), values);
      const ulong high = draw64(SEED, COUNTER, 2 * position + 1), low = high * values;
      number = values == 0 ? high : mul_hi(high, values) + (low + carry < low ? 1 : 0);
    }
    STORE(output, i, (T)(lowest + number));)",
                           kPhilox};

void sample(Context& context, const Source& source, Launch& launch, const RandomStream& stream,
            const TensorPart& part, const TensorView& output) {
  std::vector<int64_t> sizes;
  for (int64_t d = part.whole.rank(); d-- > 0;) {
    sizes.insert(sizes.end(), {output.shape[d], part.whole[d], part.origin[d]});
  }
  with_stream(launch, context, stream)
      .array("output", context.dense_output(output))
      .array("part", context.constant(sizes))
      .index("rank", part.whole.rank())
      .each(source, output.numel(), 16);
}

void uniform(Context& context, const UniformAttributes& range, ViewSpan /*inputs*/,
             ViewSpan outputs) {
  Launch launch(context, compute_dtype(outputs[0].dtype));
  launch.number("from", range.from).number("width", range.width).number("highest", range.highest);
  sample(context, kUniform, launch, range.stream, range.part, outputs[0]);
}

void normal(Context& context, const NormalAttributes& normal, ViewSpan /*inputs*/,
            ViewSpan outputs) {
  Launch launch(context, compute_dtype(outputs[0].dtype));
  launch.number("mean", normal.mean).number("deviation", normal.std);
  sample(context, kNormal, launch, normal.stream, normal.part, outputs[0]);
}

void bernoulli(Context& context, const BernoulliAttributes& trial, ViewSpan /*inputs*/,
               ViewSpan outputs) {
  Launch launch(context, DType::Int32);
  launch.bits("threshold", trial.threshold);
  sample(context, kBernoulli, launch, trial.stream, trial.part, outputs[0]);
}

void integers(Context& context, const RandomIntegerAttributes& range, ViewSpan /*inputs*/,
              ViewSpan outputs) {
  const auto lowest = static_cast<uint64_t>(range.lowest);
  Launch launch(context, DType::Int64);
  launch.bits("lowest", lowest).bits("span", static_cast<uint64_t>(range.highest) - lowest);
  sample(context, kIntegers, launch, range.stream, range.part, outputs[0]);
}

const KernelRegistration<UniformAttributes, uniform> kUniformKernel;
const KernelRegistration<NormalAttributes, normal> kNormalKernel;
const KernelRegistration<BernoulliAttributes, bernoulli> kBernoulliKernel;
const KernelRegistration<RandomIntegerAttributes, integers> kIntegersKernel;

}  // namespace
}  // namespace plait::gpu
