#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "core/backend.h"
#include "core/memory_meter.h"

namespace plait {

class SharedMemory;

/// A placeholder has a size, which is metered, and no memory. Tracing without running makes them.
/// A deferred result gets its memory when its op runs.
enum class Backing : uint8_t { Memory, Placeholder, Deferred };

/// Bytes on one device, and the duty to give them back. It knows nothing of what they hold.
class Memory {
 public:
  /// From the device's allocator.
  Memory(size_t bytes, Device device, Backing backing = Backing::Memory);
  /// Someone else's, until `release` is called.
  static Memory borrowed(void* data, size_t bytes, std::function<void()> release,
                         Device device = {});
  /// All of a mapping that other processes may have too.
  static Memory shared(std::shared_ptr<SharedMemory> mapping);
  /// Only the size of values that lie elsewhere, and are metered there.
  static Memory absent(size_t bytes, Device device);

  Memory(Memory&& other) noexcept;
  ~Memory();
  /// Turns absent memory into that of `other`, which must be the allocator's.
  void take(Memory other);

  /// An address on the device. The host can follow only the CPU's.
  void* data() const { return allocation_.buffer; }
  size_t bytes() const { return bytes_; }
  Device device() const { return device_; }
  bool is_absent() const { return owner_ == Owner::Nobody; }
  /// Whether it is someone else's, who may also write to it.
  bool is_borrowed() const { return owner_ == Owner::Lender; }
  /// Null unless it is shared.
  const std::shared_ptr<SharedMemory>& mapping() const { return mapping_; }

  // With `keep_old`, these two keep the bytes that they leave until this is destroyed, for those
  // who know their address.

  /// Moves host memory to where other processes can map it.
  void share(bool keep_old);
  /// For memory that is not borrowed. The bytes that it gains are zeros.
  void grow(size_t bytes, bool keep_old);

 private:
  enum class Owner : uint8_t { Nobody, Self, Lender };

  Memory(Owner owner, void* data, size_t bytes, Device device)
      : allocation_{data, bytes}, bytes_(bytes), device_(device), owner_(owner) {}
  void retire(const Allocation& old, bool keep_old);

  Allocation allocation_;
  size_t bytes_;
  Device device_;
  Owner owner_;
  /// Gives back what is borrowed, and what has been retired.
  std::function<void()> release_;
  std::shared_ptr<SharedMemory> mapping_;
  MemoryMeter::Share metered_;
};

}  // namespace plait
