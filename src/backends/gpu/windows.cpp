// Pooling and resampling. The host works out what each position along each axis reads, and the
// kernels follow those tables. A team takes the channels of one position, and gradients are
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
    ALONG(c, channels) {
      Total total = -(T)0;  // which leaves a copied -0 as it is
      ENTRIES(0) ENTRIES(1) ENTRIES(2) total += LOAD(from, THERE(from, c)) * (FACTOR(0) * FACTOR(1) * FACTOR(2));
      STORE(to, HERE(to, c), (T)total);
    })",
                              kTables};

constexpr Source kMaxPool{Shape::Teams, R"(
    POSITION
    ALONG(c, channels) {
      T best = LOWEST;
      int code = 0;
      ENTRIES(0) ENTRIES(1) ENTRIES(2) {
        const T value = LOAD(from, THERE(from, c));
        if (value > best || value != value) {
          best = value;
          code = CODE;
        }
      }
      STORE(to, HERE(to, c), best);
      if (codes_type == UINT8) AS(uchar, codes)[HERE(codes, c)] = (uchar)code;
      else AS(int, codes)[HERE(codes, c)] = code;
    })",
                          kTables};

constexpr Source kMaxPoolBackward{Shape::Teams, R"(
    POSITION
    ALONG(c, channels) {
      T total = 0;
      ENTRIES(0) ENTRIES(1) ENTRIES(2) {
        const int code = codes_type == UINT8 ? AS(uchar, codes)[THERE(codes, c)] : AS(int, codes)[THERE(codes, c)];
        if (code == CODE) total = ADD(total, LOAD(from, THERE(from, c)));
      }
      STORE(to, HERE(to, c), total);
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
              const TensorView& from, const TensorView& to) {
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
  launch.strided("from", in_five_dims(from))
      .strided("to", written)
      .indices("size", sizes)
      .index("channels", channels)
      .teams(source, to.numel() / channels, channels, to.strides[1] == 1);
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
           from, to);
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
