// NVIDIA's driver, imitated on the host so that the CUDA plug-in can run without a GPU.
//
// It is strict where a mistake would hide on a CPU: device memory is unreachable outside queued
// work, calls need a context, work runs only once something waits for it, and a capture forbids
// waiting.

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "mock.h"

namespace mock {
namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidContext = 201;
constexpr int kCaptureUnsupported = 900;
const size_t kMemoryBytes = size_t{std::getenv("MOCK_SKIPS_WORK") != nullptr ? 80U : 1U} << 30;

std::recursive_mutex mutex;
thread_local std::vector<Handle> contexts;
std::map<DevicePointer, size_t> blocks;
size_t used_bytes = 0;
/// The first is the default stream.
std::vector<Stream*> streams = {new Stream};
std::map<std::string, std::deque<int>> failures;
std::map<const char*, size_t, std::greater<>> pinned_blocks;
std::map<std::string, int64_t> counts;

struct Event {
  Stream* stream = nullptr;
  size_t position = 0;
  std::chrono::steady_clock::time_point time;
};

struct Kernel {
  void (*launch)(const std::vector<std::string>& arguments, unsigned blocks, unsigned threads);
  /// Ends with 0.
  const size_t* sizes;
};

/// For counting the work of steps that are too large to be done here.
bool skips_work() { return std::getenv("MOCK_SKIPS_WORK") != nullptr; }

Stream& stream_of(Handle handle) {
  return *(handle == nullptr ? streams[0] : static_cast<Stream*>(handle));
}

void run_up_to(Stream& stream, size_t position) {
  static int depth = 0;
  const auto protect = [](int access) {
    for (const auto& [block, bytes] : blocks)
      mprotect(reinterpret_cast<void*>(block), bytes, access);
  };
  if (depth++ == 0) protect(PROT_READ | PROT_WRITE);
  while (stream.done < position) {
    const Work work = std::move(stream.pending.front());
    stream.pending.pop_front();
    ++stream.done;
    work();
  }
  if (--depth == 0) protect(PROT_NONE);
}

int wait_for(Stream& stream, size_t position) {
  if (stream.capture != nullptr && stream.done < position) return kCaptureUnsupported;
  run_up_to(stream, position);
  return 0;
}

bool is_device_range(DevicePointer start, size_t bytes) {
  auto block = blocks.upper_bound(start);
  return block != blocks.begin() && (--block, start + bytes <= block->first + block->second);
}

bool is_pinned(const void* address) {
  const auto block = pinned_blocks.lower_bound(static_cast<const char*>(address));
  return block != pinned_blocks.end() && address < block->first + block->second;
}

}  // namespace

int queue(Handle handle, const char* counter, Work work) {
  const std::lock_guard lock(mutex);
  if (contexts.empty()) return kInvalidContext;
  Stream& stream = stream_of(handle);
  ++counts[counter];
  if (skips_work() && std::string_view(counter) != "downloads") work = [] {};
  stream.capture != nullptr ? stream.capture->push_back(std::move(work))
                            : stream.pending.push_back(std::move(work));
  return 0;
}

void note(const char* counter) {
  const std::lock_guard lock(mutex);
  ++counts[counter];
}

int planned_failure(const char* function) {
  const std::lock_guard lock(mutex);
  std::deque<int>& planned = failures[function];
  const int status = planned.empty() ? 0 : planned.front();
  if (!planned.empty()) planned.pop_front();
  return status;
}

}  // namespace mock

using namespace mock;

#define IN_CONTEXT                   \
  const std::lock_guard lock(mutex); \
  if (contexts.empty()) return kInvalidContext

extern "C" {

/// How often something has been queued or compiled.
int64_t mock_count(const char* name) { return counts[name]; }

/// Has one more call of a function fail, after those that are to fail already.
void mock_fail(const char* function, int status) { failures[function].push_back(status); }
/// Adds 1 to some floats as another library would: on the default stream, or on one of its own.
void mock_add_one(float* values, int count, bool has_own_stream) {
  Stream& stream = has_own_stream ? *streams.emplace_back(new Stream) : *streams[0];
  stream.pending.emplace_back([=] { std::for_each_n(values, count, [](float& x) { ++x; }); });
}

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuGetErrorString(int, const char** text) { return *text = "mock error", 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int size, int) { return std::strncpy(name, "Mock GPU", size), 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  // The second device lies between two of the compiler's architectures, unless this says otherwise.
  const char* chosen = std::getenv("MOCK_CAPABILITY");
  const int capability = chosen != nullptr ? std::atoi(chosen) : 90 + 10 * device;
  if (which == kProcessorCount) return *value = 4, 0;
  return *value = which == kCapabilityMajor ? capability / 10 : capability % 10, 0;
}
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = kMemoryBytes, 0; }
int cuDevicePrimaryCtxRetain(Handle* context, int) { return *context = new char, 0; }
int cuCtxPushCurrent_v2(Handle context) { return contexts.push_back(context), 0; }
int cuCtxPopCurrent_v2(Handle*) { return contexts.pop_back(), 0; }
int cuCtxSynchronize() {
  IN_CONTEXT;
  for (Stream* stream : streams) {
    if (const int status = wait_for(*stream, stream->done + stream->pending.size())) return status;
  }
  return ++counts["context waits"], 0;
}

int cuMemAlloc_v2(DevicePointer* block, size_t bytes) {
  IN_CONTEXT;
  if (bytes > kMemoryBytes - used_bytes) return kOutOfMemory;
  *block = reinterpret_cast<DevicePointer>(
      mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  used_bytes += blocks[*block] = bytes;
  return 0;
}
int cuMemFree_v2(DevicePointer block) {
  IN_CONTEXT;
  note("frees");
  used_bytes -= blocks.at(block);
  munmap(reinterpret_cast<void*>(block), blocks.extract(block).mapped());
  return 0;
}
int cuMemGetInfo_v2(size_t* left, size_t* total) {
  IN_CONTEXT;
  return *left = kMemoryBytes - used_bytes, *total = kMemoryBytes, 0;
}
int cuMemHostAlloc(void** block, size_t bytes, unsigned) {
  IN_CONTEXT;
  *block = std::aligned_alloc(4096, bytes);
  return pinned_blocks[static_cast<char*>(*block)] = bytes, 0;
}
int cuMemFreeHost(void* block) {
  IN_CONTEXT;
  return pinned_blocks.erase(static_cast<char*>(block)), std::free(block), 0;
}
int cuMemcpyHtoDAsync_v2(DevicePointer to, const void* from, size_t bytes, Handle stream) {
  IN_CONTEXT;
  if (!is_device_range(to, bytes)) return kInvalidValue;
  return queue(stream, is_pinned(from) ? "pinned uploads" : "uploads",
               [=] { std::memcpy(reinterpret_cast<void*>(to), from, bytes); });
}
int cuMemcpyDtoHAsync_v2(void* to, DevicePointer from, size_t bytes, Handle stream) {
  IN_CONTEXT;
  if (!is_device_range(from, bytes)) return kInvalidValue;
  return queue(stream, "downloads", [=] {
    skips_work() ? std::memset(to, 0, bytes)
                 : std::memcpy(to, reinterpret_cast<void*>(from), bytes);
  });
}

int cuStreamCreate(Handle* stream, unsigned) {
  IN_CONTEXT;
  return *stream = streams.emplace_back(new Stream), 0;
}
int cuStreamQuery(Handle stream) {
  IN_CONTEXT;
  return stream_of(stream).pending.empty() ? 0 : kNotReady;
}
int cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  const Event point = **static_cast<std::shared_ptr<Event>*>(event);
  return queue(stream, "waits", [=] { run_up_to(*point.stream, point.position); });
}
int cuStreamBeginCapture_v2(Handle stream, int) {
  IN_CONTEXT;
  if (stream == nullptr) return kCaptureUnsupported;
  return static_cast<Stream*>(stream)->capture = new std::vector<Work>, 0;
}
int cuStreamEndCapture(Handle stream, Handle* graph) {
  IN_CONTEXT;
  return *graph = std::exchange(static_cast<Stream*>(stream)->capture, nullptr), 0;
}
int cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long) {
  IN_CONTEXT;
  return *executable = new std::vector(*static_cast<std::vector<Work>*>(graph)), 0;
}
int cuGraphDestroy(Handle graph) { return delete static_cast<std::vector<Work>*>(graph), 0; }
int cuGraphExecDestroy(Handle graph) { return cuGraphDestroy(graph); }
int cuGraphLaunch(Handle graph, Handle stream) {
  return queue(stream, "graphs", [all = *static_cast<std::vector<Work>*>(graph)] {
    for (const Work& work : all) work();
  });
}

int cuEventCreate(Handle* event, unsigned) {
  IN_CONTEXT;
  return *event = new std::shared_ptr(std::make_shared<Event>()), 0;
}
int cuEventDestroy_v2(Handle event) {
  return delete static_cast<std::shared_ptr<Event>*>(event), 0;
}
int cuEventRecord(Handle handle, Handle on) {
  IN_CONTEXT;
  const auto event = *static_cast<std::shared_ptr<Event>*>(handle);
  event->stream = &stream_of(on);
  if (event->stream->capture != nullptr) return kCaptureUnsupported;
  event->position = event->stream->done + event->stream->pending.size() + 1;
  return queue(on, "events", [=] { event->time = std::chrono::steady_clock::now(); });
}
int cuEventQuery(Handle handle) {
  IN_CONTEXT;
  const Event& event = **static_cast<std::shared_ptr<Event>*>(handle);
  return event.stream->done >= event.position ? 0 : kNotReady;
}
int cuEventSynchronize(Handle handle) {
  IN_CONTEXT;
  const Event& event = **static_cast<std::shared_ptr<Event>*>(handle);
  return wait_for(*event.stream, event.position);
}
int cuEventElapsedTime(float* time, Handle start, Handle end) {
  const auto of = [](Handle event) { return (*static_cast<std::shared_ptr<Event>*>(event))->time; };
  return *time = std::chrono::duration<float, std::milli>(of(end) - of(start)).count(), 0;
}

int cuModuleLoadData(Handle* module, const void* image) {
  IN_CONTEXT;
  if (const int status = planned_failure(__func__)) return status;
  return (*module = dlopen(static_cast<const char*>(image), RTLD_NOW)) == nullptr ? kInvalidValue
                                                                                  : 0;
}
int cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  if (dlsym(module, name) == nullptr) return kInvalidValue;
  *function =
      new Kernel{reinterpret_cast<decltype(Kernel::launch)>(dlsym(module, "launch")),
                 reinterpret_cast<const size_t* (*)()>(dlsym(module, "sizes_of_arguments"))()};
  return 0;
}
int cuLaunchKernel(Handle function, unsigned groups, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned, Handle stream, void** values, void**) {
  if (groups == 0 || threads > 256 || threads % 32 != 0) return kInvalidValue;
  const Kernel kernel = *static_cast<Kernel*>(function);
  std::vector<std::string> arguments;
  for (size_t i = 0; kernel.sizes[i] != 0; ++i) {
    arguments.emplace_back(static_cast<const char*>(values[i]), kernel.sizes[i]);
  }
  return queue(stream, "launches", [=] { kernel.launch(arguments, groups, threads); });
}

}  // extern "C"
