#include "devices/host_fallback.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "core/check.h"
#include "core/copy.h"
#include "core/host.h"
#include "core/memory.h"
#include "plait/accelerator.h"

namespace plait {
namespace {

struct Ledger {
  std::atomic<CpuFallback> policy = CpuFallback::Warn;
  std::mutex mutex;
  std::map<std::string, int64_t> counts;
  std::set<std::pair<DeviceType, KernelId>> warned;
};

Ledger& ledger() {
  static Ledger& shared = *new Ledger;
  return shared;
}

void account_for(Device device, const KernelType& kernel, DType dtype) {
  if (kernel.traits.is_host_work) return;
  const std::string_view name = kernel.name;
  const CpuFallback policy = ledger().policy;
  PLAIT_CHECK_AS(NotImplementedError, policy != CpuFallback::Error,
                 "{}: '{}' has no kernel for {}, and set_cpu_fallback forbids using the CPU's",
                 name, device.type_name(), dtype);
  std::unique_lock lock(ledger().mutex);
  ++ledger().counts[std::string(name)];
  const bool warns =
      policy == CpuFallback::Warn && ledger().warned.emplace(device.type(), kernel.id).second;
  lock.unlock();
  if (!warns) return;
  host().warn(fmt::format("{}: '{}' has no kernel for {}, so it runs on the CPU, which is slow",
                          name, device.type_name(), dtype));
}

}  // namespace

void devices::run_on_host(Backend& backend, const KernelUse& use, ViewSpan inputs,
                          ViewSpan outputs) {
  const auto unsigned_input = std::ranges::find_if(inputs, is_wide_unsigned, &TensorView::dtype);
  account_for(backend.device(), *use.type,
              (unsigned_input != inputs.end() ? *unsigned_input : outputs[0]).dtype);
  std::deque<Memory> copies;
  const auto dense_like = [&](const TensorView& model, Device device) {
    if (!model.defined) return model;
    const Memory& memory = copies.emplace_back(model.numel() * itemsize(model.dtype), device);
    return TensorView(memory.data(), model.dtype, Layout::contiguous(model.shape));
  };
  const auto for_transfer = [&](const TensorView& view) {
    return view.is_contiguous() ? view : dense_like(view, backend.device());
  };
  std::vector<TensorView> read;
  for (const TensorView& input : inputs) {
    read.push_back(dense_like(input, Device()));
    if (!input.defined) continue;
    const TensorView dense = for_transfer(input);
    if (dense.buffer != input.buffer) copy_elements(backend, dense, input);
    backend.download(dense, read.back().bytes(), Blocking::Yes);
  }
  std::vector<TensorView> written;
  for (const TensorView& output : outputs) written.push_back(dense_like(output, Device()));
  backend_of(Device()).run_kernel(use, read, written);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorView dense = for_transfer(outputs[i]);
    backend.upload(written[i].bytes(), dense, Blocking::Yes);
    if (dense.buffer != outputs[i].buffer) copy_elements(backend, outputs[i], dense);
  }
}

CpuFallback get_cpu_fallback() { return ledger().policy; }

void set_cpu_fallback(CpuFallback policy) { ledger().policy = policy; }

std::map<std::string, int64_t> cpu_fallbacks() {
  const std::lock_guard lock(ledger().mutex);
  return ledger().counts;
}

void reset_cpu_fallbacks() {
  const std::lock_guard lock(ledger().mutex);
  ledger().counts.clear();
  ledger().warned.clear();
}

}  // namespace plait
