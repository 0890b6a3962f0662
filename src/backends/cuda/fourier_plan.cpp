#include "backends/cuda/fourier_plan.h"

#include <algorithm>

#include "backends/cuda/context.h"
#include "core/plain_loop.h"

namespace plait::cuda {

FourierPlan::FourierPlan(Handle context) : context_(context) {
  const InContext scope(context_);
  PLAIT_CALL(cufft(), cufftCreate, &handle_);
}

// Delegating makes the destructor run if planning fails.
FourierPlan::FourierPlan(const gpu::ComplexLines& lines, Handle context) : FourierPlan(context) {
  const InContext scope(context_);
  is_wide_ = lines.dtype == DType::Float64;
  long long length = lines.length;  // NOLINT(google-runtime-int): as in cufft.h
  // The workspace comes from plait's allocator, so that plans share it.
  PLAIT_CALL(cufft(), cufftSetAutoAllocation, handle_, 0);
  PLAIT_CALL(cufft(), cufftMakePlanMany64, handle_, 1, &length, nullptr, 1, length, nullptr, 1,
             length, is_wide_ ? kFftComplex128 : kFftComplex64, lines.count, &workspace_bytes_);
}

FourierPlan::~FourierPlan() {
  const InContext scope(context_);
  cufft().cufftDestroy(handle_);
}

void FourierPlan::run(plugin::Address lines, Handle stream, plugin::Services& services) const {
  const InContext scope(context_);
  const CufftApi& api = cufft();
  PLAIT_CALL(api, cufftSetStream, handle_, stream);
  void* workspace = as_buffer(services.scratch(std::max<size_t>(workspace_bytes_, 1)));
  int status = api.cufftSetWorkArea(handle_, workspace);
  if (status == 0) {
    const auto execute = is_wide_ ? api.cufftExecZ2Z : api.cufftExecC2C;
    status = execute(handle_, as_buffer(lines), as_buffer(lines), kFftForward);
  }
  services.release_scratch(1);
  api.check(status, "a Fourier transform");
}

}  // namespace plait::cuda
