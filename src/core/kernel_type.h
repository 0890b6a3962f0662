#pragma once

// What general code knows of a structured kernel. All of it comes from the attribute struct.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/fields.h"
#include "core/random_stream.h"
#include "core/tensor_view.h"
#include "plait/plugin/program.h"

namespace plait {

/// An attribute struct states any of these as its `static constexpr KernelTraits kTraits`.
struct KernelTraits {
  /// A graph may join it with the loop that reads its first result.
  bool takes_epilogue = false;
  /// A graph may put a result where an input of the same layout lies that it no longer needs.
  bool reuses_inputs = false;
  /// The input, such as a weight, of which it may keep a form from run to run; see KeptForm.
  std::optional<size_t> kept_input{};
  /// Its job is to move elements, so a kernel for a signed dtype serves the unsigned one too.
  bool moves_elements = false;
  /// It is the CPU's work on any device, so going there is no fallback to warn of.
  bool is_host_work = false;

  // What a graph may do on a back end that `joins_loops`, without changing a value.

  /// Give it the half-type tensor from which a float32 input was cast.
  bool reads_halves = false;
  /// Have it write a result where a copy would put it: at any strides, and float32 as a half type.
  bool writes_anywhere = false;
  /// Leave out this input, a vector along dimension 1 of the result, and add it in a loop.
  std::optional<size_t> channel_bias{};
};

/// One of some loops that together give a kernel's results, bit for bit. Operands are numbered as
/// the kernel's inputs and then the results of the loops before.
struct KernelLoop {
  struct Input {
    size_t operand;
    /// For a vector: the dimension of the loop that it runs along.
    std::optional<int64_t> along{};
  };

  Program program;
  std::vector<Input> inputs;
  /// The input whose shape it runs over, and whose dtype its result has. The last loop's results
  /// are the kernel's.
  size_t like = 0;
  /// If set, its results are vectors along this dimension, which hold sums over the others.
  std::optional<int64_t> sums_along{};
};

/// A small number that stands for a kernel's name in this process.
enum class KernelId : uint8_t {};
inline constexpr size_t kMostKernels = 256;
KernelId kernel_id(std::string_view name);

/// The random numbers that a kernel with these attributes uses; null if there are none. They are
/// a field called `stream`, or what a method `random_stream()` gives.
template <typename Attributes>
RandomStream* random_stream_in([[maybe_unused]] Attributes& attributes) {
  if constexpr (requires { attributes.stream; }) return &attributes.stream;
  if constexpr (requires { attributes.random_stream(); }) return attributes.random_stream();
  return nullptr;
}

/// An attribute struct's type, for code that has only its address.
class KernelType {
 public:
  template <typename Attributes>
  static const KernelType& of();

  const std::string_view name;
  const KernelId id;
  const KernelTraits traits;

  /// The visitor gets a copy.
  virtual void show(const void* attributes, FieldVisitor& visitor) const = 0;
  /// Zeros if it draws no numbers.
  virtual RandomStream random_stream(const void* attributes) const = 0;
  /// Whether this call compares the elements that it moves, so that their sign matters. A struct
  /// says so by a method of this name.
  virtual bool orders_elements(const void* attributes) const = 0;
  /// Loops for a graph to run in the kernel's place, since they fuse with their neighbours. There
  /// are none unless the struct has a method of this name. The views have no memory.
  virtual std::vector<KernelLoop> as_loops(const void* attributes, ViewSpan inputs) const = 0;
  /// Likewise, the one loop that is the kernel of the back ends that `joins_loops`.
  virtual std::optional<KernelLoop> as_device_loop(const void* attributes,
                                                   ViewSpan inputs) const = 0;
  virtual bool offers_loops() const = 0;

 protected:
  KernelType(std::string_view kernel, KernelTraits stated)
      : name(kernel), id(kernel_id(kernel)), traits(stated) {}
  ~KernelType() = default;

 private:
  template <typename Attributes>
  class Of;
};

template <typename Attributes>
class KernelType::Of final : public KernelType {
 public:
  Of() : KernelType(Attributes::kName, stated_traits()) {}

  void show(const void* attributes, FieldVisitor& visitor) const override {
    Attributes copy = cast(attributes);
    fields::visit(visitor, copy);
  }
  RandomStream random_stream(const void* attributes) const override {
    Attributes copy = cast(attributes);
    const RandomStream* stream = random_stream_in(copy);
    return stream != nullptr ? *stream : RandomStream();
  }
  bool orders_elements([[maybe_unused]] const void* attributes) const override {
    if constexpr (requires { &Attributes::orders_elements; }) {
      return cast(attributes).orders_elements();
    }
    return false;
  }
  std::vector<KernelLoop> as_loops([[maybe_unused]] const void* attributes,
                                   [[maybe_unused]] ViewSpan inputs) const override {
    if constexpr (requires { &Attributes::as_loops; }) return cast(attributes).as_loops(inputs);
    return {};
  }
  std::optional<KernelLoop> as_device_loop([[maybe_unused]] const void* attributes,
                                           [[maybe_unused]] ViewSpan inputs) const override {
    if constexpr (requires { &Attributes::as_device_loop; }) {
      return cast(attributes).as_device_loop(inputs);
    }
    return std::nullopt;
  }
  bool offers_loops() const override {
    return requires { &Attributes::as_loops; };
  }

 private:
  static const Attributes& cast(const void* attributes) {
    return *static_cast<const Attributes*>(attributes);
  }
  static KernelTraits stated_traits() {
    if constexpr (requires { Attributes::kTraits; }) return Attributes::kTraits;
    return {};
  }
};

template <typename Attributes>
const KernelType& KernelType::of() {
  static const Of<Attributes> kType;
  return kType;
}

/// A structured kernel with the attributes of one call.
struct KernelUse {
  template <typename Attributes>
  static KernelUse of(const Attributes& attributes) {
    return {Attributes::kName, &attributes, &KernelType::of<Attributes>()};
  }

  std::string_view name;
  const void* attributes;
  const KernelType* type;
  /// If set, the device's memory that holds the RandomStream to use, so that a replay draws anew.
  const void* random_stream = nullptr;
};

}  // namespace plait
