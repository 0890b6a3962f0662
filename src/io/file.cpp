#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include "core/check.h"
#include "core/host.h"
#include "plait/serialize.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_on(const std::string& path, int code = errno) {
  throw FileError(std::error_code(code, std::generic_category()), path);
}

/// Makes a system call that may block, again after each signal that is no reason to stop.
ssize_t blocking_call(const std::string& path, FunctionRef<ssize_t()> call) {
  while (true) {
    ssize_t result = 0;
    int code = 0;
    host().run_unlocked([&] {
      result = call();
      code = errno;
    });
    if (result >= 0) return result;
    if (code != EINTR) fail_on(path, code);
    host().check_interrupt();
  }
}

class File {
 public:
  /// Errors name `reported`, the path that the caller gave.
  File(const fs::path& path, const std::string& reported, int flags, mode_t mode = 0)
      : reported_(reported), descriptor_(static_cast<int>(blocking_call(reported, [&] {
          return open(path.c_str(), flags | O_CLOEXEC, mode);
        }))) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  bool read(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count =
          blocking_call(reported_, [&] { return ::read(descriptor_, bytes.data(), bytes.size()); });
      if (count == 0) return false;
      bytes = bytes.subspan(count);
    }
    return true;
  }

  void write(FunctionRef<void(io::Write)> produce) const {
    produce([this](std::span<const std::byte> bytes) {
      while (!bytes.empty()) {
        bytes = bytes.subspan(blocking_call(
            reported_, [&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
      }
    });
  }

  void sync() const {
    blocking_call(reported_, [this] { return fsync(descriptor_); });
  }

 private:
  const std::string& reported_;
  int descriptor_;
};

void check_path(std::string_view op, const std::string& path) {
  PLAIT_CHECK_AS(ValueError, path.find('\0') == std::string::npos,
                 "{}: expected a path without null bytes, but got {}", op, io::quote(path));
}

/// The file that writing to `path` reaches, which need not exist yet.
fs::path follow_links(const std::string& path) {
  constexpr int kMaxLinks = 40;
  fs::path target = path;
  for (int links = 0; links <= kMaxLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(target, not_a_link);
    if (not_a_link) return target;
    target = target.parent_path() / next;
  }
  fail_on(path, ELOOP);
}

/// Gives the new file the old one's owner and permissions, as far as the caller's rights and the
/// file system allow. It was created with no more permissions than these.
void inherit(const File& file, const struct stat& old) {
  if (fchown(file.descriptor(), old.st_uid, old.st_gid) != 0) {
    std::ignore = fchown(file.descriptor(), static_cast<uid_t>(-1), old.st_gid);
  }
  fchmod(file.descriptor(), old.st_mode & ACCESSPERMS);
}

/// Makes a rename last through a power cut. The file is in place by then, so a folder that cannot
/// be read or synced is no failure.
void sync_folder(const fs::path& folder) {
  host().run_unlocked([&] {
    const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return;
    fsync(descriptor);
    close(descriptor);
  });
}

}  // namespace

void io::write_file(std::string_view op, const std::string& path,
                    FunctionRef<void(Write)> produce) {
  check_path(op, path);
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // A rename would put a plain file in the place of a device or a pipe.
    File(path, path, O_WRONLY).write(produce);
    return;
  }
  // A rename asks only the folder, and would replace a write-protected file.
  if (exists && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) fail_on(path);

  const fs::path target = follow_links(path);
  const fs::path folder = target.parent_path() / ".";
  std::random_device random;
  const fs::path temporary = folder / fmt::format(".plait-{:08x}{:08x}.tmp", random(), random());
  const File file(temporary, path, O_WRONLY | O_CREAT | O_EXCL,
                  exists ? old.st_mode & S_IRWXU : DEFFILEMODE);
  try {
    if (exists) inherit(file, old);
    file.write(produce);
    file.sync();
    blocking_call(path, [&] { return rename(temporary.c_str(), target.c_str()); });
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  sync_folder(folder);
}

void save(const Checkpoint& checkpoint, const std::string& path) {
  io::write_file("save", path, [&](io::Write write) { io::write_checkpoint(checkpoint, write); });
}

Checkpoint load(const std::string& path) {
  io::Origins origins;
  return io::read_file(path, origins);
}

Checkpoint io::read_file(const std::string& path, Origins& origins) {
  check_path("load", path);
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const File file(path, path, O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) fail_on(path);
  if (S_ISDIR(status.st_mode)) fail_on(path, EISDIR);
  PLAIT_CHECK(S_ISREG(status.st_mode), "load: cannot read {}: it is not a regular file",
              io::quote(path));
  return io::read_checkpoint([&](std::span<std::byte> bytes) { return file.read(bytes); },
                             status.st_size, path, origins);
}

}  // namespace plait
