// Copies, casts, fills and moves between devices.

#include "binder.h"
#include "ops/creation/copy.h"

namespace plait::python {
namespace {

Tensor to(const Tensor& self, Device device, DType dtype, bool non_blocking = false,
          bool copy = false, OptionalFormat format = {}) {
  return convert(self, device, dtype, format.value_or(MemoryFormat::Preserve), copy, non_blocking);
}

Tensor to_device(const Tensor& self, const OptionalDevice& device, OptionalDType dtype,
                 bool non_blocking, bool copy, OptionalFormat format) {
  return to(self, device ? device->get() : self.device(), dtype.value_or(self.dtype()),
            non_blocking, copy, format);
}

Tensor to_dtype(const Tensor& self, DType dtype, bool non_blocking, bool copy,
                OptionalFormat format) {
  return to(self, self.device(), dtype, non_blocking, copy, format);
}

Tensor to_other(const Tensor& self, const Tensor& other, bool non_blocking, bool copy,
                OptionalFormat format) {
  return to(self, other.device(), other.dtype(), non_blocking, copy, format);
}

template <DeviceType kType>
Tensor to_accelerator(const Tensor& self, const OptionalDevice& device, bool non_blocking,
                      OptionalFormat format) {
  return to(self, device ? device->of_type(kType) : kType, self.dtype(), non_blocking, false,
            format);
}

Tensor to_cpu(const Tensor& self, OptionalFormat format) {
  return to(self, Device(), self.dtype(), false, false, format);
}

Tensor type_as(const Tensor& self, const Tensor& other) {
  return to(self, other.device(), other.dtype());
}

nb::object legacy_name(const Tensor& self) {
  return nb::module_::import_("plait._legacy").attr("name_of")(self);
}

/// Finishing the copy at once is always allowed.
nb::object to_legacy_type(const Tensor& self, nb::handle type, bool /*non_blocking*/) {
  return nb::module_::import_("plait._legacy").attr("convert")(self, type);
}

Tensor clone(const Tensor& self, OptionalFormat format) {
  return self.clone(format.value_or(MemoryFormat::Preserve));
}

Tensor contiguous(const Tensor& self, OptionalFormat format) {
  return self.contiguous(format.value_or(MemoryFormat::Contiguous));
}

Tensor copy_(const Tensor& self, const Operand& source, bool non_blocking) {
  return source.is_tensor() ? self.copy_(source.tensor(), non_blocking) : self.fill_(source);
}

Tensor packed(const Tensor& input) {
  return copy_as(input, ResultSpec::contiguous(input.shape(), input.dtype(), Packing::Preferred));
}

}  // namespace

void bind_conversion(Binder& binder) {
  const std::string rest = ", non_blocking=False, copy=False, *, memory_format=None)";
  binder.method(
      "to(self, device=None, dtype=None" + rest, to_device,
      "The tensor on another device, in another dtype or format; itself if it already complies.");
  binder.method("to(self, dtype" + rest, to_dtype);
  binder.method("to(self, other" + rest, to_other);
  binder.method("type(self) -> str", legacy_name,
                "The name of the legacy type, such as 'plait.FloatTensor'.");
  binder.method("type(self, dtype, non_blocking=False) -> Tensor", to_legacy_type,
                "The tensor in a dtype, or in a legacy type given as a class or by name.");
  binder.method("type_as(self, other)", type_as, "`to` the other tensor's dtype and device.");
  binder.method("cpu(self, *, memory_format=None)", to_cpu, "`to` the CPU.");
  const std::string where = "(self, device=None, non_blocking=False, *, memory_format=None)";
  binder.method("cuda" + where, to_accelerator<DeviceType::Cuda>, "`to` a CUDA device.");
  binder.method("opencl" + where, to_accelerator<DeviceType::OpenCL>, "`to` an OpenCL device.");
  constexpr auto kCasts =
      std::to_array<std::pair<const char*, DType>>({{"bool", DType::Bool},
                                                    {"byte", DType::UInt8},
                                                    {"char", DType::Int8},
                                                    {"short", DType::Int16},
                                                    {"int", DType::Int32},
                                                    {"long", DType::Int64},
                                                    {"half", DType::Float16},
                                                    {"bfloat16", DType::BFloat16},
                                                    {"float", DType::Float32},
                                                    {"double", DType::Float64},
                                                    {"cfloat", DType::Complex64},
                                                    {"cdouble", DType::Complex128}});
  for (const auto& [name, dtype] : kCasts) {
    const auto cast = [dtype = dtype](const Tensor& self, OptionalFormat format) {
      return to_dtype(self, dtype, false, false, format);
    };
    binder.method(fmt::format("{}(self, *, memory_format=None)", name), cast,
                  fmt::format("`to` {}.", dtype));
  }
  binder.op(kFunction | kMethod, "clone(input, *, memory_format=None)", clone,
            "A copy that passes its gradient on.");
  binder.method("contiguous(self, *, memory_format=None)", contiguous,
                "The tensor itself if it is contiguous in that format, or else a copy.");
  binder.method("copy_(self, other, non_blocking=False)", copy_,
                "Overwrites the values; `other` broadcasts.");
  binder.method("fill_(self, value)", &Tensor::fill_, "Sets every element to value.");
  binder.method("zero_(self)", &Tensor::zero_, "Sets every element to 0.");
  def(binder.module, "_packed(input)", packed,
      "A copy that is stored as a convolution's result is.");
}

}  // namespace plait::python
