// Pooling and resampling. The host works out what each position along each axis reads, and the
// kernels follow those tables. A team takes the channels of one position in runs, and gradients are
// gathered, so no two threads write to one element.

#include <algorithm>
#include <numeric>

#include "backends/gpu/kernels.h"
#include "ops/attributes/pooling.h"
#include "ops/attributes/resampling.h"

namespace plait::gpu {
namespace {

/// A table lists `size + 1` bounds, and then each entry's source and its tap within the window.
constexpr std::string_view kTables = R"(
#define POSITION \
  const Index place2 = i % size2, place1 = i / size2 % size1, place0 = i / size2 / size1 % size0; \
  const Index sample = i / size2 / size1 / size0;
#define AT(x, c, z, y, w) \
  (sample * x##_stride0 + (c) * x##_stride1 + (z) * x##_stride2 + (y) * x##_stride3 + (w) * x##_stride4)
#define HERE(x, c) AT(x, c, place0, place1, place2)
#define TABLE(d, k) ((Index)AS(long, table##d)[k])
#define ENTRIES(d) for (Index entry##d = TABLE(d, place##d); entry##d < TABLE(d, place##d + 1); ++entry##d)
#define SOURCE(d) TABLE(d, size##d + 1 + 2 * entry##d)
#define TAP(d) TABLE(d, size##d + 2 + 2 * entry##d)
#define THERE(x, c) AT(x, c, SOURCE(0), SOURCE(1), SOURCE(2))
#define CODE ((TAP(0) * box1 + TAP(1)) * box2 + TAP(2))
#define FACTOR(d) AS(T, factors##d)[entry##d]
)";

constexpr Source kWeightedSum{Shape::Teams, R"(
    POSITION
    ALONG(c, channels / RUN) {
      Total totals[RUN];
      T values[RUN];
      FOR(w, RUN) totals[w] = -(T)0;  // which leaves a copied -0 as it is
      ENTRIES(0) ENTRIES(1) ENTRIES(2) {
        LOAD_RUN(values, RUN, from, THERE(from, c * RUN));
        FOR(w, RUN) totals[w] += values[w] * (FACTOR(0) * FACTOR(1) * FACTOR(2));
      }
      FOR(w, RUN) values[w] = (T)totals[w];
      STORE_RUN(to, HERE(to, c * RUN), values, RUN);
    })",
                              kTables};

constexpr Source kMaxPool{Shape::Teams, R"(
    POSITION
    ALONG(c, channels / RUN) {
      T best[RUN], values[RUN];
      ulong chosen[RUN];
      FOR(w, RUN) best[w] = LOWEST, chosen[w] = 0;
      ENTRIES(0) ENTRIES(1) ENTRIES(2) {
        const uint code = (uint)CODE;
        LOAD_RUN(values, RUN, from, THERE(from, c * RUN));
        FOR(w, RUN) if (values[w] > best[w] || values[w] != values[w]) best[w] = values[w], chosen[w] = code;
      }
      STORE_RUN(to, HERE(to, c * RUN), best, RUN);
      store_bit_run(codes, codes_type, HERE(codes, c * RUN), chosen, RUN);
    })",
                          kTables};

constexpr Source kMaxPoolBackward{Shape::Teams, R"(
    POSITION
    ALONG(c, channels / RUN) {
      T totals[RUN], values[RUN];
      ulong chosen[RUN];
      FOR(w, RUN) totals[w] = 0;
      ENTRIES(0) ENTRIES(1) ENTRIES(2) {
        const uint code = (uint)CODE;
        load_bit_run(chosen, RUN, codes, codes_type, THERE(codes, c * RUN));
        LOAD_RUN(values, RUN, from, THERE(from, c * RUN));
        FOR(w, RUN) if ((uint)chosen[w] == code) totals[w] = ADD(totals[w], values[w]);
      }
      STORE_RUN(to, HERE(to, c * RUN), totals, RUN);
    })",
                                  kTables};

/// One output's use of one input along an axis.
struct Link {
  int64_t output;
  int64_t input;
  int64_t tap;
  double factor;
};

using Links = std::array<std::vector<Link>, 3>;

TensorView in_five_dims(TensorView image) {
  while (image.rank() < 5) {
    image.shape.insert(image.shape.begin() + 2, 1);
    image.strides.insert(image.strides.begin() + 2, 0);
  }
  return image;
}

/// With `backwards`, `to` holds the inputs.
void run_over(Context& context, const Source& source, Launch& launch, Links links, bool backwards,
              const TensorView& from, const TensorView& to, const TensorView& codes = {}) {
  const TensorView written = in_five_dims(to);
  const Dims sizes(written.shape.begin() + 2, written.shape.end());
  for (int64_t d = 0; d < 3; ++d) {
    if (backwards) {
      for (Link& link : links[d]) std::swap(link.output, link.input);
      std::ranges::stable_sort(links[d], {}, &Link::output);
    }
    std::vector<int64_t> table(sizes[d] + 1);
    std::vector<double> factors;
    for (const Link& link : links[d]) {
      ++table[link.output + 1];
      table.insert(table.end(), {link.input, link.tap});
      factors.push_back(link.factor);
    }
    std::partial_sum(table.begin(), table.begin() + sizes[d] + 1, table.begin());
    launch.array({"table", d}, context.constant(table));
    if (&source != &kWeightedSum) continue;
    dispatch_float(to.dtype, [&]<typename T>() {
      launch.array({"factors", d},
                   context.constant(std::vector<T>(factors.begin(), factors.end())));
    });
  }
  const int64_t channels = to.shape[1];
  int64_t run = context.lanes() == 1 ? 1 : std::min<int64_t>(8, kWidestLoad / itemsize(to.dtype));
  for (const TensorView* view : {&from, &to, &codes}) {
    while (view->defined && !lies_in_runs(*view, 1, run)) run /= 2;
  }
  const int64_t positions = to.numel() / channels;
  const Team team =
      to.strides[1] == 1
          ? Team{std::min<int64_t>(context.lanes(), power_of_two_from(channels / run)), true}
          : Team::of(context.lanes(), positions, channels, false);
  launch.define("RUN", run)
      .strided("from", in_five_dims(from))
      .strided("to", written)
      .indices("size", sizes)
      .index("channels", channels)
      .teams(source, positions, channels, team);
}

Links links_of(const PoolAxes& axes, const AvgPoolAttributes* means = nullptr) {
  Links links;
  for (size_t d = 0; d < axes.size(); ++d) {
    for (int64_t output = 0; output < axes[d].output; ++output) {
      const PoolWindow window = axes[d].window(output);
      int64_t divisor = means != nullptr ? means->counted_taps(window) : 1;
      if (means != nullptr && means->divisor_override) {
        divisor = d == 0 ? *means->divisor_override : 1;
      }
      for (int64_t tap = 0; tap < window.taps; ++tap) {
        links[d].push_back(
            {output, window.start + tap * axes[d].dilation, tap, 1 / static_cast<double>(divisor)});
      }
    }
  }
  return links;
}

void sum_over(Context& context, Links links, bool backwards, const TensorView& from,
              const TensorView& to) {
  Launch launch(context, compute_dtype(to.dtype));
  run_over(context, kWeightedSum, launch, std::move(links), backwards, from, to);
}

void pick_over(Context& context, const PoolAxes& axes, bool backwards, const TensorView& from,
               const TensorView& to, const TensorView& codes) {
  Launch launch(context, compute_dtype(to.dtype));
  launch.strided("codes", in_five_dims(codes))
      .index("box1", axes[1].max_taps())
      .index("box2", axes[2].max_taps());
  run_over(context, backwards ? kMaxPoolBackward : kMaxPool, launch, links_of(axes), backwards,
           from, to, codes);
}

void max_pool(Context& context, const MaxPoolAttributes& attributes, ViewSpan inputs,
              ViewSpan outputs) {
  pick_over(context, attributes.axes, false, inputs[0], outputs[0], outputs[1]);
}

void max_pool_backward(Context& context, const MaxPoolBackwardAttributes& attributes,
                       ViewSpan inputs, ViewSpan outputs) {
  pick_over(context, attributes.axes, true, inputs[0], outputs[0], inputs[1]);
}

void avg_pool(Context& context, const AvgPoolAttributes& attributes, ViewSpan inputs,
              ViewSpan outputs) {
  sum_over(context, links_of(attributes.axes, &attributes), false, inputs[0], outputs[0]);
}

void avg_pool_backward(Context& context, const AvgPoolBackwardAttributes& attributes,
                       ViewSpan inputs, ViewSpan outputs) {
  sum_over(context, links_of(attributes.forward.axes, &attributes.forward), true, inputs[0],
           outputs[0]);
}

void resample(Context& context, const ResampleAttributes& attributes, ViewSpan inputs,
              ViewSpan outputs) {
  Links links;
  dispatch_float(inputs[0].dtype, [&]<typename T>() {
    for (size_t d = 0; d < links.size(); ++d) {
      for (const ResampleTap<T>& tap : attributes.axes[d].taps<T>()) {
        links[d].push_back({tap.output, tap.input, 0, tap.weight});
      }
    }
  });
  sum_over(context, std::move(links), attributes.transposed, inputs[0], outputs[0]);
}

const KernelRegistration<MaxPoolAttributes, max_pool> kMax;
const KernelRegistration<MaxPoolBackwardAttributes, max_pool_backward> kMaxBackward;
const KernelRegistration<AvgPoolAttributes, avg_pool, Takes::Floats> kAverage;
const KernelRegistration<AvgPoolBackwardAttributes, avg_pool_backward, Takes::Floats>
    kAverageBackward;
const KernelRegistration<ResampleAttributes, resample, Takes::Floats> kResample;

}  // namespace
}  // namespace plait::gpu
