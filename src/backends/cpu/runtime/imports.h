#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

namespace plait::cpu {

/// A function that a shared library takes from another.
struct Import {
  template <typename Function>
  Import(std::string_view symbol, Function* function)
      : name(symbol), address(reinterpret_cast<void*>(function)) {}

  std::string_view name;
  void* address;
};

/// Makes the loaded library that holds the address `inside` call `replacements`, by editing its
/// table of imports. Returns false, having changed nothing, unless they cover each of its imports
/// that starts with one of `prefixes`, and there is one.
bool replace_imports(const void* inside, std::initializer_list<std::string_view> prefixes,
                     std::span<const Import> replacements);

/// Makes that library call `replacements` in place of its own functions of those names. Its other
/// calls to itself then reach it, even if another library has the same names. Returns false, having
/// changed nothing, if its table cannot be written.
bool replace_own_functions(const void* inside, std::span<const Import> replacements);

}  // namespace plait::cpu
