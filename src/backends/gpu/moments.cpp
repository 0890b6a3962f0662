// Means and variances in one pass. A thread sums its values' distances from the first of them, so
// nothing cancels. Parts are then merged by their counts, means and sums of squares.

#include <algorithm>

#include "backends/gpu/kernels.h"

namespace plait::gpu {
namespace {

// `x` is (samples, channels, length), and the parts are (samples, parts, channels). A run lies
// along the channels if there are several in `KEPT`.
constexpr Source kParts{Shape::Teams, R"(
    enum { STEP = RUN / KEPT };
    const Index channel = i % (channels / KEPT) * KEPT, row = i / (channels / KEPT), first = row % parts * share;
    const Index start = row / parts * x_stride0 + channel * x_stride1, end = active ? MIN(length, first + share) : 0;
    T shifts[RUN], count = 0;
    Total sums[KEPT], squares[KEPT];
    FOR(w, RUN) shifts[w] = 0;
    if (first + helper * STEP < end) LOAD_RUN(shifts, RUN, x, start + (first + helper * STEP) * x_stride2);
    FOR(w, KEPT) {
      sums[w] = squares[w] = 0;
      if (!(fabs(shifts[w]) < HIGHEST)) shifts[w] = 0;
    }
#if LANES > 1
#pragma unroll 8
#endif
    for (Index j = first + helper * STEP; j < end; j += helpers * STEP) {
      T values[RUN];
      LOAD_RUN(values, RUN, x, start + j * x_stride2);
      count += STEP;
      FOR(w, RUN) {
        const Total distance = (Total)values[w] - shifts[w % KEPT];
        sums[w % KEPT] += distance;
        squares[w % KEPT] = fma(distance, distance, squares[w % KEPT]);
      }
    }
    FOR(w, KEPT) {
      const Total offset = sums[w] / MAX(count, (T)1), own = shifts[w] + offset;
      const Total mean = COMBINE(SUM, own * (count / MAX(end - first, 1)));
      const Total spread = squares[w] - offset * sums[w];
      const Total all = COMBINE(SUM, count == 0 ? (Total)0 : (spread < 0 ? (Total)0 : spread) + count * (own - mean) * (own - mean));
      if (leads) {
        AS(T, part_means)[row * channels + channel + w] = (T)mean;
        AS(T, part_squares)[row * channels + channel + w] = (T)all;
      }
    })"};

// Result `i` covers `width` channels in `rows` rows of parts.
constexpr Source kMerge{Shape::Teams, R"(
    const Index start = i / (channels / width) * rows * channels + i % (channels / width) * width;
    const Total count = (Total)(rows / parts * width) * length;
    const T first = AS(T, part_means)[start], shift = fabs(first) < HIGHEST ? first : (T)0;
    Total sum = 0, squares = 0;
#pragma unroll 4
    ALONG(j, rows * width) sum += COUNT(j) * (PART(part_means, j) - shift);
    const Total mean = shift + COMBINE(SUM, sum) / count;
#pragma unroll 4
    ALONG(j, rows * width) {
      squares += PART(part_squares, j) + COUNT(j) * (PART(part_means, j) - mean) * (PART(part_means, j) - mean);
    }
    squares = COMBINE(SUM, squares);
    if (leads) {
      STORE(means, i, (T)mean);
      STORE(variances, i, (T)(squares / count));
    })",
                        R"(
#define PART(x, j) (Total)AS(T, x)[start + j / width * channels + j % width]
#define COUNT(j) (Total)MIN(share, length - j / width % parts * share)
)"};

}  // namespace

void find_moments(Context& outer, const TensorView& x, const TensorView& means,
                  const TensorView& variances) {
  constexpr int64_t kEnoughThreads = 1 << 17;
  Context context = outer.nested();
  const int lanes = context.lanes();
  const bool is_per_sample = means.rank() == 2;
  const int64_t channels = x.shape[1];
  int64_t samples = x.shape[0];
  int64_t length = x.numel() / samples / channels;
  const bool is_last = channels > 1 && (x.strides[1] == 1 || length == 1);
  if (is_last && !is_per_sample) length *= std::exchange(samples, 1);
  TensorView values = context.aligned(is_last ? channels_last(x) : x);
  values = values.with({{samples, channels, length},
                        {channels * length, is_last ? 1 : length, is_last ? channels : 1},
                        values.offset});

  const int64_t run = lanes > 1 && (is_last ? channels : length) % 4 == 0 ? 4 : 1;
  const int64_t kept = is_last ? run : 1;
  const int64_t side_by_side =
      is_last ? std::min<int64_t>(32, power_of_two_from(channels / kept)) : 1;
  const int64_t steps = length * kept / run;
  const Team team{std::clamp<int64_t>(power_of_two_from(ceil_div(steps, 8)), 1,
                                      std::max<int64_t>(lanes / side_by_side, 1)),
                  !is_last};
  const int64_t lines = samples * channels / kept;
  const int64_t turns =
      lanes == 1 ? 256 : std::clamp<int64_t>(lines * steps / kEnoughThreads, 16, 256);
  const int64_t share = turns * team.helpers * run / kept;
  const int64_t parts = ceil_div(length, share);

  const DType compute = compute_dtype(x.dtype);
  const TensorView part_means = context.scratch({samples, parts, channels}, compute);
  const TensorView part_squares = context.scratch(part_means.shape, compute);
  const auto with_parts = [&](Launch&& launch) -> Launch& {
    return launch.array("part_means", part_means)
        .array("part_squares", part_squares)
        .index("channels", channels)
        .index("length", length)
        .index("parts", parts)
        .index("share", share);
  };
  with_parts({context, compute})
      .define("RUN", run)
      .define("KEPT", kept)
      .strided("x", values)
      .teams(kParts, lines * parts, share, team);
  const int64_t width = channels / means.shape.back();
  const int64_t rows = is_per_sample ? parts : samples * parts;
  with_parts({context, compute})
      .array("means", context.dense_output(means))
      .array("variances", context.dense_output(variances))
      .index("width", width)
      .index("rows", rows)
      .teams(kMerge, means.numel(), rows * width, true);
  context.finish();
}

}  // namespace plait::gpu
