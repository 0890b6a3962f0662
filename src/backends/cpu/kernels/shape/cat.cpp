#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "ops/attributes/join.h"

namespace plait::cpu {
namespace {

void cat(const CatAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  int64_t start = 0;
  for (const TensorView& input : inputs) {
    const int64_t length = input.shape[attributes.dim];
    copy(outputs[0].with(outputs[0].narrowed(attributes.dim, start, length)), input);
    start += length;
  }
}

const KernelRegistration<CatAttributes, cat> kCat;

}  // namespace
}  // namespace plait::cpu
