#pragma once

#include <string_view>
#include <type_traits>
#include <vector>

#include "core/kernel_type.h"
#include "core/tensor_view.h"

namespace plait::cpu {

class Epilogue;

/// One of an op's kernels. `attributes` points to the op's attribute struct.
struct Kernel {
  /// Null if it takes every call.
  bool (*takes)(const void* attributes, ViewSpan inputs, ViewSpan outputs);
  /// Returns false if it declines.
  bool (*attempt)(const void* attributes, ViewSpan inputs, ViewSpan outputs, Epilogue* epilogue);
};

void register_kernels(std::string_view name, std::vector<Kernel> kernels);

/// A kernel for only the calls that `suits(attributes, inputs, outputs)` accepts. That must be
/// quick, and go by attributes, shapes and dtypes, since its views may have no memory yet. In place
/// of a bool it may return a plan that converts to one, which the kernel gets as a last argument.
template <auto suits, auto kernel>
struct Conditional {};
template <auto suits, auto kernel>
inline constexpr Conditional<suits, kernel> when{};

/// Makes these the CPU's kernels of the op with these attributes:
///
///     const KernelRegistration<SoftmaxAttributes, softmax> kSoftmax;
///     const KernelRegistration<MatmulAttributes, when<is_thin, by_rows>, by_tiles> kMatmul;
///
/// The first that takes a call runs. If there is none, the op's decomposition does.
///
/// A kernel takes `(const Attributes&, ViewSpan inputs, ViewSpan outputs)`, and may also take an
/// `Epilogue*`, which is null in eager mode. It may run without the interpreter's lock, so it uses
/// views and never a Tensor. It must write every element of its outputs, and throw before it writes
/// any. One that finds the values unfit returns false, and must be followed by one that takes all.
template <typename Attributes, auto... kernels>
class KernelRegistration {
 public:
  KernelRegistration() { register_kernels(Attributes::kName, {erased<kernels>(kernels)...}); }

 private:
  static const Attributes& cast(const void* attributes) {
    return *static_cast<const Attributes*>(attributes);
  }

  /// Gives the kernel as many of the last arguments as it takes.
  template <auto kernel>
  static bool call(const Attributes& attributes, ViewSpan inputs, ViewSpan outputs,
                   Epilogue* epilogue, const auto& plan) {
    const auto run = [&] {
      if constexpr (requires { kernel(attributes, inputs, outputs, epilogue, plan); }) {
        return kernel(attributes, inputs, outputs, epilogue, plan);
      } else if constexpr (requires { kernel(attributes, inputs, outputs, epilogue); }) {
        return kernel(attributes, inputs, outputs, epilogue);
      } else {
        return kernel(attributes, inputs, outputs);
      }
    };
    if constexpr (std::is_void_v<decltype(run())>) {
      run();
      return true;
    } else {
      return run();
    }
  }

  template <auto kernel, typename Function>
  static Kernel erased(Function* /*kernel*/) {
    return {nullptr,
            [](const void* attributes, ViewSpan inputs, ViewSpan outputs, Epilogue* epilogue) {
              return call<kernel>(cast(attributes), inputs, outputs, epilogue, true);
            }};
  }

  template <auto, auto suits, auto kernel>
  static Kernel erased(Conditional<suits, kernel> /*kernel*/) {
    return {[](const void* attributes, ViewSpan inputs, ViewSpan outputs) {
              return static_cast<bool>(suits(cast(attributes), inputs, outputs));
            },
            [](const void* attributes, ViewSpan inputs, ViewSpan outputs, Epilogue* epilogue) {
              const auto plan = suits(cast(attributes), inputs, outputs);
              return plan && call<kernel>(cast(attributes), inputs, outputs, epilogue, plan);
            }};
  }
};

}  // namespace plait::cpu
