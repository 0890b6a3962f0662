#pragma once

// Kernels trust their attributes and operands, since the public functions have checked theirs. A
// saved graph skips those functions, so each op states what its kernel takes.

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "core/op.h"

namespace plait {

/// What a file gives to a kernel. Each method throws unless the operand is as it says.
class Operands {
 public:
  Operands(std::string_view kernel, TensorSpan inputs, ResultSpec result)
      : kernel_(kernel), inputs_(inputs), result_(std::move(result)) {}

  TensorSpan inputs() const { return inputs_; }
  /// The first output, for ops whose inputs do not determine it.
  const ResultSpec& result() const { return result_; }

  /// `what` completes "expected ...".
  void expect(bool holds, std::string_view what) const;

  /// An input that may be undefined.
  const Tensor& optional(size_t input) const;
  const Tensor& any(size_t input, int64_t least_rank = 0, int64_t most_rank = kMaxDims) const;
  const Tensor& floats(size_t input, int64_t least_rank = 0, int64_t most_rank = kMaxDims) const;
  /// An int32 or int64 vector.
  const Tensor& indices(size_t input) const;
  /// The input's size in `dim`, which is not negative.
  int64_t length(size_t input, int64_t dim) const;
  /// Without a dtype, any floating-point one will do.
  void shaped(size_t input, const Dims& shape, std::optional<DType> dtype = {}) const;
  void shaped_if_given(size_t input, const Dims& shape, std::optional<DType> dtype = {}) const;

 private:
  std::string_view kernel_;
  TensorSpan inputs_;
  ResultSpec result_;
};

/// Lets saved graphs use a kernel. `make` checks attributes and inputs, and returns the op, whose
/// `infer` then decides the outputs:
///
///     const KernelRule kRule(+[](const SoftmaxAttributes& softmax, const Operands& given) {
///       given.length(0, softmax.dim);
///       return Softmax(softmax);
///     });
class KernelRule {
 public:
  template <typename Result, typename Attributes>
  explicit KernelRule(Result (*make)(const Attributes&, const Operands&)) {
    add(Attributes::kName, [make](FieldVisitor& reader, const Operands& given) {
      Attributes attributes{};
      fields::visit(reader, attributes);
      return make(attributes, given).clone();
    });
  }

  /// `reader` fills in the attributes. Throws if the kernel has no rule, or if that refuses.
  static std::unique_ptr<Op> make_op(std::string_view kernel, FieldVisitor& reader,
                                     const Operands& given);

  using Make = std::function<std::unique_ptr<Op>(FieldVisitor&, const Operands&)>;

 private:
  static void add(std::string_view kernel, Make make);
};

}  // namespace plait
