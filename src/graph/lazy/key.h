#pragma once

// A stretch of deferred ops is written down as a list of words, which is both its key in the cache
// and all that its graph is built from. For each op there is:
//
//   a Header; a ref for each operand, or kAbsent or kNumber; a ref for each output; attributes
//
// A ref is its storage's place among the stretch's and its rank, and then offset, sizes and
// strides.

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/op.h"
#include "core/storage.h"

namespace plait::graph {

using Words = std::vector<int64_t>;

inline constexpr int64_t kAbsent = -1;
inline constexpr int64_t kNumber = -2;
inline constexpr int kRankBits = 8;

/// It has no padding, as it is compared by its bytes.
struct Header {
  enum class Kind : uint8_t { Allocation, Loop, Kernel, KernelOfTheCall };

  /// A Program or a KernelType. Like the name, it lives as long as the process.
  const void* identity = nullptr;
  const char* name = nullptr;
  uint32_t operands = 0;
  uint32_t attribute_words = 0;
  uint16_t name_length = 0;
  uint8_t outputs = 0;
  Kind kind = Kind::Allocation;
  DType compute = DType::Float32;
  Reducer reducer = Reducer::None;
  /// It may raise an error that depends on values, so it runs even if nothing reads its results.
  bool may_fail = false;
  /// For a kernel that writes in place: which of its first inputs it can overwrite.
  uint8_t overwrites = 0;
};

static_assert(std::has_unique_object_representations_v<Header>);
inline constexpr size_t kHeaderWords = sizeof(Header) / sizeof(int64_t);

/// A storage that the stretch uses.
struct Slot {
  /// One that the stretch has made may have died since.
  Storage* storage;
  /// Set for one from before, and during the run for a result.
  std::shared_ptr<Storage> held{};
  /// Set for one that the stretch has made. It is a result if it is still alive at the end.
  std::weak_ptr<Storage> made{};
  /// What its refs' offsets count from, so that all slices of one shape share a graph.
  int64_t origin = 0;
  Device device{};
  /// That of all its refs.
  DType dtype = DType::Float32;
  bool is_made = false;
  bool is_written = false;
  bool is_packed = false;
  bool stops_fusion = false;
  /// For one from before that is packed: that memory, once the stretch has ended.
  MemoryHold hold{};
  void* packed_memory = nullptr;
};

/// All that is known of a stretch's ops.
struct Record {
  Words words;
  size_t steps = 0;
  std::vector<Slot> slots;
  /// The Programs' numbers, each as the bits of the dtype that it is computed in.
  std::vector<int64_t> numbers;
  /// The structured ops, in order.
  std::vector<std::unique_ptr<Op>> calls;
};

}  // namespace plait::graph
