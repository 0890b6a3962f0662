#include <algorithm>
#include <array>

#include "backends/gpu/attention.h"

namespace plait::gpu {
namespace {

/// As in the source.
enum class Pass : uint8_t { Forward, ByQuery, ByKey };

/// (..., rows, columns), in the order of the source's enumeration.
struct Arrays {
  /// A group has some rows of the first two, and sweeps over all rows of the others.
  std::array<TensorView, 2> own;
  std::array<TensorView, 2> swept;
  /// For each of the swept arrays: the sums of its rows, weighted by pairs.
  std::array<TensorView, 2> sums;
  /// The forward pass's.
  TensorView result{};
};

class Tiles {
 public:
  Tiles(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
        const TensorView& statistics)
      : context_(context),
        attributes_(attributes),
        inputs_(inputs),
        statistics_(statistics),
        batch_(statistics.shape.begin(), statistics.shape.end() - 2) {}

  /// `deltas` has each query's product of its result and that result's gradient.
  void run(Pass pass, const Arrays& arrays, const TensorView& deltas = {}) const {
    const DType dtype = inputs_[kQuery].dtype;
    const bool uses_cores = context_.queue().target().has_tensor_cores() && dtype != DType::Float64;
    const int64_t widest = std::max(inputs_[kQuery].shape.back(), inputs_[kValue].shape.back());
    const int64_t depth = ceil_div(widest, 16) * 16;
    // Two pairs of tiles must fit into 48 KiB of a group's memory, or into 32 without tensor cores.
    const int64_t longest = depth * itemsize(dtype) <= 128   ? 64
                            : depth * itemsize(dtype) <= 256 ? 32
                                                             : 16;
    const int64_t step =
        uses_cores ? std::min<int64_t>(longest, pass == Pass::Forward ? 64 : 32) : 4;
    const int threads = uses_cores ? 128 : context_.lanes();
    // As many as leave each thread the registers for its rows.
    const int resident = depth * itemsize(dtype) > 128 ? 2 : pass == Pass::ByKey ? 3 : 4;
    const int64_t rows_per_group = uses_cores ? threads / 2 : threads;

    Launch launch(context_, compute_dtype(dtype));
    const std::array<std::pair<const char*, const TensorView*>, 8> named = {
        {{"own0", &arrays.own[0]},
         {"own1", &arrays.own[1]},
         {"swept0", &arrays.swept[0]},
         {"swept1", &arrays.swept[1]},
         {"sums0", &arrays.sums[0]},
         {"sums1", &arrays.sums[1]},
         {"result", &arrays.result},
         {"mask", &inputs_[kMask]}}};
    // For each batch dimension, the fastest first: its size, and for each array how many indices
    // share a matrix, and the stride.
    std::vector<int64_t> heads;
    for (int64_t d = batch_.rank(); d-- > 0;) {
      heads.push_back(batch_[d]);
      for (const auto& [name, view] : named) {
        heads.push_back(view->defined ? batch_[d] / view->shape[d] : 1);
        heads.push_back(view->defined ? view->strides[d] : 0);
      }
    }
    bool is_aligned = uses_cores;
    for (int64_t a = 0; a < std::ssize(named); ++a) {
      const TensorView& view = *named[a].second;
      const auto stride = [&](int64_t back) {
        return view.defined && *(view.shape.end() - back) > 1 ? *(view.strides.end() - back) : 0;
      };
      launch.array(named[a].first, view)
          .index({"down", a}, stride(2))
          .index({"across", a}, stride(1));
      if (view.defined && &view != &inputs_[kMask]) {
        is_aligned =
            is_aligned && lies_in_runs(view, view.rank() - 1, kWidestLoad / itemsize(dtype));
      }
    }
    const int64_t queries = *(inputs_[kQuery].shape.end() - 2);
    const int64_t keys = *(inputs_[kKey].shape.end() - 2);
    const int64_t blocks = ceil_div(pass == Pass::ByKey ? keys : queries, rows_per_group);
    with_dropout(launch, context_, attributes_)
        .define("PASS", static_cast<int64_t>(pass))
        .define("CORES", uses_cores ? 1 : 0)
        .define("OPERANDS", static_cast<int64_t>(dtype))
        .define("PACKED", uses_cores && is_half(dtype) ? 1 : 0)
        .define("ALIGNED", is_aligned ? 1 : 0)
        .define("DEPTH", depth)
        .define("STEP", step)
        .define("CAUSAL", attributes_.is_causal ? 1 : 0)
        .array("statistics", statistics_)
        .array("deltas", deltas)
        .array("batch", context_.constant(heads))
        .index("rank", batch_.rank())
        .index("heads", batch_.product())
        .index("queries", queries)
        .index("keys", keys)
        .index("width0", inputs_[kQuery].shape.back())
        .index("width1", inputs_[kValue].shape.back())
        .number("scale", attributes_.scale)
        .groups(kTiledAttention, batch_.product() * blocks, threads, resident);
  }

 private:
  Context& context_;
  const AttentionAttributes& attributes_;
  ViewSpan inputs_;
  TensorView statistics_;
  Dims batch_;
};

}  // namespace

void attend_in_tiles(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
                     ViewSpan outputs) {
  const TensorView& query = inputs[kQuery];
  const std::array keyed = {inputs[kKey], inputs[kValue]};
  if (inputs.size() <= kGrad) {
    const Tiles tiles(context, attributes, inputs, context.dense_output(outputs[1]));
    return tiles.run(Pass::Forward, {{query, {}}, keyed, {TensorView(), outputs[0]}});
  }
  const TensorView statistics = context.dense(inputs[kStatistics]);
  const TensorView deltas = context.scratch(statistics.numel() / 2, statistics.dtype);
  const std::array queried = {query, inputs[kGrad].dtype == query.dtype
                                         ? inputs[kGrad]
                                         : context.dense(inputs[kGrad], query.dtype)};
  const Tiles tiles(context, attributes, inputs, statistics);
  tiles.run(Pass::ByQuery, {queried, keyed, {outputs[kQuery], {}}, inputs[kResult]}, deltas);
  tiles.run(Pass::ByKey, {keyed, queried, {outputs[kKey], outputs[kValue]}}, deltas);
}

}  // namespace plait::gpu
