// The Python objects of functions and methods. They live until the process ends.

#include <exception>

#include "binder.h"
#include "core/split.h"
#include "overrides/overrides.h"
#include "parser/arguments.h"

namespace plait::python {
namespace {

struct FunctionObject {
  PyObject base;
  vectorcallfunc call;
  Function* function;
  /// Libraries mark PyTorch's functions with attributes. Functions are never freed, nor are these.
  PyObject* attributes;
};

Function& function_of(nb::handle object) {
  return *reinterpret_cast<FunctionObject*>(object.ptr())->function;
}

/// Sets Python's error for the exception that is being handled. Only nanobind's own functions reach
/// its translators, so one of those throws it again.
PyObject* raise_current() noexcept {
  thread_local std::exception_ptr current;
  static const nb::handle rethrow =
      nb::cpp_function([] { std::rethrow_exception(std::exchange(current, nullptr)); }).release();
  current = std::current_exception();
  return PyObject_CallNoArgs(rethrow.ptr());
}

/// Every call of a function, a method, an operator or a property's accessor begins here.
PyObject* call(PyObject* self, PyObject* const* values, size_t flags, PyObject* keywords) noexcept {
  const Function& function = function_of(self);
  const auto positional = static_cast<size_t>(PyVectorcall_NARGS(flags));
  if (function.is_op && may_override(values, positional, keywords)) {
    return call_override(self, values, positional, keywords);
  }
  try {
    return dispatch(function, {values, positional, keywords}).release().ptr();
  } catch (SplitRefusal& refusal) {
    if (function.is_op) refusal.credit_to(function.name);
    return raise_current();
  } catch (...) {
    return raise_current();
  }
}

/// For tools/stubs.py.
nb::list overloads(const Function& function) {
  nb::list described;
  for (const Overload& overload : function.overloads) {
    described.append(nb::make_tuple(overload.inspected(), overload.annotations(), overload.doc));
  }
  return described;
}

/// Overloads have no one signature.
nb::object signature(const Function& function) {
  if (function.overloads.size() == 1) return function.overloads[0].inspected();
  const nb::module_ inspect = nb::module_::import_("inspect");
  const nb::object type = inspect.attr("Parameter");
  return inspect.attr("Signature")(nb::make_tuple(type("args", type.attr("VAR_POSITIONAL")),
                                                  type("kwargs", type.attr("VAR_KEYWORD"))));
}

std::string documentation(const Function& function) {
  if (function.overloads.size() == 1) return function.overloads[0].doc;
  std::string text;
  for (const Overload& overload : function.overloads) {
    text += fmt::format("{}{}\n{}\n", function.name, nb::str(overload.inspected()).c_str(),
                        overload.doc.empty() ? "" : overload.doc + "\n");
  }
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

template <auto kRead>
PyObject* get(PyObject* self, void* /*closure*/) noexcept {
  try {
    return nb::cast(std::invoke(kRead, std::as_const(function_of(self)))).release().ptr();
  } catch (...) {
    return raise_current();
  }
}

int set_module(PyObject* self, PyObject* value, void* /*closure*/) noexcept {
  const char* name = PyUnicode_AsUTF8(value != nullptr ? value : Py_None);
  if (name == nullptr) return -1;
  function_of(self).module = name;
  return 0;
}

PyTypeObject* make_type(const char* name, uint64_t flags, descrgetfunc bind) {
  static PyGetSetDef attributes[] = {
      {"__name__", get<&Function::name>, nullptr, nullptr, nullptr},
      {"__qualname__", get<&Function::qualified_name>, nullptr, nullptr, nullptr},
      {"__module__", get<&Function::module>, set_module, nullptr, nullptr},
      {"__doc__", get<documentation>, nullptr, nullptr, nullptr},
      {"__signature__", get<signature>, nullptr, nullptr, nullptr},
      {"_is_op", get<&Function::is_op>, nullptr, nullptr, nullptr},
      {"_overloads", get<overloads>, nullptr, nullptr, nullptr},
      {}};
  // A string tells pickle and copy that this is a global of that name.
  static PyMethodDef methods[] = {
      {"__reduce__",
       [](PyObject* self, PyObject*) { return get<&Function::qualified_name>(self, nullptr); },
       METH_NOARGS, nullptr},
      {}};
  auto* type = new PyTypeObject{};
  Py_SET_REFCNT(type, 1);
  type->tp_name = name;
  type->tp_basicsize = sizeof(FunctionObject);
  type->tp_flags =
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION | flags;
  type->tp_vectorcall_offset = offsetof(FunctionObject, call);
  type->tp_dictoffset = offsetof(FunctionObject, attributes);
  type->tp_call = PyVectorcall_Call;
  type->tp_descr_get = bind;
  type->tp_getset = attributes;
  type->tp_methods = methods;
  type->tp_repr = [](PyObject* self) {
    const Function& function = function_of(self);
    return PyUnicode_FromFormat("<function %s.%s>", function.module.c_str(),
                                function.qualified_name.c_str());
  };
  if (PyType_Ready(type) != 0) throw nb::python_error();
  return type;
}

PyTypeObject* type_for(bool is_method) {
  // With a `__get__`, `inspect` and `help` count it as a routine.
  static PyTypeObject* const function = make_type(
      "plait.function", 0, [](PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); });
  static PyTypeObject* const method =
      make_type("plait.method", Py_TPFLAGS_METHOD_DESCRIPTOR,
                [](PyObject* self, PyObject* object, PyObject*) {
                  return object != nullptr ? PyMethod_New(self, object) : Py_NewRef(self);
                });
  return is_method ? method : function;
}

nb::handle make_function(nb::handle scope, const std::string& name, Forms forms, bool is_method) {
  const bool is_class = PyType_Check(scope.ptr());
  const auto owner = nb::cast<std::string>(scope.attr("__name__"));
  Function function{name, is_class ? owner + "." + name : name,
                    is_class ? nb::cast<std::string>(scope.attr("__module__")) : owner,
                    name == "__init__" || name == "__new__" ? owner : name, forms != 0};
  if (function.module == "plait._C" && !function.qualified_name.starts_with('_')) {
    function.module = "plait";
  }
  if (function.shown_name.starts_with('_') && !function.shown_name.starts_with("__")) {
    function.shown_name.erase(0, 1);
  }
  auto* made = PyObject_New(FunctionObject, type_for(is_method));
  if (made == nullptr) throw nb::python_error();
  made->call = call;
  made->attributes = nullptr;
  made->function = new Function(std::move(function));
  return &made->base;
}

}  // namespace

nb::handle define(nb::handle scope, Forms forms, std::string_view signature,
                  const Callable& callable, std::string_view doc) {
  Overload overload(forms, signature, callable, doc);
  const std::string name(signature.substr(0, signature.find('(')));
  const bool is_method = overload.find("self") == 0U;
  nb::object object = nb::getattr(scope, name.c_str(), nb::none());
  if (Py_TYPE(object.ptr()) != type_for(is_method)) {
    object = nb::borrow(make_function(scope, name, forms, is_method));
    nb::setattr(scope, name.c_str(), object);
    // nanobind's short cut to a constructor knows only its own functions.
    if (name == "__init__") reinterpret_cast<PyTypeObject*>(scope.ptr())->tp_vectorcall = nullptr;
  }
  function_of(object).overloads.push_back(std::move(overload));
  return object;
}

void define_property(nb::handle type, Forms forms, std::string_view name, const Callable& get,
                     const std::optional<Callable>& set, std::string_view doc) {
  const std::string bare(name.substr(0, name.find(' ')));
  const nb::handle getter = make_function(type, bare, forms, true);
  function_of(getter).overloads.emplace_back(
      forms, fmt::format("(self){}", name.substr(bare.size())), get, doc);
  const nb::handle setter = set ? make_function(type, bare, forms, true) : Py_None;
  if (set) {
    function_of(setter).overloads.emplace_back(forms, "(self, value)", *set, "");
    function_of(setter).is_setter = true;
  }
  const nb::object property = nb::handle(&PyProperty_Type)(getter, setter);
  property.attr("__set_name__")(type, bare);
  nb::setattr(type, bare.c_str(), property);
}

void known_as(nb::handle function, std::string_view name, std::string_view module) {
  Function& known = function_of(function);
  known.name = known.qualified_name = name;
  known.module = module;
}

void* unconstructed(nb::handle self, nb::handle type) {
  PLAIT_CHECK_AS(TypeError, nb::isinstance(self, type) && !nb::inst_ready(self),
                 "__init__(): argument 'self' must be a new {}, not {}",
                 nb::str(type.attr("__name__")).c_str(), type_of(self));
  return nb::inst_ptr<void>(self);
}

}  // namespace plait::python
