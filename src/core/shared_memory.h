#pragma once

#include <cstddef>
#include <cstdint>

namespace plait {

/// Memory that other processes can map through a descriptor. It has no name, so it is not bound by
/// the size of /dev/shm, and it vanishes with the last process that uses it.
///
/// The constructors throw `FileError` with the system's reason.
class SharedMemory {
 public:
  struct Descriptor {
    int value;
  };

  explicit SharedMemory(size_t bytes);
  /// Maps another process's memory, and owns the descriptor even if it throws.
  explicit SharedMemory(Descriptor descriptor);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  void* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  /// The same in every process that maps this memory.
  uint64_t identity() const { return identity_; }
  /// -1 once it is closed.
  int descriptor() const { return descriptor_; }
  /// Leaves the memory mapped, but no further process can be given it.
  void close_descriptor();

  /// How many of these the process has. The system limits the number of mappings.
  static int64_t count();

 private:
  void map();
  [[noreturn]] void give_up();

  int descriptor_;
  size_t bytes_ = 0;
  uint64_t identity_ = 0;
  void* data_ = nullptr;
};

}  // namespace plait
