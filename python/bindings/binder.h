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
enum class Home : uint8_t { Functional, Special, Linalg, Fft, Windows };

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
  /// Of Tensor. Its name may be followed by `-> type`.
  void property(std::string_view name, const Callable& get, const std::optional<Callable>& set = {},
                std::string_view doc = {}) const {
    define_property(tensor, kMethod, name, get, set, doc);
  }

  /// Makes `alias` a further name of whatever function and methods `name` has.
  void alias(const char* alias, const char* name) const;

  /// Shows the function `name` in a further module, without any leading underscore.
  void show(Home home, const char* name) const;
};

using Tensors = std::vector<Tensor>;
using OptionalTensors = std::vector<std::optional<Tensor>>;
using OptionalDims = std::optional<Dims>;
using OptionalFormat = std::optional<MemoryFormat>;
using TensorTuple = nb::typed<nb::tuple, Tensor, nb::ellipsis>;
using AnyObject = nb::typed<nb::object, nb::any>;

/// What `set_default_device` or `with device` has chosen on this thread.
std::optional<Device> default_device();

inline TensorTuple to_tuple(const Tensors& tensors) { return nb::tuple(nb::cast(tensors)); }

inline bool is_list(nb::handle object) {
  return PyTuple_Check(object.ptr()) != 0 || PyList_Check(object.ptr()) != 0;
}

/// The object's type, to follow "not" or "but got" in a message.
std::string type_of(nb::handle object);

/// "a", "a or b", "a, b or c".
std::string listed(const std::vector<std::string>& items, std::string_view last_link);

/// The value that a string stands for. Otherwise it throws "op: expected mode to be 'a' or 'b',
/// but got 'c'".
template <typename Value, typename Exception = ValueError>
Value choose(std::string_view op, std::string_view argument, std::string_view given,
             std::initializer_list<std::pair<std::string_view, Value>> choices) {
  for (const auto& [name, value] : choices) {
    if (name == given) return value;
  }
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(fmt::format("'{}'", choice.first));
  fail<Exception>("{}: expected {} to be {}, but got '{}'", op, argument, listed(names, " or "),
                  given);
}

}  // namespace plait::python
