#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "distributed/sockets/socket.h"

namespace plait::distributed {

/// While it lives, a file tells the other ranks where rank 0 listens.
class MeetingFile {
 public:
  struct Contents {
    Address address;
    /// Tells this meeting from a later one at the same port, should the file be left behind.
    uint64_t key = 0;
  };

  /// Refuses to overwrite a file that holds anything else.
  MeetingFile(std::string path, const Contents& contents);
  MeetingFile(const MeetingFile&) = delete;
  MeetingFile& operator=(const MeetingFile&) = delete;
  ~MeetingFile();

  /// Nothing until rank 0 has written all of it.
  static std::optional<Contents> read(const std::string& path);

 private:
  std::string path_;
  /// The program's own file is emptied in the end, and not removed.
  bool existed_ = false;
};

}  // namespace plait::distributed
