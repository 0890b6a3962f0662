#include <clblast.h>

#include <limits>

#include "backends/gpu/fourier_plans.h"
#include "backends/gpu/work_log.h"
#include "backends/opencl/device.h"
#include "backends/opencl/fourier_plan.h"
#include "core/dispatch.h"

namespace plait::opencl {
namespace {

class Event final : public plugin::Event {
 public:
  explicit Event(cl_event handle) : handle_(handle) {}

  cl_event handle() const { return handle_.get(); }

  bool is_done() override {
    cl_int status = CL_COMPLETE;
    PLAIT_CL(clGetEventInfo, handle(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status,
             nullptr);
    if (status < 0) check(status, "an earlier command");
    return status == CL_COMPLETE;
  }

  void wait() override {
    cl_event own = handle();
    gpu::log_work("wait");
    PLAIT_CL(clWaitForEvents, 1, &own);
  }

  double milliseconds_since(plugin::Event& earlier) override {
    return static_cast<double>(nanoseconds() - static_cast<Event&>(earlier).nanoseconds()) / 1e6;
  }

 private:
  int64_t nanoseconds() const {
    cl_ulong end = 0;
    PLAIT_CL(clGetEventProfilingInfo, handle(), CL_PROFILING_COMMAND_END, sizeof(end), &end,
             nullptr);
    return static_cast<int64_t>(end);
  }

  Owned<cl_event, clReleaseEvent> handle_;
};

class Stream final : public gpu::Queue {
 public:
  explicit Stream(Device& device) : Queue(device), device_(device), queue_(device.make_queue()) {}

  void upload(Address destination, const void* source, size_t bytes) override {
    const Device::Place place = device_.place_of(destination);
    PLAIT_CL(clEnqueueWriteBuffer, queue_.get(), place.buffer, CL_FALSE, place.byte, bytes, source,
             0, nullptr, nullptr);
  }

  void download(void* destination, Address source, size_t bytes) override {
    const Device::Place place = device_.place_of(source);
    PLAIT_CL(clEnqueueReadBuffer, queue_.get(), place.buffer, CL_FALSE, place.byte, bytes,
             destination, 0, nullptr, nullptr);
  }

  std::unique_ptr<plugin::Event> mark(bool /*is_timed*/) override {
    cl_event made = nullptr;
    PLAIT_CL(clEnqueueMarkerWithWaitList, queue_.get(), 0, nullptr, &made);
    auto event = std::make_unique<Event>(made);
    // Asking about an event, or waiting for it on another queue, does not start its work.
    PLAIT_CL(clFlush, queue_.get());
    return event;
  }

  void wait(plugin::Event& event) override {
    cl_event other = static_cast<Event&>(event).handle();
    PLAIT_CL(clEnqueueBarrierWithWaitList, queue_.get(), 1, &other, nullptr);
  }

  uintptr_t handle() const override { return reinterpret_cast<uintptr_t>(queue_.get()); }

  void launch(gpu::Binary& binary, std::span<const gpu::Parameter> parameters, int64_t groups,
              int threads) override {
    cl_kernel kernel = static_cast<Kernel&>(binary).handle.get();
    cl_uint number = 0;
    for (const gpu::Parameter& parameter : parameters) {
      if (!parameter.is_memory) {
        PLAIT_CL(clSetKernelArg, kernel, number++, parameter.bytes, parameter.value);
        continue;
      }
      const Device::Place place = device_.place_of(*static_cast<const Address*>(parameter.value));
      PLAIT_CL(clSetKernelArg, kernel, number++, sizeof(cl_mem), &place.buffer);
      PLAIT_CL(clSetKernelArg, kernel, number++, sizeof(place.byte), &place.byte);
    }
    const size_t local = threads;
    const size_t global = groups * local;
    PLAIT_CL(clEnqueueNDRangeKernel, queue_.get(), kernel, 1, nullptr, &global, &local, 0, nullptr,
             nullptr);
  }

  bool multiply(const gpu::Gemm& gemm, plugin::Services& /*services*/) override {
    device_.check_dtype(gemm.dtype);
    return dispatch_float(gemm.dtype, [&]<typename T>() { return multiply_as<T>(gemm); });
  }

  void transform(const gpu::ComplexLines& lines, Address scratch,
                 plugin::Services& /*services*/) override {
    fourier_plans_.get(lines, queue_.get())->run(device_.place_of(scratch));
    fourier_plans_.drop_oldest();
  }

 private:
  template <typename T>
  bool multiply_as(const gpu::Gemm& gemm) {
    struct Operand {
      cl_mem buffer;
      size_t offset;
      clblast::Transpose transpose;
    };
    bool fits = true;
    const auto operand = [&](const gpu::Gemm::Matrix& matrix, int64_t rows, int64_t columns) {
      const Device::Place place = device_.place_of(matrix.address);
      const int64_t offset = place.byte / int64_t{sizeof(T)};
      // CLBlast's kernels count in ints.
      fits = fits && offset + (gemm.batch - 1) * matrix.batch_stride +
                             (matrix.transposed ? columns : rows) * matrix.leading <=
                         std::numeric_limits<int>::max();
      return Operand{place.buffer, static_cast<size_t>(offset),
                     matrix.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo};
    };
    const Operand a = operand(gemm.a, gemm.m, gemm.k);
    const Operand b = operand(gemm.b, gemm.k, gemm.n);
    const Operand c = operand(gemm.c, gemm.m, gemm.n);
    if (!fits) return false;
    cl_command_queue queue = queue_.get();
    const auto alpha = static_cast<T>(gemm.scale);
    const T beta = gemm.accumulates ? 1 : 0;
    constexpr clblast::Layout kRows = clblast::Layout::kRowMajor;
    // It builds its programs before it launches anything.
    const auto multiply = [&] {
      const clblast::StatusCode status =
          gemm.batch == 1
              ? clblast::Gemm(kRows, a.transpose, b.transpose, gemm.m, gemm.n, gemm.k, alpha,
                              a.buffer, a.offset, gemm.a.leading, b.buffer, b.offset,
                              gemm.b.leading, beta, c.buffer, c.offset, gemm.c.leading, &queue)
              : clblast::GemmStridedBatched(
                    kRows, a.transpose, b.transpose, gemm.m, gemm.n, gemm.k, alpha, a.buffer,
                    a.offset, gemm.a.leading, gemm.a.batch_stride, b.buffer, b.offset,
                    gemm.b.leading, gemm.b.batch_stride, beta, c.buffer, c.offset, gemm.c.leading,
                    gemm.c.batch_stride, gemm.batch, &queue);
      return static_cast<cl_int>(status);
    };
    check(build_patiently(multiply), "CLBlast's gemm");
    return true;
  }

  Device& device_;
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  gpu::FourierPlans<FourierPlan> fourier_plans_;
};

}  // namespace

std::unique_ptr<plugin::Stream> Device::make_stream() { return std::make_unique<Stream>(*this); }

}  // namespace plait::opencl
