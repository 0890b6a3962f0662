#pragma once

// Those who use a storage's memory by its address, and so cannot follow it when it moves.

#include <memory>

namespace plait {

class Storage;

/// Keeps a storage alive for another library that has been given its memory. The interpreter's lock
/// guards these, as it does all metadata.
class Export {
 public:
  explicit Export(std::shared_ptr<Storage> storage);
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export();

  const Storage& storage() const { return *storage_; }

 private:
  std::shared_ptr<Storage> storage_;
};

/// Marks work that goes on beside an interpreter's other threads, until the end of the scope.
class UnlockedWork {
 public:
  UnlockedWork();
  UnlockedWork(const UnlockedWork&) = delete;
  UnlockedWork& operator=(const UnlockedWork&) = delete;
  ~UnlockedWork();

  static bool is_running();
};

}  // namespace plait
