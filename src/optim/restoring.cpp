#include "optim/restoring.h"

#include <set>

#include "plait/ops/creation.h"

namespace plait::optim {

bool check_new_group(std::span<const Tensor> present, std::span<const Tensor> params) {
  std::set<const TensorImpl*> distinct;
  for (const Tensor& param : params) {
    PLAIT_CHECK_AS(ValueError, param.is_leaf(), "can't optimize a non-leaf Tensor");
    distinct.insert(&param.impl());
  }
  for (const Tensor& param : present) {
    PLAIT_CHECK_AS(ValueError, !distinct.contains(&param.impl()),
                   "some parameters appear in more than one parameter group");
  }
  return distinct.size() != params.size();
}

void refuse_unsupported(std::string_view rule, Lookup group) {
  for (const char* key : {"differentiable", "capturable"}) {
    bool is_on = false;
    if (const std::optional<Checkpoint> value = group(key)) Field{key, &is_on}.set(rule, *value);
    PLAIT_CHECK_AS(NotImplementedError, !is_on, "{}: {}=True is not supported", rule, key);
  }
}

void check_group_sizes(const std::vector<int64_t>& sizes, const std::vector<int64_t>& saved_sizes) {
  const auto listed = [](const std::vector<int64_t>& values) {
    Dims list;
    list.append(values.begin(), values.end());
    return list;
  };
  PLAIT_CHECK_AS(ValueError, sizes == saved_sizes,
                 "load_state_dict: expected parameter groups of sizes {}, but got {}",
                 listed(sizes), listed(saved_sizes));
}

std::vector<Tensor> read_state(std::span<const char* const> names, const Tensor& param,
                               Lookup saved) {
  std::vector<Tensor> state(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<Checkpoint> value = saved(names[i]);
    if (!value || value->is<Checkpoint::None>()) continue;
    if (is_number_state(names[i]) && !value->is<Tensor>()) {
      // Older checkpoints hold a plain number.
      const double number = number_of("load_state_dict", names[i], *value);
      state[i] = full({}, number, {.dtype = DType::Float32});
      continue;
    }
    PLAIT_CHECK_AS(TypeError, value->is<Tensor>(),
                   "load_state_dict: expected a tensor as {}, but got a plain value", names[i]);
    state[i] = value->as<Tensor>();
    const Dims shape = state_shape(names[i], param);
    PLAIT_CHECK_AS(
        ValueError, is_number_state(names[i]) ? state[i].numel() == 1 : state[i].shape() == shape,
        "load_state_dict: expected {} of shape {}, but got {}", names[i], shape, state[i].shape());
  }
  return state;
}

Tensor copy_state(const Tensor& param, const Tensor& saved, bool is_number) {
  if (is_number) return saved.detach().clone();
  const bool follows = is_differentiable(saved.dtype()) && is_differentiable(param.dtype());
  return saved.detach().to(param.device()).to(follows ? param.dtype() : saved.dtype()).clone();
}

}  // namespace plait::optim
