#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "core/annex.h"
#include "core/backend.h"
#include "core/blocked.h"
#include "core/layout.h"
#include "core/tensor_view.h"
#include "plait/format.h"

namespace plait {

class SharedMemory;
struct SplitArray;

enum class Access : uint8_t { Read, Write };

/// A placeholder has a size and no memory. Tracing without running makes such storages.
enum class Backing : uint8_t { Memory, Placeholder };

/// Until the end of the scope, follows the bytes of the storages that this thread makes, whether or
/// not they have memory.
class MemoryMeter {
 public:
  struct Count {
    std::atomic<int64_t> bytes = 0;
    int64_t peak = 0;
  };

  MemoryMeter();
  MemoryMeter(const MemoryMeter&) = delete;
  MemoryMeter& operator=(const MemoryMeter&) = delete;
  ~MemoryMeter();

  int64_t peak_bytes() const { return count_->peak; }

 private:
  std::shared_ptr<Count> count_;
  const std::shared_ptr<Count>* previous_;
};

/// The memory that a tensor and its views share.
///
/// A storage can be *packed*: it then holds an (N, C, ...) array channels-last, while its tensors
/// keep the row-major strides that PyTorch would give them. So every view that PyTorch allows
/// exists here, and aliases exactly what it would there. `apply` translates a tensor's layout into
/// the physical one. Where strides cannot express that, as for a flattened image, or where the
/// memory is handed out, the storage is unpacked for good, beneath all of its tensors at once.
///
/// A storage that was *given a format* keeps it. There, what strides cannot express uses a
/// row-major copy beside the packed one. A write drops the other copy, which is made again when it
/// is needed.
class Storage {
 public:
  Storage(size_t bytes, Device device, Backing backing = Backing::Memory);
  /// Channels-last for as long as that suits.
  Storage(ImageShape shape, DType dtype, Device device, Backing backing = Backing::Memory);
  Storage(Format format, const Dims& shape, DType dtype, Device device,
          Backing backing = Backing::Memory);
  /// Borrows memory until `release` is called.
  Storage(void* data, size_t bytes, std::function<void()> release, Device device = {});
  Storage(std::shared_ptr<SharedMemory> memory, size_t bytes);
  /// A placeholder for an array of which this process holds only `tile`.
  Storage(std::shared_ptr<const SplitArray> array, size_t bytes, std::shared_ptr<Storage> tile);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  Device device() const { return device_; }
  size_t bytes() const { return bytes_; }
  bool is_packed() const { return is_packed_.load(std::memory_order_acquire); }
  bool is_placeholder() const { return backing_ == Backing::Placeholder; }
  /// Whether the memory is someone else's, who may also write to it.
  bool is_borrowed() const { return is_borrowed_; }
  /// Whether writing is refused, as it is for a read-only memory map.
  bool is_read_only() const { return is_read_only_; }
  void forbid_writes() { is_read_only_ = true; }
  /// Whether this storage is packed, and dimension 1 of `layout` runs over its channels.
  bool packs_channels_of(const Layout& layout) const;

  Annexes& annexes() { return annexes_; }
  /// From now on the values lie in `other`, where only an interceptor finds them, and its writes
  /// count as this storage's too. Whoever asks for memory here gets `refusal`, a literal.
  void stand_in_for(std::shared_ptr<Storage> other, const char* refusal) {
    tile_ = std::move(other);
    refusal_ = refusal;
  }
  bool is_stand_in() const { return refusal_ != nullptr; }

  /// Null unless the values are split over ranks.
  const SplitArray* split() const { return split_.get(); }
  /// Whether a tensor other than the split array's own has this process's tile.
  bool shares_tile() const { return tile_ && (tile_.use_count() > 2 || tile_->is_borrowed()); }

  /// The format that it was given, if any.
  std::optional<Format> format() const { return format_; }
  /// Whether `layout` is the whole array that this storage was made for.
  bool is_whole(const Layout& layout, DType dtype) const;
  /// Whether `resolve_blocked` can serve this access.
  bool is_blocked(const Layout& layout, DType dtype, Access access) const;

  /// The memory in the order that tensors' strides describe. From then on it is the only memory.
  void* plain_buffer();

  /// Where the elements of `layout` physically lie. `owner` is set if this storage alone does not
  /// keep that memory alive, as another thread may unpack it meanwhile.
  TensorView resolve(const Layout& layout, DType dtype, std::shared_ptr<Storage>& owner,
                     Access access = Access::Read);
  TensorView resolve_blocked(const Layout& layout, Access access, std::shared_ptr<Storage>& owner);
  /// Row-major memory to write the whole array to. Unlike `plain_buffer`, it keeps a format.
  void* row_major_buffer();
  /// Leaves only the packed copy of a storage that was given a format.
  void drop_row_major_copy();

  /// Moves host memory, beneath all of its tensors, to where other processes can map it. The old
  /// memory lives as long as this storage if its address is known outside, or if `keep_old` says
  /// that another thread may be reading it.
  void share(bool keep_old);
  /// Moves to `bytes` of memory, beneath all of its tensors. The bytes that it gains are zeros. The
  /// old memory lives on as it does for `share`.
  void grow(size_t bytes, bool keep_old);
  /// Null unless the memory is shared.
  const std::shared_ptr<SharedMemory>& shared_memory() const { return shared_; }

  /// Counts in-place writes, by which autograd sees that a saved tensor has changed.
  uint64_t version() const {
    return version_.load(std::memory_order_relaxed) + (tile_ ? tile_->version() : 0);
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
    if (is_borrowed_ || is_exposed_.load(std::memory_order_relaxed)) return std::nullopt;
    return version() + hidden_writes_.load(std::memory_order_relaxed);
  }

 private:
  struct Packed;

  void check_backed() const;
  void meter();

  Allocation allocation_;
  size_t bytes_;
  Device device_;
  Backing backing_ = Backing::Memory;
  bool is_borrowed_ = false;
  bool is_read_only_ = false;
  std::optional<Format> format_;
  std::atomic<bool> is_packed_ = false;
  std::atomic<bool> is_exposed_ = false;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<uint64_t> hidden_writes_ = 0;
  std::unique_ptr<Packed> packed_;
  std::function<void()> release_;
  std::shared_ptr<SharedMemory> shared_;
  std::shared_ptr<const SplitArray> split_;
  std::shared_ptr<Storage> tile_;
  const char* refusal_ = nullptr;
  Annexes annexes_;
  std::shared_ptr<MemoryMeter::Count> count_;
};

}  // namespace plait
