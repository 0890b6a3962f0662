#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "ops/attributes/random.h"

namespace plait {

/// Inputs: query (..., L, E), key (..., S, E) and value (..., S, V), none empty, and an optional
/// mask (..., L or 1, S or 1). They have one rank, and their batch sizes divide those of the
/// output: index i of n reads index i * m / n of m.
///
/// Outputs: the result (..., L, V), and statistics (..., L, 2). With those a and b, a query's
/// weights are exp(score - a) * b. Both are 0 for a query that sees no key.
struct AttentionAttributes {
  static constexpr std::string_view kName = "attention";
  double scale = 1;
  bool is_causal = false;
  bool has_dropout = false;
  /// Which of the (..., L, S) weights stay, and the factor on those.
  BernoulliAttributes keep{};
  double keep_scale = 1;
  PLAIT_FIELDS(AttentionAttributes, scale, is_causal, has_dropout, keep, keep_scale)

  RandomStream* random_stream() { return has_dropout ? &keep.stream : nullptr; }

  friend bool operator==(const AttentionAttributes&, const AttentionAttributes&) = default;
};

/// Inputs: the four of the forward pass, its two outputs, and the result's gradient. Outputs: the
/// gradients of query, key, value and, if asked for, the scores, all with the result's batch sizes.
/// The keys may be only some of those from which the forward pass had its outputs.
struct AttentionBackwardAttributes {
  static constexpr std::string_view kName = "attention_backward";
  static constexpr KernelTraits kTraits{.writes_anywhere = true};
  AttentionAttributes forward;
  bool wants_scores = false;
  PLAIT_FIELDS(AttentionBackwardAttributes, forward, wants_scores)

  RandomStream* random_stream() { return forward.random_stream(); }

  friend bool operator==(const AttentionBackwardAttributes&,
                         const AttentionBackwardAttributes&) = default;
};

}  // namespace plait
