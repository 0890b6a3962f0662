#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include <utility>

#include "core/layout.h"
#include "core/tracer.h"
#include "foreign_array.h"

namespace plait::python {
namespace {

using IntPair = std::pair<int64_t, int64_t>;

constexpr IntPair kCpu{nb::device::cpu::value, 0};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  throw nb::buffer_error(fmt::vformat(format, fmt::make_format_args(args...)).c_str());
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_floating_point(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::Bool) code = Code::Bool;
  if (dtype == DType::UInt8) code = Code::UInt;
  if (dtype == DType::BFloat16) code = Code::Bfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

DType plait_dtype(nb::dlpack::dtype foreign) {
  for (const DType dtype : kAllDTypes) {
    if (dlpack_dtype(dtype) == foreign) return dtype;
  }
  refuse("from_dlpack: plait has no dtype with DLPack code {}, {} bits and {} lanes", foreign.code,
         foreign.bits, foreign.lanes);
}

void check_on_cpu(std::string_view op, const Tensor& tensor) {
  if (!tensor.device().is_cpu()) {
    refuse("{}: expected a tensor on the CPU, but got one on {}", op, tensor.device());
  }
}

nb::object to_dlpack(const Tensor& tensor, std::optional<IntPair> max_version) {
  check_on_cpu("to_dlpack", tensor);
  return export_array(tensor).attr("__dlpack__")("max_version"_a = max_version);
}

nb::object dlpack_method(const Tensor& self, std::optional<int64_t> stream,
                         std::optional<IntPair> max_version, std::optional<IntPair> dl_device,
                         std::optional<bool> copy) {
  if (self.requires_grad()) {
    refuse("__dlpack__: cannot export a tensor that requires grad; use tensor.detach()");
  }
  if (stream.value_or(-1) != -1) {
    refuse("__dlpack__: expected no stream for a tensor on the CPU, but got {}", *stream);
  }
  if (dl_device.value_or(kCpu) != kCpu) {
    refuse("__dlpack__: expected the CPU, device (1, 0), but got ({}, {})", dl_device->first,
           dl_device->second);
  }
  return to_dlpack(copy.value_or(false) ? self.clone() : self, max_version);
}

nb::object request_capsule(nb::handle source) {
  if (nb::isinstance<nb::capsule>(source)) return nb::borrow(source);
  PLAIT_CHECK(nb::hasattr(source, "__dlpack__"),
              "from_dlpack: expected a DLPack capsule or an object with __dlpack__, but got {}",
              type_of(source));
  try {
    const IntPair version{nb::dlpack::major_version, nb::dlpack::minor_version};
    return source.attr("__dlpack__")("max_version"_a = version);
  } catch (const nb::python_error& error) {
    // This is how the protocol recognises producers from before it had versions.
    if (!error.matches(PyExc_TypeError)) throw;
    return source.attr("__dlpack__")();
  }
}

ForeignArray consume(nb::handle capsule) {
  ForeignArray foreign;
  nb::ndarray<> array;
  foreign.writable = nb::try_cast(capsule, array);
  if (!foreign.writable) {
    nb::ndarray<nb::ro> read_only;
    PLAIT_CHECK(nb::try_cast(capsule, read_only),
                "from_dlpack: got an invalid capsule; each one can be consumed only once");
    array = nb::ndarray<>(read_only);
  }
  if (array.device_type() != nb::device::cpu::value &&
      array.device_type() != nb::device::cuda_host::value) {
    refuse("from_dlpack: expected memory on the CPU, but got DLPack device type {}",
           array.device_type());
  }
  foreign.data = static_cast<std::byte*>(array.data());
  foreign.dtype = plait_dtype(array.dtype());
  foreign.shape = Dims(array.shape_ptr(), array.shape_ptr() + array.ndim());
  check_shape("from_dlpack", foreign.shape);
  for (size_t dim = 0; dim < array.ndim(); ++dim) {
    foreign.byte_strides.push_back(array.stride(dim) * itemsize(foreign.dtype));
  }
  foreign.owner = std::make_shared<nb::ndarray<>>(std::move(array));
  return foreign;
}

Tensor from_dlpack(nb::handle source, const OptionalDevice& device, std::optional<bool> copy) {
  const Device target = device ? device->get() : Device();
  const ForeignArray array = consume(request_capsule(source));
  if (copy == false && !(array.can_share() && target.is_cpu())) {
    refuse("from_dlpack: copy=False, but {} needs a copy", !target.is_cpu() ? "another device"
                                                           : !array.writable
                                                               ? "read-only memory"
                                                               : array.layout_obstacle());
  }
  return (array.can_share() && copy != true ? array.share() : array.copy()).to(target);
}

}  // namespace

nb::object export_array(const Tensor& tensor) {
  interrupt_trace("hands a tensor's memory to another library");
  // A detached handle keeps this storage alive even if the tensor is later pointed at another.
  auto held = std::make_unique<Tensor>(tensor.detach());
  const nb::capsule owner(held.get(), [](void* p) noexcept { delete static_cast<Tensor*>(p); });
  const Tensor& kept = *held.release();
  const std::vector<size_t> shape(kept.shape().begin(), kept.shape().end());
  return nb::cast(nb::ndarray<nb::array_api>(kept.data_ptr(), shape.size(), shape.data(), owner,
                                             kept.strides().data(), dlpack_dtype(kept.dtype())));
}

void bind_dlpack(Binder& binder) {
  binder.tensor.def("__dlpack__", dlpack_method, nb::kw_only(), "stream"_a = nb::none(),
                    "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
                    "Exports the tensor's memory as a DLPack capsule.");
  binder.tensor.def("__dlpack_device__", [](const Tensor& self) {
    PLAIT_CHECK_AS(ValueError, self.device().is_cpu(),
                   "__dlpack_device__: DLPack has no device type {}", self.device());
    return kCpu;
  });
  binder.module.def(
      "_to_dlpack", [](const Tensor& tensor) { return to_dlpack(tensor, std::nullopt); },
      "tensor"_a);
  binder.module.def("from_dlpack", from_dlpack, "ext_tensor"_a, nb::kw_only(),
                    "device"_a = nb::none(), "copy"_a = nb::none(),
                    "A tensor over the memory of a DLPack capsule or of an object with "
                    "`__dlpack__`. Memory that is read-only, misaligned or strided backwards is "
                    "copied, unless `copy=False` makes that an error.");
}

}  // namespace plait::python
