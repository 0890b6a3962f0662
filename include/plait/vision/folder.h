#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::vision {

/// Paths and their labels. They lie in three blocks of memory, which forked processes share.
class Samples {
 public:
  void add(std::string_view path, int64_t label);

  int64_t size() const { return static_cast<int64_t>(labels_.size()); }
  /// Throws IndexError unless `index` is in [0, size).
  std::string_view path(int64_t index) const;
  const std::vector<int64_t>& labels() const { return labels_; }

 private:
  std::string paths_;
  std::vector<size_t> ends_;
  std::vector<int64_t> labels_;
};

/// The sorted names of the folders in `root`, but for hidden ones, whose names start with a dot.
std::vector<std::string> find_classes(const std::string& root);

/// The files at any depth under each `root/class`, in torchvision's order and labelled with the
/// class's position. A name must end in one of `suffixes`, in any case; "" admits all. Hidden files
/// and folders are skipped. Links are followed, unless they lead back to a folder on the way there.
Samples find_samples(const std::string& root, const std::vector<std::string>& classes,
                     const std::vector<std::string>& suffixes = {".jpg", ".jpeg", ".png"});

/// The JPEG and PNG files in a folder that has one folder for each class.
struct ImageFolder {
  /// Throws ValueError if there is no class, or a class has no image.
  explicit ImageFolder(const std::string& root);

  std::vector<std::string> classes;
  Samples samples;
};

}  // namespace plait::vision
