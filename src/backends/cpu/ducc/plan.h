#pragma once

#include <cstdint>
#include <memory>

namespace plait::cpu::ducc {

struct PlanKey {
  int64_t length = 1;
  bool is_real = false;
  bool is_double = false;
  /// Whether each number is a Vector, of which each lane belongs to another line.
  bool has_lanes = false;

  friend bool operator==(const PlanKey&, const PlanKey&) = default;
};

/// A transform of one length, without scaling. Several threads may use it at once.
class Plan {
 public:
  virtual ~Plan() = default;

  /// The memory that it holds.
  virtual int64_t bytes() const = 0;
  /// How many real numbers `work` must have room for.
  virtual int64_t work_size() const = 0;

  /// Overwrites both arrays, and returns the one that starts with the result. A real plan turns
  /// values into a spectrum, or with `inverse` back. That is packed as r0, r1, i1, r2, i2, ...
  virtual void* run(void* data, void* work, bool inverse) const = 0;
};

std::shared_ptr<const Plan> make_plan(const PlanKey& key);

/// The same from a cache of the plans that were used last.
std::shared_ptr<const Plan> cached_plan(const PlanKey& key);

}  // namespace plait::cpu::ducc
