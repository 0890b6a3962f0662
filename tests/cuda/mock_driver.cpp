// NVIDIA's driver and NVRTC, imitated on the host so that the CUDA plug-in can run without a GPU.
//
// It is strict where a mistake would hide on a CPU: device memory is unreachable outside queued
// work, calls need a context, work runs only once something waits for it, and a capture forbids
// waiting.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <regex>
#include <string>

#include "mock.h"

namespace mock {
namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidContext = 201;
constexpr int kCaptureUnsupported = 900;
constexpr size_t kMemoryBytes = size_t{1} << 30;

std::recursive_mutex mutex;
thread_local std::vector<Handle> contexts;
std::map<DevicePointer, size_t> blocks;
size_t used_bytes = 0;
std::vector<Stream*> streams;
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

struct Program {
  std::string source;
  std::string library;
};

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

/// Threads are fibers, which take turns at each barrier.
constexpr const char* kRuntime = R"(
#include <ucontext.h>
#include <math.h>
#include <string.h>
#include <string>
#include <utility>
#include <vector>
#undef INFINITY
#undef NAN
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(n)
static struct { unsigned x; } blockIdx, threadIdx;
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long)(x))
#define __umul64hi(a, b) (unsigned long)((unsigned __int128)(a) * (b) >> 64)
static void* scheduler[5];
static struct { void* place[5]; ucontext_t start; char stack[1 << 16]; bool is_started, is_done; } fibers[256];
static void (*thread_body)();
__attribute__((noinline)) static void jump(void** place) { __builtin_longjmp(place, 1); }
__attribute__((noinline)) static void __syncthreads() {
  if (!__builtin_setjmp(fibers[threadIdx.x].place)) jump(scheduler);
}
template <typename V> static V __shfl_xor_sync(unsigned, V value, int distance) {
  static V values[256];
  values[threadIdx.x] = value;
  __syncthreads();
  value = values[threadIdx.x ^ distance];
  __syncthreads();
  return value;
}
static void fiber_main() {
  for (;;) { thread_body(); fibers[threadIdx.x].is_done = true; __syncthreads(); }
}
__attribute__((noinline)) static void resume() {
  auto& fiber = fibers[threadIdx.x];
  if (__builtin_setjmp(scheduler)) return;
  if (std::exchange(fiber.is_started, true)) jump(fiber.place);
  getcontext(&fiber.start);
  fiber.start.uc_stack = {fiber.stack, 0, sizeof(fiber.stack)};
  makecontext(&fiber.start, fiber_main, 0);
  setcontext(&fiber.start);
}
)";

constexpr const char* kLauncher = R"(
static const std::vector<std::string>* given;
template <typename... A> struct Signature {
  Signature(void (*)(A...)) {}
  static constexpr size_t sizes[] = {sizeof(A)..., 0};
  template <size_t... I> static void call(std::index_sequence<I...>) { entry(*(A*)(*given)[I].data()...); }
  static void body() { call(std::index_sequence_for<A...>()); }
};
using Entry = decltype(Signature(entry));
extern "C" const size_t* sizes_of_arguments() { return Entry::sizes; }
extern "C" void launch(const std::vector<std::string>& arguments, unsigned blocks, unsigned threads) {
  given = &arguments;
  thread_body = Entry::body;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned done = 0; done == 0;) {
      for (unsigned t = 0; t < threads; ++t) {
        threadIdx.x = blockIdx.x % 2 ? t : threads - 1 - t;
        resume();
        done += std::exchange(fibers[threadIdx.x].is_done, false);
      }
      if (done != 0 && done != threads) __builtin_trap();  // some skipped a barrier
    }
  }
}
)";

}  // namespace

int queue(Handle handle, const char* counter, Work work) {
  const std::lock_guard lock(mutex);
  if (contexts.empty()) return kInvalidContext;
  auto& stream = *static_cast<Stream*>(handle);
  ++counts[counter];
  stream.capture != nullptr ? stream.capture->push_back(std::move(work))
                            : stream.pending.push_back(std::move(work));
  return 0;
}

}  // namespace mock

using namespace mock;

#define IN_CONTEXT                   \
  const std::lock_guard lock(mutex); \
  if (contexts.empty()) return kInvalidContext

extern "C" {

/// How often something has been queued or compiled.
int64_t mock_count(const char* name) { return counts[name]; }

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuGetErrorString(int, const char** text) { return *text = "mock error", 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int size, int) { return std::strncpy(name, "Mock GPU", size), 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  // The second device is newer than the compiler.
  return *value = which == kCapabilityMajor ? 9 + device : which == kProcessorCount ? 4 : 0, 0;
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
      mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  used_bytes += blocks[*block] = bytes;
  return 0;
}
int cuMemFree_v2(DevicePointer block) {
  IN_CONTEXT;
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
  return queue(stream, "downloads", [=] { std::memcpy(to, reinterpret_cast<void*>(from), bytes); });
}

int cuStreamCreate(Handle* stream, unsigned) {
  IN_CONTEXT;
  return *stream = streams.emplace_back(new Stream), 0;
}
int cuStreamQuery(Handle stream) {
  IN_CONTEXT;
  return static_cast<Stream*>(stream)->pending.empty() ? 0 : kNotReady;
}
int cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  const Event point = **static_cast<std::shared_ptr<Event>*>(event);
  return queue(stream, "waits", [=] { run_up_to(*point.stream, point.position); });
}
int cuStreamBeginCapture_v2(Handle stream, int) {
  IN_CONTEXT;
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
  event->stream = static_cast<Stream*>(on);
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

// A "cubin" is the path of a shared library.
int cuModuleLoadData(Handle* module, const void* image) {
  IN_CONTEXT;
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
  if (groups == 0 || threads > 256) return kInvalidValue;
  const Kernel kernel = *static_cast<Kernel*>(function);
  std::vector<std::string> arguments;
  for (size_t i = 0; kernel.sizes[i] != 0; ++i) {
    arguments.emplace_back(static_cast<const char*>(values[i]), kernel.sizes[i]);
  }
  return queue(stream, "launches", [=] { kernel.launch(arguments, groups, threads); });
}

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0; }
const char* nvrtcGetErrorString(int) { return "mock error"; }
int nvrtcCreateProgram(Handle* program, const char* source, const char*, int, const char* const*,
                       const char* const*) {
  return *program = new Program{source, {}}, 0;
}
int nvrtcDestroyProgram(Handle* program) { return delete static_cast<Program*>(*program), 0; }
int nvrtcCompileProgram(Handle handle, int, const char* const*) {
  auto& program = *static_cast<Program*>(handle);
  std::string source = std::regex_replace(program.source, std::regex(R"(asm\("cvt\.f32\.f16.*)"),
                                          "value = ((_Float16*)memory)[i];");
  source = std::regex_replace(source, std::regex(R"(asm\("cvt\.rn\.f16\.f32.*)"),
                              "bits = __builtin_bit_cast(ushort, (_Float16)value);");
  source = kRuntime + source + kLauncher;
  ++counts["compilations"];
  program.library = std::string(MOCK_FOLDER "/") + std::to_string(std::hash<std::string>()(source));
  if (access(program.library.c_str(), F_OK) == 0) return 0;
  const std::string draft = program.library + "-" + std::to_string(getpid());
  std::ofstream(draft + ".cpp") << source;
  const std::string command =
      MOCK_COMPILER " -std=c++17 -O1 -w -ffp-contract=off -fno-gnu-unique -shared -fPIC '" + draft +
      ".cpp' -o '" + draft + "'";
  return std::system(command.c_str()) != 0 ? 6 : rename(draft.c_str(), program.library.c_str());
}
int nvrtcGetProgramLogSize(Handle, size_t* size) { return *size = 1, 0; }
int nvrtcGetProgramLog(Handle, char* log) { return *log = '\0'; }
int nvrtcGetCUBINSize(Handle program, size_t* size) {
  return *size = static_cast<Program*>(program)->library.size() + 1, 0;
}
int nvrtcGetCUBIN(Handle program, char* cubin) {
  const std::string& library = static_cast<Program*>(program)->library;
  return std::memcpy(cubin, library.c_str(), library.size() + 1), 0;
}
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* list) { return *list = 90, 0; }
int nvrtcGetPTXSize(Handle program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(Handle program, char* code) {
  return ++counts["ptx"], nvrtcGetCUBIN(program, code);
}

}  // extern "C"
