#include "devices/foreign_array.h"

#include <cstdint>
#include <cstring>

#include "core/plain_loop.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "devices/plugin_kind.h"
#include "plait/ops/creation.h"

namespace plait {
namespace {

/// Copies the elements under `from` in row-major order, and returns the end of what it wrote.
std::byte* gather(const ForeignArray& array, size_t dim, const std::byte* from, std::byte* to) {
  const int64_t size = itemsize(array.dtype);
  if (dim == array.shape.size()) {
    std::memcpy(to, from, size);
    return to + size;
  }
  for (int64_t i = 0; i < array.shape[dim]; ++i) {
    to = gather(array, dim + 1, from + i * array.byte_strides[dim], to);
  }
  return to;
}

Tensor over_device_memory(const ForeignArray& array, const Layout& layout) {
  interrupt_trace("takes a device's memory from another library");
  // The owner knows nothing of the work that is queued on its memory here.
  const auto release = [held = array.owner, where = array.device]() mutable {
    try {
      devices::plugin_backend(where).synchronize();
    } catch (const Error&) {
      // A device that has failed, or was left behind by a fork, does no more work.
    }
    held.reset();
  };
  auto storage = std::make_shared<Storage>(
      Memory::borrowed(array.data, layout.extent() * itemsize(array.dtype), release, array.device));
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), layout, array.dtype));
}

}  // namespace

std::string_view ForeignArray::layout_obstacle() const {
  if (shape.product() == 0) return {};
  const int64_t size = itemsize(dtype);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) continue;
    if (byte_strides[dim] < 0) return "a negative stride";
    if (byte_strides[dim] % size != 0) return "a stride that is no multiple of the element size";
  }
  return reinterpret_cast<uintptr_t>(data) % itemsize(real_dtype(dtype)) == 0
             ? ""
             : "misaligned elements";
}

Tensor ForeignArray::share() const {
  if (shape.product() == 0) return empty(shape, {dtype, device});
  Dims strides;
  for (const int64_t stride : byte_strides) strides.push_back(std::abs(stride) / itemsize(dtype));
  Tensor result = device.is_cpu() ? from_blob(data, shape, dtype, strides,
                                              [held = owner]() mutable { held.reset(); })
                                  : over_device_memory(*this, {shape, strides});
  result.impl().storage->lender = lender;
  if (!writable) result.impl().storage->forbid_writes();
  return result;
}

Tensor ForeignArray::copy() const {
  if (dtype == DType::Bool) {
    // Others may spell true as any byte but zero; Pillow's bilevel images have 255.
    ForeignArray bytes = *this;
    bytes.dtype = DType::UInt8;
    return (layout_obstacle().empty() ? bytes.share() : bytes.copy()).to(DType::Bool);
  }
  if (layout_obstacle().empty()) return share().clone();
  Tensor result = empty(shape, {.dtype = dtype});
  gather(*this, 0, data, static_cast<std::byte*>(result.data_ptr_briefly()));
  return result;
}

uintptr_t exposed_address(const Tensor& tensor) {
  if (tensor.device().is_meta()) return 0;
  if (tensor.device().is_cpu()) return reinterpret_cast<uintptr_t>(tensor.data_ptr());
  interrupt_trace("takes the address of a tensor on a device");
  const TensorImpl& impl = tensor.impl();
  impl.storage->expose();
  return address_of({impl.storage->plain_buffer(), impl.dtype, impl.layout});
}

}  // namespace plait
