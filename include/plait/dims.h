#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <iterator>
#include <string>
#include <vector>

#include "plait/small_vector.h"

namespace plait {

/// The most dimensions that a tensor can have.
inline constexpr int64_t kMaxDims = 64;

/// A shape, strides or a list of dimensions. `{2, 3}`, a vector or one integer converts to it.
class Dims : public SmallVector<int64_t, 6> {
 public:
  Dims() noexcept {}  // NOLINT(modernize-use-equals-default): see SmallVector
  Dims(std::initializer_list<int64_t> values) : SmallVector(values) {}
  Dims(const std::vector<int64_t>& values) : SmallVector(values.begin(), values.end()) {}
  template <std::integral Int>
  requires(!std::same_as<Int, bool>) Dims(Int value) { push_back(static_cast<int64_t>(value)); }
  template <std::forward_iterator It>
  Dims(It first, It last) : SmallVector(first, last) {}

  static Dims filled(size_t count, int64_t value) {
    Dims dims;
    dims.resize(count, value);
    return dims;
  }

  /// `size()` as a signed number, since dimensions can be negative.
  int64_t rank() const noexcept { return static_cast<int64_t>(size()); }

  /// The product of the entries, which is a shape's element count.
  int64_t product() const noexcept {
    uint64_t result = 1;
    for (const int64_t value : *this) result *= static_cast<uint64_t>(value);
    return static_cast<int64_t>(result);
  }
};

/// Gives "[2, 3]".
std::string to_string(const Dims& dims);
std::ostream& operator<<(std::ostream& stream, const Dims& dims);

}  // namespace plait
