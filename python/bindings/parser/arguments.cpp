#include "parser/arguments.h"

namespace plait::python {
namespace {

std::optional<size_t> parameter_named(const Overload& overload, PyObject* name) {
  for (size_t i = 0; i < overload.parameters.size(); ++i) {
    if (overload.parameters[i].name == name) return i;
  }
  // What follows is for NumPy's names, and for strings that are not interned.
  if (PyUnicode_CompareWithASCIIString(name, "axis") == 0) return overload.find("dim");
  if (PyUnicode_CompareWithASCIIString(name, "keepdims") == 0) return overload.find("keepdim");
  for (size_t i = 0; i < overload.parameters.size(); ++i) {
    if (PyUnicode_Compare(overload.parameters[i].name, name) == 0) return i;
  }
  return std::nullopt;
}

/// A caster that owns nothing is not changed by a call, so all calls can share it.
[[gnu::noinline]] bool load_default(const Parameter& parameter) {
  auto slot = std::make_unique<std::byte[]>(parameter.type->size);
  if (!parameter.type->load(slot.get(), parameter.default_value, nullptr)) return false;
  parameter.loaded_default = slot.release();
  return true;
}

}  // namespace

Arguments::Arguments(const Overload& overload, const Call& call) : overload_(overload) {
  const size_t count = overload.parameters.size();
  const size_t given = std::min(call.positional, overload.positional);
  for (size_t i = 0; i < count; ++i) objects_[i] = i < given ? call.values[i] : nullptr;
  if (call.positional > given) take_rest(call);
  for (Py_ssize_t i = 0; call.keywords != nullptr && i < PyTuple_GET_SIZE(call.keywords); ++i) {
    take_keyword(PyTuple_GET_ITEM(call.keywords, i), call.values[call.positional + i]);
  }
  for (size_t i = given; i < count; ++i) {
    const Parameter& parameter = overload.parameters[i];
    if (objects_[i] == nullptr) objects_[i] = parameter.default_value;
    if (objects_[i] != nullptr) continue;
    // No sizes at all would be a slip, where `()` is the shape of a number.
    if (overload.is_variadic && i == overload.positional &&
        parameter.type != &kArgumentType<Dims>) {
      replace(i, nb::tuple());
    } else {
      note(Fault::Missing, parameter.name);
    }
  }
}

Arguments::~Arguments() {
  for (size_t i = 0; overload_.has_owning_casters && i < constructed_; ++i) {
    const Parameter& parameter = overload_.parameters[i];
    if (parameter.type->destroy != nullptr) parameter.type->destroy(casters_ + parameter.offset);
  }
  if (temporaries_.used()) temporaries_.release();
}

void Arguments::take_rest(const Call& call) {
  if (!overload_.is_variadic) return note(Fault::TooMany, nullptr);
  const size_t index = overload_.positional;
  const std::span rest(call.values + index, call.positional - index);
  if (rest.size() == 1 && (PyTuple_Check(rest[0]) || PyList_Check(rest[0])) &&
      overload_.parameters[index].type != &kArgumentType<nb::args>) {
    objects_[index] = rest[0];
    return;
  }
  nb::object items = nb::steal(PyTuple_New(std::ssize(rest)));
  if (!items.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < rest.size(); ++i) PyTuple_SET_ITEM(items.ptr(), i, Py_NewRef(rest[i]));
  replace(index, std::move(items));
}

void Arguments::take_keyword(PyObject* name, PyObject* value) {
  const std::optional<size_t> index = parameter_named(overload_, name);
  if (!index) return note(Fault::Unknown, name);
  const Parameter& parameter = overload_.parameters[*index];
  if (parameter.is_positional_only || parameter.type == &kArgumentType<nb::args>) {
    return note(Fault::Unknown, name);
  }
  if (objects_[*index] != nullptr) return note(Fault::Repeated, parameter.name);
  objects_[*index] = value;
}

void Arguments::note(Fault fault, PyObject* culprit) {
  if (fault_ != Fault::None) return;
  fault_ = fault;
  culprit_ = culprit;
}

void Arguments::replace(size_t index, nb::object object) {
  objects_[index] = object.release().ptr();
  temporaries_.append(objects_[index]);
}

bool Arguments::load() {
  for (const Parameter& parameter : overload_.parameters) {
    PyObject* object = objects_[constructed_];
    if (object == parameter.default_value && parameter.type->destroy == nullptr) {
      if (parameter.loaded_default == nullptr && !load_default(parameter)) return false;
      slots_[parameter.slot] = parameter.loaded_default;
      ++constructed_;
      continue;
    }
    if (object == Py_None && !parameter.takes_none) return false;
    void* slot = slots_[parameter.slot] = casters_ + parameter.offset;
    ++constructed_;
    if (!parameter.type->load(slot, object, &temporaries_)) return false;
  }
  return true;
}

nb::object Arguments::run() {
  PyObject* result = overload_.callable(slots_, &temporaries_);
  if (result != nullptr) return nb::steal(result);
  if (PyErr_Occurred() == nullptr) throw TypeError("a result has no type in Python");
  throw nb::python_error();
}

[[gnu::flatten]] nb::object dispatch(const Function& function, const Call& call) {
  for (const Overload& overload : function.overloads) {
    Arguments arguments(overload, call);
    if (arguments.fault() != Arguments::Fault::None) continue;
    if (overload.out || overload.options_slot || overload.is_in_place()) {
      nb::object result = run_with_forms(function, overload, arguments);
      if (result.is_valid()) return result;
    } else if (arguments.load()) {
      return arguments.run();
    }
  }
  return refuse(function, call);
}

}  // namespace plait::python
