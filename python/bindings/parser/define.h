#pragma once

// Defines Python functions whose calls go through plait's parser. A signature is Python's, with one
// name for each C++ parameter, whose type it takes:
//
//     def(module, "can_cast(from_, to)", can_cast, "Whether a cast keeps the kind of value.");
//
//   bias?        may be None, as it may wherever None is the default
//   *size        takes its items one by one or as one tuple, unless its C++ type is nb::args
//   **options    a TensorOptions, from dtype, device, requires_grad, layout and pin_memory
//
// Defaults are literals. An annotation, or `-> type`, replaces the type that stubs show. Defining a
// name again adds an overload, and the first that fits is called. `axis` and `keepdims` are other
// names for any `dim` and `keepdim`.

#include <string_view>

#include "parser/callable.h"

namespace plait::python {

/// What an op is in Python. The tensor of a method is the parameter `input`, or else the first.
enum Form : uint16_t {
  kFunction = 1 << 0,
  kMethod = 1 << 1,
  /// The function takes `out=`, into which the result is cast.
  kOut = 1 << 2,
  /// `out` must have the result's dtype.
  kExactOut = 1 << 3 | kOut,
  /// The tensor that is written to stands in for a `dtype` or `device` that is left out.
  kDecidingOut = 1 << 4 | kExactOut,
  /// `name_` computes the result and copies it into the tensor.
  kInPlaceMethod = 1 << 5,
  kInPlaceFunction = 1 << 6,
  /// A method that answers NotImplemented to an operand of another type.
  kOperator = 1 << 7 | kMethod,
};
using Forms = unsigned;

/// Adds an overload to a module or a class, and returns the function. `forms` is 0 but for ops.
nb::handle define(nb::handle scope, Forms forms, std::string_view signature,
                  const Callable& callable, std::string_view doc);

/// Adds a property to a class. Its accessors are methods, and so go through the parser too.
void define_property(nb::handle type, Forms forms, std::string_view name, const Callable& get,
                     const std::optional<Callable>& set, std::string_view doc);

/// Gives a private function the name and the home by which users know it.
void known_as(nb::handle function, std::string_view name, std::string_view module);

/// For what is no op. In a class, a signature without `self` is that of a static method.
inline nb::handle def(nb::handle scope, std::string_view signature, const Callable& callable,
                      std::string_view doc = {}) {
  return define(scope, 0, signature, callable, doc);
}

/// `def` as a link of nanobind's chains: `.def(Method("wait(self, timeout)", &Work::wait))`.
struct Method : nb::def_visitor<Method> {
  Method(std::string_view signature, const Callable& callable, std::string_view doc = {})
      : signature(signature), callable(callable), doc(doc) {}

  void execute(nb::handle scope) const { def(scope, signature, callable, doc); }

  std::string_view signature;
  Callable callable;
  std::string_view doc;
};

/// The same for a property that cannot be set: `.def(Property("id", &Stream::id))`.
struct Property : nb::def_visitor<Property> {
  Property(std::string_view name, const Callable& get) : name(name), get(get) {}

  /// For a field that can.
  template <typename Field, typename Class>
  static Property settable(std::string_view name, Field Class::*field) {
    Property property(name, field);
    property.set = [field](Class& self, Field value) { self.*field = value; };
    return property;
  }

  void execute(nb::handle type) const { define_property(type, 0, name, get, set, {}); }

  std::string_view name;
  Callable get;
  std::optional<Callable> set;
};

/// The memory of an object of `type` whose `__init__` has not run. Throws for any other.
void* unconstructed(nb::handle self, nb::handle type);

/// An `__init__` from a function that makes the object.
template <typename Class, typename... Args>
Callable constructor(Class (*make)(Args...)) {
  return [make](nb::handle self, Args... args) {
    new (unconstructed(self, nb::type<Class>())) Class(make(std::forward<Args>(args)...));
    nb::inst_mark_ready(self);
  };
}

/// An `__init__` from a constructor, or from the members of a plain struct.
template <typename Class, typename... Args>
Callable constructor() {
  return constructor(+[](Args... args) { return Class{std::move(args)...}; });
}

/// Throws the TypeError for a `value` that is not of the `type`. `subject` begins the message.
[[noreturn]] void refuse_value(std::string_view subject, const ArgumentType& type,
                               nb::handle value);

/// Converts a value that the parser has not seen, such as an item of `*args`.
template <typename T>
T expect(std::string_view subject, nb::handle value) {
  T converted{};
  if (!nb::try_cast(value, converted)) refuse_value(subject, kArgumentType<T>, value);
  return converted;
}

}  // namespace plait::python
