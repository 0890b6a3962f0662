#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "core/annex.h"
#include "core/layout.h"
#include "core/memory.h"
#include "core/packed_array.h"
#include "core/stand_in.h"
#include "core/tensor_view.h"
#include "plait/format.h"

namespace plait {

/// What a tensor and its views share: the count of writes, and where the values are. They are in
/// plain Memory, in a PackedArray, or wherever a StandIn says. A placeholder has none.
///
/// Packing changes no strides, so every view that PyTorch allows exists here, and aliases exactly
/// what it would there. Where strides cannot express a view physically, as for a flattened image,
/// or where the memory is handed out, the storage is unpacked for good, beneath all of its tensors
/// at once. But one that was *given a format* keeps it, beside a row-major copy.
class Storage {
 public:
  Storage(size_t bytes, Device device, Backing backing = Backing::Memory)
      : memory_(bytes, device, backing) {}
  explicit Storage(Memory memory) : memory_(std::move(memory)) {}
  /// For an (N, C, ...) array that lies channels-last for as long as that suits.
  static std::shared_ptr<Storage> channels_last(const Dims& shape, DType dtype, Device device,
                                                Backing backing = Backing::Memory);
  static std::shared_ptr<Storage> in_format(Format format, const Dims& shape, DType dtype,
                                            Device device, Backing backing = Backing::Memory);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device() const { return memory_.device(); }
  size_t bytes() const { return memory().bytes(); }
  bool is_placeholder() const { return is_placeholder_; }
  /// Whether the memory is someone else's, who may also write to it.
  bool is_borrowed() const { return memory().is_borrowed(); }
  /// Null unless the memory is shared with other processes.
  const std::shared_ptr<SharedMemory>& shared_memory() const { return memory().mapping(); }
  /// Whether writing is refused, as it is for a read-only memory map.
  bool is_read_only() const { return is_read_only_; }
  void forbid_writes() { is_read_only_ = true; }
  Annexes& annexes() { return annexes_; }

  // Values that lie elsewhere. From then on, writes to them count as this storage's too.

  void stand_in_for(std::unique_ptr<const StandIn> values) { stand_in_ = std::move(values); }
  void stand_in_for(std::shared_ptr<Storage> other, const char* refusal) {
    stand_in_for(std::make_unique<StandIn>(std::move(other), refusal));
  }
  /// Usually null.
  const StandIn* stand_in() const { return stand_in_.get(); }
  bool is_stand_in() const { return stand_in_ != nullptr; }

  // Packing.

  bool is_packed() const { return is_packed_.load(std::memory_order_acquire); }
  /// Whether this storage is packed, and dimension 1 of `layout` runs over its channels.
  bool packs_channels_of(const Layout& layout) const {
    return is_packed() && packed_->packs_channels_of(layout);
  }
  /// The format that it was given, if any.
  std::optional<Format> format() const { return format_; }
  /// Whether `layout` is the whole array that this storage was made for.
  bool is_whole(const Layout& layout, DType dtype) const;
  /// Whether `resolve_blocked` can serve this access.
  bool is_blocked(const Layout& layout, DType dtype, Access access) const;
  /// Leaves only the packed copy of a storage that was given a format.
  void drop_row_major_copy();

  // The memory itself. These throw for a placeholder or a stand-in.

  /// The memory in the order that tensors' strides describe. From then on it is the only memory.
  void* plain_buffer() { return plain_memory().data(); }
  /// Row-major memory to write the whole array to. Unlike `plain_buffer`, it keeps a format.
  void* row_major_buffer();
  /// Where the elements of `layout` physically lie. `hold` is set if this storage alone does not
  /// keep that memory alive.
  TensorView resolve(const Layout& layout, DType dtype, MemoryHold& hold,
                     Access access = Access::Read);
  TensorView resolve_blocked(const Layout& layout, Access access, MemoryHold& hold);
  /// Those of Memory, beneath all of the tensors. The old memory lives as long as this storage if
  /// its address is known outside, or if `keep_old` says that another thread may be reading it.
  void share(bool keep_old);
  void grow(size_t bytes, bool keep_old);

  // Writes.

  /// Counts in-place writes, by which autograd sees that a saved tensor has changed.
  uint64_t version() const {
    return version_.load(std::memory_order_relaxed) +
           (stand_in_ ? stand_in_->values()->version() : 0);
  }
  void bump_version() { version_.fetch_add(1, std::memory_order_relaxed); }
  /// A hidden write, as one through `data()` is, leaves the version alone.
  void count_write(bool hidden) {
    (hidden ? hidden_writes_ : version_).fetch_add(1, std::memory_order_relaxed);
  }
  /// Notes that the memory's address has been handed out.
  void expose() { is_exposed_.store(true, std::memory_order_relaxed); }
  /// Counts all writes, unless others can write without plait's knowing.
  std::optional<uint64_t> writes() const {
    if (is_borrowed() || is_exposed()) return std::nullopt;
    return version() + hidden_writes_.load(std::memory_order_relaxed);
  }

 private:
  static std::shared_ptr<Storage> packed(PackedArray::Order order, ImageShape shape, DType dtype,
                                         Device device, Backing backing);
  void check_has_values() const;
  Memory& plain_memory();
  const Memory& memory() const { return *current_.load(std::memory_order_acquire); }
  bool is_exposed() const { return is_exposed_.load(std::memory_order_relaxed); }

  /// Absent if there is a packed array, which has memory of its own.
  Memory memory_;
  /// `memory_`, or the packed array's row-major copy once that is pinned.
  std::atomic<Memory*> current_ = &memory_;
  std::unique_ptr<PackedArray> packed_;
  std::unique_ptr<const StandIn> stand_in_;
  Annexes annexes_;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<uint64_t> hidden_writes_ = 0;
  std::optional<Format> format_;
  bool is_placeholder_ = memory_.is_absent();
  bool is_read_only_ = false;
  std::atomic<bool> is_packed_ = false;
  std::atomic<bool> is_exposed_ = false;
};

}  // namespace plait
