// The transforms, on flat lists of tensors. plait/func has the other side of these calls.

#include <numeric>
#include <tuple>
#include <utility>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "binder.h"
#include "core/interceptor.h"
#include "held_object.h"
#include "plait/nn/functional_call.h"
#include "transforms/batching.h"

namespace plait::python {
namespace {

using func::Tensors;

/// Never freed by an exiting thread, which could not take Python's lock.
thread_local func::DualLevel* dual_level = nullptr;

const func::DualLevel& current_level(std::string_view op) {
  PLAIT_CHECK(dual_level != nullptr, "{}: expected to be called within dual_level()", op);
  return *dual_level;
}

/// Calls Python with a list of tensors. A dual level that it leaves open cannot outlive the call.
nb::object call_with(nb::handle function, const Tensors& inputs) {
  const std::shared_ptr<void> ending(nullptr, [had_level = dual_level != nullptr](void*) {
    if (!had_level) delete std::exchange(dual_level, nullptr);
  });
  return call_back(function, nb::make_tuple(inputs));
}

/// `function` returns the values and the auxiliary tensors.
func::Function flat(nb::handle function) {
  return [function](const Tensors& inputs) {
    const nb::object given = call_with(function, inputs);
    return func::Results(nb::cast<Tensors>(given[0]), nb::cast<Tensors>(given[1]));
  };
}

std::pair<Tensors, Tensors> run(const func::Function& function, const Tensors& inputs) {
  func::Results results = function(inputs);
  return {std::move(results.values), std::move(results.aux)};
}

func::Argnums all_of(const Tensors& inputs) {
  func::Argnums positions(inputs.size());
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// `function` returns the results and their out_dims.
Tensors vmap(nb::handle function, const Tensors& inputs, func::SampleDims in_dims, int randomness,
             std::optional<int64_t> chunk_size) {
  func::VmapOptions options{std::move(in_dims), {}, func::Randomness(randomness), chunk_size};
  const auto for_one_sample = [&](const Tensors& batched) {
    const nb::object given = call_with(function, batched);
    options.out_dims = nb::cast<func::SampleDims>(given[1]);
    return nb::cast<Tensors>(given[0]);
  };
  return func::run_batched(for_one_sample, inputs, options).values;
}

}  // namespace

void bind_transforms(Binder& binder) {
  nb::module_& module = binder.module;
  def(module, "_vmap(function, inputs, in_dims, randomness, chunk_size)", vmap);
  def(module, "_func_grad(function, inputs, with_value)",
      [](nb::handle function, const Tensors& inputs, bool with_value) {
        return run((with_value ? func::grad_and_value : func::grad)(flat(function), all_of(inputs)),
                   inputs);
      });
  def(module, "_jacrev(function, inputs, chunk_size)",
      [](nb::handle function, const Tensors& inputs, std::optional<int64_t> chunk_size) {
        return run(func::jacrev(flat(function), {all_of(inputs), chunk_size}), inputs);
      });
  def(module, "_jacfwd(function, inputs, randomness)",
      [](nb::handle function, const Tensors& inputs, int randomness) {
        return run(func::jacfwd(flat(function), {all_of(inputs), {}, func::Randomness(randomness)}),
                   inputs);
      });
  def(module, "_jvp(function, primals, tangents, strict)",
      [](nb::handle function, const Tensors& primals, const Tensors& tangents, bool strict) {
        const func::Jvp found = func::jvp(flat(function), primals, tangents, strict);
        return std::tuple(found.results.values, found.results.aux, found.tangents);
      });
  nb::class_<func::Vjp>(module, "_Vjp")
      .def(Method("pull_back(self, cotangents)",
                  [](const func::Vjp& self, const Tensors& cotangents) {
                    return self.pull_back(cotangents);
                  }));
  def(module, "_vjp(function, primals)", [](nb::handle function, const Tensors& primals) {
    func::Vjp found = func::vjp(flat(function), primals);
    const func::Results results = std::move(found.results);
    return std::tuple(results.values, results.aux, std::move(found));
  });
  def(module, "_stack_named(states)", func::stack_named);
  def(module, "_is_transformed(tensor)", is_transformed);
  def(module, "_is_transforming()", [] { return top_pushed() != nullptr; });

  def(module, "_has_dual_level()", [] { return dual_level != nullptr; });
  def(module, "_enter_dual_level()", [] {
    PLAIT_CHECK(dual_level == nullptr, "dual_level: cannot be nested; use func.jvp, which can");
    dual_level = new func::DualLevel;
  });
  def(module, "_exit_dual_level()", [] {
    PLAIT_CHECK(current_level("exit_dual_level").is_innermost(),
                "exit_dual_level: cannot run within a transform that began after the level");
    delete std::exchange(dual_level, nullptr);
  });
  def(module, "_make_dual(tensor, tangent)", [](const Tensor& primal, const Tensor& tangent) {
    return current_level("make_dual").make_dual(primal, tangent);
  });
  def(module, "_unpack_dual(tensor)", [](const Tensor& dual) {
    const func::DualLevel& level = current_level("unpack_dual");
    return std::pair(level.primal(dual), level.tangent(dual));
  });
}

}  // namespace plait::python
