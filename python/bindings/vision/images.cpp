#include <nanobind/ndarray.h>

#include "bindings.h"
#include "core/host.h"
#include "io/file.h"
#include "vision/decoder.h"
#include "vision/planes.h"

namespace plait::python {
namespace {

using namespace vision;

template <typename... Constraints>
using ByteArray = nb::ndarray<const uint8_t, nb::device::cpu, Constraints...>;

/// The pixels (H, W, 4), and the EXIF block.
std::pair<Tensor, nb::bytes> read_pixels(nb::handle file, const DecodeOptions& options) {
  const std::string path = to_path(file);
  std::optional<Pixels> pixels;
  std::string exif;
  host().run_unlocked([&] {
    const EncodedImage image(path, options);
    exif = as_text(image->exif());
    pixels = image.decode_upright();
  });
  return {pixels->tensor(), nb::bytes(exif.data(), exif.size())};
}

Tensor to_chw(const ByteArray<nb::ndim<3>>& pixels, std::vector<float> mean,
              std::vector<float> deviation) {
  const int64_t* shape = pixels.shape_ptr();
  const int64_t* strides = pixels.stride_ptr();
  const Interleaved image{pixels.data(), {shape[0], shape[1]}, shape[2],
                          strides[0],    strides[1],           strides[2]};
  return image_normalize(image, {std::move(mean), std::move(deviation)});
}

}  // namespace

void bind_images(nb::module_& module) {
  module.attr("MAX_PIXELS") = kMaxPixels;
  nb::class_<DecodeOptions>(module, "DecodeOptions")
      .def(Method("__init__(self, apply_exif_orientation, max_pixels)",
                  constructor<DecodeOptions, bool, int64_t>()))
      .def(Property("apply_exif_orientation", &DecodeOptions::apply_exif_orientation))
      .def(Property("max_pixels", &DecodeOptions::max_pixels));
  nb::enum_<ImageReadMode>(module, "ImageReadMode", "The channels that decoding gives.")
      .value("UNCHANGED", ImageReadMode::Unchanged)
      .value("GRAY", ImageReadMode::Gray)
      .value("GRAY_ALPHA", ImageReadMode::GrayAlpha)
      .value("RGB", ImageReadMode::Rgb)
      .value("RGB_ALPHA", ImageReadMode::RgbAlpha);

  def(module, "read_image(path, mode, options)",
      [](nb::handle path, ImageReadMode mode, const DecodeOptions& options) {
        return read_image(to_path(path), mode, options);
      });
  def(module, "decode_image(data, mode, options)",
      [](const nb::bytes& data, ImageReadMode mode, const DecodeOptions& options) {
        return decode_image({static_cast<const uint8_t*>(data.data()), data.size()}, mode, options);
      });
  def(module, "read_pixels(file, options)", read_pixels);
  def(module, "write_file(path, data)", [](nb::handle path, const nb::bytes& data) {
    io::write_file("write_file", to_path(path), [&](io::Write write) {
      write({static_cast<const std::byte*>(data.data()), data.size()});
    });
  });
  def(module, "check_pixel_count(height, width, max_pixels, name)",
      [](int64_t height, int64_t width, int64_t max_pixels, const std::string& name) {
        check_pixel_count({height, width}, max_pixels, name);
      });
  def(module, "resize(images, size, interpolation)", vision::resize);
  def(module, "to_chw(pixels, mean=(0,), std=(1,))", to_chw);
}

}  // namespace plait::python
