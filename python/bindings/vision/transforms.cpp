#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "bindings.h"
#include "vision/crops.h"

namespace plait::python {
namespace {

using namespace vision;
using Range = std::array<double, 2>;

void bind_settings(nb::module_& module) {
  nb::class_<Size>(module, "Size").def(nb::init<int64_t, int64_t>());
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("NEAREST", Interpolation::Nearest)
      .value("BOX", Interpolation::Box)
      .value("BILINEAR", Interpolation::Bilinear)
      .value("HAMMING", Interpolation::Hamming)
      .value("BICUBIC", Interpolation::Bicubic)
      .value("LANCZOS", Interpolation::Lanczos);
  nb::enum_<PaddingMode>(module, "PaddingMode")
      .value("constant", PaddingMode::Constant)
      .value("edge", PaddingMode::Edge)
      .value("reflect", PaddingMode::Reflect)
      .value("symmetric", PaddingMode::Symmetric);

  nb::class_<Resize>(module, "Resize").def(nb::init<Size, Interpolation>());
  nb::class_<ResizeShortSide>(module, "ResizeShortSide")
      .def(nb::init<int64_t, Interpolation, std::optional<int64_t>>(), "size"_a, "interpolation"_a,
           "max_size"_a.none());
  nb::class_<Pad>(module, "Pad")
      .def(nb::init<int64_t, int64_t, int64_t, int64_t, PaddingMode, std::array<uint8_t, 3>>());
  nb::class_<CenterCrop>(module, "CenterCrop").def(nb::init<Size>());
  nb::class_<RandomCrop>(module, "RandomCrop").def(nb::init<Size, Pad, bool>());
  nb::class_<RandomResizedCrop>(module, "RandomResizedCrop")
      .def(nb::init<Size, Range, Range, Interpolation>());
  nb::class_<RandomHorizontalFlip>(module, "RandomHorizontalFlip").def(nb::init<double>());
  nb::class_<RandomVerticalFlip>(module, "RandomVerticalFlip").def(nb::init<double>());
  nb::class_<Normalize>(module, "Normalize")
      .def(nb::init<std::vector<float>, std::vector<float>>());
}

}  // namespace

void bind_transforms(nb::module_& module) {
  bind_settings(module);
  module.def("draw_uniform", [] { return draw_uniform(default_generator()); });
  module.def("draw_below", [](int64_t count) { return draw_below(count, default_generator()); });
  module.def("draw_chance", [](double p) { return draw_chance(p, default_generator()); });
  module.def("draw_crop", [](int64_t rows, int64_t columns, int64_t height, int64_t width) {
    const Box box = draw_crop({rows, columns}, {height, width}, default_generator());
    return std::pair(box.rows.first, box.columns.first);
  });
  module.def("draw_resized_crop", [](int64_t rows, int64_t columns, Range scale, Range ratio) {
    const Box box = draw_resized_crop({rows, columns}, scale, ratio, default_generator());
    return std::tuple(box.rows.first, box.columns.first, box.rows.count, box.columns.count);
  });
  module.def(
      "resized_size",
      [](int64_t height, int64_t width, int64_t short_side, std::optional<int64_t> max_size) {
        const Size size = resized_size({height, width}, short_side, max_size);
        return std::pair(size.height, size.width);
      },
      "height"_a, "width"_a, "short_side"_a, "max_size"_a.none());
  module.def("centered", centered);
}

}  // namespace plait::python
