#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

namespace plait {

/// A vector that holds up to `N` elements without allocating. Every op builds several short
/// lists, and their allocations would cost more than a small op itself.
template <typename T, size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  // Not defaulted, so that `SmallVector{}` does not zero the inline room.
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default)
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  SmallVector(size_t count, const T& value) { resize(count, value); }
  template <std::forward_iterator It>
  SmallVector(It first, It last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  T* begin() noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* begin() const noexcept { return data_; }
  const T* end() const noexcept { return data_ + size_; }
  T& operator[](size_t i) noexcept { return data_[i]; }
  const T& operator[](size_t i) const noexcept { return data_[i]; }
  T& front() noexcept { return data_[0]; }
  const T& front() const noexcept { return data_[0]; }
  T& back() noexcept { return data_[size_ - 1]; }
  const T& back() const noexcept { return data_[size_ - 1]; }

  /// The arguments must not refer to an element of this vector.
  template <typename... Args>
  T& emplace_back(Args&&... args) {
    reserve(size_t{size_} + 1);
    T* item = std::construct_at(end(), std::forward<Args>(args)...);
    ++size_;
    return *item;
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() noexcept { std::destroy_at(data_ + --size_); }

  template <std::forward_iterator It>
  void append(It first, It last) {
    reserve(size_ + static_cast<size_t>(std::distance(first, last)));
    for (; first != last; ++first) {
      std::construct_at(end(), *first);
      ++size_;
    }
  }
  void insert(const T* position, T value) {
    const auto index = position - data_;
    push_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
  }
  void erase(const T* position) {
    T* gap = begin() + (position - data_);
    std::move(gap + 1, end(), gap);
    pop_back();
  }
  void resize(size_t count, T value = T()) {
    while (size_ > count) pop_back();
    reserve(count);
    while (size_ < count) emplace_back(value);
  }
  void clear() noexcept {
    std::destroy(begin(), end());
    size_ = 0;
  }
  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(std::max(count, size_t{capacity_} * 2));
    }
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), std::equal_to<T>());
  }

 private:
  T* inline_room() noexcept { return reinterpret_cast<T*>(room_); }

  [[gnu::noinline]] void grow(size_t capacity) {
    T* grown = std::allocator<T>().allocate(capacity);
    const uint32_t size = size_;
    std::uninitialized_move(begin(), end(), grown);
    release();
    data_ = grown;
    size_ = size;
    capacity_ = static_cast<uint32_t>(capacity);
  }
  void release() noexcept {
    clear();
    if (capacity_ > N) std::allocator<T>().deallocate(data_, capacity_);
    data_ = inline_room();
    capacity_ = N;
  }
  void take(SmallVector& other) noexcept {
    if (other.capacity_ > N) {
      data_ = std::exchange(other.data_, other.inline_room());
      capacity_ = std::exchange(other.capacity_, N);
      size_ = std::exchange(other.size_, 0);
      return;
    }
    for (; size_ < other.size_; ++size_) std::construct_at(end(), std::move(other[size_]));
    other.clear();
  }

  T* data_ = inline_room();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte room_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

}  // namespace plait
