// `pickle`, `copy.copy` and `copy.deepcopy` of tensors.

#include "binder.h"
#include "core/tensor_impl.h"
#include "distributed/spatial/rank_local.h"
#include "io/raw_storage.h"
#include "overrides/overrides.h"

namespace plait::python {
namespace {

using Self = nb::pointer_and_handle<TensorObject>;

/// Applies the result of `__getstate__` as `pickle` does: attributes, or a pair of those and slots.
void set_state(nb::handle object, nb::handle state) {
  if (state.is_none()) return;
  if (nb::hasattr(object, "__setstate__")) {
    object.attr("__setstate__")(state);
    return;
  }
  const bool has_slots = nb::isinstance<nb::tuple>(state) && nb::len(state) == 2;
  const nb::object attributes = has_slots ? nb::object(state[0]) : nb::borrow(state);
  if (!attributes.is_none()) object.attr("__dict__").attr("update")(attributes);
  if (!has_slots || state[1].is_none()) return;
  for (const auto [name, value] : nb::cast<nb::dict>(state[1])) nb::setattr(object, name, value);
}

nb::object shallow_copy(Self self) {
  const Tensor& tensor = self.p->tensor;
  nb::object result = make_subclass(self.h.type(), tensor, tensor.requires_grad());
  set_state(result, self.h.attr("__getstate__")());
  return result;
}

/// The same layout over the one copy of the storage that `memo` has.
Tensor copy_values(const Tensor& tensor, const nb::dict& memo) {
  const Tensor source = tensor.detach();
  const TensorImpl& impl = source.impl();
  const nb::tuple key =
      nb::make_tuple("plait.storage", reinterpret_cast<uintptr_t>(&*impl.storage));
  // Holding the source keeps its address from being given to another storage.
  if (!memo.contains(key)) memo[key] = nb::make_tuple(source, io::copy_storage(source));
  const nb::object copy = memo[key][1];
  Tensor result = io::over_storage_of(nb::cast<Tensor>(copy), source);
  set_locality(result, locality_of(tensor));
  return result;
}

nb::object deep_copy(Self self, const nb::dict& memo) {
  const Tensor& tensor = self.p->tensor;
  PLAIT_CHECK(tensor.is_leaf(),
              "deepcopy: only graph leaves support the deepcopy protocol, but this tensor is the "
              "result of an op; copy tensor.detach() instead");
  nb::object result =
      make_subclass(self.h.type(), copy_values(tensor, memo), tensor.requires_grad());
  // Before the attributes, which may lead back to this tensor.
  memo[nb::int_(reinterpret_cast<uintptr_t>(self.h.ptr()))] = result;
  const nb::object deepcopy = nb::module_::import_("copy").attr("deepcopy");
  if (const Tensor grad = tensor.grad(); grad.defined()) {
    result.attr("grad") = deepcopy(grad, memo);
  }
  set_state(result, deepcopy(self.h.attr("__getstate__")(), memo));
  return result;
}

/// The memory from the first element to the last, or None on the meta device.
nb::object spanned_bytes(const Tensor& tensor) {
  if (tensor.device().is_meta()) return nb::none();
  const Layout& layout = tensor.impl().layout;
  if (layout.numel() == 0) return nb::bytes("");
  const Tensor span = alias(tensor, {layout.extent(), 1, layout.offset}).to(Device());
  return nb::bytes(span.data_ptr_briefly(), span.numel() * itemsize(span.dtype()));
}

nb::tuple plain_tuple(const Dims& dims) {
  return nb::tuple(nb::cast(std::vector<int64_t>(dims.begin(), dims.end())));
}

/// plait/_pickling.py describes the arguments.
nb::tuple reduce(Self self) {
  const Tensor tensor = self.p->tensor.detach();
  // Naming the plain class would tie stored pickles to the extension's name.
  const bool is_plain = self.h.type().is(nb::type<TensorObject>());
  const nb::object subclass = is_plain ? nb::none() : nb::borrow(self.h.type());
  const nb::tuple arguments =
      nb::make_tuple(subclass, spanned_bytes(tensor), std::string(to_string(tensor.dtype())),
                     plain_tuple(tensor.shape()), plain_tuple(tensor.strides()),
                     to_string(tensor.device()), self.p->tensor.requires_grad());
  return nb::make_tuple(nb::module_::import_("plait._pickling").attr("rebuild_tensor_v1"),
                        arguments, self.h.attr("__getstate__")());
}

nb::object rebuild(const nb::type_object& type, const std::optional<nb::bytes>& data,
                   const std::string& dtype, const Dims& shape, const Dims& strides,
                   const std::string& device, bool requires_grad) {
  const auto bytes =
      data ? std::optional(std::string_view(data->c_str(), data->size())) : std::nullopt;
  return make_subclass(type, io::from_bytes(bytes, dtype, {shape, strides}, device), requires_grad);
}

}  // namespace

void bind_pickle(Binder& binder) {
  binder.method("__copy__(self) -> typing.Self", shallow_copy);
  binder.method("__deepcopy__(self, memo: dict[int, typing.Any]) -> Tensor", deep_copy);
  binder.method("__reduce__(self) -> tuple[typing.Any, ...]", reduce);
  def(binder.module, "_rebuild_tensor(cls, data?, dtype, shape, strides, device, requires_grad)",
      rebuild);
}

}  // namespace plait::python
