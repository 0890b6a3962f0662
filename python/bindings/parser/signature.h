#pragma once

#include <optional>
#include <string>
#include <vector>

#include "parser/define.h"

namespace plait::python {

inline constexpr size_t kMostParameters = 24;
/// For the slots of one call.
inline constexpr size_t kMostSlotBytes = 1024;

struct Parameter {
  /// Interned.
  PyObject* name = nullptr;
  /// Null for a required one.
  PyObject* default_value = nullptr;
  /// Its caster, once a call has needed that.
  mutable void* loaded_default = nullptr;
  const ArgumentType* type = nullptr;
  /// Its place among the C++ parameters. Those that the parser acts on itself come after them.
  size_t slot = 0;
  size_t offset = 0;
  bool takes_none = false;
  bool is_positional_only = false;
  /// As the signature spells it, if it does.
  std::string annotation{};

  std::string_view spelling() const { return PyUnicode_AsUTF8(name); }
};

struct Overload {
  Overload(Forms forms, std::string_view signature, const Callable& callable, std::string_view doc);

  bool has(Form form) const { return (forms & form) == form; }
  bool is_in_place() const { return has(kInPlaceMethod) || has(kInPlaceFunction); }
  std::optional<size_t> find(std::string_view name) const;

  /// An `inspect.Signature`.
  nb::object inspected() const;
  /// Python's spelling of each parameter's type, and of the result's under "return".
  nb::dict annotations() const;

  Callable callable;
  Forms forms;
  std::vector<Parameter> parameters;
  /// How many take one positional argument each.
  size_t positional = 0;
  /// Whether the next takes all further ones.
  bool is_variadic = false;
  /// Whether any parameter's caster must be destroyed.
  bool has_owning_casters = false;
  std::optional<size_t> out;
  /// The slot of a TensorOptions, and the first of the parameters that fill it.
  std::optional<size_t> options_slot;
  size_t first_option = 0;
  std::string result;
  std::string doc;
};

struct Function {
  std::string name;
  std::string qualified_name;
  std::string module;
  /// In messages.
  std::string shown_name;
  /// Whether it is an op, or a method, an operator or an accessor of Tensor.
  bool is_op = false;
  bool is_setter = false;
  std::vector<Overload> overloads{};
};

/// Python's spelling of a type, as that of an argument or of a result.
std::string spell(const Annotation& annotation, bool is_result = false);

/// Splits at each `separator` outside brackets, and trims spaces.
std::vector<std::string_view> split_outside_brackets(std::string_view text, char separator);

}  // namespace plait::python
