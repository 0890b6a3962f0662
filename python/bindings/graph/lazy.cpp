// Lazy scopes, and the callable that `compile` returns.

#include <utility>

#include "binder.h"
#include "core/deferral.h"
#include "graph/lazy/cache.h"
#include "held_object.h"
#include "plait/compile.h"

namespace plait::python {
namespace {

struct Compiled {
  nb::object function;
  Lazy::Mode mode;
};

/// Raises what the deferred ops throw. It came first, so another error becomes its context.
PyObject* end_call(PyObject* result, const Lazy::Mode& outer) {
  nb::object returned = nb::steal(result);
  std::optional<nb::python_error> raised;
  if (result == nullptr) raised.emplace();
  try {
    end_lazy(outer);
  } catch (...) {
    // nanobind turns the exceptions of its own functions into Python's.
    const auto thrower =
        nb::cpp_function([error = std::current_exception()] { std::rethrow_exception(error); });
    PyObject_CallNoArgs(thrower.ptr());
    nb::python_error first;
    if (raised) PyException_SetContext(first.value().ptr(), raised->value().inc_ref().ptr());
    first.restore();
    return nullptr;
  }
  if (raised) raised->restore();
  return returned.release().ptr();
}

/// A slot, since a method would take longer than a small op.
PyObject* call(PyObject* self, PyObject* arguments, PyObject* keywords) {
  const Compiled& compiled = *nb::inst_ptr<Compiled>(self);
  if (!nb::inst_ready(self) || !compiled.function) {
    return PyErr_Format(PyExc_TypeError, "compile: expected what plait.compile returns");
  }
  const Lazy::Mode outer = begin_lazy(compiled.mode);
  return end_call(PyObject_Call(compiled.function.ptr(), arguments, keywords), outer);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Compiled>(self)->function.ptr());
  return 0;
}

int clear(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Compiled>(self)->function = {};
  return 0;
}

}  // namespace

void bind_lazy(Binder& binder) {
  nb::module_& module = binder.module;
  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call)},
                                       {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                       {Py_tp_clear, reinterpret_cast<void*>(clear)},
                                       {}};
  nb::class_<Compiled>(module, "_Compiled", nb::type_slots(kSlots))
      .def(Method("__init__(self, function, fullgraph, cache_size)",
                  constructor(+[](nb::object function, bool fullgraph, int64_t cache_size) {
                    return Compiled{std::move(function), mode_for({fullgraph, cache_size})};
                  })));
  nb::class_<Lazy::Mode>(module, "_LazyMode");
  def(module, "_open_lazy_block()", open_lazy_block);
  def(module, "_close_lazy_block()", close_lazy_block);
  def(module, "_begin_deferring_all()", [] { return begin_lazy({true, true}); });
  def(module, "_end_lazy(outer)", end_lazy);
  def(module, "_call_eagerly(function)", [](nb::handle function) {
    const Eagerly eagerly;
    return call_back(function, nb::tuple());
  });
  def(module, "_is_in_compiled_function()", [] { return lazy_mode().function != 0; });
  def(module, "_clear_graph_cache()", clear_graph_cache);
  def(module, "_graph_cache_counts()", [] {
    const graph::CacheCounts counts = graph::cache_counts();
    nb::dict named;
    named["built"] = counts.built;
    named["kept"] = counts.kept;
    named["bytes"] = counts.bytes;
    return named;
  });
  binder.method("sync(self)", &Tensor::sync,
                "Runs the deferred ops that these values are waiting for, and returns the tensor.");
  binder.method("stop_fuse(self)", &Tensor::stop_fuse,
                "Has a compiled function store these values, instead of fusing the ops before and "
                "after them. It returns the tensor itself.");
}

}  // namespace plait::python
