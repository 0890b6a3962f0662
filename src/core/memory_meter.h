#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace plait {

/// Until the end of the scope, follows the bytes of the Memory that this thread makes, placeholders
/// included.
class MemoryMeter {
  struct Count {
    std::atomic<int64_t> bytes = 0;
    int64_t peak = 0;
  };

 public:
  /// Bytes that count while this lives, on the meter that was active when it was made.
  class Share {
   public:
    Share() = default;
    explicit Share(size_t bytes);
    Share(Share&&) noexcept = default;
    ~Share() { add(-bytes_); }

    void swap(Share& other) noexcept {
      count_.swap(other.count_);
      std::swap(bytes_, other.bytes_);
    }
    void add(int64_t bytes) {
      bytes_ += bytes;
      if (count_) count_->bytes += bytes;
    }

   private:
    std::shared_ptr<Count> count_;
    int64_t bytes_ = 0;
  };

  MemoryMeter();
  MemoryMeter(const MemoryMeter&) = delete;
  MemoryMeter& operator=(const MemoryMeter&) = delete;
  ~MemoryMeter();

  int64_t peak_bytes() const { return count_->peak; }

 private:
  std::shared_ptr<Count> count_;
  const MemoryMeter* previous_;
};

}  // namespace plait
