#pragma once

#include <type_traits>

// Highway dispatches only plain functions. These macros serve a template over float and double.

/// Goes after the template, in each target's namespace.
#define PLAIT_INSTANTIATE_FLOATS(name)                         \
  [[maybe_unused]] constexpr auto& name##_float = name<float>; \
  [[maybe_unused]] constexpr auto& name##_double = name<double>;

/// Defines `dispatched_<name><T>()`, which gives the function for this processor.
#define PLAIT_EXPORT_FLOATS(name)                  \
  HWY_EXPORT(name##_float);                        \
  HWY_EXPORT(name##_double);                       \
  template <typename T>                            \
  auto dispatched_##name() {                       \
    if constexpr (std::is_same_v<T, float>) {      \
      return &HWY_DYNAMIC_DISPATCH(name##_float);  \
    } else {                                       \
      return &HWY_DYNAMIC_DISPATCH(name##_double); \
    }                                              \
  }
