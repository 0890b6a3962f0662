#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include "bindings.h"
#include "vision/crops.h"

namespace plait::python {
namespace {

using namespace vision;
using Range = std::array<double, 2>;

void bind_settings(nb::module_& module) {
  nb::class_<Size>(module, "Size")
      .def(Method("__init__(self, height, width)", constructor<Size, int64_t, int64_t>()));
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

  nb::class_<Resize>(module, "Resize")
      .def(Method("__init__(self, size, interpolation)",
                  constructor<Resize, Size, Interpolation>()));
  nb::class_<ResizeShortSide>(module, "ResizeShortSide")
      .def(Method("__init__(self, size, interpolation, max_size?)",
                  constructor<ResizeShortSide, int64_t, Interpolation, std::optional<int64_t>>()));
  nb::class_<Pad>(module, "Pad")
      .def(Method("__init__(self, left, top, right, bottom, padding_mode, fill)",
                  constructor<Pad, int64_t, int64_t, int64_t, int64_t, PaddingMode,
                              std::array<uint8_t, 3>>()));
  nb::class_<CenterCrop>(module, "CenterCrop")
      .def(Method("__init__(self, size)", constructor<CenterCrop, Size>()));
  nb::class_<RandomCrop>(module, "RandomCrop")
      .def(Method("__init__(self, size, padding, pad_if_needed)",
                  constructor<RandomCrop, Size, Pad, bool>()));
  nb::class_<RandomResizedCrop>(module, "RandomResizedCrop")
      .def(Method("__init__(self, size, scale, ratio, interpolation)",
                  constructor<RandomResizedCrop, Size, Range, Range, Interpolation>()));
  nb::class_<RandomHorizontalFlip>(module, "RandomHorizontalFlip")
      .def(Method("__init__(self, p)", constructor<RandomHorizontalFlip, double>()));
  nb::class_<RandomVerticalFlip>(module, "RandomVerticalFlip")
      .def(Method("__init__(self, p)", constructor<RandomVerticalFlip, double>()));
  nb::class_<Normalize>(module, "Normalize")
      .def(Method("__init__(self, mean, std)",
                  constructor<Normalize, std::vector<float>, std::vector<float>>()));
}

}  // namespace

void bind_transforms(nb::module_& module) {
  bind_settings(module);
  def(module, "draw_uniform()", [] { return draw_uniform(default_generator()); });
  def(module, "draw_below(count)",
      [](int64_t count) { return draw_below(count, default_generator()); });
  def(module, "draw_chance(p)", [](double p) { return draw_chance(p, default_generator()); });
  def(module, "draw_crop(rows, columns, height, width)",
      [](int64_t rows, int64_t columns, int64_t height, int64_t width) {
        const Box box = draw_crop({rows, columns}, {height, width}, default_generator());
        return std::pair(box.rows.first, box.columns.first);
      });
  def(module, "draw_resized_crop(rows, columns, scale, ratio)",
      [](int64_t rows, int64_t columns, Range scale, Range ratio) {
        const Box box = draw_resized_crop({rows, columns}, scale, ratio, default_generator());
        return std::tuple(box.rows.first, box.columns.first, box.rows.count, box.columns.count);
      });
  def(module, "resized_size(height, width, short_side, max_size)",
      [](int64_t height, int64_t width, int64_t short_side, std::optional<int64_t> max_size) {
        const Size size = resized_size({height, width}, short_side, max_size);
        return std::pair(size.height, size.width);
      });
  def(module, "centered(length, wanted)", centered);
}

}  // namespace plait::python
