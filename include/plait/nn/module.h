#pragma once

#include <concepts>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plait/serialize.h"
#include "plait/tensor.h"

namespace plait::nn {

/// The keys that a state dict lacked, and those that the module lacks.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// A tree of layers, which owns its parameters, buffers and children. Registering one returns a
/// reference that stays valid while the module lives, even if the module is moved:
///
///     struct Scaled : nn::Layer {
///       nn::Linear& linear = register_module("linear", nn::Linear(8, 8));
///       Tensor& scale = register_parameter("scale", ones({8}));
///
///       Tensor forward(const Tensor& x) override { return scale * linear(x); }
///     };
///
/// Assigning to such a tensor replaces the entry, so `b.weight = a.weight` ties two weights.
class Module {
 public:
  Module() = default;
  Module(Module&&) noexcept = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  Module& operator=(Module&&) = delete;
  virtual ~Module() = default;

  /// Adds a leaf that shares the values of `values`. An undefined tensor only reserves the name.
  Tensor& register_parameter(std::string name, const Tensor& values, bool requires_grad = true);
  /// Adds a tensor that is not learned. It is part of the state dict if `persistent`.
  Tensor& register_buffer(std::string name, Tensor tensor, bool persistent = true);
  template <std::derived_from<Module> Child>
  Child& register_module(std::string name, Child child) {
    return static_cast<Child&>(adopt(std::move(name), std::make_unique<Child>(std::move(child))));
  }

  // The tensors of the whole tree, with dotted paths as names. A tied one comes once.
  std::vector<Tensor> parameters() const;
  StateDict named_parameters() const;
  std::vector<Tensor> buffers() const;
  StateDict named_buffers() const;

  /// Calls `function` on every module of the tree, children first.
  void apply(const std::function<void(Module&)>& function);

  /// Whether dropout and batch norm behave as in training, which they do at first.
  bool training() const;
  virtual void train(bool mode = true);
  void eval() { train(false); }

  /// Freezes or thaws every parameter.
  void requires_grad_(bool requires_grad = true);
  /// Drops the parameters' gradients, or fills them with zeros.
  void zero_grad(bool set_to_none = true);

  // These convert in place, so that every handle to a parameter stays valid. A dtype applies to
  // floating-point tensors, and a memory format to those of its rank.
  void to(DType dtype);
  void to(Device device);
  void to(MemoryFormat format);

  /// Parameters and persistent buffers under the keys that Python uses. They share their values
  /// with the module.
  StateDict state_dict() const;
  /// Copies values in. Without `strict`, missing and unexpected keys are returned instead of
  /// thrown. A refused load changes nothing.
  IncompatibleKeys load_state_dict(const StateDict& state, bool strict = true);

 private:
  friend class Substitution;
  struct Load;
  enum class Role : uint8_t { Parameter, Buffer, TransientBuffer };
  struct Slot {
    std::string name;
    Tensor tensor;
    Role role;
  };
  using Visitor = std::function<void(std::string path, const Slot& slot)>;

  /// Whether a state dict may leave out this tensor of the module's own.
  virtual bool is_optional_state(std::string_view /*name*/) const { return false; }
  void plan_load(const std::string& prefix, Load& load) const;
  /// Adds every slot of the tree under its path, the empty ones too.
  void collect_slots(const std::string& prefix, std::map<std::string, Tensor*>& slots);

  void check_new_name(const std::string& name) const;
  Module& adopt(std::string name, std::unique_ptr<Module> child);
  /// Visits the defined tensors in Python's order: parameters, buffers, then each child's.
  void visit(const std::string& prefix, const Visitor& visitor) const;
  StateDict distinct_tensors(bool are_parameters) const;
  void convert(const std::function<Tensor(const Tensor&)>& conversion);

  // Lists, since references to their elements survive growth and moves.
  std::list<Slot> parameters_;
  std::list<Slot> buffers_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  bool training_ = true;
};

/// While it lives, `module` holds `tensors` in place of the parameters and buffers at those paths.
/// They are held as they are, with their history. A tied tensor is replaced in all of its places.
/// No other thread may use the module meanwhile.
class Substitution {
 public:
  Substitution(Module& module, const StateDict& tensors);
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution();

 private:
  void swap() noexcept;

  /// Each slot, and the tensor that it does not hold now.
  std::vector<std::pair<Tensor*, Tensor>> swapped_;
};

/// A module from one tensor to another, which `Sequential` can chain. A module with another
/// signature derives from `Module` and defines whatever methods it likes.
class Layer : public Module {
 public:
  virtual Tensor forward(const Tensor& input) = 0;
  Tensor operator()(const Tensor& input) { return forward(input); }
};

}  // namespace plait::nn
