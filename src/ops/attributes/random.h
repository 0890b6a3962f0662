#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"
#include "core/random_stream.h"
#include "ops/attributes/part.h"

// Each op here has one output, and a kernel reads none of its inputs. With a `part`, the
// output gets the numbers that its elements have in the whole.

namespace plait {

/// min(from + u * width, highest). For float64, u is the top 53 of 64 bits as a fraction, and the
/// sum is fused. Otherwise it is the top 24 of 32, and the sum is taken in double, where the
/// product is exact, and then rounded to float.
struct UniformAttributes {
  static constexpr std::string_view kName = "uniform";
  RandomStream stream;
  /// All three are values of the dtype that the output computes in.
  double from = 0;
  double width = 1;
  double highest = 1;
  TensorPart part{};
  PLAIT_FIELDS(UniformAttributes, stream, from, width, highest, part)

  friend bool operator==(const UniformAttributes&, const UniformAttributes&) = default;
};

/// Box-Muller on pairs of draws, of w = 64 bits for float64 and otherwise 32. From draws a
/// (unsigned) and b (signed) come r cos(t) and r sin(t), with r = sqrt(-2 log((a | 1) / 2^w)) and
/// t = 2 pi b / 2^w.
struct NormalAttributes {
  static constexpr std::string_view kName = "normal";
  RandomStream stream;
  double mean = 0;
  double std = 1;
  TensorPart part{};
  PLAIT_FIELDS(NormalAttributes, stream, mean, std, part)

  friend bool operator==(const NormalAttributes&, const NormalAttributes&) = default;
};

/// Whether a draw of 32 bits is below `threshold`, which is at most 2^32.
struct BernoulliAttributes {
  static constexpr std::string_view kName = "bernoulli";
  RandomStream stream;
  uint64_t threshold = 0;
  TensorPart part{};
  PLAIT_FIELDS(BernoulliAttributes, stream, threshold, part)

  friend bool operator==(const BernoulliAttributes&, const BernoulliAttributes&) = default;
};

/// lowest + floor(u * (highest - lowest + 1)), where u is a draw read as a fraction. Draws have 64
/// bits for up to 2^32 values and otherwise 128, so no value is favoured by more than 2^-32.
struct RandomIntegerAttributes {
  static constexpr std::string_view kName = "random";
  RandomStream stream;
  int64_t lowest = 0;
  int64_t highest = 0;
  TensorPart part{};
  PLAIT_FIELDS(RandomIntegerAttributes, stream, lowest, highest, part)

  friend bool operator==(const RandomIntegerAttributes&, const RandomIntegerAttributes&) = default;
};

/// Starts from 0, 1, 2, ... and for each i in turn swaps the elements at i and floor(u * (i + 1)),
/// where u is a draw of 64 bits read as a fraction.
struct PermutationAttributes {
  static constexpr std::string_view kName = "randperm";
  /// Each swap needs the last.
  static constexpr KernelTraits kTraits{.is_host_work = true};
  RandomStream stream;
  PLAIT_FIELDS(PermutationAttributes, stream)

  friend bool operator==(const PermutationAttributes&, const PermutationAttributes&) = default;
};

}  // namespace plait
