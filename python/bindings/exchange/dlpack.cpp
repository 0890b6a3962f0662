#include <nanobind/ndarray.h>

#include <utility>

#include "core/layout.h"
#include "core/memory_users.h"
#include "core/plain_loop.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "devices/plugin_kind.h"
#include "exchange/foreign_array.h"
#include "plait/accelerator.h"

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
  if (is_integer(dtype) && !is_signed(dtype)) code = Code::UInt;
  if (dtype == DType::BFloat16) code = Code::Bfloat;
  if (is_complex(dtype)) code = Code::Complex;
  if (dtype == DType::Float8E4M3FN) code = Code::Float8_E4M3FN;
  if (dtype == DType::Float8E5M2) code = Code::Float8_E5M2;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

DType plait_dtype(nb::dlpack::dtype foreign) {
  for (const DType dtype : kAllDTypes) {
    if (dlpack_dtype(dtype) == foreign) return dtype;
  }
  refuse("from_dlpack: plait has no dtype with DLPack code {}, {} bits and {} lanes", foreign.code,
         foreign.bits, foreign.lanes);
}

IntPair dlpack_device(Device device) {
  if (device.is_cpu()) return kCpu;
  if (device.is_meta()) refuse("DLPack: expected a tensor with values, but got one on meta");
  return {device_properties(device).dlpack_type, device.index().value_or(0)};
}

/// The accelerator that DLPack's numbers name.
Device plait_device(IntPair foreign) {
  constexpr std::array<std::pair<int64_t, DeviceType>, 2> kKnown = {
      {{nb::device::cuda::value, DeviceType::Cuda},
       {nb::device::opencl::value, DeviceType::OpenCL}}};
  for (const auto& [number, type] : kKnown) {
    if (number == foreign.first && resolve_alias(type) == type) return {type, foreign.second};
  }
  for (const devices::PluginKind* kind : devices::plugin_kinds()) {
    for (const Backend* backend : kind->opened()) {
      if (dlpack_device(backend->device()) == foreign) return backend->device();
    }
  }
  refuse("DLPack: plait has no device ({}, {})", foreign.first, foreign.second);
}

/// They may have queued work on shared memory, on streams of their own.
void wait_for_other_libraries(Device device) {
  if (!device.is_accelerator()) return;
  devices::plugin_backend(device).with_accelerator(
      std::mem_fn(&plugin::Accelerator::wait_for_other_libraries));
}

bool is_host_memory(int64_t type) {
  return type == nb::device::cpu::value || type == nb::device::cuda_host::value;
}

nb::object to_dlpack(const Tensor& tensor, std::optional<IntPair> max_version) {
  if (tensor.impl().storage->is_read_only() && max_version.value_or(IntPair()).first < 1) {
    refuse("DLPack: before version 1.0 it cannot mark a tensor as read-only; clone() it first");
  }
  return export_array(tensor).attr("__dlpack__")("max_version"_a = max_version);
}

/// Of a tensor that was made for the consumer alone, which a versioned capsule tells it.
nb::object copy_to_dlpack(const Tensor& copy, std::optional<IntPair> max_version) {
  // The start of DLManagedTensorVersioned.
  struct Managed {
    std::array<uint32_t, 2> version;
    void* context;
    void* deleter;
    uint64_t flags;
  };
  constexpr uint64_t kIsCopied = 2;
  constexpr const char* kVersioned = "dltensor_versioned";
  nb::object capsule = to_dlpack(copy, max_version);
  if (PyCapsule_IsValid(capsule.ptr(), kVersioned) != 0) {
    static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kVersioned))->flags |= kIsCopied;
  }
  return capsule;
}

nb::object dlpack_method(const Tensor& self, std::optional<int64_t> stream,
                         std::optional<IntPair> max_version, std::optional<IntPair> dl_device,
                         std::optional<bool> copy) {
  if (self.requires_grad()) {
    refuse("__dlpack__: cannot export a tensor that requires grad; use tensor.detach()");
  }
  if (stream.value_or(-1) != -1 && self.device().is_cpu()) {
    refuse("__dlpack__: expected no stream for a tensor on the CPU, but got {}", *stream);
  }
  const IntPair own = dlpack_device(self.device());
  if (dl_device.value_or(own) == own) {
    return copy == true ? copy_to_dlpack(self.clone(), max_version) : to_dlpack(self, max_version);
  }
  if (dl_device != kCpu || copy == false) {
    refuse("__dlpack__: expected the tensor's device ({}, {}){}, but got ({}, {})", own.first,
           own.second, own == kCpu ? "" : " or a copy to the CPU", dl_device->first,
           dl_device->second);
  }
  return copy_to_dlpack(self.to(Device()), max_version);
}

nb::object request_capsule(nb::handle source) {
  if (nb::isinstance<nb::capsule>(source)) return nb::borrow(source);
  PLAIT_CHECK(nb::hasattr(source, "__dlpack__"),
              "from_dlpack: expected a DLPack capsule or an object with __dlpack__, but got {}",
              type_of(source));
  // A producer on CUDA makes this stream wait for its own.
  nb::dict keywords;
  if (nb::hasattr(source, "__dlpack_device__")) {
    const nb::object place = source.attr("__dlpack_device__")();
    const auto number = [&](int i) { return nb::cast<int64_t>(nb::int_(place[i])); };
    if (number(0) == nb::device::cuda::value) {
      // The protocol calls the default stream 1.
      const uintptr_t stream = Stream::current(plait_device({number(0), number(1)})).handle();
      keywords["stream"] = std::max<uintptr_t>(stream, 1);
    }
  }
  try {
    const IntPair version{nb::dlpack::major_version, nb::dlpack::minor_version};
    return source.attr("__dlpack__")("max_version"_a = version, **keywords);
  } catch (const nb::python_error& error) {
    // This is how the protocol recognises producers from before it had versions.
    if (!error.matches(PyExc_TypeError)) throw;
    return source.attr("__dlpack__")(**keywords);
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
  foreign.data = static_cast<std::byte*>(array.data());
  if (!is_host_memory(array.device_type())) {
    foreign.device = plait_device({array.device_type(), array.device_id()});
    foreign.data = static_cast<std::byte*>(
        as_buffer(devices::plugin_backend(foreign.device).with_accelerator([&](auto& device) {
          return device.adopt({array.data_handle(), array.byte_offset()});
        })));
  }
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
  const ForeignArray array = consume(request_capsule(source));
  // A capsule's producer was told of no stream.
  if (nb::isinstance<nb::capsule>(source)) wait_for_other_libraries(array.device);
  const Device target = device ? backend_of(device->get()).device() : array.device;
  if (!array.device.is_cpu() && !array.layout_obstacle().empty()) {
    refuse("from_dlpack: cannot take memory on {} with {}", array.device, array.layout_obstacle());
  }
  if (copy == false && !(array.can_share() && target == array.device)) {
    refuse("from_dlpack: copy=False, but {} needs a copy",
           target != array.device ? "another device" : array.layout_obstacle());
  }
  return (array.can_share() && copy != true ? array.share() : array.copy()).to(target);
}

}  // namespace

nb::object export_array(const Tensor& tensor) {
  interrupt_trace("hands a tensor's memory to another library");
  // It keeps this storage alive even if the tensor is later pointed at another.
  const Tensor kept = tensor.detach();
  auto held = std::make_unique<Export>(kept.impl().storage);
  const nb::capsule owner(held.get(), [](void* p) noexcept {
    const std::unique_ptr<Export> released(static_cast<Export*>(p));
    try {
      wait_for_other_libraries(released->storage().device());
    } catch (const Error&) {
      // A device that has failed, or was left behind by a fork, does no more work.
    }
  });
  const bool is_read_only = held.release()->storage().is_read_only();
  const std::vector<size_t> shape(kept.shape().begin(), kept.shape().end());
  const IntPair where = dlpack_device(kept.device());
  const uintptr_t address = kept.device().is_cpu()
                                ? reinterpret_cast<uintptr_t>(kept.data_ptr_briefly())
                                : exposed_address(kept);
  plugin::SharedPlace place{as_buffer(address)};
  if (kept.device().is_accelerator()) {
    // Then the values are there on whichever stream the consumer reads them.
    Stream::current(kept.device()).synchronize();
    place = devices::plugin_backend(kept.device()).with_accelerator([&](auto& device) {
      return device.share(address);
    });
  }
  const auto array = [&]<typename... Traits>() {
    return nb::cast(nb::ndarray<nb::array_api, Traits...>(
        place.data, shape.size(), shape.data(), owner, kept.strides().data(),
        dlpack_dtype(kept.dtype()), static_cast<int>(where.first), static_cast<int>(where.second),
        '\0', place.byte_offset));
  };
  return is_read_only ? array.operator()<nb::ro>() : array();
}

void bind_dlpack(Binder& binder) {
  binder.method("__dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None)",
                dlpack_method, "Exports the tensor's memory as a DLPack capsule.");
  binder.method("__dlpack_device__(self)", [](const Tensor& self) {
    PLAIT_CHECK_AS(ValueError, !self.device().is_meta(),
                   "__dlpack_device__: DLPack has no device type {}", self.device());
    return dlpack_device(self.device());
  });
  def(binder.module, "_to_dlpack(tensor)",
      [](const Tensor& tensor) { return to_dlpack(tensor, std::nullopt); });
  def(binder.module, "from_dlpack(ext_tensor, *, device=None, copy=None)", from_dlpack,
      "A tensor over the memory of a DLPack capsule or of an object with "
      "`__dlpack__`. Memory that is misaligned or strided backwards is copied, "
      "unless `copy=False` makes that an error. Read-only memory refuses writes.");
}

}  // namespace plait::python
