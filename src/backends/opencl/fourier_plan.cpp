#include "backends/opencl/fourier_plan.h"

#include <clocale>

// VkFFT would change the whole process's locale while it prints a kernel, and restore it from freed
// memory. PlainLocale does that job for one thread.
#define setlocale(category, name) nullptr
#define VKFFT_BACKEND 3
#include <vkFFT.h>
#undef setlocale

namespace plait::opencl {
namespace {

class PlainLocale {
 public:
  PlainLocale() : before_(uselocale(newlocale(LC_ALL_MASK, "C", nullptr))) {}
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() { freelocale(uselocale(before_)); }

 private:
  locale_t before_;
};

void check_vkfft(VkFFTResult result, const VkFFTConfiguration& configuration) {
  PLAIT_CHECK_AS(OutOfMemoryError, result != VKFFT_ERROR_FAILED_TO_ALLOCATE,
                 "opencl is out of memory in a Fourier transform");
  PLAIT_CHECK(result == VKFFT_SUCCESS, "opencl: VkFFT gave error {} for a transform of length {}",
              static_cast<int>(result), configuration.size[0]);
}

}  // namespace

/// VkFFT keeps pointers to these handles.
struct FourierPlan::State {
  cl_command_queue queue = nullptr;
  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_mem buffer = nullptr;
  uint64_t bytes = 0;
  VkFFTConfiguration configuration{};
  VkFFTApplication application{};
};

FourierPlan::FourierPlan(const gpu::ComplexLines& lines, cl_command_queue queue)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.queue = queue;
  state.bytes = 2 * lines.count * lines.length * itemsize(lines.dtype);
  PLAIT_CL(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &state.device,
           nullptr);
  PLAIT_CL(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &state.context,
           nullptr);
  VkFFTConfiguration& wanted = state.configuration;
  wanted.FFTdim = 1;
  wanted.size[0] = lines.length;
  wanted.numberBatches = lines.count;
  wanted.doublePrecision = lines.dtype == DType::Float64 ? 1 : 0;
  wanted.makeForwardPlanOnly = 1;
  // Without tables it takes the device's fast sines, whose precision OpenCL leaves open.
  wanted.useLUT = 1;
  wanted.device = &state.device;
  wanted.context = &state.context;
  wanted.bufferSize = &state.bytes;

  const PlainLocale locale;
  VkFFTResult result = VKFFT_SUCCESS;
  build_patiently([&] {
    // After a failure, it has freed what it made.
    state.application = {};
    result = initializeVkFFT(&state.application, wanted);
    return result == VKFFT_ERROR_FAILED_TO_COMPILE_PROGRAM ? CL_BUILD_PROGRAM_FAILURE : CL_SUCCESS;
  });
  check_vkfft(result, wanted);
}

FourierPlan::~FourierPlan() { deleteVkFFT(&state_->application); }

void FourierPlan::run(Device::Place lines) {
  State& state = *state_;
  // VkFFT's own offsets have only 32 bits.
  const cl_buffer_region region{static_cast<size_t>(lines.byte), state.bytes};
  const Owned<cl_mem, clReleaseMemObject> part(
      PLAIT_CL_MAKE(clCreateSubBuffer, lines.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region));
  state.buffer = part.get();
  VkFFTLaunchParams launch{};
  launch.commandQueue = &state.queue;
  launch.buffer = &state.buffer;
  constexpr int kForward = -1;
  check_vkfft(VkFFTAppend(&state.application, kForward, &launch), state.configuration);
}

}  // namespace plait::opencl
