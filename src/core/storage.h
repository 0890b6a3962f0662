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

/// Whoever has lent a storage its memory.
class Lender {
 public:
  virtual ~Lender() = default;
  /// Whether the program can no longer reach the memory by way of the lender.
  virtual bool is_out_of_reach() const = 0;
};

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
      : memory_(bytes, device, backing),
        is_placeholder_(backing == Backing::Placeholder),
        awaits_memory_(backing == Backing::Deferred) {}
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
  /// For one that is packed.
  const PackedArray& packed_array() const { return *packed_; }
  /// The format that it was given, if any.
  std::optional<Format> format() const { return format_; }
  /// Whether `layout` is the whole array that this storage was made for.
  bool is_whole(const Layout& layout, DType dtype) const;
  /// Whether `resolve_blocked` can serve this access.
  bool is_blocked(const Layout& layout, DType dtype, Access access) const;
  /// Leaves only the packed copy of a storage that was given a format.
  void drop_row_major_copy();

  // Deferred ops; see deferral.h.

  /// Whether one is yet to write it, and whether one is yet to read or write it.
  bool is_pending() const { return pending_.load(std::memory_order_acquire) >= kPendingWrite; }
  bool has_pending_use() const { return pending_.load(std::memory_order_acquire) != 0; }
  void begin_pending(Access access) { pending_ += access == Access::Write ? kPendingWrite : 1; }
  void end_pending(Access access) { pending_ -= access == Access::Write ? kPendingWrite : 1; }
  /// Runs those that have to precede this access.
  void settle(Access access) {
    if (access == Access::Write ? has_pending_use() : is_pending()) run_pending_for(access);
  }
  /// Whether a graph can use its memory, as it lies now or once it is computed.
  bool can_be_deferred() const {
    return !is_placeholder_ && !stand_in_ && !format_ && (!awaits_memory_ || is_pending());
  }
  /// Gives a deferred result its values.
  void adopt(Memory values, bool are_packed);
  /// Whether the program can read or write its memory without plait's knowing.
  bool is_open_to_others() const {
    return is_exposed() || (is_borrowed() && !(lender && lender->is_out_of_reach()));
  }

  /// Its place among the storages of the stretch of deferred ops that last began to use it.
  std::atomic<uint32_t> slot_hint = 0;
  /// What kernels have made of its values; see graph/steady_weights.h.
  std::shared_ptr<void> kept_forms;
  /// For the weight of a sparse embedding; see ops/indexing/used_rows.h.
  std::shared_ptr<void> spare_gradients;
  /// For integers that were sent to a device; see core/sound_indices.h.
  std::shared_ptr<const void> known_range;
  std::shared_ptr<const Lender> lender;

  // The memory itself. These run deferred ops first, and throw for a placeholder or a stand-in.

  /// The memory in the order that tensors' strides describe. From then on it is the only memory.
  void* plain_buffer() { return buffer_for(Access::Write); }
  void* buffer_for(Access access) { return plain_memory(access).data(); }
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
  /// Notes that the memory's address has been handed out for good.
  void expose() { is_exposed_.store(true, std::memory_order_relaxed); }
  /// The same for a time; see Export.
  void begin_export() { ++exports_; }
  void end_export() {
    count_write(true);
    --exports_;
  }
  bool is_exported() const { return exports_.load(std::memory_order_relaxed) > 0; }
  /// Counts all writes, unless others can write without plait's knowing.
  std::optional<uint64_t> writes() const {
    if (is_borrowed() || is_exposed()) return std::nullopt;
    return version() + hidden_writes_.load(std::memory_order_relaxed);
  }

 private:
  static std::shared_ptr<Storage> packed(PackedArray::Order order, ImageShape shape, DType dtype,
                                         Device device, Backing backing);
  static constexpr uint32_t kPendingWrite = 1 << 16;

  void run_pending_for(Access access);
  void await_values(Access access);
  Memory& plain_memory(Access access = Access::Write);
  const Memory& memory() const { return *current_.load(std::memory_order_acquire); }
  bool is_exposed() const { return is_exposed_.load(std::memory_order_relaxed) || is_exported(); }

  /// Absent if there is a packed array, which has memory of its own.
  Memory memory_;
  /// `memory_`, or the packed array's row-major copy once that is pinned.
  std::atomic<Memory*> current_ = &memory_;
  std::unique_ptr<PackedArray> packed_;
  std::unique_ptr<const StandIn> stand_in_;
  Annexes annexes_;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<uint64_t> hidden_writes_ = 0;
  /// Counts the stretches that are yet to read it, and above those the ones that are yet to write.
  std::atomic<uint32_t> pending_ = 0;
  std::atomic<int32_t> exports_ = 0;
  std::optional<Format> format_;
  bool is_placeholder_ = memory_.is_absent();
  bool awaits_memory_ = false;
  bool is_read_only_ = false;
  std::atomic<bool> is_packed_ = false;
  std::atomic<bool> is_exposed_ = false;
};

}  // namespace plait
