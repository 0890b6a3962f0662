#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <vector>

#include "core/check.h"
#include "core/function_ref.h"
#include "core/kept_form.h"
#include "plait/dtype.h"
#include "plait/small_vector.h"

namespace plait::cpu::onednn {

using Desc = dnnl::memory::desc;

const dnnl::engine& engine();

/// For float32 and bfloat16.
dnnl::memory::data_type data_type(DType dtype);

/// Has primitives take their working memory from the caller, which lets threads share them.
dnnl::primitive_attr user_scratchpad();

/// Describes an operation. oneDNN 2 takes the same `arguments` as oneDNN 3, but by way of a `desc`.
/// The result is empty if there is no implementation. `hint` is for backward passes.
template <typename Operation, typename... Hint>
auto describe(const Hint&... hint) {
  return [&](const auto&... arguments) {
    using Result = typename Operation::primitive_desc;
#if DNNL_VERSION_MAJOR >= 3
    return Result(engine(), arguments..., hint..., user_scratchpad(), /*allow_empty=*/true);
#else
    return Result(typename Operation::desc(arguments...), user_scratchpad(), engine(), hint...,
                  /*allow_empty=*/true);
#endif
  };
}

/// A primitive that is ready to run on any memory of its layouts.
class Primitive {
 public:
  /// `roles` are the DNNL_ARG_ constants of the tensors that `run` takes.
  Primitive(const dnnl::primitive_desc_base& description, std::initializer_list<int> roles);

  /// Null stands for a tensor that the description leaves out.
  void run(std::initializer_list<const void*> tensors) const;

 private:
  struct Argument {
    int role;
    Desc layout;
  };

  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  Desc scratchpad_;
  int64_t scratchpad_bytes_;
};

/// What solves one problem.
struct Plan {
  /// Unset if oneDNN has no optimized kernel.
  std::optional<Primitive> kernel;
  /// Converts between the caller's weight and the kernel's, if their layouts differ.
  std::optional<Primitive> weight_reorder;
  int64_t kernel_weight_bytes = 0;
  std::shared_ptr<const KeptForm::Recipe> weight_recipe;
};

/// Everything that a plan depends on, including the kind of operation and the thread count.
using PlanKey = SmallVector<int64_t, 40>;

/// The plan for `key`, from a cache of the most recently used ones or else from `make`.
std::shared_ptr<const Plan> find_plan(const PlanKey& key, FunctionRef<Plan()> make);

/// Runs `body`, and turns oneDNN's exceptions into plait's.
void translating_errors(std::string_view op, FunctionRef<void()> body);

}  // namespace plait::cpu::onednn
