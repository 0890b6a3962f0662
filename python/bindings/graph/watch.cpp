// Compares Python state with how a traced function found it. This runs in every call of a compiled
// function. plait/_compile/watch.py makes the lists.

#include <bit>

#include "binder.h"

namespace plait::python {
namespace {

/// A new number or string of equal value is no change.
bool is_same(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) {
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(a)) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(b));
  }
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a))
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  return false;
}

/// What a cell, a member descriptor or a mapping's key holds, or else `absent`.
nb::object read_slot(nb::handle owner, nb::handle key, nb::handle absent) {
  PyObject* value = nullptr;
  if (PyDict_Check(owner.ptr()) && PyUnicode_Check(key.ptr())) {
    value = Py_XNewRef(PyDict_GetItemWithError(owner.ptr(), key.ptr()));
  } else if (PyCell_Check(owner.ptr())) {
    value = PyCell_Get(owner.ptr());
  } else if (Py_IS_TYPE(key.ptr(), &PyMemberDescr_Type)) {
    value = PyMemberDescr_Type.tp_descr_get(key.ptr(), owner.ptr(), nullptr);
  } else {
    value = PyObject_GetItem(owner.ptr(), key.ptr());
  }
  if (value != nullptr) return nb::steal(value);
  PyErr_Clear();
  return nb::borrow(absent);
}

/// `snapshot` is a dict's length, its keys and values in turn, or another container's items.
bool has_contents(nb::handle container, nb::handle snapshot) {
  if (PyLong_Check(snapshot.ptr())) return nb::len(container) == nb::cast<size_t>(snapshot);
  const auto expected = nb::borrow<nb::tuple>(snapshot);
  const bool is_dict = PyDict_Check(container.ptr());
  if (nb::len(container) * (is_dict ? 2 : 1) != expected.size()) return false;
  size_t next = 0;
  const auto comes_next = [&](PyObject* item) {
    return next < expected.size() && is_same(item, PyTuple_GET_ITEM(snapshot.ptr(), next++));
  };
  if (is_dict) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(container.ptr(), &at, &key, &value) != 0;) {
      if (!comes_next(key) || !comes_next(value)) return false;
    }
    return true;
  }
  for (const nb::handle item : container) {
    if (!comes_next(item.ptr())) return false;
  }
  return true;
}

/// The place of the first entry from `start` on that no longer holds, or -1. An entry starts with
/// (owner, key, value) for a slot, and with (container, None, snapshot) for contents.
int64_t first_change(const nb::list& entries, nb::handle absent, size_t start) {
  for (size_t i = start; i < entries.size(); ++i) {
    const auto entry = nb::cast<nb::tuple>(entries[i]);
    const nb::handle owner = entry[0];
    const nb::handle key = entry[1];
    const nb::handle value = entry[2];
    if (!(key.is_none() ? has_contents(owner, value)
                        : is_same(read_slot(owner, key, absent).ptr(), value.ptr()))) {
      return static_cast<int64_t>(i);
    }
  }
  return -1;
}

}  // namespace

void bind_watch(Binder& binder) {
  def(binder.module, "_read_slot(owner, key, absent)", read_slot);
  def(binder.module, "_first_change(entries, absent, start)", first_change);
}

}  // namespace plait::python
