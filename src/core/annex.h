#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace plait {

/// Numbers the interceptors and scopes of this process as they begin, from 1. A storage notes the
/// latest number when it is made, which tells whether it is older than one of them.
inline std::atomic<uint64_t> latest_scope = 0;

inline uint64_t new_scope_number() { return ++latest_scope; }

/// What an interceptor keeps with a storage, so that all views of that storage find it.
class Annex {
 public:
  explicit Annex(uint64_t scope) : scope_(scope) {}
  Annex(const Annex&) = delete;
  Annex& operator=(const Annex&) = delete;
  virtual ~Annex() = default;

 private:
  friend class Annexes;

  uint64_t scope_;
  std::unique_ptr<Annex> next_;
};

/// Those of one storage: at most one for each scope.
class Annexes {
 public:
  bool empty() const { return first_ == nullptr; }
  /// Whether the storage was made after this scope began.
  bool is_younger_than(uint64_t scope) const { return made_in_ >= scope; }

  Annex* find(uint64_t scope) const {
    Annex* annex = first_.get();
    while (annex != nullptr && annex->scope_ != scope) annex = annex->next_.get();
    return annex;
  }
  void add(std::unique_ptr<Annex> annex) {
    annex->next_ = std::move(first_);
    first_ = std::move(annex);
  }
  std::unique_ptr<Annex> take(uint64_t scope) {
    std::unique_ptr<Annex>* link = &first_;
    while (*link && (*link)->scope_ != scope) link = &(*link)->next_;
    std::unique_ptr<Annex> taken = std::move(*link);
    if (taken) *link = std::move(taken->next_);
    return taken;
  }

 private:
  std::unique_ptr<Annex> first_;
  uint64_t made_in_ = latest_scope.load(std::memory_order_relaxed);
};

}  // namespace plait
