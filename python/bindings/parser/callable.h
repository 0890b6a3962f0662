#pragma once

// C++ functions with their types erased, so that one parser can call them all. nanobind's casters
// convert the arguments and the result.

#include <functional>
#include <span>
#include <typeinfo>
#include <utility>

#include "casters.h"

namespace plait::python {

using nb::detail::cleanup_list;
using nb::detail::make_caster;

/// The `out` of an op with several results.
using OutList = std::optional<std::vector<Tensor>>;

/// A Python type in nanobind's notation, where each % stands for the next of `classes`.
struct Annotation {
  const char* text;
  const std::type_info* const* classes;
};

template <typename... Classes>
inline constexpr const std::type_info* kClasses[] = {&typeid(Classes)..., nullptr};

template <size_t kLength, typename... Classes>
constexpr Annotation annotation_of(const nb::detail::descr<kLength, Classes...>& name) {
  return {name.text, kClasses<Classes...>};
}

/// How to convert an argument. A slot is the memory that holds its caster during a call.
struct ArgumentType {
  /// Constructs the caster, whether or not it takes the object.
  bool (*load)(void* slot, PyObject* object, cleanup_list* cleanup) noexcept;
  /// Null if there is nothing to do.
  void (*destroy)(void* slot) noexcept;
  size_t size;
  Annotation annotation;
  bool takes_none;
};

template <typename T, typename Caster = make_caster<T>>
inline constexpr ArgumentType kArgumentType = {
    [](void* slot, PyObject* object, cleanup_list* cleanup) noexcept {
      using nb::detail::cast_flags;
      // Casters hand the flags on to the items of lists, which may not be None.
      const uint32_t if_none = object == Py_None ? uint32_t{cast_flags::accepts_none} : 0;
      auto* caster = new (slot) Caster;
      // A tensor has a length and items, but is not meant as a list of its rows.
      if constexpr (std::is_same_v<T, std::vector<Tensor>> || std::is_same_v<T, OutList>) {
        if (as_tensor(object) != nullptr) return false;
      }
      return caster->from_python(object, cast_flags::convert | if_none, cleanup);
    },
    std::is_trivially_destructible_v<Caster>
        ? nullptr
        : +[](void* slot) noexcept { static_cast<Caster*>(slot)->~Caster(); },
    sizeof(Caster), annotation_of(Caster::Name),
    std::is_same_v<T, nb::handle> || std::is_same_v<T, Truth> ||
        nb::detail::has_arg_defaults<T>::value};

/// A function, a member or a lambda. It is kept until the process ends.
class Callable {
 public:
  template <typename Result, typename... Args>
  Callable(Result (*function)(Args...)) {
    erase<Result, Args...>(function);
  }
  template <typename Result, typename Class, typename... Args>
  Callable(Result (Class::*member)(Args...)) {
    erase<Result, Class&, Args...>(member);
  }
  template <typename Result, typename Class, typename... Args>
  Callable(Result (Class::*member)(Args...) const) {
    erase<Result, const Class&, Args...>(member);
  }
  template <typename Field, typename Class>
  requires std::is_object_v<Field> Callable(Field Class::*field) {
    erase<const Field&, const Class&>(field);
  }
  template <typename Lambda, typename = decltype(&Lambda::operator())>
  Callable(const Lambda& lambda) : Callable(lambda, &Lambda::operator()) {}

  /// A new reference to the result, or null with Python's error set.
  PyObject* operator()(void* const* slots, cleanup_list* cleanup) const {
    return invoke_(target_, slots, cleanup);
  }

  std::span<const ArgumentType* const> parameters;
  Annotation result{};
  bool returns_tensor = false;

 private:
  /// Pointers are not owned, and references are copied.
  static constexpr auto kPolicy = nb::rv_policy::automatic_reference;

  /// Lambdas that capture nothing share the code of all functions of their type.
  template <typename Lambda, typename Result, typename... Args>
  Callable(const Lambda& lambda, Result (Lambda::* /*call*/)(Args...) const) {
    using Plain = Result (*)(Args...);
    erase<Result, Args...>(
        std::conditional_t<std::is_convertible_v<Lambda, Plain>, Plain, Lambda>(lambda));
  }

  template <typename Target, typename Result, typename... Args, size_t... kIndex>
  static PyObject* invoke(const Target& target, [[maybe_unused]] void* const* slots,
                          cleanup_list* cleanup, std::index_sequence<kIndex...> /*indices*/) {
    const auto run = [&]() -> Result {
      return std::invoke(
          target,
          static_cast<make_caster<Args>*>(slots[kIndex])->operator nb::detail::cast_t<Args>()...);
    };
    if constexpr (std::is_void_v<Result>) {
      run();
      Py_RETURN_NONE;
    } else {
      return make_caster<Result>::from_cpp(run(), kPolicy, cleanup).ptr();
    }
  }

  template <typename Result, typename... Args, typename Target>
  [[gnu::noinline]] void erase(Target target) {
    static constexpr std::array<const ArgumentType*, sizeof...(Args)> kTypes = {
        &kArgumentType<std::remove_cvref_t<Args>>...};
    using Shown = std::conditional_t<std::is_void_v<Result>, nb::detail::void_type, Result>;
    parameters = kTypes;
    result = annotation_of(make_caster<Shown>::Name);
    returns_tensor = std::is_same_v<std::remove_cvref_t<Result>, Tensor>;
    target_ = new Target(std::move(target));
    invoke_ = [](const void* erased, void* const* slots, cleanup_list* cleanup) {
      return invoke<Target, Result, Args...>(*static_cast<const Target*>(erased), slots, cleanup,
                                             std::index_sequence_for<Args...>());
    };
  }

  const void* target_ = nullptr;
  PyObject* (*invoke_)(const void* target, void* const* slots, cleanup_list* cleanup) = nullptr;
};

}  // namespace plait::python
