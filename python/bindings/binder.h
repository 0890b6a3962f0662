#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "core/check.h"
#include "parser/define.h"
#include "plait/tensor.h"

namespace plait::python {

using namespace nb::literals;

/// The public modules beside `plait` in which an op can appear.
enum class Home : uint8_t { Functional, Special, Linalg };

/// What each family's `bind_*` function adds to. Names in the module that do not start with an
/// underscore become names of the `plait` package.
struct Binder {
  nb::module_ module;
  nb::class_<TensorObject> tensor;

  /// Binds an op in each of its forms. Where it is a function and a method, as in PyTorch only the
  /// method takes `*size` one by one.
  void op(Forms forms, std::string_view signature, const Callable& callable,
          std::string_view doc = {}) const;
  void method(std::string_view signature, const Callable& callable,
              std::string_view doc = {}) const {
    op(kMethod, signature, callable, doc);
  }

  /// Makes `alias` a further name of whatever function and methods `name` has.
  void alias(const char* alias, const char* name) const;

  /// Shows the function `name` in a further module, by default without its leading underscore.
  void show(Home home, const char* name, const char* shown_as = nullptr) const;
};

using Tensors = std::vector<Tensor>;
using OptionalInt = std::optional<int64_t>;
using OptionalDims = std::optional<Dims>;
using OptionalFormat = std::optional<MemoryFormat>;
using TensorTuple = nb::typed<nb::tuple, Tensor, nb::ellipsis>;
using AnyObject = nb::typed<nb::object, nb::any>;

/// What `set_default_device` or `with device` has chosen on this thread.
std::optional<Device> default_device();

TensorTuple to_tuple(const Tensors& tensors);

inline bool is_list(nb::handle object) {
  return PyTuple_Check(object.ptr()) != 0 || PyList_Check(object.ptr()) != 0;
}

/// The object's type, to follow "not" or "but got" in a message.
std::string type_of(nb::handle object);

/// The strings that stand for the values of an enum, in their order.
using Choices = std::initializer_list<std::string_view>;

/// "op: expected mode to be 'a' or 'b', but got 'c'".
std::string wrong_choice(std::string_view op, std::string_view argument, std::string_view given,
                         Choices choices);

template <typename Enum, typename Exception = ValueError>
Enum choose(std::string_view op, std::string_view argument, std::string_view given,
            Choices choices) {
  for (const std::string_view& choice : choices) {
    if (choice == given) return static_cast<Enum>(&choice - choices.begin());
  }
  throw Exception(wrong_choice(op, argument, given, choices));
}

}  // namespace plait::python
