#include "overrides/overrides.h"

#include <structmember.h>

#include <algorithm>
#include <span>

#include "core/tracer.h"
#include "held_object.h"
#include "ops/shape/view_op.h"

namespace plait::python {
namespace {

using Objects = std::span<PyObject* const>;

thread_local bool is_in_mode = false;
thread_local bool arguments_may_override = true;

// They live as long as the process.
PyObject* hook_name = nullptr;
PyObject* route = nullptr;
PyObject* no_override = nullptr;

bool overrides(PyTypeObject* type) {
  if (type == plain_tensor_type || type == &PyLong_Type || type == &PyFloat_Type) return false;
  const PyObject* hook = _PyType_Lookup(type, hook_name);
  // PyTorch's own would only call the function again. The parser says what is wrong instead.
  return hook != nullptr && hook != no_override && !is_pytorch_tensor(type);
}

/// Shows `stop` the values that override, also those in lists and tuples, until it returns true.
/// Two levels reach the tensors in `x[[a, b], c]`.
bool find_overriders(Objects values, const auto& stop, int levels = 2) {
  return arguments_may_override && std::ranges::any_of(values, [&](PyObject* value) {
           if (overrides(Py_TYPE(value))) return stop(value);
           return levels > 0 && (PyTuple_Check(value) || PyList_Check(value)) &&
                  find_overriders(Objects(PySequence_Fast_ITEMS(value), Py_SIZE(value)), stop,
                                  levels - 1);
         });
}

Objects items_of(const nb::tuple& tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), tuple.size()};
}

/// Stands for a function that the parser does not call, and costs far less than Python code would.
struct Overridable {
  PyObject base;
  vectorcallfunc call;
  PyObject* attributes;
  PyObject* function;
};

PyObject* call_overridable(PyObject* self, PyObject* const* args, size_t flags, PyObject* kwnames) {
  const auto nargs = static_cast<size_t>(PyVectorcall_NARGS(flags));
  if (may_override(args, nargs, kwnames)) return call_override(self, args, nargs, kwnames);
  return PyObject_Vectorcall(reinterpret_cast<Overridable*>(self)->function, args, flags, kwnames);
}

PyObject* bind_overridable(PyObject* self, PyObject* object, PyObject* /*type*/) {
  return object != nullptr ? PyMethod_New(self, object) : Py_NewRef(self);
}

/// The result lives as long as the process.
nb::object make_overridable(nb::handle function) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Overridable, call), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(Overridable, attributes), READONLY, nullptr},
      {"__dict__", T_OBJECT, offsetof(Overridable, attributes), READONLY, nullptr},
      {}};
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                {Py_tp_descr_get, reinterpret_cast<void*>(bind_overridable)},
                                {Py_tp_members, members},
                                {}};
  static PyType_Spec spec{"plait._C._Overridable", sizeof(Overridable), 0,
                          Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  static auto* const type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  auto* made = type != nullptr ? PyObject_New(Overridable, type) : nullptr;
  if (made == nullptr) throw nb::python_error();
  *made = {made->base, call_overridable, nb::dict().release().ptr(), function.inc_ref().ptr()};
  return nb::borrow(&made->base);
}

/// The object, of the class `type`, for a tensor that has none yet.
nb::object instantiate(nb::handle type, const Tensor& tensor) {
  auto* subclass = reinterpret_cast<PyTypeObject*>(type.ptr());
  PLAIT_CHECK_AS(
      TypeError, PyType_Check(type.ptr()) && PyType_IsSubtype(subclass, plain_tensor_type),
      "Tensor: expected a subclass of Tensor as the class, but got {}", nb::repr(type).c_str());
  PLAIT_CHECK_AS(NotImplementedError,
                 PyCallable_Check(nb::getattr(type, "__torch_dispatch__", nb::none()).ptr()) == 0,
                 "cannot make a {}: plait's ops would not call its __torch_dispatch__",
                 subclass->tp_name);
  if (overrides(subclass)) interrupt_trace("makes a tensor whose class has __torch_function__");
  nb::object self = nb::inst_alloc(type);
  new (nb::inst_ptr<TensorObject>(self)) TensorObject(tensor, self);
  nb::inst_mark_ready(self);
  return self;
}

struct Alias final : ViewOp<Alias> {
  static constexpr std::string_view kName = "alias";

  Layout layout(const Layout& input) const { return input; }
  Tensor inverse(const Tensor& grad, const Dims& /*input_shape*/) const { return grad; }
};

}  // namespace

bool has_override(PyObject* const* values, size_t count) noexcept {
  return route != nullptr &&
         (is_in_mode || find_overriders({values, count}, [](PyObject* /*value*/) { return true; }));
}

PyObject* call_override(PyObject* function, PyObject* const* args, size_t nargs,
                        PyObject* kwnames) noexcept {
  try {
    nb::list positional;
    const nb::dict named;
    for (size_t i = 0; i < nargs; ++i) positional.append(nb::handle(args[i]));
    for (Py_ssize_t i = 0; kwnames != nullptr && i < PyTuple_GET_SIZE(kwnames); ++i) {
      named[nb::handle(PyTuple_GET_ITEM(kwnames, i))] = nb::handle(args[nargs + i]);
    }
    const nb::tuple arguments = nb::make_tuple(nb::handle(function), nb::tuple(positional), named);
    return call_back(route, arguments).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
    return nullptr;
  }
}

nb::object as_subclass(const Tensor& tensor, nb::handle type) {
  return instantiate(type, Alias().of(tensor));
}

nb::object make_subclass(nb::handle type, const Tensor& data, bool requires_grad) {
  return instantiate(type, data.detach().requires_grad_(requires_grad));
}

void bind_overrides(Binder& binder) {
  plain_tensor_type = reinterpret_cast<PyTypeObject*>(binder.tensor.ptr());
  hook_name = PyUnicode_InternFromString("__torch_function__");
  def(binder.tensor, "as_subclass(self, cls) -> typing.Any", as_subclass,
      "A view of this tensor whose class is `cls`. No constructor is run.");
  def(binder.tensor, "_make_subclass(cls, data, require_grad=False) -> typing.Any", make_subclass);
  def(binder.module, "_overridable(function)", make_overridable);
  def(binder.module, "_install_overrides(route, disabled)", [](nb::handle to, nb::handle disabled) {
    route = to.inc_ref().ptr();
    no_override = disabled.inc_ref().ptr();
  });
  def(binder.module, "_set_overrides(mode, arguments)", [](bool mode, bool arguments) {
    modes_were_used = modes_were_used || mode;
    is_in_mode = mode;
    arguments_may_override = arguments;
  });
  def(binder.module, "_has_override(values)",
      [](const nb::tuple& values) { return has_override(items_of(values).data(), values.size()); });
  def(binder.module, "_overriders(values)", [](const nb::tuple& values) {
    std::vector<nb::object> found;
    find_overriders(items_of(values), [&](PyObject* value) {
      found.push_back(nb::borrow(value));
      return false;
    });
    return found;
  });
}

}  // namespace plait::python
