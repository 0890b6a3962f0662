#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "backends/gpu/target.h"
#include "backends/opencl/api.h"

namespace plait::opencl {

using plugin::Address;

struct Kernel final : gpu::Binary {
  Owned<cl_kernel, clReleaseKernel> handle;
};

/// OpenCL's buffers have no addresses, so they are made up: a buffer's number, above a byte within
/// it.
class Device final : public gpu::Target {
 public:
  struct Place {
    cl_mem buffer;
    cl_long byte;
  };

  explicit Device(cl_device_id id);

  cl_command_queue make_queue() const;
  /// A null buffer for address 0.
  Place place_of(Address address) const;

  plugin::Properties properties() override;
  std::unique_ptr<plugin::Stream> make_stream() override;
  Address allocate(size_t bytes) override;
  void free(Address block) override;
  void* allocate_pinned(size_t bytes) override;
  void free_pinned(void* block) override;
  plugin::SharedPlace share(Address address) override;
  Address adopt(plugin::SharedPlace place) override;

  int lanes() const override { return lanes_; }
  int processors() const override { return processors_; }
  bool has_doubles() const override { return has_doubles_; }

 private:
  using Buffer = Owned<cl_mem, clReleaseMemObject>;

  std::unique_ptr<gpu::Binary> compile(const std::string& source, const std::string& name) override;
  /// Null if there is no room.
  Buffer make_buffer(cl_mem_flags flags, size_t bytes) const;

  cl_device_id id_;
  Owned<cl_context, clReleaseContext> context_;
  /// For the work of allocating.
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  int lanes_;
  bool has_doubles_;
  int processors_;
  int64_t room_;
  /// By their numbers.
  std::map<Address, Buffer> buffers_;
  std::unordered_map<void*, Buffer> pinned_;
};

}  // namespace plait::opencl
