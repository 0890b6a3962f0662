#include "ops/products/labelled.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "core/check.h"
#include "ops/products/spectral_product.h"
#include "plait/ops/contraction.h"
#include "plait/ops/diagonal.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

int64_t place_of(const Dims& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}

bool has(const Dims& labels, int64_t label) { return place_of(labels, label) < labels.rank(); }

Dims joined(std::initializer_list<Dims> lists) {
  Dims all;
  for (const Dims& list : lists) {
    for (const int64_t label : list) all.push_back(label);
  }
  return all;
}

/// Drops the labels at these places.
Dims without(const Dims& labels, const Dims& places) {
  Dims rest;
  for (int64_t d = 0; d < labels.rank(); ++d) {
    if (!has(places, d)) rest.push_back(labels[d]);
  }
  return rest;
}

Labelled with_distinct_labels(std::string_view op, Labelled term) {
  for (int64_t d = 0; d < term.labels.rank(); ++d) {
    const int64_t first = place_of(term.labels, term.labels[d]);
    if (first == d) continue;
    PLAIT_CHECK(term.tensor.size(first) == term.tensor.size(d),
                "{}: expected equal sizes for a repeated label, but got {} and {}", op,
                term.tensor.size(first), term.tensor.size(d));
    return with_distinct_labels(op, {diagonal(term.tensor, 0, first, d),
                                     joined({without(term.labels, {first, d}), term.labels[d]})});
  }
  return term;
}

/// A dimension of size 1 is the same for every index, as a missing one is.
Labelled squeezed(const Labelled& term) {
  Dims places;
  for (int64_t d = 0; d < term.labels.rank(); ++d) {
    if (term.tensor.size(d) == 1) places.push_back(d);
  }
  return places.empty() ? term
                        : Labelled{squeeze(term.tensor, places), without(term.labels, places)};
}

/// With a dimension for each label of `order`, which includes the term's.
Tensor arranged(const Labelled& term, const Dims& order) {
  Dims places;
  for (const int64_t label : order) {
    if (has(term.labels, label)) places.push_back(place_of(term.labels, label));
  }
  Tensor result =
      std::is_sorted(places.begin(), places.end()) ? term.tensor : permute(term.tensor, places);
  for (int64_t d = 0; d < order.rank(); ++d) {
    if (!has(term.labels, order[d])) result = unsqueeze(result, d);
  }
  return result;
}

class Contraction {
 public:
  Contraction(std::string_view op, std::vector<Labelled> terms, const Dims& result)
      : terms_(std::move(terms)), result_(result) {
    for (Labelled& term : terms_) {
      term = squeezed(with_distinct_labels(op, term));
      for (int64_t d = 0; d < term.labels.rank(); ++d) {
        const int64_t size = sizes_.emplace(term.labels[d], term.tensor.size(d)).first->second;
        PLAIT_CHECK(size == term.tensor.size(d),
                    "{}: expected sizes that broadcast for one index, but got {} and {}", op, size,
                    term.tensor.size(d));
        ++uses_[term.labels[d]];
      }
    }
    for (const int64_t label : result_) ++uses_[label];
  }

  Tensor run() {
    for (Labelled& term : terms_) sum_private_labels(term);
    while (terms_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      terms_[first] = multiply(terms_[first], terms_[second]);
      terms_.erase(terms_.begin() + static_cast<int64_t>(second));
    }
    return arranged(terms_[0], result_);
  }

 private:
  /// The labels of two terms, by their part in a batched matrix product.
  struct Roles {
    Dims batch, rows, summed, columns;

    Dims kept() const { return joined({batch, rows, columns}); }
  };

  Roles roles(const Labelled& a, const Labelled& b) const {
    Roles found;
    for (const int64_t label : a.labels) {
      Dims& shared = uses_.at(label) > 2 ? found.batch : found.summed;
      (has(b.labels, label) ? shared : found.rows).push_back(label);
    }
    for (const int64_t label : b.labels) {
      if (!has(a.labels, label)) found.columns.push_back(label);
    }
    return found;
  }

  Dims shape_of(const Dims& labels) const {
    Dims shape;
    for (const int64_t label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  void sum_private_labels(Labelled& term) const {
    Dims places;
    for (int64_t d = 0; d < term.labels.rank(); ++d) {
      if (uses_.at(term.labels[d]) == 1) places.push_back(d);
    }
    if (places.empty()) return;
    // A factor keeps its dtype, since a matrix product does not promote.
    const auto dtype = terms_.size() > 1 ? std::optional(term.tensor.dtype()) : std::nullopt;
    term = {sum(term.tensor, places, false, dtype), without(term.labels, places)};
  }

  std::pair<size_t, size_t> cheapest_pair() const {
    // The search is cubic over a whole contraction, so it looks no further than this.
    constexpr size_t kMostCandidates = 16;
    const size_t count = std::min(terms_.size(), kMostCandidates);
    std::pair<size_t, size_t> best = {0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (size_t i = 0; count > 2 && i < count; ++i) {
      for (size_t j = i + 1; j < count; ++j) {
        double size = 1;
        for (const int64_t extent : shape_of(roles(terms_[i], terms_[j]).kept())) {
          size *= static_cast<double>(extent);
        }
        if (size >= least) continue;
        least = size;
        best = {i, j};
      }
    }
    return best;
  }

  /// Whether there are many small complex matrices, and their batch varies fastest in memory.
  bool suits_spectral_product(const Labelled& a, const Labelled& b, const Roles& parts) const {
    constexpr int64_t kLeastBatch = 8;
    constexpr int64_t kLongestSide = 128;
    const auto suits = [&](const Labelled& term) {
      const Tensor& tensor = term.tensor;
      return tensor.is_complex() && tensor.device().is_cpu() &&
             tensor.stride(place_of(term.labels, parts.batch.back())) == 1;
    };
    const auto is_short = [&](const Dims& side) {
      return shape_of(side).product() <= kLongestSide;
    };
    return !parts.batch.empty() && suits(a) && suits(b) && a.tensor.dtype() == b.tensor.dtype() &&
           shape_of(parts.batch).product() >= kLeastBatch && is_short(parts.rows) &&
           is_short(parts.summed) && is_short(parts.columns);
  }

  Labelled multiply_spectra(const Labelled& a, const Labelled& b, const Roles& parts) const {
    const auto spectra = [&](const Labelled& term, const Dims& rows, const Dims& columns) {
      return reshape(
          arranged(term, joined({rows, columns, parts.batch})),
          {shape_of(rows).product(), shape_of(columns).product(), shape_of(parts.batch).product()});
    };
    const Tensor left = spectra(a, parts.rows, parts.summed);
    const Tensor right = spectra(b, parts.summed, parts.columns);
    const Dims kept = joined({parts.rows, parts.columns, parts.batch});
    return {reshape(spectral_product(left, right), shape_of(kept)), kept};
  }

  Labelled multiply(const Labelled& a, const Labelled& b) {
    const Roles parts = roles(a, b);
    const Dims kept = parts.kept();
    for (const int64_t label : parts.batch) --uses_[label];
    if (parts.summed.empty()) return {arranged(a, kept) * arranged(b, kept), kept};
    if (suits_spectral_product(a, b, parts)) return multiply_spectra(a, b, parts);
    const auto matrices = [&](const Labelled& term, const Dims& rows, const Dims& columns) {
      return reshape(
          arranged(term, joined({parts.batch, rows, columns})),
          joined({shape_of(parts.batch), shape_of(rows).product(), shape_of(columns).product()}));
    };
    const Tensor left = matrices(a, parts.rows, parts.summed);
    const Tensor right = matrices(b, parts.summed, parts.columns);
    // Many dot products are faster as one reduction than as products of single rows and columns.
    const bool dots = parts.rows.empty() && parts.columns.empty() && !parts.batch.empty() &&
                      left.is_floating_point() && left.dtype() == right.dtype();
    const Tensor product = dots ? vecdot(left.squeeze(-2), right.squeeze(-1)) : matmul(left, right);
    return {reshape(product, shape_of(kept)), kept};
  }

  std::vector<Labelled> terms_;
  Dims result_;
  std::map<int64_t, int64_t> sizes_;
  /// In how many of the terms and the result each label appears.
  std::map<int64_t, int64_t> uses_;
};

}  // namespace

Tensor contract(std::string_view op, std::vector<Labelled> terms, const Dims& result) {
  return Contraction(op, std::move(terms), result).run();
}

}  // namespace plait
