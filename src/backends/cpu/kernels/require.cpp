#include "ops/attributes/require.h"

#include "backends/cpu/kernels/kernels.h"
#include "core/check.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

void require(const RequireAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  if (*inputs[0].data<uint8_t>() != 0) {
    *outputs[0].data<bool>() = true;
    return;
  }
  std::string message = attributes.message;
  for (const TensorView& value : inputs.subspan(1)) {
    const Scalar number =
        dispatch(value.dtype, [&]<typename T>() -> Scalar { return +*value.data<T>(); });
    message.replace(message.find("{}"), 2, to_string(number));
  }
  if (attributes.throws_value_error) throw ValueError(message);
  throw Error(message);
}

const KernelRegistration<RequireAttributes, require> kRequire;

}  // namespace
}  // namespace plait::cpu
