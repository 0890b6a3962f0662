#include "plait/tensor.h"

#include <array>
#include <atomic>
#include <cstring>

#include "core/check.h"
#include "core/dispatch.h"
#include "core/float8.h"
#include "core/host.h"
#include "core/interceptor.h"
#include "core/marker.h"
#include "core/pairs.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"

namespace plait {
namespace {

size_t existing_dim(std::string_view op, int64_t dim, int64_t rank) {
  PLAIT_CHECK_AS(IndexError, rank > 0, "{}: dimension {} was given, but the tensor has none", op,
                 dim);
  return wrap_dim(op, dim, rank);
}

}  // namespace

void Tensor::throw_undefined() { fail("expected a tensor, but got an undefined one"); }

void Operand::throw_complex() const {
  fail<NotImplementedError>("expected a real number, but got ({}{:+}j)", real(), imag());
}

const Dims& Tensor::shape() const { return impl().layout.shape; }

const Dims& Tensor::strides() const { return impl().layout.strides; }

int64_t Tensor::size(int64_t dim) const { return shape()[existing_dim("size", dim, this->dim())]; }

int64_t Tensor::stride(int64_t dim) const {
  return strides()[existing_dim("stride", dim, this->dim())];
}

int64_t Tensor::storage_offset() const {
  if (Tracer* tracer = active_tracer()) tracer->depend_on_offsets();
  return impl().layout.offset;
}

DType Tensor::dtype() const { return impl().dtype; }

Device Tensor::device() const { return impl().storage->device(); }

bool Tensor::is_contiguous(MemoryFormat format) const {
  const Layout& layout = impl().layout;
  if (format == MemoryFormat::ChannelsLast) return dim() == 4 && layout.is_channels_last();
  if (format == MemoryFormat::ChannelsLast3d) return dim() == 5 && layout.is_channels_last();
  return layout.is_contiguous();
}

void* Tensor::data_ptr() const {
  void* address = data_ptr_briefly();
  impl().storage->expose();
  return address;
}

void* Tensor::data_ptr_briefly() const {
  PLAIT_CHECK(device().is_cpu(), "data_ptr: expected a tensor on the CPU, but got one on {}",
              device());
  if (Tracer* tracer = active_tracer()) tracer->read_values(*this, true);
  void* memory = impl().storage->plain_buffer();
  impl().storage->count_write(true);
  return TensorView(memory, dtype(), impl().layout).bytes();
}

void Tensor::check_dtype(DType expected) const {
  PLAIT_CHECK(dtype() == expected, "data_ptr: expected a tensor of dtype {}, but got {}", expected,
              dtype());
}

Scalar Tensor::item() const {
  PLAIT_CHECK(numel() == 1, "item: expected a tensor with one element, but got shape {}", shape());
  PLAIT_CHECK(!device().is_meta(), "item: a tensor on the meta device has no values");
  if (Tracer* tracer = active_tracer()) tracer->read_values(*this, false);
  MemoryHold hold;
  const std::shared_ptr<Storage> storage = impl().storage;
  const DType kind = traits_of(dtype()).stored_as;
  const Layout& layout = impl().layout;
  const TensorView element = storage->resolve(is_complex() ? paired(layout) : layout, kind, hold);
  std::array<std::byte, 2 * sizeof(double)> bytes{};
  const auto read = [&] {
    backend_of(storage->device()).download(element, bytes.data(), Blocking::Yes);
  };
  device().is_cpu() ? read() : host().run_unlocked(read);
  if (dtype() == DType::Bool) return bytes[0] != std::byte{0};
  if (is_float8(dtype())) return float8_value(static_cast<int>(bytes[0]), dtype());
  return dispatch(kind, [&]<typename T>() -> Scalar {
    std::array<T, 2> parts;
    std::memcpy(parts.data(), bytes.data(), sizeof(parts));
    PLAIT_CHECK(+parts[1] == 0, "item: expected a real value, but got ({}{:+}j)", +parts[0],
                static_cast<double>(parts[1]));
    return +parts[0];
  });
}

void branch_off(const Tensor& source, const Tensor& detached) {
  static std::atomic<uint64_t> branches = 0;
  for (Interceptor* next = top_pushed(); next != nullptr; next = next->pushed_below()) {
    next->note_detach(source);
  }
  detached.impl().branch = branches.fetch_add(1, std::memory_order_relaxed) + 1;
}

Tensor Tensor::detach() const {
  Tensor result = alias(*this);
  branch_off(*this, result);
  return result;
}

Tensor Tensor::data() const {
  Tensor result = detach();
  result.impl().hides_writes = true;
  return result;
}

Tensor alias(const Tensor& tensor, Layout layout) {
  const TensorImpl& source = tensor.impl();
  Tensor result(std::make_shared<TensorImpl>(source.storage, std::move(layout), source.dtype));
  result.impl().hides_writes = source.hides_writes;
  result.impl().branch = source.branch;
  if (Marker* marker = active_marker) marker->alias(tensor, result);
  if (Tracer* tracer = active_tracer()) tracer->alias(tensor, result);
  return result;
}

bool is_sole_owner(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  const Tensor& base = impl.history.base;
  // A view's base also holds the storage, and does no harm if only the view holds the base.
  const bool owns_base = base.shared_impl().use_count() == 1 && base.impl().storage == impl.storage;
  // Values that lie elsewhere are held by the stand-in, and by the one tensor that it is for.
  const StandIn* stand_in = impl.storage->stand_in();
  // Ranks could differ in who holds their tiles, and would then go different ways.
  if (stand_in != nullptr && stand_in->as_split() != nullptr) return false;
  const bool shares_values = stand_in != nullptr && (stand_in->values().use_count() > 2 ||
                                                     stand_in->values()->is_borrowed());
  return tensor.shared_impl().use_count() == 1 && !impl.storage->is_borrowed() && !shares_values &&
         impl.storage.use_count() == (owns_base ? 2 : 1);
}

}  // namespace plait
