// A Jacobian is a vmap of products with the rows or columns of an identity matrix.

#include <algorithm>
#include <utility>

#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"
#include "transforms/batching.h"
#include "transforms/reverse_mode.h"

namespace plait::func {
namespace {

Dims joined(Dims first, const Dims& second) {
  first.append(second.begin(), second.end());
  return first;
}

/// `count` tensors like `model`. In the i-th, the element at `first + i` is one if there is such an
/// element, and all others are zero.
Tensor unit_vectors(const Tensor& model, int64_t first, int64_t count) {
  const TensorOptions positions{DType::Int64, model.device()};
  const Tensor is_one =
      arange(first, first + count, 1, positions).unsqueeze(1) == arange(model.numel(), positions);
  return is_one.to(model.dtype()).view(prefixed(count, model.shape()));
}

/// The blocks of one value, for each variable.
Tensors rows_of(const Vjp& run, size_t index, const Tensors& variables,
                std::optional<int64_t> chunk_size) {
  const Tensor& value = run.results.values[index];
  PLAIT_CHECK(value.is_floating_point(),
              "jacrev: expected the function to return floating-point tensors, but got {}; return "
              "others with has_aux",
              value.dtype());
  const Function pull_back = [&](const Tensors& unit) {
    Tensors cotangents(run.results.values.size());
    cotangents[index] = unit[0];
    return run.pull_back(cotangents);
  };
  std::vector<Tensors> chunks(variables.size());
  const int64_t total = value.numel();
  const int64_t most = std::min(total, chunk_size.value_or(total));
  for (int64_t first = 0; first < total; first += most) {
    const int64_t count = std::min(most, total - first);
    const Results rows = count == 1
                             ? pull_back({unit_vectors(value, first, 1)[0]})
                             : run_batched(pull_back, {unit_vectors(value, first, count)}, {});
    for (size_t i = 0; i < variables.size(); ++i) {
      chunks[i].push_back(count == 1 ? rows[i].unsqueeze(0) : rows[i]);
    }
  }
  Tensors blocks;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Dims shape = joined(value.shape(), variables[i].shape());
    blocks.push_back(total == 0
                         ? zeros(shape, variables[i].options())
                         : (most == total ? chunks[i][0] : cat(chunks[i], 0)).reshape(shape));
  }
  return blocks;
}

/// One matrix holds the derivatives by a complex number only if the function is holomorphic.
void check_real(std::string_view op, const Tensors& variables) {
  for (const Tensor& variable : variables) {
    PLAIT_CHECK(!variable.is_complex(), "{}: expected real inputs, but got {}; use view_as_real",
                op, variable.dtype());
  }
}

Results by_rows(const Function& function, const Tensors& inputs, const JacobianOptions& options) {
  PLAIT_CHECK_AS(ValueError, options.chunk_size.value_or(1) > 0,
                 "jacrev: expected a positive chunk_size, but got {}",
                 options.chunk_size.value_or(1));
  PLAIT_CHECK_AS(ValueError, options.randomness == Randomness::Error,
                 "jacrev: expected no randomness, since the function runs only once");
  const Partial partial("jacrev", function, inputs, options.argnums);
  check_real("jacrev", partial.variables);
  const Vjp run = run_reversible("jacrev", partial.function, partial.variables);
  Results results({}, run.results.aux);
  for (size_t i = 0; i < run.results.values.size(); ++i) {
    const Tensors blocks = rows_of(run, i, partial.variables, options.chunk_size);
    results.values.insert(results.values.end(), blocks.begin(), blocks.end());
  }
  return results;
}

Results by_columns(const Function& function, const Tensors& inputs,
                   const JacobianOptions& options) {
  PLAIT_CHECK_AS(ValueError, !options.chunk_size,
                 "jacfwd: expected no chunk_size, which is jacrev's");
  const Partial partial("jacfwd", function, inputs, options.argnums);
  const Tensors& variables = partial.variables;
  check_real("jacfwd", variables);
  int64_t total = 0;
  for (const Tensor& variable : variables) total += variable.numel();
  Tensors directions;
  int64_t start = 0;
  for (const Tensor& variable : variables) {
    // The `aux` need one run, even if there is no column.
    directions.push_back(unit_vectors(variable, -start, std::max<int64_t>(total, 1)));
    start += variable.numel();
  }
  const Function push_forward = [&](const Tensors& tangents) {
    Jvp run = jvp(partial.function, variables, tangents);
    return Results(std::move(run.tangents), std::move(run.results.aux));
  };
  const Results columns = run_batched(push_forward, directions, {.randomness = options.randomness});

  Results results;
  for (const Tensor& aux : columns.aux) results.aux.push_back(aux[0]);
  for (const Tensor& all : columns.values) {
    const Dims shape(all.shape().begin() + 1, all.shape().end());
    start = 0;
    for (const Tensor& variable : variables) {
      const Tensor own = movedim(all.narrow(0, start, variable.numel()), 0, -1);
      results.values.push_back(own.view(joined(shape, variable.shape())));
      start += variable.numel();
    }
  }
  return results;
}

}  // namespace

Function jacrev(Function function, JacobianOptions options) {
  return [function = std::move(function), options = std::move(options)](const Tensors& inputs) {
    return by_rows(function, inputs, options);
  };
}

Function jacfwd(Function function, JacobianOptions options) {
  return [function = std::move(function), options = std::move(options)](const Tensors& inputs) {
    return by_columns(function, inputs, options);
  };
}

Function hessian(Function function, const Argnums& argnums) {
  return jacfwd(jacrev(std::move(function), {argnums}), {argnums});
}

}  // namespace plait::func
