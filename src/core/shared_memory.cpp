#include "core/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include "plait/error.h"

namespace plait {
namespace {

std::atomic<int64_t> mappings = 0;

/// The system maps nothing of length zero.
size_t mapped_length(size_t bytes) { return std::max<size_t>(bytes, 1); }

}  // namespace

SharedMemory::SharedMemory(size_t bytes) : descriptor_(memfd_create("plait", MFD_CLOEXEC)) {
  if (descriptor_ < 0 || ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) give_up();
  map();
}

SharedMemory::SharedMemory(Descriptor descriptor) : descriptor_(descriptor.value) {
  if (fcntl(descriptor_, F_SETFD, FD_CLOEXEC) != 0) give_up();
  map();
}

SharedMemory::~SharedMemory() {
  munmap(data_, mapped_length(bytes_));
  close_descriptor();
  --mappings;
}

void SharedMemory::close_descriptor() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

int64_t SharedMemory::count() { return mappings; }

void SharedMemory::map() {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) give_up();
  bytes_ = status.st_size;
  identity_ = status.st_ino;
  // Filling the page table at once is several times cheaper than a fault for each page.
  data_ = mmap(nullptr, mapped_length(bytes_), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
               descriptor_, 0);
  if (data_ == MAP_FAILED) give_up();
  ++mappings;
}

void SharedMemory::give_up() {
  const std::error_code code(errno, std::generic_category());
  close_descriptor();
  throw FileError(code, "shared memory");
}

}  // namespace plait
