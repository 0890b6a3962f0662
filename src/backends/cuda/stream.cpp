#include "backends/cuda/stream.h"

#include <limits>
#include <utility>
#include <vector>

#include "backends/cuda/compiler.h"
#include "backends/cuda/context.h"
#include "backends/cuda/convolutions.h"
#include "backends/cuda/fourier_plan.h"
#include "backends/gpu/fourier_plans.h"
#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::cuda {
namespace {

using plugin::Address;

/// What NVIDIA recommends for Hopper and later. cuBLAS's own would not survive in a capture.
constexpr size_t kBlasWorkspaceBytes = size_t{32} << 20;

bool is_ready(int status) {
  if (status != kNotReady) driver().check(status, "asking whether work is done");
  return status != kNotReady;
}

class Event final : public plugin::Event {
 public:
  Event(Handle context, bool is_timed) : context_(context) {
    PLAIT_CALL(driver(), cuEventCreate, &handle_, is_timed ? 0 : kUntimedEvent);
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() override {
    const InContext scope(context_);
    driver().cuEventDestroy_v2(handle_);
  }

  Handle handle() const { return handle_; }

  bool is_done() override {
    const InContext scope(context_);
    return is_ready(driver().cuEventQuery(handle_));
  }

  void wait() override {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuEventSynchronize, handle_);
  }

  double milliseconds_since(plugin::Event& earlier) override {
    const InContext scope(context_);
    float time = 0;
    PLAIT_CALL(driver(), cuEventElapsedTime, &time, static_cast<Event&>(earlier).handle_, handle_);
    return time;
  }

 private:
  Handle context_;
  Handle handle_ = nullptr;
};

/// A captured transform reads its plan's tables.
using CapturedPlans = std::vector<std::shared_ptr<FourierPlan>>;

class Graph final : public plugin::Recording {
 public:
  Graph(Handle context, Handle stream, Handle captured, CapturedPlans plans)
      : context_(context), stream_(stream), plans_(std::move(plans)) {
    PLAIT_CALL(driver(), cuGraphInstantiateWithFlags, &executable_, captured, 0);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// The driver lets a launch that is under way finish.
  ~Graph() override {
    const InContext scope(context_);
    driver().cuGraphExecDestroy(executable_);
  }

  void replay() override {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuGraphLaunch, executable_, stream_);
  }

 private:
  Handle context_;
  Handle stream_;
  CapturedPlans plans_;
  Handle executable_ = nullptr;
};

int blas_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kBlasFloat16 : kBlasBFloat16;
  return dtype == DType::Float64 ? kBlasFloat64 : kBlasFloat32;
}

class Stream final : public gpu::Queue {
 public:
  /// Other libraries' work on the legacy default stream does not hold it up, nor spoil its
  /// captures.
  Stream(gpu::Target& device, Handle context) : Queue(device), context_(context) {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuStreamCreate, &stream_, kNonBlockingStream);
  }

  void upload(Address destination, const void* source, size_t bytes) override {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuMemcpyHtoDAsync_v2, destination, source, bytes, stream_);
  }

  void download(void* destination, Address source, size_t bytes) override {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuMemcpyDtoHAsync_v2, destination, source, bytes, stream_);
  }

  std::unique_ptr<plugin::Event> mark(bool is_timed) override {
    const InContext scope(context_);
    auto event = std::make_unique<Event>(context_, is_timed);
    PLAIT_CALL(driver(), cuEventRecord, event->handle(), stream_);
    return event;
  }

  void wait(plugin::Event& event) override {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuStreamWaitEvent, stream_, static_cast<Event&>(event).handle(), 0);
  }

  bool is_idle() override {
    const InContext scope(context_);
    return is_ready(driver().cuStreamQuery(stream_));
  }

  uintptr_t handle() const override { return reinterpret_cast<uintptr_t>(stream_); }

  std::unique_ptr<plugin::Recording> capture(const std::function<void()>& work) override {
    const InContext scope(context_);
    // In the other modes, a capture makes some calls of other threads fail.
    PLAIT_CALL(driver(), cuStreamBeginCapture_v2, stream_, kRelaxedCapture);
    std::exception_ptr failure;
    CapturedPlans plans;
    captured_plans_ = &plans;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    captured_plans_ = nullptr;
    Handle captured = nullptr;
    const int status = driver().cuStreamEndCapture(stream_, &captured);
    const std::unique_ptr<void, int (*)(Handle)> owner(captured, driver().cuGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    driver().check(status, "cuStreamEndCapture");
    return std::make_unique<Graph>(context_, stream_, captured, std::move(plans));
  }

  void launch(gpu::Binary& binary, std::span<const gpu::Parameter> parameters,
              int64_t groups) override {
    PLAIT_CHECK(groups <= std::numeric_limits<int>::max(),
                "cuda: expected an op of at most 2^31 blocks of threads, but got {}", groups);
    SmallVector<void*, 48> values;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the driver only reads them
    for (const auto& parameter : parameters) values.push_back(const_cast<void*>(parameter.value));
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuLaunchKernel, static_cast<Kernel&>(binary).function, groups, 1, 1,
               kLanes, 1, 1, 0, stream_, values.data(), nullptr);
  }

  bool multiplies_halves() const override { return true; }

  // cuBLAS is column-major, so it computes the result's transpose, from `b` and then `a`.
  bool multiply(const gpu::Gemm& gemm, plugin::Services& services) override {
    const CublasApi& api = cublas();
    const InContext scope(context_);
    if (blas_ == nullptr) {
      Handle made = nullptr;
      PLAIT_CALL(api, cublasCreate_v2, &made);
      PLAIT_CALL(api, cublasSetStream_v2, made, stream_);
      PLAIT_CALL(api, cublasSetMathMode, made, kBlasWideSums);
      blas_ = made;
    }
    PLAIT_CALL(api, cublasSetWorkspace_v2, blas_, as_buffer(services.scratch(kBlasWorkspaceBytes)),
               kBlasWorkspaceBytes);
    const Factors factors(gemm.dtype, gemm.scale, gemm.accumulates ? 1 : 0);
    int compute = gemm.dtype == DType::Float64 ? kBlasCompute64 : kBlasCompute32;
    if (gemm.dtype == DType::Float32 && gemm.allows_tf32) compute = kBlasComputeTf32;
    const auto number = [](int64_t value) { return static_cast<int>(value); };
    const int type = blas_type(gemm.dtype);
    const auto& [a, b, c] = std::tie(gemm.a, gemm.b, gemm.c);
    const int status = api.cublasGemmStridedBatchedEx(
        blas_, b.transposed ? kBlasTransposed : kBlasAsStored,
        a.transposed ? kBlasTransposed : kBlasAsStored, number(gemm.n), number(gemm.m),
        number(gemm.k), factors.alpha(), as_buffer(b.address), type, number(b.leading),
        b.batch_stride, as_buffer(a.address), type, number(a.leading), a.batch_stride,
        factors.beta(), as_buffer(c.address), blas_type(gemm.result_dtype), number(c.leading),
        c.batch_stride, number(gemm.batch), compute, kBlasAnyAlgorithm);
    services.release_scratch(1);
    if (status != kBlasNotSupported) api.check(status, "cublasGemmStridedBatchedEx");
    return status != kBlasNotSupported;
  }

  bool has_convolutions(plugin::Services& services) override {
    if (!std::exchange(has_tried_cudnn_, true)) {
      const InContext scope(context_);
      try {
        PLAIT_CHECK(cudnn() != nullptr, "cuda: found no cuDNN 9 that suits the driver");
        convolutions_ = std::make_unique<Convolutions>(*cudnn(), stream_);
      } catch (const Error& error) {
        services.warn(fmt::format("{}, so convolutions take a slower way", error.what()));
      }
    }
    return convolutions_ != nullptr;
  }

  bool convolve(const gpu::Convolution& pass, plugin::Services& services) override {
    const InContext scope(context_);
    if (convolutions_->run(pass, services)) return true;
    services.warn(
        "cuda: cuDNN cannot do a convolution, as with uneven padding, so it takes a slower way");
    return false;
  }

  void transform(const gpu::ComplexLines& lines, Address scratch,
                 plugin::Services& services) override {
    const std::shared_ptr<FourierPlan>& plan = fourier_plans_.get(lines, context_, stream_);
    plan->run(scratch, services);
    if (captured_plans_ != nullptr) {
      captured_plans_->push_back(plan);
    } else {
      // Freeing a plan waits for the device, which would spoil a capture.
      fourier_plans_.drop_oldest();
    }
  }

 private:
  Handle context_;
  Handle stream_ = nullptr;
  Handle blas_ = nullptr;
  bool has_tried_cudnn_ = false;
  std::unique_ptr<Convolutions> convolutions_;
  gpu::FourierPlans<FourierPlan> fourier_plans_;
  /// Null outside a capture.
  CapturedPlans* captured_plans_ = nullptr;
};

}  // namespace

std::unique_ptr<plugin::Stream> make_stream(gpu::Target& device, Handle context) {
  return std::make_unique<Stream>(device, context);
}

}  // namespace plait::cuda
