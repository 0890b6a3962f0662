#include "distributed/sockets/meeting_file.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "core/check.h"

namespace plait::distributed {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFirstWord = "plait-meeting";

}  // namespace

MeetingFile::MeetingFile(std::string path, const Contents& contents) : path_(std::move(path)) {
  std::error_code ignored;
  existed_ = fs::exists(path_, ignored);
  PLAIT_CHECK_AS(ValueError, !existed_ || fs::file_size(path_, ignored) == 0 || read(path_),
                 "init_process_group: expected a new or empty file to meet through, but got '{}', "
                 "which holds something else",
                 path_);
  std::ofstream file(path_);
  file << fmt::format("{} {} {} {}\n", kFirstWord, contents.address.host(), contents.address.port(),
                      contents.key)
       << std::flush;
  PLAIT_CHECK(file.good(),
              "init_process_group: expected a file that can be written, but got '{}' ({})", path_,
              std::strerror(errno));
}

MeetingFile::~MeetingFile() {
  std::error_code ignored;
  existed_ ? fs::resize_file(path_, 0, ignored) : void(fs::remove(path_, ignored));
}

std::optional<MeetingFile::Contents> MeetingFile::read(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return {};
  std::array<char, 256> line{};
  // A line without its end is still being written.
  if (!std::ifstream(path).getline(line.data(), line.size()).good()) return {};
  std::string word;
  std::string host;
  uint16_t port = 0;
  uint64_t key = 0;
  if (!(std::istringstream(line.data()) >> word >> host >> port >> key) || word != kFirstWord) {
    return {};
  }
  const std::vector<Address> addresses = Address::resolve(host, port);
  if (addresses.empty()) return {};
  return Contents{addresses[0], key};
}

}  // namespace plait::distributed
