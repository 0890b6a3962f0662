#pragma once

#include <string>
#include <vector>

#include "core/function_ref.h"

namespace plait {

/// What an interpreter that embeds plait can supply. The defaults suit a plain C++ program.
struct HostHooks {
  /// Runs work that touches no tensor metadata. Python lets other threads run meanwhile, so that
  /// its lock guards all metadata and only kernels run outside it.
  void (*run_unlocked)(FunctionRef<void()> work) = [](FunctionRef<void()> work) { work(); };
  /// Called between the steps of long loops. It throws to stop them, as on Ctrl-C.
  void (*check_interrupt)() = [] {};
  /// The same within `run_unlocked`.
  void (*check_interrupt_unlocked)() = [] {};
  void (*warn)(const std::string& message) = print_warning;
  /// The calls that led the program here, as text.
  std::string (*stack_trace)() = [] { return std::string(); };
  /// The line of the user's program that is running, such as "train.py, line 7"; or nothing.
  std::string (*call_site)() = [] { return std::string(); };
  /// Where the interpreter's packages lie, some of which hold a device's libraries.
  std::vector<std::string> package_folders{};

  static void print_warning(const std::string& message);
};

HostHooks& host();

}  // namespace plait
