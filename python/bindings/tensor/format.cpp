#include "plait/format.h"

#include "binder.h"

namespace plait::python {
namespace {

constexpr std::array kFormats = {Format::ND, Format::NCHW, Format::NHWC, Format::NC1HWC0};

Tensor cast_by_name(const Tensor& input, std::string_view name) {
  for (const Format format : kFormats) {
    if (to_string(format) == name) return format_cast(input, format);
  }
  fail<ValueError>("format_cast: expected 'ND', 'NCHW', 'NHWC' or 'NC1HWC0', but got '{}'", name);
}

Tensor cast_by_code(const Tensor& input, int64_t code) {
  PLAIT_CHECK_AS(ValueError, code >= -1 && code < std::ssize(kFormats),
                 "format_cast: expected a code from -1 to 3, but got {}", code);
  return code == -1 ? input : format_cast(input, static_cast<Format>(code));
}

}  // namespace

void bind_format(Binder& binder) {
  binder.op(kFunction | kMethod, "format_cast(input, name)", cast_by_name,
            "The same shape and values in another physical format.");
  binder.op(kFunction | kMethod, "format_cast(input, name)", cast_by_code);
  binder.op(kFunction, "packed_storage(input)", packed_storage,
            "A copy of the tensor's memory in its physical shape.");
  binder.property(
      "format", [](const Tensor& self) { return to_string(format_of(self)); }, {},
      "The name of the physical format.");
}

}  // namespace plait::python
