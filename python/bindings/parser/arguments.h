#pragma once

#include <span>

#include "parser/signature.h"

namespace plait::python {

/// What Python's vectorcall passes. The values of the keywords follow the positional ones.
struct Call {
  PyObject* const* values;
  size_t positional;
  PyObject* keywords;
};

/// The arguments of a call, laid against the parameters of one overload.
class Arguments {
 public:
  enum class Fault : uint8_t { None, TooMany, Unknown, Repeated, Missing };

  Arguments(const Overload& overload, const Call& call);
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments();

  /// The first way in which the names or the count do not fit, and the name at fault.
  Fault fault() const { return fault_; }
  PyObject* culprit() const { return culprit_; }

  /// One for each parameter; null where it is missing.
  std::span<PyObject* const> objects() const { return {objects_, overload_.parameters.size()}; }
  void replace(size_t index, nb::object object);

  /// Converts the objects to C++, and returns whether all have their parameter's type.
  bool load();
  template <typename T>
  T& loaded(size_t index) {
    return static_cast<make_caster<T>*>(slots_[overload_.parameters[index].slot])->value;
  }
  /// Hands the callable something that the parser has made.
  void point(size_t slot, void* caster) { slots_[slot] = caster; }

  /// Calls the C++ function, after `load`.
  nb::object run();

 private:
  void take_rest(const Call& call);
  void take_keyword(PyObject* name, PyObject* value);
  void note(Fault fault, PyObject* culprit);

  const Overload& overload_;
  Fault fault_ = Fault::None;
  PyObject* culprit_ = nullptr;
  size_t constructed_ = 0;
  cleanup_list temporaries_{nullptr};
  PyObject* objects_[kMostParameters];
  void* slots_[kMostParameters];
  alignas(max_align_t) std::byte casters_[kMostSlotBytes];
};

/// Calls the first overload that fits.
nb::object dispatch(const Function& function, const Call& call);

/// Runs an op that writes into a tensor or has `**options`. Gives a null object if an argument has
/// the wrong type.
nb::object run_with_forms(const Function& function, const Overload& overload, Arguments& arguments);

/// Throws the TypeError of the overload that comes closest. An operator returns NotImplemented.
nb::object refuse(const Function& function, const Call& call);

}  // namespace plait::python
