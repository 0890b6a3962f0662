// Copies, casts, fills and moves between devices.

#include <utility>

#include "binder.h"
#include "ops/creation/copy.h"

namespace plait::python {
namespace {

Tensor convert(const Tensor& self, Device device, DType dtype, bool copy, OptionalFormat format,
               bool non_blocking = false) {
  Tensor result = self.to(device, non_blocking);
  const MemoryFormat wanted = format.value_or(MemoryFormat::Preserve);
  const bool complies =
      dtype == self.dtype() && (wanted == MemoryFormat::Preserve || result.is_contiguous(wanted));
  if (complies && !(copy && result.is_same(self))) return result;
  return copy_as(result, {layout_like("to", result, wanted), dtype, Packing::LikeInputs});
}

#define PLAIT_TO_KEYWORDS \
  "non_blocking"_a = false, "copy"_a = false, nb::kw_only(), "memory_format"_a = nb::none()

void bind_to(nb::class_<TensorObject>& tensor) {
  tensor.def(
      "to",
      [](const Tensor& self, const OptionalDevice& device, OptionalDType dtype, bool non_blocking,
         bool copy, OptionalFormat format) {
        return convert(self, device ? device->get() : self.device(), dtype.value_or(self.dtype()),
                       copy, format, non_blocking);
      },
      "device"_a = nb::none(), "dtype"_a = nb::none(), PLAIT_TO_KEYWORDS,
      "The tensor on another device, in another dtype or format; itself if it already complies.");
  tensor.def(
      "to",
      [](const Tensor& self, DType dtype, bool /*non_blocking*/, bool copy, OptionalFormat format) {
        return convert(self, self.device(), dtype, copy, format);
      },
      "dtype"_a, PLAIT_TO_KEYWORDS);
  tensor.def(
      "to",
      [](const Tensor& self, const Tensor& other, bool non_blocking, bool copy,
         OptionalFormat format) {
        return convert(self, other.device(), other.dtype(), copy, format, non_blocking);
      },
      "other"_a, PLAIT_TO_KEYWORDS);
  tensor.def(
      "type",
      [](const Tensor& self) {
        return nb::cast<std::string>(nb::module_::import_("plait._legacy").attr("name_of")(self));
      },
      "The name of the legacy type, such as 'plait.FloatTensor'.");
  tensor.def(
      "type",
      [](const Tensor& self, nb::handle dtype, bool /*non_blocking*/) {
        return nb::cast<Tensor>(nb::module_::import_("plait._legacy").attr("convert")(self, dtype));
      },
      "dtype"_a, "non_blocking"_a = false,
      "The tensor in a dtype, or in a legacy type given as a class or by name.");
  tensor.def(
      "type_as",
      [](const Tensor& self, const Tensor& other) {
        return convert(self, other.device(), other.dtype(), false, std::nullopt);
      },
      "other"_a, "`to` the other tensor's dtype and device.");
  tensor.def(
      "cpu",
      [](const Tensor& self, OptionalFormat format) {
        return convert(self, Device(), self.dtype(), false, format);
      },
      nb::kw_only(), "memory_format"_a = nb::none(), "`to` the CPU.");

  for (const auto& [name, type] :
       {std::pair{"cuda", DeviceType::Cuda}, {"opencl", DeviceType::OpenCL}}) {
    tensor.def(
        name,
        [type = type](const Tensor& self, const OptionalDevice& device, bool non_blocking,
                      OptionalFormat format) {
          return convert(self, device ? device->of_type(type) : type, self.dtype(), false, format,
                         non_blocking);
        },
        "device"_a = nb::none(), "non_blocking"_a = false, nb::kw_only(),
        "memory_format"_a = nb::none(),
        "The tensor on the current device of this type, or another.");
  }

  constexpr std::array kCasts = {"bool", "byte", "char",     "short", "int",
                                 "long", "half", "bfloat16", "float", "double"};
  for (const DType dtype : kAllDTypes) {
    if (is_wide_unsigned(dtype)) continue;  // PyTorch has no methods for these
    tensor.def(
        kCasts[static_cast<size_t>(dtype)],
        [dtype](const Tensor& self, OptionalFormat format) {
          return convert(self, self.device(), dtype, false, format);
        },
        nb::kw_only(), "memory_format"_a = nb::none(), fmt::format("`to` {}.", dtype).c_str());
  }
}

}  // namespace

void bind_conversion(Binder& binder) {
  bind_to(binder.tensor);
  binder.function_and_method(
      "clone",
      [](const Tensor& self, OptionalFormat format) {
        return self.clone(format.value_or(MemoryFormat::Preserve));
      },
      nb::kw_only(), "memory_format"_a = nb::none(), "A copy that passes its gradient on.");
  binder.tensor.def(
      "contiguous", [](const Tensor& self, MemoryFormat format) { return self.contiguous(format); },
      nb::kw_only(), "memory_format"_a = MemoryFormat::Contiguous,
      "The tensor itself if it is contiguous in that format, or else a copy.");
  binder.tensor.def(
      "copy_",
      [](const Tensor& self, const Operand& source, bool non_blocking) -> Tensor {
        return source.is_tensor() ? self.copy_(source.tensor(), non_blocking) : self.fill_(source);
      },
      "other"_a, "non_blocking"_a = false, "Overwrites the values; `other` broadcasts.");
  binder.tensor.def(
      "fill_", [](const Tensor& self, const Operand& value) -> Tensor { return self.fill_(value); },
      "value"_a, "Sets every element to value.");
  binder.tensor.def(
      "zero_", [](const Tensor& self) -> Tensor { return self.zero_(); },
      "Sets every element to 0.");
  binder.module.def(
      "_packed",
      [](const Tensor& input) {
        return copy_as(input,
                       ResultSpec::contiguous(input.shape(), input.dtype(), Packing::Preferred));
      },
      "input"_a, "A copy that is stored as a convolution's result is.");
}

}  // namespace plait::python
