#include "bindings.h"
#include "core/check.h"
#include "plait/vision/folder.h"

namespace plait::python {
namespace {

using vision::Samples;

std::vector<std::string> to_paths(const std::vector<nb::object>& objects) {
  std::vector<std::string> paths;
  paths.reserve(objects.size());
  for (const nb::object& object : objects) paths.push_back(to_path(object));
  return paths;
}

/// Each label in decimal, a space, the path and a null byte, which no path contains.
nb::bytes pickle(const Samples& samples) {
  std::string text;
  for (int64_t i = 0; i < samples.size(); ++i) {
    text += fmt::format("{} {}{}", samples.labels()[i], samples.path(i), '\0');
  }
  return nb::bytes(text.data(), text.size());
}

Samples unpickle(const nb::bytes& state) {
  Samples samples;
  for (std::string_view rest(state.c_str(), state.size()); !rest.empty();) {
    const size_t space = rest.find(' ');
    const size_t end = rest.find('\0');
    PLAIT_CHECK_AS(ValueError, space < end && end != std::string_view::npos,
                   "a pickled list of samples is corrupt");
    samples.add(rest.substr(space + 1, end - space - 1), std::strtoll(rest.data(), nullptr, 10));
    rest.remove_prefix(end + 1);
  }
  return samples;
}

}  // namespace

void bind_folders(nb::module_& module) {
  nb::class_<Samples>(module, "PackedSamples")
      .def(Method("__init__(self)", constructor<Samples>()))
      .def(Method("add(self, path, label)", [](Samples& self, nb::handle path,
                                               int64_t label) { self.add(to_path(path), label); }))
      .def(Method("__len__(self)", &Samples::size))
      .def(Method("at(self, index)",
                  [](const Samples& self, int64_t index) {
                    nb::str path = from_path(self.path(index));
                    return std::pair(std::move(path), self.labels()[index]);
                  }))
      .def(Method("labels(self)", &Samples::labels))
      .def(Method("__getstate__(self)", pickle))
      .def(Method("__setstate__(self, state)", constructor(unpickle)));

  def(module, "find_classes(root)", [](nb::handle root) {
    std::vector<nb::str> names;
    for (const std::string& name : vision::find_classes(to_path(root))) {
      names.push_back(from_path(name));
    }
    return names;
  });
  def(module, "find_samples(root, classes, suffixes)",
      [](nb::handle root, const std::vector<nb::object>& classes,
         const std::vector<nb::object>& suffixes) {
        return vision::find_samples(to_path(root), to_paths(classes), to_paths(suffixes));
      });
}

}  // namespace plait::python
