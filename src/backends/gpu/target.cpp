#include "backends/gpu/target.h"

#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <unordered_set>

#include "backends/gpu/context.h"
#include "backends/gpu/kernels.h"
#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

struct Entry {
  Kernel kernel;
  Takes takes;
};

std::map<std::string_view, Entry>& kernels() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static auto& table = *new std::map<std::string_view, Entry>;
  return table;
}

}  // namespace

void register_kernel(std::string_view name, Kernel kernel, Takes takes) {
  kernels()[name] = {kernel, takes};
}

bool Target::has_kernel(std::string_view name, DType dtype) {
  const auto found = kernels().find(name);
  return found != kernels().end() &&
         (found->second.takes == Takes::Any || is_floating_point(dtype));
}

Binary& Target::binary(const std::string& key, std::string_view name, DType compute,
                       FunctionRef<std::string()> print) {
  std::unique_ptr<Binary>& known = binaries_[std::string(name) + key];
  if (!known) {
    log_kernel(key, compute, print);
    const std::string shown = fmt::format("plait_{}", name);
    known = compile(
        fmt::format("{}#define {} {}\n{}", prelude(compute, lanes()), kEntryPoint, shown, print()),
        shown);
  }
  return *known;
}

void Target::check_dtype(DType dtype) const {
  PLAIT_CHECK_AS(NotImplementedError, dtype != DType::Float64 || has_doubles(),
                 "expected float32 or narrower on a device without double precision, but got {}",
                 dtype);
}

void with_room(plugin::Services& services, FunctionRef<void()> work) {
  try {
    work();
  } catch (const OutOfMemoryError&) {
    services.empty_cache();
    work();
  }
}

void log_kernel(const std::string& key, DType compute, FunctionRef<std::string()> print) {
  static const char* const kFolder = std::getenv("PLAIT_KERNEL_LOG");
  if (kFolder == nullptr) return;
  static std::mutex mutex;
  static auto& logged = *new std::unordered_set<std::string>;
  const std::lock_guard lock(mutex);
  if (!logged.insert(key).second) return;
  const std::string source = print();
  const std::string path =
      fmt::format("{}/{}-{:016x}.c", kFolder, compute, std::hash<std::string>()(source));
  PLAIT_CHECK(std::ofstream(path) << source << std::flush, "PLAIT_KERNEL_LOG: cannot write '{}'",
              path);
}

void Queue::run(const plugin::Loop& loop, plugin::Services& services) {
  Context context(*this, services, {});
  run_loop(context, loop);
}

void Queue::run_all(std::span<const plugin::Loop> loops, plugin::Services& services) {
  Context context(*this, services, {});
  run_loops(context, loops);
}

void Queue::run_kernel(const plugin::Kernel& kernel, plugin::Services& services) {
  SmallVector<TensorView, 8> views;
  for (const auto arrays : {kernel.inputs, kernel.outputs}) {
    for (const plugin::Array& array : arrays) {
      views.emplace_back(as_buffer(array.address), array.dtype, Layout{array.shape, array.strides})
          .defined = array.defined;
    }
  }
  const ViewSpan all = views;
  Context context(*this, services,
                  {kernel.name, kernel.settings, kernel.has_sound_indices, kernel.random_stream});
  kernels()
      .at(kernel.name)
      .kernel(context, kernel.attributes.native(), all.first(kernel.inputs.size()),
              all.last(kernel.outputs.size()));
  context.finish();
}

}  // namespace plait::gpu
