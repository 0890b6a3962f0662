// An op that only this file knows works everywhere, since it describes itself.

#include <gtest/gtest.h>

#include <array>
#include <cstdio>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "graph/attributes.h"
#include "ops/kernel_rule.h"
#include "plait/plait.h"

namespace plait {
namespace {

struct Window {
  static constexpr bool kIsOmittedAtDefault = true;
  int64_t first = 0;
  PLAIT_FIELDS(Window, first)

  friend bool operator==(const Window&, const Window&) = default;
};

/// Fills its result with a number that tells who ran: a kernel's, or the decomposition's.
struct SignatureAttributes {
  static constexpr std::string_view kName = "test_signature";
  enum class Mood : uint8_t { Calm, Wild };

  float base = 0;
  Mood mood = Mood::Calm;
  std::array<Window, 1> windows{};
  Window window{};
  std::optional<int64_t> limit{};
  PLAIT_FIELDS(SignatureAttributes, base, mood, windows, window, limit)
};

class Signature final : public StructuredOp<Signature, SignatureAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }
  TensorList decompose(TensorSpan inputs) const override {
    return {full_like(inputs[0], attributes.base)};
  }
};

const KernelRule kRule(+[](const SignatureAttributes& attributes, const Operands& given) {
  given.floats(0);
  return Signature(attributes);
});

bool is_pair(const SignatureAttributes& /*attributes*/, ViewSpan inputs, ViewSpan /*outputs*/) {
  return inputs[0].numel() == 2;
}

void sign_pair(const SignatureAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs) {
  cpu::fill(outputs[0], attributes.base + 100);
}

std::optional<int64_t> length_of_vector(const SignatureAttributes& /*attributes*/, ViewSpan inputs,
                                        ViewSpan /*outputs*/) {
  return inputs[0].rank() == 1 ? std::optional(inputs[0].numel()) : std::nullopt;
}

void sign_vector(const SignatureAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs,
                 cpu::Epilogue* /*epilogue*/, std::optional<int64_t> length) {
  cpu::fill(outputs[0], attributes.base + static_cast<float>(*length));
}

const cpu::KernelRegistration<SignatureAttributes, cpu::when<is_pair, sign_pair>,
                              cpu::when<length_of_vector, sign_vector>>
    kKernels;

Tensor signature(const Tensor& input) { return apply_one(Signature({.base = 0.5F}), {input}); }

TEST(StructuredOp, TheFirstKernelThatTakesACallRuns) {
  EXPECT_EQ(signature(ones(2)).amax().item<float>(), 100.5);
  EXPECT_EQ(signature(ones(7)).amax().item<float>(), 7.5);
}

TEST(StructuredOp, TheDecompositionRunsIfAllKernelsDecline) {
  EXPECT_EQ(signature(ones({3, 3})).amax().item<float>(), 0.5);
}

TEST(StructuredOp, ItsFieldsDescribeIt) {
  SignatureAttributes attributes{.base = 2.5F, .mood = SignatureAttributes::Mood::Wild};
  const auto text = [&] {
    return graph::to_text(graph::describe_attributes(KernelUse::of(attributes)));
  };
  EXPECT_EQ(text(), "base=2.5, mood=1, windows=[(first=0)], limit=none");
  attributes.window.first = 3;
  attributes.limit = 4;
  EXPECT_EQ(text(), "base=2.5, mood=1, windows=[(first=0)], window=(first=3), limit=4");
}

TEST(StructuredOp, AGraphIsSavedAndLoadedWithIt) {
  const std::string path = testing::TempDir() + "structured_op.graph";
  const auto function = [](const std::vector<Tensor>& inputs) {
    return std::vector{signature(inputs[0]), signature(inputs[0].view({2, 3}))};
  };
  trace(function, {ones(6)}).save(path);
  const std::vector<Tensor> results = Graph::load(path)({ones(6)});
  std::remove(path.c_str());
  EXPECT_EQ(results[0].amax().item<float>(), 6.5);
  EXPECT_EQ(results[1].amax().item<float>(), 0.5);
}

}  // namespace
}  // namespace plait
