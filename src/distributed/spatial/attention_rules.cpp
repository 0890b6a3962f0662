// Attention as a ring. Each rank keeps its queries, and the tiles of keys and values pass by them,
// the next while the last is multiplied. In the backward pass, each tile's gradients follow it.

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "core/dispatch.h"
#include "distributed/communicate.h"
#include "distributed/spatial/exchange.h"
#include "distributed/spatial/labels.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/split_array.h"
#include "ops/attributes/attention.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"

namespace plait::distributed {
namespace {

constexpr int64_t kWhole = Labelled::kWhole;
constexpr double kLowest = -std::numeric_limits<double>::infinity();

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kResult };

/// Some of this rank's queries, and some of the keys that it holds for now.
struct Block {
  Range queries;
  Range keys;
  bool is_causal;
};

Tensor rows(const Tensor& matrices, Range some, int64_t dim = -2) {
  return matrices.narrow(dim, some.begin, some.size());
}

/// Tensors on their way to this rank.
struct Arrival {
  std::vector<Tensor> tensors;
  Exchange exchange;

  std::vector<Tensor> take() && {
    exchange.wait();
    return std::move(tensors);
  }
};

class Ring {
 public:
  Ring(const Call& call, const AttentionAttributes& attributes)
      : call_(call),
        grid_(*call.grid),
        attributes_(attributes),
        query_dim_(call.inputs[kQuery].tiling.shape.rank() - 2),
        key_dim_(query_dim_ + 1),
        scores_(scores_tiling()),
        ring_(scores_.axes_of(key_dim_)),
        labelled_(call, input_labels(), &scores_),
        inputs_(std::move(labelled_.inputs())) {}

  Results forward() {
    if (attributes_.has_dropout) {
      agree(call_.op.name(), "of a split tensor, for which ranks need equal random generators",
            grid_.group, attributes_.keep.stream);
    }
    Results results = {result_tiles(0, query_dim_), result_tiles(1, query_dim_)};
    if (is_one_block()) return in_one_block(std::move(results));
    // Sums over the keys so far, of exp(score - peak) and of that times the values.
    const TensorOptions options{call_.results[1].dtype, inputs_[kQuery].device()};
    Dims shape = results[0].tiling.own_shape();
    const Tensor sums = zeros(shape, options);
    shape.back() = 1;
    const Tensor totals = zeros(shape, options);
    const Tensor peaks = full(shape, kLowest, options);
    go_round([&](int64_t turn) {
      for (const Block& block : blocks_at(turn)) {
        const TensorList found = run(block, turn, attributes_);
        const Tensor share = found[1].narrow(-1, 1, 1);
        const Tensor own = masked_fill(found[1].narrow(-1, 0, 1), share == 0, kLowest);
        const Tensor peak = rows(peaks, block.queries);
        const Tensor highest = maximum(peak, own);
        const Tensor base = masked_fill(highest, highest == kLowest, 0);
        const Tensor fading = exp(peak - base);
        const Tensor total = exp(own - base) / masked_fill(share, share == 0, 1);
        // Fused with the next turns, it would keep the results of all alive.
        rows(sums, block.queries).mul_(fading).add_(found[0] * total).stop_fuse();
        rows(totals, block.queries).mul_(fading).add_(total).stop_fuse();
        peak.copy_(highest);
      }
    });
    const Tensor share = masked_fill(reciprocal(totals), totals == 0, 0);
    results[0].local = sums.mul_(share).to(call_.results[0].dtype);
    results[1].local = cat({masked_fill(peaks, peaks == kLowest, 0), share}, -1);
    return results;
  }

  Results backward(const AttentionBackwardAttributes& backward) {
    Results results = {result_tiles(kQuery, query_dim_), result_tiles(kKey, key_dim_),
                       result_tiles(kValue, key_dim_)};
    if (backward.wants_scores) results.push_back(result_tiles(kMask, query_dim_));
    if (is_one_block()) {
      results = in_one_block(std::move(results));
    } else {
      const TensorOptions options{call_.results[0].dtype, inputs_[kQuery].device()};
      for (Tiles& result : results) result.local = zeros(result.tiling.own_shape(), options);
      add_up_blocks(backward, results);
    }
    combine(call_, {results[kKey].local, results[kValue].local}, ReduceOp::Sum,
            scores_.axes_of(query_dim_) & ~ring_);
    return results;
  }

 private:
  /// Of (..., L, S). It is no true tiling, since queries and keys are cut along the same axes.
  Tiling scores_tiling() const {
    const Tiling& keys = call_.inputs[kKey].tiling;
    const Tiling& queries = call_.inputs[kQuery].tiling;
    Tiling scores{call_.grid, call_.results[0].layout.shape};
    scores.shape[query_dim_] = queries.shape[query_dim_];
    scores.shape[key_dim_] = keys.shape[query_dim_];
    DimSet whole;
    whole.insert(key_dim_);
    for (const Input shared : {kKey, kValue}) {
      const int64_t heads = query_dim_ > 0 ? call_.inputs[shared].tiling.shape[query_dim_ - 1] : 1;
      if (heads > 1 && heads < scores.shape[query_dim_ - 1]) whole.insert(query_dim_ - 1);
    }
    for (const Cut& cut : queries.cuts) {
      if (!whole.contains(cut.dim)) scores.add(cut);
    }
    scores = scores.spread_over(queries.axes() | keys.axes(), whole);
    const Axes axes = scores.axes_of(query_dim_);
    if (keys.axes_of(query_dim_) == axes) {
      for (Cut cut : keys.cuts) {
        if (std::exchange(cut.dim, key_dim_) == query_dim_) scores.add(std::move(cut));
      }
    } else if (!keys.cuts.empty()) {
      scores.add(Cut::even(key_dim_, axes, scores.shape[key_dim_], grid_.count(axes)));
    }
    if (attributes_.has_dropout) return scores.boxed();
    DimSet ordered;
    if (attributes_.is_causal) ordered.insert(query_dim_);
    if (attributes_.is_causal || call_.inputs[kMask].local.defined()) ordered.insert(key_dim_);
    return scores.boxed(ordered);
  }

  Dims labels_of(const Dims& shape, int64_t positions) const {
    Dims labels = Labelled::in_order(shape);
    if (labels.empty()) return labels;
    if (labels[query_dim_] != kWhole) labels[query_dim_] = positions;
    labels.back() = kWhole;
    return labels;
  }

  std::vector<Dims> input_labels() const {
    std::vector<Dims> labels;
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      labels.push_back(labels_of(call_.inputs[i].tiling.shape,
                                 i == kKey || i == kValue ? key_dim_ : query_dim_));
    }
    return labels;
  }

  Tiles result_tiles(size_t result, int64_t positions) const {
    const Dims& shape = call_.results[result].layout.shape;
    return {{}, labelled_.tiling(shape, labels_of(shape, positions))};
  }

  bool is_one_block() const {
    const bool is_shifted = attributes_.is_causal && scores_.cut_of(query_dim_) != nullptr;
    return ring_ == 0 && !is_shifted && !attributes_.has_dropout &&
           scores_.own_shape().product() > 0;
  }

  Results in_one_block(Results results) const {
    const TensorList values = plait::apply(call_.op, inputs_);
    for (size_t i = 0; i < results.size(); ++i) results[i].local = values[i];
    return results;
  }

  /// The rank whose keys are here after this many turns.
  Dims source_at(int64_t turn) const {
    const int64_t count = grid_.count(ring_);
    return grid_.place_of((grid_.rank_at(grid_.coordinates, ring_) - turn + count) % count, ring_);
  }

  /// Where the positions of a rank's tile start, if they are one range.
  int64_t first_of(int64_t dim, const Dims& place) const {
    const Cut* cut = scores_.cut_of(dim);
    return cut != nullptr ? scores_.part_at(*cut, place).begin : 0;
  }

  /// Under a causal mask: the keys before all queries, and those from where both have begun.
  SmallVector<Block, 2> blocks_at(int64_t turn) const {
    const Dims source = source_at(turn);
    Dims shape = scores_.own_shape();
    shape[key_dim_] = scores_.shape_at(source)[key_dim_];
    const Range queries{0, shape[query_dim_]};
    const Range keys{0, shape[key_dim_]};
    if (shape.product() == 0) return {};
    if (!attributes_.is_causal) return {{queries, keys, false}};
    const int64_t lead = first_of(query_dim_, grid_.coordinates) - first_of(key_dim_, source);
    SmallVector<Block, 2> blocks;
    for (const Block block :
         {Block{queries, keys & Range{0, lead}, false},
          Block{queries & Range{-lead, queries.end}, keys & Range{lead, keys.end}, true}}) {
      if (!block.queries.empty() && !block.keys.empty()) blocks.push_back(block);
    }
    return blocks;
  }

  template <typename Attributes>
  TensorList run(const Block& block, int64_t turn, Attributes attributes) const {
    const Range keys = block.keys.shifted(first_of(key_dim_, source_at(turn)));
    TensorList operands = inputs_;
    for (size_t i = 0; i < operands.size(); ++i) {
      Tensor& operand = operands[i];
      if (i != kMask) {
        operand = rows(operand, i == kKey || i == kValue ? block.keys : block.queries);
      } else if (operand.defined()) {
        const Dims& whole = call_.inputs[kMask].tiling.shape;
        if (whole[query_dim_] > 1) operand = rows(operand, block.queries);
        if (whole[key_dim_] > 1) operand = rows(operand, keys, -1);
      }
    }
    AttentionAttributes& forward = forward_of(attributes);
    forward.is_causal = block.is_causal;
    if (!forward.has_dropout) return plait::apply(*with_attributes(call_.op, attributes), operands);
    // Only the decomposition can draw the numbers of a part.
    TensorPart& part = forward.keep.part = {scores_.shape, {}};
    for (const Range range : scores_.own_box()) part.origin.push_back(range.begin);
    part.origin[query_dim_] += block.queries.begin;
    part.origin[key_dim_] = keys.begin;
    return with_attributes(call_.op, attributes)->decompose(operands);
  }

  /// Sends what belongs to the keys of this turn, and receives the same for those of the next.
  Arrival pass_on(const std::vector<Tensor>& held, int64_t turn) const {
    std::vector<Tensor> arriving;
    for (const Tensor& part : held) {
      Dims shape = part.shape();
      shape[query_dim_] = scores_.shape_at(source_at(turn + 1))[key_dim_];
      arriving.push_back(empty(shape, part.options()));
    }
    Exchange exchange("ring", std::string(call_.op.name()), grid_);
    exchange.receive(source_at(1), arriving);
    exchange.send(source_at(-1), held);
    exchange.start();
    return {std::move(arriving), std::move(exchange)};
  }

  void go_round(const auto& compute) {
    const int64_t turns = grid_.count(ring_);
    for (int64_t turn = 0; turn + 1 < turns; ++turn) {
      Arrival next = pass_on({inputs_[kKey], inputs_[kValue]}, turn);
      compute(turn);
      std::ranges::move(std::move(next).take(), &inputs_[kKey]);
    }
    compute(turns - 1);
  }

  void add_up_blocks(const AttentionBackwardAttributes& backward, Results& results) {
    std::optional<Arrival> earlier;
    const auto sums_so_far = [&] {
      return earlier ? std::move(*earlier).take()
                     : std::vector{results[kKey].local, results[kValue].local};
    };
    go_round([&](int64_t turn) {
      const SmallVector<Block, 2> blocks = blocks_at(turn);
      std::vector<TensorList> grads;
      for (const Block& block : blocks) grads.push_back(run(block, turn, backward));
      const std::vector<Tensor> sums = sums_so_far();
      for (size_t i = 0; i < blocks.size(); ++i) {
        const Block& block = blocks[i];
        rows(results[kQuery].local, block.queries).add_(grads[i][kQuery]).stop_fuse();
        rows(sums[0], block.keys).add_(grads[i][kKey]);
        rows(sums[1], block.keys).add_(grads[i][kValue]);
        if (!backward.wants_scores) continue;
        const Range keys = block.keys.shifted(first_of(key_dim_, source_at(turn)));
        rows(rows(results[kMask].local, block.queries), keys, -1).copy_(grads[i][kMask]);
      }
      if (ring_ != 0) earlier = pass_on(sums, turn);
    });
    const std::vector<Tensor> sums = sums_so_far();
    results[kKey].local = sums[0];
    results[kValue].local = sums[1];
  }

  const Call& call_;
  const Grid& grid_;
  const AttentionAttributes& attributes_;
  int64_t query_dim_;
  int64_t key_dim_;
  Tiling scores_;
  /// The axes along which the keys are cut.
  Axes ring_;
  Labelled labelled_;
  TensorList inputs_;
};

/// A few queries that every rank has, such as a class token, meet each tile of keys where it is.
bool has_only_split_keys(const Op& /*op*/, TensorSpan inputs) {
  const auto cuts_positions = [](const Tensor& input) {
    return is_cut_along(input, {input.dim() - 2, input.dim() - 1});
  };
  return cuts_positions(inputs[kKey]) && !cuts_positions(inputs[kQuery]) &&
         inputs[kQuery].size(-2) <= inputs[kKey].size(-1);
}

const RuleRegistration kRules[] = {
    {{AttentionAttributes::kName},
     [](const Call& call) {
       return Ring(call, attributes_of<AttentionAttributes>(call.op)).forward();
     },
     has_only_split_keys},
    {{AttentionBackwardAttributes::kName},
     [](const Call& call) {
       const auto& attributes = attributes_of<AttentionBackwardAttributes>(call.op);
       return Ring(call, attributes.forward).backward(attributes);
     },
     has_only_split_keys},
};

}  // namespace
}  // namespace plait::distributed
