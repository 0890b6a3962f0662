#include "backends/opencl/device.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <string>
#include <vector>

namespace plait::opencl {
namespace {

constexpr int kByteBits = 40;
constexpr int kDLPackOpenCL = 4;

// Contraction would round a fused loop differently from the ops that it stands for. Functions
// are inlined, or else PoCL's groups all share the one local array that a kernel passes to them.
constexpr std::string_view kDialect = R"(
#if HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#else
#define double no_such_type
#endif
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL_OF(threads, resident) __kernel __attribute__((reqd_work_group_size(threads, 1, 1)))
#define KERNEL KERNEL_OF(LANES, 1)
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define LOCAL_ARRAY __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define GROUP get_group_id(0)
#define LANE (LANES == 1 ? 0 : (int)get_local_id(0))
typedef __global char* Bytes;
#define MEMORY(x) __global char* x##_buffer, long x##_byte
#define OPEN(x) const Bytes x = x##_buffer + x##_byte;
FUNCTION float from_float16(ushort bits) { return vload_half(0, (const half*)&bits); }
FUNCTION ushort to_float16(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}
)";

template <typename T>
T property(cl_device_id id, cl_device_info name) {
  T value{};
  PLAIT_CL(clGetDeviceInfo, id, name, sizeof(value), &value, nullptr);
  return value;
}

/// `query` takes the last three arguments of a clGet*Info.
std::string text_from(const auto& query) {
  size_t size = 0;
  check(query(0, nullptr, &size), "a query");
  std::vector<char> text(size + 1);
  check(query(size, text.data(), nullptr), "a query");
  return text.data();
}

std::string name_of(cl_device_id id) {
  return text_from([&](auto... rest) { return clGetDeviceInfo(id, CL_DEVICE_NAME, rest...); });
}

bool is_cpu(cl_device_id id) {
  return (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

int lanes_for(cl_device_id id) {
  const char* chosen = std::getenv("PLAIT_OPENCL_LANES");
  size_t wanted = is_cpu(id) ? 1 : 256;
  if (chosen != nullptr) wanted = std::strtoul(chosen, nullptr, 10);
  PLAIT_CHECK(std::has_single_bit(wanted),
              "PLAIT_OPENCL_LANES: expected a power of two, but got '{}'", chosen);
  return static_cast<int>(
      std::min(wanted, std::bit_floor(property<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE))));
}

bool uses_doubles(cl_device_id id) {
  const char* chosen = std::getenv("PLAIT_OPENCL_DOUBLES");
  return (chosen == nullptr || std::string_view(chosen) != "0") &&
         property<cl_device_fp_config>(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
}

int64_t size_of(cl_mem buffer) {
  size_t bytes = 0;
  PLAIT_CL(clGetMemObjectInfo, buffer, CL_MEM_SIZE, sizeof(bytes), &bytes, nullptr);
  return static_cast<int64_t>(bytes);
}

class Driver final : public plugin::Driver {
 public:
  std::string_view name() const override { return "opencl"; }

  int count() override {
    cl_uint count = 0;
    PLAIT_CHECK(clGetPlatformIDs(0, nullptr, &count) == CL_SUCCESS && count > 0,
                "no OpenCL driver is installed");
    std::vector<cl_platform_id> platforms(count);
    PLAIT_CL(clGetPlatformIDs, count, platforms.data(), nullptr);
    for (cl_platform_id platform : platforms) {
      if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
      ids_.resize(ids_.size() + count);
      PLAIT_CL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, &*(ids_.end() - count),
               nullptr);
    }
    std::ranges::stable_sort(ids_, {}, is_cpu);
    return static_cast<int>(ids_.size());
  }

  std::unique_ptr<plugin::Accelerator> open(int index) override {
    return std::make_unique<Device>(ids_[index]);
  }

 private:
  std::vector<cl_device_id> ids_;
};

}  // namespace

Device::Device(cl_device_id id)
    : id_(id),
      context_(PLAIT_CL_MAKE(clCreateContext, nullptr, 1, &id, nullptr, nullptr)),
      queue_(make_queue()),
      lanes_(lanes_for(id)),
      has_doubles_(uses_doubles(id)),
      processors_(static_cast<int>(property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS))),
      room_(static_cast<int64_t>(property<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE))) {}

cl_command_queue Device::make_queue() const {
  return PLAIT_CL_MAKE(clCreateCommandQueue, context_.get(), id_, CL_QUEUE_PROFILING_ENABLE);
}

plugin::Properties Device::properties() {
  return {.name = name_of(id_),
          .total_memory = static_cast<int64_t>(property<cl_ulong>(id_, CL_DEVICE_GLOBAL_MEM_SIZE)),
          .processors = processors_,
          .prefers_channels_last = true,
          .dlpack_type = kDLPackOpenCL,
          .joins_loops = true};
}

Device::Buffer Device::make_buffer(cl_mem_flags flags, size_t bytes) const {
  cl_int status = CL_SUCCESS;
  Buffer buffer(clCreateBuffer(context_.get(), flags, bytes, nullptr, &status));
  if (status != CL_INVALID_BUFFER_SIZE && !is_out_of_memory(status))
    check(status, "clCreateBuffer");
  return buffer;
}

Address Device::allocate(size_t bytes) {
  // Drivers grant more than they have, and find the memory only when it is first used.
  if (std::cmp_greater(bytes, room_) || bytes >> kByteBits != 0) return 0;
  Buffer buffer = make_buffer(CL_MEM_READ_WRITE, bytes);
  if (!buffer) return 0;
  const char first = 0;
  const cl_int status =
      clEnqueueWriteBuffer(queue_.get(), buffer.get(), CL_TRUE, 0, 1, &first, 0, nullptr, nullptr);
  if (is_out_of_memory(status)) return 0;
  check(status, "clEnqueueWriteBuffer");
  Address number = 1;
  while (buffers_.contains(number)) ++number;
  buffers_[number] = std::move(buffer);
  room_ -= static_cast<int64_t>(bytes);
  return number << kByteBits;
}

void Device::free(Address block) {
  room_ += size_of(place_of(block).buffer);
  buffers_.erase(block >> kByteBits);
}

Device::Place Device::place_of(Address address) const {
  // An empty array's address may be anything.
  const auto found = buffers_.find(address >> kByteBits);
  if (found == buffers_.end()) return {nullptr, 0};
  return {found->second.get(), static_cast<cl_long>(address & ((Address{1} << kByteBits) - 1))};
}

void* Device::allocate_pinned(size_t bytes) {
  Buffer buffer = make_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes);
  if (!buffer) return nullptr;
  cl_int status = CL_SUCCESS;
  void* block = clEnqueueMapBuffer(queue_.get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                   0, bytes, 0, nullptr, nullptr, &status);
  if (is_out_of_memory(status)) return nullptr;
  check(status, "clEnqueueMapBuffer");
  pinned_[block] = std::move(buffer);
  return block;
}

void Device::free_pinned(void* block) {
  PLAIT_CL(clEnqueueUnmapMemObject, queue_.get(), pinned_.at(block).get(), block, 0, nullptr,
           nullptr);
  PLAIT_CL(clFinish, queue_.get());
  pinned_.erase(block);
}

plugin::SharedPlace Device::share(Address address) {
  const Place place = place_of(address);
  return {place.buffer, static_cast<uint64_t>(place.byte)};
}

Address Device::adopt(plugin::SharedPlace place) {
  if (place.data == nullptr) return 0;
  const auto found = std::ranges::find_if(
      buffers_, [&](const auto& entry) { return entry.second.get() == place.data; });
  PLAIT_CHECK(found != buffers_.end(),
              "from_dlpack: expected a buffer of plait's own OpenCL context, but got another's");
  return (found->first << kByteBits) + place.byte_offset;
}

std::unique_ptr<gpu::Binary> Device::compile(const std::string& source, const std::string& name) {
  const std::string whole =
      fmt::format("#define HAS_DOUBLE {:d}{}{}", has_doubles_, kDialect, source);
  const char* text = whole.c_str();
  const Owned<cl_program, clReleaseProgram> program(
      PLAIT_CL_MAKE(clCreateProgramWithSource, context_.get(), 1, &text, nullptr));
  const bool can_round = (property<cl_device_fp_config>(id_, CL_DEVICE_SINGLE_FP_CONFIG) &
                          CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  const std::string options = fmt::format(
      "-cl-std=CL1.2 -w{}{}", can_round ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
      has_doubles_ ? "" : " -cl-single-precision-constant");
  const auto build = [&] {
    return clBuildProgram(program.get(), 1, &id_, options.c_str(), nullptr, nullptr);
  };
  if (build_patiently(build) != CL_SUCCESS) {
    fail("opencl: cannot compile a kernel:\n{}", text_from([&](auto... rest) {
           return clGetProgramBuildInfo(program.get(), id_, CL_PROGRAM_BUILD_LOG, rest...);
         }));
  }
  auto kernel = std::make_unique<Kernel>();
  kernel->handle.reset(PLAIT_CL_MAKE(clCreateKernel, program.get(), name.c_str()));
  return kernel;
}

}  // namespace plait::opencl

PLAIT_PLUGIN(plait::opencl::Driver)
