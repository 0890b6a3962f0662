#include "backends/cuda/stream.h"

#include <limits>
#include <utility>
#include <vector>

#include "backends/cuda/context.h"
#include "backends/cuda/convolutions.h"
#include "backends/cuda/fourier_plan.h"
#include "backends/cuda/products.h"
#include "backends/gpu/fourier_plans.h"
#include "backends/gpu/work_log.h"
#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::cuda {
namespace {

using plugin::Address;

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
    gpu::log_work("wait");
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
    gpu::log_work("graph");
    PLAIT_CALL(driver(), cuGraphLaunch, executable_, stream_);
  }

 private:
  Handle context_;
  Handle stream_;
  CapturedPlans plans_;
  Handle executable_ = nullptr;
};

class Stream final : public gpu::Queue {
 public:
  /// The default one is CUDA's own, as in PyTorch, so its work is in order with what other
  /// libraries queue there.
  Stream(gpu::Target& device, Handle context, bool is_default) : Queue(device), context_(context) {
    const InContext scope(context_);
    if (!is_default) PLAIT_CALL(driver(), cuStreamCreate, &own_, kNonBlockingStream);
    stream_ = capturing_stream_ = own_;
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

  uintptr_t handle() const override { return reinterpret_cast<uintptr_t>(own_); }
  bool is_capturing() const override { return captured_plans_ != nullptr; }

  std::unique_ptr<plugin::Recording> capture(const std::function<void()>& work) override {
    const InContext scope(context_);
    if (capturing_stream_ == nullptr) {
      PLAIT_CALL(driver(), cuStreamCreate, &capturing_stream_, kNonBlockingStream);
    }
    // In the other modes, a capture makes some calls of other threads fail.
    PLAIT_CALL(driver(), cuStreamBeginCapture_v2, capturing_stream_, kRelaxedCapture);
    stream_ = capturing_stream_;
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
    const int status = driver().cuStreamEndCapture(std::exchange(stream_, own_), &captured);
    const Owned owner(captured, driver().cuGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    driver().check(status, "cuStreamEndCapture");
    return std::make_unique<Graph>(context_, stream_, captured, std::move(plans));
  }

  void launch(gpu::Binary& binary, std::span<const gpu::Parameter> parameters, int64_t groups,
              int threads) override {
    PLAIT_CHECK(groups <= std::numeric_limits<int>::max(),
                "cuda: expected an op of at most 2^31 blocks of threads, but got {}", groups);
    SmallVector<void*, 48> values;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the driver only reads them
    for (const auto& parameter : parameters) values.push_back(const_cast<void*>(parameter.value));
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuLaunchKernel, static_cast<Kernel&>(binary).function, groups, 1, 1,
               threads, 1, 1, 0, stream_, values.data(), nullptr);
  }

  bool multiplies_halves() const override { return true; }
  bool adds_bias() const override { return true; }

  bool multiply(const gpu::Gemm& gemm, plugin::Services& services) override {
    const InContext scope(context_);
    return products_.run(gemm, stream_, services);
  }

  bool has_convolutions(plugin::Services& services) override {
    if (convolutions_ != nullptr || lacks_cudnn_) return !lacks_cudnn_;
    const InContext scope(context_);
    try {
      lacks_cudnn_ = true;
      PLAIT_CHECK(cudnn() != nullptr, "cuda: found no cuDNN 9 that suits the driver");
      // Without memory, cuDNN may fail in any way. So one that is there is tried again each time.
      lacks_cudnn_ = false;
      gpu::with_room(services, [&] { convolutions_ = std::make_unique<Convolutions>(*cudnn()); });
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error& error) {
      gpu::log_work("fallback", 0, error.what());
      services.warn(fmt::format("{}, so convolutions take a slower way", error.what()));
    }
    return convolutions_ != nullptr;
  }

  bool convolve(const gpu::Convolution& pass, plugin::Services& services) override {
    const InContext scope(context_);
    return convolutions_->run(pass, stream_, services);
  }

  void transform(const gpu::ComplexLines& lines, Address scratch,
                 plugin::Services& services) override {
    std::shared_ptr<FourierPlan> plan;
    gpu::with_room(services, [&] { plan = fourier_plans_.get(lines, context_); });
    plan->run(scratch, stream_, services);
    if (captured_plans_ != nullptr) {
      captured_plans_->push_back(plan);
    } else {
      // Freeing a plan waits for the device, which would spoil a capture.
      fourier_plans_.drop_oldest();
    }
  }

 private:
  Handle context_;
  Handle own_ = nullptr;
  /// CUDA's default stream cannot be captured, so another stands in for it meanwhile.
  Handle capturing_stream_;
  /// The one of those that takes the work.
  Handle stream_;
  Products products_;
  bool lacks_cudnn_ = false;
  std::unique_ptr<Convolutions> convolutions_;
  gpu::FourierPlans<FourierPlan> fourier_plans_;
  /// Null outside a capture.
  CapturedPlans* captured_plans_ = nullptr;
};

}  // namespace

std::unique_ptr<plugin::Stream> make_stream(gpu::Target& device, Handle context, bool is_default) {
  return std::make_unique<Stream>(device, context, is_default);
}

}  // namespace plait::cuda
