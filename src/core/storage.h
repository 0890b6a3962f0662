#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "core/backend.h"
#include "core/layout.h"
#include "core/tensor_view.h"

namespace plait {

/// The memory that a tensor and its views share.
///
/// A storage can be *packed*: it then holds an (N, C, ...) array channels-last, while its tensors
/// keep the row-major strides that PyTorch would give them. So every view that PyTorch allows
/// exists here, and aliases exactly what it would there. `apply` translates a tensor's layout into
/// the physical one. Where strides cannot express that, as for a flattened image, or where the
/// memory is handed out, the storage is unpacked for good, beneath all of its tensors at once.
class Storage {
 public:
  /// The sizes of a packed array. `positions` is the product of the sizes after the channels.
  struct PackedShape {
    int64_t batch = 0;
    int64_t channels = 0;
    int64_t positions = 0;
  };

  Storage(size_t bytes, Device device);
  Storage(PackedShape shape, DType dtype, Device device);
  /// Borrows host memory until `release` is called.
  Storage(void* data, size_t bytes, std::function<void()> release);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  Device device() const { return device_; }
  size_t bytes() const { return bytes_; }
  bool is_packed() const { return is_packed_.load(std::memory_order_acquire); }
  /// Whether the memory is someone else's, who may also write to it.
  bool is_borrowed() const { return is_borrowed_; }
  /// Whether this storage is packed, and dimension 1 of `layout` runs over its channels.
  bool packs_channels_of(const Layout& layout) const;

  /// The memory in the order that tensors' strides describe. It unpacks the storage.
  void* plain_buffer();

  /// Where the elements of `layout` physically lie. `owner` is set if this storage alone does not
  /// keep that memory alive, as another thread may unpack it meanwhile.
  TensorView resolve(const Layout& layout, DType dtype, std::shared_ptr<Storage>& owner);

  /// Counts in-place writes, by which autograd sees that a saved tensor has changed.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version() { version_.fetch_add(1, std::memory_order_relaxed); }

 private:
  struct Packed;

  Allocation allocation_;
  size_t bytes_;
  Device device_;
  bool is_borrowed_ = false;
  std::atomic<bool> is_packed_ = false;
  std::atomic<uint64_t> version_ = 0;
  std::unique_ptr<Packed> packed_;
  std::function<void()> release_;
};

}  // namespace plait
