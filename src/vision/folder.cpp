#include "plait/vision/folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <utility>

#include "core/check.h"
#include "core/host.h"

namespace plait::vision {
namespace {

namespace fs = std::filesystem;

/// The length of the UTF-8 character that starts `text`, or 0 if none does.
size_t character_bytes(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t count = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < count) return 0;
  // Narrower ranges of the second byte exclude overlong forms, surrogates and what is past Unicode.
  uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (const uint8_t byte : text.substr(1, count - 1)) {
    if (byte < std::exchange(least, 0x80) || byte > std::exchange(most, 0xBF)) return 0;
  }
  return count;
}

/// Bytes that sort as Python sorts the name. It reads a stray byte as U+DC00 plus the byte.
std::string sort_key(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const size_t count = character_bytes(name);
    if (count == 0) key += "\xED\xB2";
    key += name.substr(0, std::max<size_t>(count, 1));
    name.remove_prefix(std::max<size_t>(count, 1));
  }
  return key;
}

void sort_names(std::vector<std::string>& names) {
  std::vector<std::pair<std::string, std::string>> keyed;
  keyed.reserve(names.size());
  for (std::string& name : names) {
    std::string key = sort_key(name);
    keyed.emplace_back(std::move(key), std::move(name));
  }
  std::ranges::sort(keyed);
  for (size_t i = 0; i < names.size(); ++i) names[i] = std::move(keyed[i].second);
}

std::string lower(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string join(const std::string& folder, const std::string& name) {
  return (fs::path(folder) / name).native();
}

/// The names in a folder that are not hidden. A broken link counts as a file.
struct Listing {
  explicit Listing(const std::string& folder) {
    host().check_interrupt();
    host().run_unlocked([&] {
      std::error_code failure;
      for (fs::directory_iterator entry(folder, failure); !failure && entry != end(entry);
           entry.increment(failure)) {
        std::string name = entry->path().filename();
        std::error_code broken;
        if (name[0] == '.' || name == "__MACOSX") continue;
        (entry->is_directory(broken) ? folders : files).push_back(std::move(name));
      }
      if (failure) throw FileError(failure, folder);
    });
  }

  std::vector<std::string> folders;
  std::vector<std::string> files;
};

using Identity = std::pair<dev_t, ino_t>;

Identity identity(const std::string& folder) {
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0) {
    throw FileError(std::error_code(errno, std::generic_category()), folder);
  }
  return {status.st_dev, status.st_ino};
}

/// Each folder's path and the names of its files, by the path's sort key.
using Tree = std::map<std::string, std::pair<std::string, std::vector<std::string>>>;

void walk(const std::string& folder, std::vector<Identity>& ancestors, Tree& tree) {
  const Identity self = identity(folder);
  if (std::ranges::count(ancestors, self) > 0) return;
  Listing listing(folder);
  tree[sort_key(folder)] = {folder, std::move(listing.files)};
  ancestors.push_back(self);
  for (const std::string& name : listing.folders) walk(join(folder, name), ancestors, tree);
  ancestors.pop_back();
}

}  // namespace

void Samples::add(std::string_view path, int64_t label) {
  paths_ += path;
  ends_.push_back(paths_.size());
  labels_.push_back(label);
}

std::string_view Samples::path(int64_t index) const {
  PLAIT_CHECK_AS(IndexError, index >= 0 && index < size(),
                 "expected the index of one of {} samples, but got {}", size(), index);
  const size_t first = index == 0 ? 0 : ends_[index - 1];
  return std::string_view(paths_).substr(first, ends_[index] - first);
}

std::vector<std::string> find_classes(const std::string& root) {
  std::vector<std::string> classes = Listing(root).folders;
  sort_names(classes);
  return classes;
}

Samples find_samples(const std::string& root, const std::vector<std::string>& classes,
                     const std::vector<std::string>& suffixes) {
  std::vector<std::string> endings(suffixes.size());
  std::ranges::transform(suffixes, endings.begin(), lower);
  const auto is_unwanted = [&](const std::string& name) {
    const std::string lowered = lower(name);
    return std::ranges::none_of(endings, [&](const auto& end) { return lowered.ends_with(end); });
  };
  Samples samples;
  for (int64_t label = 0; label < std::ssize(classes); ++label) {
    const std::string top = join(root, classes[label]);
    std::error_code missing;
    if (!fs::is_directory(top, missing)) continue;
    // The root may itself be a class, as by the name ".".
    std::vector<Identity> ancestors{identity(root)};
    if (identity(top) == ancestors[0] && !fs::is_symlink(top, missing)) ancestors.clear();
    Tree tree;
    walk(top, ancestors, tree);
    for (auto& [key, contents] : tree) {
      auto& [folder, names] = contents;
      std::erase_if(names, is_unwanted);
      sort_names(names);
      const std::string prefix = join(folder, "");
      for (const std::string& name : names) samples.add(prefix + name, label);
    }
  }
  return samples;
}

ImageFolder::ImageFolder(const std::string& root)
    : classes(find_classes(root)), samples(find_samples(root, classes)) {
  PLAIT_CHECK_AS(ValueError, !classes.empty(),
                 "ImageFolder: expected a folder for each class in '{}', but found none", root);
  for (int64_t label = 0; label < std::ssize(classes); ++label) {
    PLAIT_CHECK_AS(ValueError, std::ranges::binary_search(samples.labels(), label),
                   "ImageFolder: expected JPEG or PNG files in '{}', but found none",
                   join(root, classes[label]));
  }
}

}  // namespace plait::vision
