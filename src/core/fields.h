#pragma once

// An attribute struct names its own fields, by which graphs compare, print and save it, and
// plug-ins read it:
//
//     struct SoftmaxAttributes {
//       static constexpr std::string_view kName = "softmax";
//       int64_t dim = 0;
//       bool logarithm = false;
//       PLAIT_FIELDS(SoftmaxAttributes, dim, logarithm)
//     };
//
// A field may be a number, a bool, an enum, a Scalar, text, an optional int64_t, a DimSet, a
// RandomStream, a list of those, or a struct that names its fields too. Saved graphs hold the
// names, and enums as numbers, so neither may change.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/function_ref.h"
#include "core/layout.h"
#include "core/random_stream.h"
#include "plait/scalar.h"

/// It does not compile unless it names as many fields as there are. They must be in their order.
/// A struct without fields needs none.
#define PLAIT_FIELDS(Type, ...)                              \
  friend void with_fields(Type& record, const auto& visit) { \
    auto& [__VA_ARGS__] = record;                            \
    visit(#__VA_ARGS__, __VA_ARGS__);                        \
  }

namespace plait {

/// Reads or writes one value of an attribute struct, whatever its type.
class FieldVisitor {
 public:
  /// Shows a field or an item to a visitor of its own.
  using Part = FunctionRef<void(FieldVisitor&)>;
  /// A struct with `kIsOmittedAtDefault` is left out while it has its default value.
  enum class Presence : uint8_t { Required, Optional, Omitted };

  virtual void visit(bool& value) = 0;
  virtual void visit(int64_t& value) = 0;
  virtual void visit(double& value) = 0;
  virtual void visit(Scalar& value) = 0;
  virtual void visit(std::string& value) = 0;
  virtual void visit(std::optional<int64_t>& value) = 0;

  /// Returns the length that the list is to have.
  virtual size_t begin_list(size_t length) = 0;
  virtual void visit_item(size_t index, Part item) = 0;

  virtual void begin_struct() = 0;
  virtual void visit_field(std::string_view name, Presence presence, Part field) = 0;

 protected:
  ~FieldVisitor() = default;
};

namespace fields {

/// Removes the first of some names that commas part, and returns it.
std::string_view take_name(std::string_view& names);
void check_number(int64_t given, int64_t kept);
void check_length(size_t given, size_t kept);

void visit(FieldVisitor& visitor, std::string_view& text);
void visit(FieldVisitor& visitor, DimSet& dims);

/// Shows the visitor everything in `value` but a random stream, which is no part of what an op is.
template <typename T>
void visit(FieldVisitor& visitor, T& value) {
  if constexpr (requires { visitor.visit(value); }) {
    visitor.visit(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    double wide = value;
    visitor.visit(wide);
    value = static_cast<T>(wide);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    auto wide = static_cast<int64_t>(value);
    visitor.visit(wide);
    value = static_cast<T>(wide);
    check_number(wide, static_cast<int64_t>(value));
  } else if constexpr (requires { value.begin(); }) {
    const size_t length = visitor.begin_list(value.size());
    if constexpr (requires { value.resize(length); }) value.resize(length);
    check_length(length, value.size());
    for (size_t i = 0; i < length; ++i) {
      visitor.visit_item(i, [&](FieldVisitor& own) { fields::visit(own, value[i]); });
    }
  } else if constexpr (std::is_empty_v<T>) {
    visitor.begin_struct();
  } else {
    visitor.begin_struct();
    with_fields(value, [&](std::string_view names, auto&... all) {
      const auto next = [&]<typename Field>(Field& field) {
        [[maybe_unused]] const std::string_view name = take_name(names);
        if constexpr (!std::is_same_v<Field, RandomStream>) {
          using Presence = FieldVisitor::Presence;
          Presence presence = Presence::Required;
          if constexpr (requires { Field::kIsOmittedAtDefault; }) {
            presence = field == Field() ? Presence::Omitted : Presence::Optional;
          }
          visitor.visit_field(name, presence,
                              [&](FieldVisitor& own) { fields::visit(own, field); });
        }
      };
      (next(all), ...);
    });
  }
}

}  // namespace fields
}  // namespace plait
