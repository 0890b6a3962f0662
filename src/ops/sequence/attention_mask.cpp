#include "ops/sequence/attention_mask.h"

#include <cmath>
#include <limits>

#include "core/tracer.h"
#include "ops/pointwise/pointwise.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Tensor positions(const Tensor& matrices) {
  return arange(matrices.size(-2), {.device = matrices.device()});
}

/// False wherever reading the answer would stop a trace or a vmap, or wait for a device or a rank.
bool is_known_finite(const Tensor& values) {
  return values.device().is_cpu() && !is_recording() && !values.impl().storage->is_stand_in() &&
         std::isfinite(values.detach().sum().item<double>());
}

/// With zero for NaN and infinity.
Tensor finite_part(const Tensor& values) {
  static const Pointwise& function =
      *new Pointwise("finite_part", Rule::First, 1, [](const Variables& v) {
        return Formula{where(abs(v.in[0]) < kInfinity, v.in[0], 0), {v.g}};
      });
  return function({values});
}

Tensor is_not_finite(const Tensor& values) { return logical_not(isfinite(values)); }

Tensor nan_where(const Tensor& condition, const Tensor& model) {
  return where(condition, kNan, zeros({}, model.options()));
}

/// `a @ b.mT`, whose derivatives take no NaN from an element that gets a gradient of zero.
Tensor row_products(const Tensor& a, const Tensor& b) {
  if (!(may_be_differentiated(a) || may_be_differentiated(b)) ||
      (is_known_finite(a) && is_known_finite(b))) {
    return matmul(a, b.transpose(-1, -2));
  }
  const auto spoiled = [](const Tensor& rows) {
    return nan_where(any(is_not_finite(rows), -1, true), rows);
  };
  return matmul(finite_part(a), finite_part(b).transpose(-1, -2)) + spoiled(a) +
         spoiled(b).transpose(-1, -2);
}

/// Whether each element of `pairs @ rows` takes a number that is not finite from a visible pair.
Tensor meets_non_finite(const Tensor& term, const Tensor& rows) {
  Dims shape = term.shape();
  shape.back() = rows.size(-2);
  const Tensor is_seen = (term != -kInfinity).expand(shape);
  return matmul(is_seen.to(rows.dtype()), is_not_finite(rows).to(rows.dtype())) > 0;
}

Tensor finite_product(const Tensor& pairs, const Tensor& rows, const Tensor& is_spoiled) {
  const Tensor nans = nan_where(is_spoiled, rows);
  // This factor changes no value, but brings the NaN to the gradient of the pairs too.
  return matmul(pairs, finite_part(rows)) +
         (may_be_differentiated(pairs) ? nans * pairs.sum(-1, true) : nans);
}

}  // namespace

AttentionMask::AttentionMask(const Tensor& mask, bool is_causal, const Tensor& query,
                             const Tensor& key)
    : is_only_causal_(is_causal && !mask.defined()) {
  if (!mask.defined() && !is_causal) return;
  term_ = mask.defined() && mask.is_floating_point() ? mask.to(query.dtype())
                                                     : zeros({}, query.options());
  if (mask.defined() && !mask.is_floating_point()) term_ = where(mask, term_, -kInfinity);
  if (is_causal) term_ = where(positions(query).unsqueeze(1) < positions(key), -kInfinity, term_);
}

Tensor AttentionMask::scores(const Tensor& query, const Tensor& key) const {
  static const Pointwise& masked =
      *new Pointwise("masked_scores", Rule::First, 2, [](const Variables& v) {
        const Expr is_hidden = v.in[1] == -kInfinity;
        const Expr grad = where(is_hidden, 0, v.g);
        return Formula{where(is_hidden, -kInfinity, v.in[0] + v.in[1]), {grad, grad}};
      });
  if (!term_.defined()) return matmul(query, key.transpose(-1, -2));
  return masked({row_products(query, key), term_});
}

Tensor AttentionMask::products(const Tensor& by_query, const Tensor& by_key) const {
  if (!term_.defined()) return matmul(by_query, by_key.transpose(-1, -2));
  return visible(row_products(by_query, by_key));
}

Tensor AttentionMask::visible(const Tensor& pairs) const {
  static const Pointwise& function =
      *new Pointwise("visible", Rule::First, 2, [](const Variables& v) {
        const Expr is_hidden = v.in[1] == -kInfinity;
        return Formula{where(is_hidden, 0, v.in[0]), {where(is_hidden, 0, v.g)}};
      });
  return term_.defined() ? function({pairs, term_.detach()}) : pairs;
}

Tensor AttentionMask::sum_over_keys(const Tensor& pairs, const Tensor& by_key) const {
  if (!term_.defined() || by_key.numel() == 0 || is_known_finite(by_key))
    return matmul(pairs, by_key);
  if (!is_only_causal_) return finite_product(pairs, by_key, meets_non_finite(term_, by_key));
  // The first such key of each column says it all, which saves exported models a product.
  const Tensor first =
      where(isfinite(by_key), pairs.size(-2), positions(by_key).unsqueeze(1)).amin(-2, true);
  return finite_product(pairs, by_key, first <= positions(pairs).unsqueeze(1));
}

Tensor AttentionMask::sum_over_queries(const Tensor& pairs, const Tensor& by_query) const {
  const Tensor by_key = pairs.transpose(-1, -2);
  if (!term_.defined() || is_known_finite(by_query)) return matmul(by_key, by_query);
  return finite_product(by_key, by_query, meets_non_finite(term_.transpose(-1, -2), by_query));
}

}  // namespace plait
