// Attention in blocks of queries and keys, with a softmax that is corrected as further keys come:
// Dao et al., "FlashAttention" (NeurIPS 2022). The backward pass computes each block again.
//
// A hidden pair has the weight zero, which does not stop NaN in a matrix product. So where a masked
// result is not finite, it is computed again with products that leave those pairs out.

#include "ops/attributes/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/random/philox.h"
#include "backends/cpu/kernels/sequence/attention_loops.h"
#include "backends/cpu/kernels/sequence/attention_products.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/random.h"

namespace plait::cpu {
namespace {

using attention_products::is_finite;
using attention_products::multiply;
using attention_products::multiply_sparing;
using attention_products::PackedBlocks;
using attention_products::Rows;

constexpr int64_t kBlockQueries = 48;
constexpr int64_t kBlockKeys = 256;
/// The distance between the rows of a block. A power of two would crowd few cache sets.
constexpr int64_t kPitch = kBlockKeys + kScoreLanes;

/// Matrix `index` of a batch of sizes `batch`, from a view with contiguous rows. A single row
/// serves as every row.
template <typename T>
Rows<T> matrix_at(const TensorView& matrices, int64_t index, const Dims& batch) {
  T* data = matrices.data<T>();
  for (size_t d = batch.size(); d-- > 0; index /= batch[d]) {
    data += index % batch[d] * matrices.shape[d] / batch[d] * matrices.strides[d];
  }
  const size_t rows = batch.size();
  return {data, matrices.shape[rows] == 1 ? matrices.shape.back() : matrices.strides[rows]};
}

bool has_contiguous_rows(const TensorView& matrices, DType dtype) {
  const size_t rows = matrices.shape.size() - 2;
  return matrices.dtype == dtype && (matrices.shape.back() == 1 || matrices.strides.back() == 1) &&
         (matrices.shape[rows] == 1 || matrices.strides[rows] >= matrices.shape.back());
}

/// Leaves one index in each of the first `rank` dimensions that `expand` has stretched.
TensorView without_repeats(TensorView view, int64_t rank) {
  for (int64_t d = 0; d < rank; ++d) {
    if (view.strides[d] == 0) view.shape[d] = 1;
  }
  return view;
}

/// The order of the dimensions in a copy: that of memory, which leaves the longest runs to convert,
/// but with contiguous rows.
class CopyOrder {
 public:
  explicit CopyOrder(const TensorView& matrices) : order_(stride_order(matrices.strides)) {
    std::stable_partition(order_.begin(), order_.end(),
                          [&](int64_t d) { return d + 1 < matrices.rank(); });
  }

  TensorView arranged(const TensorView& view) const { return view.with(view.permuted(order_)); }
  TensorView restored(const TensorView& copy) const {
    Dims undo = order_;
    for (int64_t d = 0; d < order_.rank(); ++d) undo[order_[d]] = d;
    return copy.with(copy.permuted(undo));
  }

 private:
  Dims order_;
};

/// Matrices with contiguous rows of `dtype`, copied only if they have none.
class InputMatrices {
 public:
  InputMatrices(const TensorView& matrices, DType dtype) : view_(matrices) {
    if (!matrices.defined || has_contiguous_rows(matrices, dtype)) return;
    const CopyOrder order(matrices);
    const TensorView distinct = without_repeats(matrices, matrices.rank() - 2);
    view_ = order.restored(copy_.emplace(order.arranged(distinct), dtype).view());
  }
  const TensorView& view() const { return view_; }

 private:
  std::optional<StagedInput> copy_;
  TensorView view_;
};

class OutputMatrices {
 public:
  OutputMatrices(const TensorView& matrices, DType dtype) : view_(matrices) {
    if (has_contiguous_rows(matrices, dtype)) return;
    const CopyOrder order(matrices);
    view_ = order.restored(copy_.emplace(order.arranged(matrices), dtype).view());
  }
  const TensorView& view() const { return view_; }
  void commit() const {
    if (copy_) copy_->commit();
  }

 private:
  std::optional<StagedOutput> copy_;
  TensorView view_;
};

/// Some queries of one matrix against some keys.
struct Block {
  int64_t matrix = 0;
  int64_t first_query = 0;
  int64_t queries = 0;
  int64_t first_key = 0;
  int64_t keys = 0;

  int64_t padded_keys() const { return ceil_div(keys, kScoreLanes) * kScoreLanes; }
};

/// Whether products leave hidden pairs out, or only multiply by their zeros.
enum class Care : bool { Usual, Sparing };

/// What both passes share.
template <typename T>
class Attention {
 public:
  Attention(const AttentionAttributes& attributes, ViewSpan inputs, const Dims& result)
      : attributes_(attributes),
        batch_(result.begin(), result.end() - 2),
        queries_(inputs[0].shape[batch_.size()]),
        keys_(inputs[1].shape[batch_.size()]),
        width_(inputs[0].shape.back()),
        value_width_(result.back()),
        query_(inputs[0], kDType),
        key_(inputs[1], kDType),
        value_(inputs[2], kDType),
        mask_(inputs[3].defined ? without_repeats(inputs[3], inputs[3].rank()) : inputs[3],
              inputs[3].dtype == DType::Bool ? DType::Bool : kDType) {}

  void forward(ViewSpan outputs) const {
    const OutputMatrices result(outputs[0], kDType);
    const StagedOutput statistics(outputs[1], kDType);
    const int64_t blocks = ceil_div(queries_, kBlockQueries);
    const int64_t grain = grain_for_multiplications(work() / static_cast<double>(blocks));
    parallel_for(batch_.product() * blocks, grain, [&](int64_t begin, int64_t end) {
      const Scratch scratch(kBlockQueries * (2 * kPitch + width_) * itemsize(kDType));
      Factors factors(reuses_blocks());
      for (int64_t item = begin; item < end; ++item) {
        // From both ends in turn, since later queries see more keys under a causal mask.
        const int64_t turn = item % blocks;
        const int64_t first = (turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2) * kBlockQueries;
        const int64_t matrix = item / blocks;
        const Rows<T> rows = at(result.view(), matrix).from(first);
        for (const Care care : {Care::Usual, Care::Sparing}) {
          attend(matrix, first, care, scratch.data<T>(), factors, rows,
                 at(statistics.view(), matrix).from(first));
          // A value that is not finite reaches all of the block's queries.
          if (!hides() || is_finite(rows[0], value_width_)) break;
        }
      }
    });
    result.commit();
    statistics.commit();
  }

  void backward(ViewSpan inputs, ViewSpan outputs) const {
    const InputMatrices result(inputs[4], kDType);
    const InputMatrices statistics(inputs[5], kDType);
    const InputMatrices grad(inputs[6], kDType);
    const std::array grads = {OutputMatrices(outputs[0], kDType),
                              OutputMatrices(outputs[1], kDType),
                              OutputMatrices(outputs[2], kDType)};
    const StagedOutput scores_grad(outputs.size() > 3 ? outputs[3] : TensorView(), kDType);
    const bool wants_scores = scores_grad.view().defined;
    if (wants_scores && attributes_.is_causal) fill(scores_grad.view(), 0);
    const int64_t grain = grain_for_multiplications(work());
    parallel_for(batch_.product(), grain, [&](int64_t begin, int64_t end) {
      const Scratch scratch(kBlockQueries * (4 * kPitch + width_) * itemsize(kDType));
      Factors factors(reuses_blocks());
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        const Gradients rows{
            .result = at(result.view(), matrix),
            .statistics = at(statistics.view(), matrix),
            .of_result = at(grad.view(), matrix),
            .of_query = at(grads[0].view(), matrix),
            .of_key = at(grads[1].view(), matrix),
            .of_value = at(grads[2].view(), matrix),
            .of_scores = wants_scores ? at(scores_grad.view(), matrix) : Rows<T>{}};
        differentiate(matrix, Care::Usual, scratch.data<T>(), factors, rows);
        if (hides() && !are_finite(rows)) {
          differentiate(matrix, Care::Sparing, scratch.data<T>(), factors, rows);
        }
      }
    });
    for (const OutputMatrices& output : grads) output.commit();
    scores_grad.commit();
  }

 private:
  static constexpr DType kDType = dtype_of<T>();
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  /// One matrix of what the backward pass reads and writes.
  struct Gradients {
    Rows<T> result, statistics, of_result, of_query, of_key, of_value, of_scores;
  };

  /// A thread's packed keys and values. They are transposed where the product gives pairs.
  struct Factors {
    explicit Factors(bool are_reused)
        : keys_for_pairs(are_reused), values_for_pairs(are_reused), for_sums(are_reused) {}

    PackedBlocks keys_for_pairs, values_for_pairs, for_sums;
  };

  /// Multiplies each of a block's queries' rows with each of its keys' rows.
  static void pair_up(const Block& block, Rows<T> by_query, Rows<T> by_key, int64_t width,
                      PackedBlocks& packed, Rows<T> pairs) {
    multiply(block.queries, block.keys, width, by_query.plain(),
             packed.of(block.first_key / kBlockKeys, by_key.from(block.first_key).transposed(),
                       kDType, width, block.keys),
             pairs, false);
  }

  Rows<T> at(const TensorView& matrices, int64_t matrix) const {
    return matrix_at<T>(matrices, matrix, batch_);
  }

  /// A causal mask cuts the last block of keys anew for each block of queries.
  bool reuses_blocks() const {
    return queries_ > kBlockQueries && (!attributes_.is_causal || keys_ > kBlockKeys);
  }

  bool hides() const { return attributes_.is_causal || mask_.view().defined; }

  /// A query that is not finite reaches the first key's gradient, and all else some query's.
  bool are_finite(const Gradients& rows) const {
    for (int64_t i = 0; i < queries_; ++i) {
      if (!is_finite(rows.of_query[i], width_)) return false;
    }
    return is_finite(rows.of_key[0], width_);
  }

  /// The multiplications of one matrix, with an allowance for calls.
  double work() const {
    return (static_cast<double>(queries_) * static_cast<double>(keys_) + 256) *
           static_cast<double>(width_ + value_width_ + 32);
  }

  /// Calls `body` for the blocks that the queries from `first` on can see. `scaled` receives the
  /// queries times the scale, and `scores` each block's masked scores.
  template <typename Body>
  void for_each_block(int64_t matrix, int64_t first, Rows<T> scaled, Rows<T> scores,
                      Factors& factors, const Body& body) const {
    Block block{matrix, first, std::min(kBlockQueries, queries_ - first)};
    const Rows<T> query = at(query_.view(), matrix).from(first);
    const Rows<T> key = at(key_.view(), matrix);
    const auto scale = static_cast<T>(attributes_.scale);
    for (int64_t i = 0; i < block.queries; ++i) loops_.scale(scaled[i], query[i], width_, scale);
    const int64_t end = attributes_.is_causal ? std::min(keys_, first + block.queries) : keys_;
    for (; block.first_key < end; block.first_key += kBlockKeys) {
      block.keys = std::min(kBlockKeys, end - block.first_key);
      pair_up(block, scaled, key, width_, factors.keys_for_pairs, scores);
      apply_masks(block, scores);
      body(block);
    }
  }

  void apply_masks(const Block& block, Rows<T> scores) const {
    if (mask_.view().defined && mask_.view().dtype == DType::Bool) {
      apply_mask<uint8_t>(block, scores, loops_.hide);
    } else if (mask_.view().defined) {
      apply_mask<T>(block, scores, loops_.add);
    }
    for (int64_t i = 0; i < block.queries; ++i) {
      const int64_t seen =
          attributes_.is_causal ? block.first_query + i + 1 - block.first_key : block.keys;
      std::fill(scores[i] + std::clamp<int64_t>(seen, 0, block.keys),
                scores[i] + block.padded_keys(), kHidden);
    }
  }

  /// The products of a block's pairs with rows that belong to its keys or its queries.
  class Sums {
   public:
    /// `terms` is room for a block.
    Sums(const Attention& attention, const Block& block, Care care, Rows<T> terms)
        : block_(block), care_(care), terms_(terms) {
      if (care == Care::Usual) return;
      for (int64_t i = 0; i < block.queries; ++i) std::fill_n(terms[i], block.keys, T{0});
      attention.apply_masks(block, terms);
    }

    void over_keys(Rows<T> pairs, Rows<T> by_key, int64_t width, PackedBlocks& packed,
                   Rows<T> totals) const {
      const Rows<T> rows = by_key.from(block_.first_key);
      const bool accumulates = block_.first_key > 0;
      if (care_ == Care::Sparing) {
        return sum_sparing(block_.queries, width, block_.keys, pairs, false, rows, totals,
                           accumulates);
      }
      multiply(block_.queries, width, block_.keys, pairs.plain(),
               packed.of(block_.first_key / kBlockKeys, rows.plain(), kDType, block_.keys, width),
               totals, accumulates);
    }
    void over_queries(Rows<T> pairs, Rows<T> by_query, int64_t width, Rows<T> totals) const {
      totals = totals.from(block_.first_key);
      if (care_ == Care::Sparing) {
        return sum_sparing(block_.keys, width, block_.queries, pairs, true, by_query, totals, true);
      }
      multiply(block_.keys, width, block_.queries, pairs.transposed(), by_query.plain(), totals,
               true);
    }

    /// Makes the hidden ones zero, whatever they have come to hold.
    void clear_hidden(Rows<T> pairs) const {
      for (int64_t i = 0; care_ == Care::Sparing && i < block_.queries; ++i) {
        std::transform(pairs[i], pairs[i] + block_.keys, terms_[i], pairs[i],
                       [](T x, T term) { return term == kHidden ? 0 : x; });
      }
    }

   private:
    void sum_sparing(int64_t m, int64_t n, int64_t k, Rows<T> pairs, bool by_key, Rows<T> rows,
                     Rows<T> totals, bool accumulate) const {
      multiply_sparing(m, n, k, pairs, by_key, rows, totals, accumulate, [&](int64_t i, int64_t j) {
        return (by_key ? terms_[j][i] : terms_[i][j]) != kHidden;
      });
    }

    const Block& block_;
    Care care_;
    Rows<T> terms_;
  };

  template <typename Entry>
  void apply_mask(const Block& block, Rows<T> scores,
                  void (*apply)(T*, const Entry*, int64_t)) const {
    const TensorView& view = mask_.view();
    const Rows<Entry> mask = matrix_at<Entry>(view, block.matrix, batch_);
    std::array<Entry, kBlockKeys> repeated;
    for (int64_t i = 0; i < block.queries; ++i) {
      const Entry* entries = mask[view.shape[batch_.size()] == 1 ? 0 : block.first_query + i];
      if (view.shape.back() == 1) repeated.fill(*entries);
      apply(scores[i], view.shape.back() == 1 ? repeated.data() : entries + block.first_key,
            block.keys);
    }
  }

  /// Applies the dropout of row `i` of a block to each of `rows`.
  void drop(const Block& block, int64_t i, std::initializer_list<T*> rows) const {
    constexpr int64_t kDraws = kPhiloxBlockBytes / sizeof(uint32_t);
    constexpr int64_t kMostBlocks = kBlockKeys / kDraws + kPhiloxBatch;
    const uint64_t position =
        static_cast<uint64_t>(block.matrix * queries_ + block.first_query + i) * keys_ +
        block.first_key;
    const auto skipped = static_cast<int64_t>(position % kDraws);
    alignas(64) uint64_t words[2 * kMostBlocks];
    philox_blocks(attributes_.keep.stream, position / kDraws,
                  ceil_div(skipped + block.keys, kDraws), words);
    for (T* row : rows) {
      loops_.drop(row, reinterpret_cast<const uint32_t*>(words) + skipped, block.keys,
                  attributes_.keep.threshold, static_cast<T>(attributes_.keep_scale));
    }
  }

  void scale_row(T* row, int64_t length, T factor) const { loops_.scale(row, row, length, factor); }

  void attend(int64_t matrix, int64_t first, Care care, T* scratch, Factors& factors,
              Rows<T> result, Rows<T> statistics) const {
    const Rows<T> scores{scratch, kPitch};
    const Rows<T> terms = scores.from(kBlockQueries);
    const Rows<T> value = at(value_.view(), matrix);
    std::array<T, kBlockQueries> peaks;
    std::array<T, kBlockQueries> totals{};
    peaks.fill(kHidden);
    const auto shift_for = [](T peak) { return peak == kHidden ? 0 : peak; };
    for_each_block(
        matrix, first, {terms[kBlockQueries], width_}, scores, factors, [&](const Block& block) {
          for (int64_t i = 0; i < block.queries; ++i) {
            const T peak = std::max(peaks[i], loops_.peak(scores[i], block.padded_keys()));
            if (block.first_key > 0 && peak != peaks[i]) {
              const T correction = std::exp(peaks[i] - peak);
              totals[i] *= correction;
              scale_row(result[i], value_width_, correction);
            }
            peaks[i] = peak;
            totals[i] += loops_.exponentiate(scores[i], block.padded_keys(), shift_for(peak), 1);
            if (attributes_.has_dropout) drop(block, i, {scores[i]});
          }
          Sums(*this, block, care, terms)
              .over_keys(scores, value, value_width_, factors.for_sums, result);
        });
    for (int64_t i = 0; i < std::min(kBlockQueries, queries_ - first); ++i) {
      statistics[i][0] = shift_for(peaks[i]);
      statistics[i][1] = totals[i] == 0 ? 0 : 1 / totals[i];
      scale_row(result[i], value_width_, statistics[i][1]);
    }
  }

  void differentiate(int64_t matrix, Care care, T* scratch, Factors& factors,
                     const Gradients& rows) const {
    for (int64_t key = 0; key < keys_; ++key) {
      std::fill_n(rows.of_key[key], width_, T{0});
      std::fill_n(rows.of_value[key], value_width_, T{0});
    }
    for (int64_t first = 0; first < queries_; first += kBlockQueries) {
      differentiate(matrix, first, care, scratch, factors, rows);
    }
  }

  void differentiate(int64_t matrix, int64_t first, Care care, T* scratch, Factors& factors,
                     const Gradients& rows) const {
    const Rows<T> weights{scratch, kPitch};
    const Rows<T> grads = weights.from(kBlockQueries);
    const Rows<T> dropped = attributes_.has_dropout ? grads.from(kBlockQueries) : weights;
    const Rows<T> terms = weights.from(3 * kBlockQueries);
    const Rows<T> scaled{terms[kBlockQueries], width_};
    const Rows<T> key = at(key_.view(), matrix);
    const Rows<T> value = at(value_.view(), matrix);
    const Rows<T> grad = rows.of_result.from(first);
    const Rows<T> query_grad = rows.of_query.from(first);
    const int64_t queries = std::min(kBlockQueries, queries_ - first);
    // The mean of each query's weight gradients under its weights.
    std::array<T, kBlockQueries> means{};
    for (int64_t i = 0; i < queries; ++i) {
      means[i] =
          std::transform_reduce(grad[i], grad[i] + value_width_, rows.result[first + i], T{});
    }

    for_each_block(matrix, first, scaled, weights, factors, [&](const Block& block) {
      pair_up(block, grad, value, value_width_, factors.values_for_pairs, grads);
      for (int64_t i = 0; i < queries; ++i) {
        const T* statistics = rows.statistics[first + i];
        loops_.exponentiate(weights[i], block.padded_keys(), statistics[0], statistics[1]);
        if (attributes_.has_dropout) {
          std::copy_n(weights[i], block.keys, dropped[i]);
          drop(block, i, {dropped[i], grads[i]});
        }
        std::fill(grads[i] + block.keys, grads[i] + block.padded_keys(), T{0});
        loops_.differentiate(grads[i], weights[i], block.padded_keys(), means[i]);
      }
      const Sums sums(*this, block, care, terms);
      sums.clear_hidden(dropped);
      sums.clear_hidden(grads);
      for (int64_t i = 0; rows.of_scores.data != nullptr && i < queries; ++i) {
        std::copy_n(grads[i], block.keys, rows.of_scores[first + i] + block.first_key);
      }
      sums.over_queries(dropped, grad, value_width_, rows.of_value);
      sums.over_queries(grads, scaled, width_, rows.of_key);
      sums.over_keys(grads, key, width_, factors.for_sums, query_grad);
    });
    for (int64_t i = 0; i < queries; ++i) {
      scale_row(query_grad[i], width_, static_cast<T>(attributes_.scale));
    }
  }

  AttentionAttributes attributes_;
  Dims batch_;
  int64_t queries_;
  int64_t keys_;
  int64_t width_;
  int64_t value_width_;
  InputMatrices query_;
  InputMatrices key_;
  InputMatrices value_;
  InputMatrices mask_;
  ScoreLoops<T> loops_ = ScoreLoops<T>::find();
};

void attention(const AttentionAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  dispatch_float(inputs[0].dtype, [&]<typename T>() {
    Attention<T>(attributes, inputs, outputs[0].shape).forward(outputs);
  });
}

void attention_backward(const AttentionBackwardAttributes& attributes, ViewSpan inputs,
                        ViewSpan outputs) {
  dispatch_float(inputs[0].dtype, [&]<typename T>() {
    Attention<T>(attributes.forward, inputs, inputs[4].shape).backward(inputs, outputs);
  });
}

const KernelRegistration<AttentionAttributes, attention> kAttention;
const KernelRegistration<AttentionBackwardAttributes, attention_backward> kAttentionBackward;

}  // namespace
}  // namespace plait::cpu
