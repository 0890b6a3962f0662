#pragma once

// Options and schedules are structs in C++, but named values in state dicts and in Python.

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "core/function_ref.h"
#include "plait/optim/lr_scheduler.h"
#include "plait/serialize.h"

namespace plait::optim {

/// Finds the value under a key, in a state dict or in a Python object.
using Lookup = FunctionRef<std::optional<Checkpoint>(const char* key)>;

/// A Lookup over the entries of `dict`, which must outlive it.
inline auto entries_of(const Checkpoint& dict) {
  return [&dict](const char* key) {
    return dict.contains(key) ? std::optional(dict.at(key)) : std::nullopt;
  };
}

/// A number of epochs or steps. Python's may have a fraction; a whole one is saved as an integer.
struct Count {
  double* value;
};

/// The value of an enum, which state dicts hold by name. The first is also called None.
struct Choice {
  std::span<const char* const> names;
  size_t index;
};

/// For a rule's `each_option`: visits an enum as a Choice.
template <typename Enum>
void visit_choice(const char* key, Enum& option, std::span<const char* const> names, auto&& visit) {
  Choice choice{names, static_cast<size_t>(option)};
  visit(key, choice);
  if constexpr (!std::is_const_v<Enum>) option = static_cast<Enum>(choice.index);
}

/// A member of a struct, and its key.
struct Field {
  const char* key;
  std::variant<bool*, double*, Count, std::optional<double>*, std::string*, std::array<double, 2>*,
               std::vector<double>*, PerGroup*, Checkpoint*, int64_t*, std::optional<int64_t>*,
               std::array<double, 3>*, std::pair<std::optional<double>, double>*, Choice*>
      member;

  Checkpoint get() const;
  /// A value of the wrong type is an error that names `owner` and the key.
  void set(std::string_view owner, const Checkpoint& value) const;
};
using Fields = std::vector<Field>;

/// Sets every field. A missing one is a ValueError.
void read_fields(std::string_view owner, const Fields& fields, Lookup find);
Checkpoint::Dict write_fields(const Fields& fields);

/// Takes an integer or a tensor of one element too, since Python keeps what the user gave.
double number_of(std::string_view owner, std::string_view key, const Checkpoint& value);
/// An integer if `value` is whole.
Checkpoint saved_count(double value);

}  // namespace plait::optim
