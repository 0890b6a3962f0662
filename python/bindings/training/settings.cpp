#include "training/settings.h"

namespace plait::python {

Checkpoint from_setting(nb::handle object, int depth) {
  PyObject* pointer = object.ptr();
  if (object.is_none()) return {};
  if (PyFloat_Check(pointer)) return PyFloat_AS_DOUBLE(pointer);
  if (PyBool_Check(pointer)) return pointer == Py_True;
  if (const Tensor* tensor = as_tensor(object)) return *tensor;
  if (int64_t integer = 0; load_integer(object, integer)) return integer;
  if (!PyUnicode_Check(pointer) && depth < 3) {
    if (PyDict_Check(pointer)) {
      Checkpoint::Dict entries;
      for (const auto [key, value] : nb::borrow<nb::dict>(object)) {
        if (!PyUnicode_Check(key.ptr()))
          return from_setting(nb::list(object.attr("items")()), depth);
        entries.emplace_back(nb::str(key).c_str(), from_setting(value, depth + 1));
      }
      return entries;
    }
    if (PySequence_Check(pointer) != 0 && PySequence_Size(pointer) >= 0) {
      Checkpoint::List items;
      for (const nb::handle item : nb::tuple(object))
        items.push_back(from_setting(item, depth + 1));
      return items;
    }
    PyErr_Clear();
    if (const double number = PyFloat_AsDouble(pointer); PyErr_Occurred() == nullptr) return number;
    PyErr_Clear();
  }
  return nb::str(object).c_str();
}

nb::object to_setting(const Checkpoint& value) {
  if (value.is<Checkpoint::None>()) return nb::none();
  if (value.is<double>()) return nb::float_(value.as<double>());
  if (value.is<int64_t>()) return nb::int_(value.as<int64_t>());
  if (value.is<bool>()) return nb::bool_(value.as<bool>());
  if (value.is<std::string>()) return nb::cast(value.as<std::string>());
  if (value.is<Tensor>()) return nb::cast(value.as<Tensor>());
  if (value.is<Checkpoint::Dict>()) {
    nb::dict entries;
    for (const auto& [key, item] : value.entries()) {
      entries[std::get<std::string>(key).c_str()] = to_setting(item);
    }
    return entries;
  }
  nb::list items;
  for (const Checkpoint& item : value.items()) items.append(to_setting(item));
  return value.is<Checkpoint::Tuple>() ? nb::object(nb::tuple(items)) : items;
}

}  // namespace plait::python
