#include "io/raw_storage.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "core/check.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "plait/ops/creation.h"

namespace plait::io {
namespace {

static_assert(std::endian::native == std::endian::little, "pickled values are little-endian");

Tensor tensor_over(std::shared_ptr<Storage> storage, Layout layout, DType dtype) {
  interrupt_trace("deep-copies or unpickles a tensor, or takes its storage");
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), std::move(layout), dtype));
}

DType dtype_named(const std::string& name) {
  for (const DType dtype : kAllDTypes) {
    if (to_string(dtype) == name) return dtype;
  }
  fail<ValueError>("unpickle: plait has no dtype '{}'", name);
}

/// The extent of a layout that may be damaged.
int64_t checked_extent(const Layout& layout) {
  check_shape("unpickle", layout.shape);
  bool sound = layout.strides.size() == layout.shape.size();
  int64_t bound = 1;
  for (size_t d = 0; sound && d < layout.shape.size(); ++d) {
    int64_t reach = 0;
    sound = layout.strides[d] >= 0 &&
            !__builtin_mul_overflow(layout.shape[d], layout.strides[d], &reach) &&
            !__builtin_add_overflow(bound, reach, &bound);
  }
  PLAIT_CHECK_AS(ValueError, sound, "unpickle: the strides {} do not suit the shape {}",
                 layout.strides, layout.shape);
  return layout.extent();
}

Tensor read_span(std::optional<std::string_view> data, int64_t length, DType dtype) {
  if (!data) return empty(length, {.dtype = dtype, .device = Device(DeviceType::Meta)});
  const auto size = static_cast<int64_t>(data->size());
  PLAIT_CHECK_AS(ValueError, size % itemsize(dtype) == 0 && size / itemsize(dtype) == length,
                 "unpickle: expected {} elements of {}, but got {} bytes", length, dtype, size);
  // Bools from borrowed memory may spell true as any byte but zero.
  const Tensor span =
      empty(length, {.dtype = dtype == DType::Bool ? DType::UInt8 : dtype, .device = Device()});
  std::copy_n(data->data(), size, static_cast<char*>(span.data_ptr_briefly()));
  return span.to(dtype);
}

}  // namespace

Tensor storage_bytes(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  return tensor_over(storage, Layout::contiguous(static_cast<int64_t>(storage->bytes())),
                     DType::UInt8);
}

Tensor copy_storage(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  const auto bytes = static_cast<int64_t>(impl.storage->bytes());
  // Unlike reading the bytes, this leaves a packed storage packed.
  if (impl.layout.is_dense() && tensor.numel() * itemsize(impl.dtype) == bytes) {
    return tensor.clone();
  }
  return storage_bytes(tensor).clone();
}

Tensor over_storage_of(const Tensor& owner, const Tensor& model) {
  return tensor_over(owner.impl().storage, model.impl().layout, model.dtype());
}

Tensor from_bytes(std::optional<std::string_view> data, const std::string& dtype,
                  const Layout& layout, const std::string& device) {
  const Tensor span = read_span(data, checked_extent(layout), dtype_named(dtype));
  return alias(span.to(Device(device)), layout);
}

}  // namespace plait::io
