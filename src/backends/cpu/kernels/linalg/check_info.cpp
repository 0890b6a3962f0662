#include <algorithm>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "core/check.h"
#include "ops/attributes/linalg.h"

namespace plait::cpu {
namespace {

void check_info(const CheckInfoAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const StagedInput staged(inputs[0], DType::Int32);
  const std::span infos(staged.data<int32_t>(), inputs[0].numel());
  const auto failed = std::ranges::find_if(infos, [](int32_t info) { return info != 0; });
  if (failed == infos.end()) return fill(outputs[0], true);

  std::string failure = attributes.failure;
  if (*failed == kNotFinite) failure = "The input matrix contains non-finite values, infs or NaNs.";
  if (const size_t place = failure.find("{}"); place != std::string::npos) {
    failure.replace(place, 2, std::to_string(*failed));
  }
  if (inputs[0].rank() == 0) fail<LinAlgError>("{}: {}", attributes.op, failure);
  fail<LinAlgError>("{}: (Batch element {}): {}", attributes.op, failed - infos.begin(), failure);
}

const KernelRegistration<CheckInfoAttributes, check_info> kCheckInfo;

}  // namespace
}  // namespace plait::cpu
