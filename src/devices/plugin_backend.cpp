#include "devices/plugin_backend.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/host.h"
#include "core/plain_loop.h"
#include "core/profiling.h"
#include "core/sound_indices.h"
#include "devices/host_fallback.h"
#include "devices/kernel_attributes.h"
#include "devices/repeater.h"
#include "devices/signed_lowering.h"
#include "plait/accelerator.h"

namespace plait::devices {
namespace {

using Owner = BlockAllocator::Owner;

constexpr int kFurtherStreams = 32;
constexpr size_t kOutboxBytes = size_t{1} << 20;
/// Up to here, copying to pinned memory costs less than waiting for the device.
constexpr size_t kLargestSmallUpload = kOutboxBytes / 4;
constexpr size_t kMostConstantBytes = size_t{32} << 20;
constexpr size_t kScratchAlignment = 512;

thread_local Needs* observed = nullptr;
/// Those that are not the default.
thread_local std::vector<std::pair<const PluginBackend*, int>> chosen_streams;

void note_host_use() {
  if (observed != nullptr) observed->host = true;
}

size_t bytes_of(const TensorView& view) { return view.numel() * itemsize(view.dtype); }

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

}  // namespace

class PluginBackend::Call final : public plugin::Services {
 public:
  Call(PluginBackend& backend, int stream) : backend_(backend), stream_(stream) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { release_scratch(pieces_.size()); }

  void note_use(Address address) { backend_.note_use(address, stream_); }
  void note_uses(const plugin::Loop& loop) {
    for (const plugin::Argument& input : loop.inputs) note_use(input.address);
    for (const plugin::Argument& output : loop.outputs) note_use(output.address);
  }

  Address scratch(size_t bytes) override {
    bytes = (bytes / kScratchAlignment + 1) * kScratchAlignment;
    const Held* arena = backend_.arena_;
    PLAIT_CHECK(arena == nullptr || taken_ + bytes <= arena->bytes,
                "capture: a kernel asks for more memory than before");
    pieces_.push_back(
        {arena != nullptr ? arena->address + taken_ : backend_.take(bytes, stream_, Owner::Program),
         bytes});
    taken_ += bytes;
    if (observed != nullptr) observed->scratch_bytes = std::max(observed->scratch_bytes, taken_);
    return pieces_.back().address;
  }

  void release_scratch(size_t count) override {
    for (; count > 0 && !pieces_.empty(); --count, pieces_.pop_back()) {
      taken_ -= pieces_.back().bytes;
      if (backend_.arena_ == nullptr) backend_.deallocate({as_buffer(pieces_.back().address)});
    }
  }

  Address constant(const void* data, size_t bytes) override {
    constants_.push_back(backend_.constant(data, bytes, stream_));
    if (observed != nullptr) observed->constants.push_back(constants_.back());
    return constants_.back()->address;
  }

  // Freeing waits for the device, which would spoil a capture.
  void empty_cache() override {
    if (backend_.arena_ == nullptr) backend_.blocks_.empty_cache();
  }

  void read(void* destination, Address source, size_t bytes) override {
    PLAIT_CHECK(backend_.arena_ == nullptr, "capture: a kernel reads from the device");
    note_host_use();
    plugin::Stream& stream = *backend_.streams_[stream_];
    stream.download(destination, source, bytes);
    stream.mark(false)->wait();
  }

  void warn(std::string message) override {
    if (backend_.warned_.insert(message).second) backend_.warnings_.push_back(std::move(message));
  }

 private:
  PluginBackend& backend_;
  int stream_;
  SmallVector<Held, 8> pieces_;
  size_t taken_ = 0;
  std::vector<std::shared_ptr<const Held>> constants_;
};

PluginBackend::PluginBackend(Device device, std::unique_ptr<plugin::Accelerator> accelerator)
    : device_(device),
      accelerator_(std::move(accelerator)),
      properties_(accelerator_->properties()),
      blocks_(*accelerator_, streams_),
      pinned_(*accelerator_) {
  streams_.push_back(accelerator_->make_stream());
}

PluginBackend::Lock PluginBackend::locked() const {
  if (fork_guard_.has_forked()) fork_guard_.check(device_.type_name());
  return Lock(mutex_);
}

Address PluginBackend::take(size_t bytes, int stream, Owner owner) {
  const Address address = blocks_.allocate(bytes, stream, owner);
  const MemoryStats& stats = blocks_.stats();
  PLAIT_CHECK_AS(OutOfMemoryError, address != 0,
                 "{} is out of memory: tried to allocate {}. It has {} in all, of which this "
                 "process has reserved {} and is using {}",
                 device_, mebibytes(static_cast<int64_t>(bytes)),
                 mebibytes(properties_.total_memory), mebibytes(stats.reserved_bytes),
                 mebibytes(stats.allocated_bytes));
  return address;
}

Allocation PluginBackend::allocate(size_t bytes) {
  const Lock lock = locked();
  if (bytes == 0) return {};
  return {as_buffer(take(bytes, current_stream(), Owner::Program)), bytes};
}

void PluginBackend::deallocate(const Allocation& allocation) noexcept {
  if (allocation.buffer == nullptr || fork_guard_.has_forked()) return;
  try {
    const Lock lock(mutex_);
    blocks_.free(reinterpret_cast<Address>(allocation.buffer));
  } catch (const std::exception&) {
    // The device has failed, which the next op will report. The block is never used again.
  }
}

std::shared_ptr<const Held> PluginBackend::hold(size_t bytes, int stream) {
  return {new Held{take(bytes, stream, Owner::Plait), bytes}, [this](const Held* held) {
            deallocate({as_buffer(held->address)});
            delete held;
          }};
}

std::shared_ptr<const Held> PluginBackend::constant(const void* data, size_t bytes, int stream) {
  std::string key(static_cast<const char*>(data), bytes);
  key += static_cast<char>(stream);
  if (const auto found = constants_.find(key); found != constants_.end()) return found->second;
  PLAIT_CHECK(arena_ == nullptr, "capture: a kernel asks for other constants than before");
  if (constant_bytes_ > kMostConstantBytes) drop_unused_constants();
  std::shared_ptr<const Held> held = hold(bytes, stream);
  if (const auto done = queue_upload(held->address, data, bytes, Blocking::Yes)) done->wait();
  constant_bytes_ += bytes + kScratchAlignment;
  return constants_.emplace(std::move(key), std::move(held)).first->second;
}

void PluginBackend::drop_unused_constants() {
  std::erase_if(constants_, [](const auto& entry) { return entry.second.use_count() == 1; });
  constant_bytes_ = 0;
}

void PluginBackend::note_use(Address address, int stream) {
  if (streams_.size() > 1) blocks_.note_use(address, stream);
}

std::shared_ptr<void> PluginBackend::allocate_pinned(size_t bytes) {
  const Lock lock = locked();
  return std::shared_ptr<std::byte>(pinned_.allocate(bytes), [this](std::byte* block) {
    if (fork_guard_.has_forked()) return;
    const Lock freeing(mutex_);
    pinned_.free(block);
  });
}

bool PluginBackend::is_pinned(const void* address) const {
  if (fork_guard_.has_forked()) return false;
  const Lock lock(mutex_);
  return pinned_.contains(address);
}

std::unique_ptr<plugin::Event> PluginBackend::end_copy(const void* host, int stream,
                                                       Blocking blocking) {
  std::unique_ptr<plugin::Event> done = streams_[stream]->mark(false);
  if (blocking == Blocking::Yes || !pinned_.contains(host)) return done;
  pinned_.note_copy(host, stream, std::move(done));
  return nullptr;
}

std::unique_ptr<plugin::Event> PluginBackend::queue_upload(Address destination, const void* source,
                                                           size_t bytes, Blocking blocking) {
  if (bytes == 0) return nullptr;
  const int stream = current_stream();
  note_use(destination, stream);
  // An earlier copy may still be on its way into pinned memory, so only the stream may read that.
  if (bytes > kLargestSmallUpload || pinned_.contains(source)) {
    streams_[stream]->upload(destination, source, bytes);
    return end_copy(source, stream, blocking);
  }
  Outbox& outbox = outboxes_[stream];
  if (outbox.block != nullptr && outbox.used + bytes > kOutboxBytes) {
    end_copy(outbox.block, stream, Blocking::No);
    pinned_.free(std::exchange(outbox.block, nullptr));
  }
  if (outbox.block == nullptr) outbox = {pinned_.allocate(kOutboxBytes)};
  std::byte* copy = outbox.block + outbox.used;
  outbox.used += (bytes + 63) / 64 * 64;
  streams_[stream]->upload(destination, std::memcpy(copy, source, bytes), bytes);
  return nullptr;
}

void PluginBackend::upload(const void* source, const TensorView& destination, Blocking blocking) {
  note_host_use();
  Lock lock = locked();
  const auto done = queue_upload(address_of(destination), source, bytes_of(destination), blocking);
  lock.unlock();
  if (done) done->wait();
}

void PluginBackend::download(const TensorView& source, void* destination, Blocking blocking) {
  note_host_use();
  if (source.numel() == 0) return;
  Lock lock = locked();
  const int stream = current_stream();
  if (!pinned_.contains(destination)) {
    // A driver may wait within such a copy, which would keep other threads from the device.
    const auto earlier = streams_[stream]->mark(false);
    lock.unlock();
    earlier->wait();
    lock.lock();
  }
  note_use(address_of(source), stream);
  streams_[stream]->download(destination, address_of(source), bytes_of(source));
  const auto done = end_copy(destination, stream, blocking);
  lock.unlock();
  if (done) done->wait();
}

void PluginBackend::queue(FunctionRef<void(plugin::Stream&, Call&)> work) {
  Lock lock = locked();
  const int id = current_stream();
  {
    Call call(*this, id);
    work(*streams_[id], call);
  }
  if (arena_ != nullptr) return;
  // Otherwise a profile would show only how long it takes to queue each op.
  if (profiler::current_run != 0) streams_[id]->mark(false)->wait();
  const std::vector<std::string> warnings = std::exchange(warnings_, {});
  lock.unlock();
  for (const std::string& warning : warnings) host().warn(warning);
}

void PluginBackend::run(const ProgramCall& call) {
  with_plain_loop(call, [&](const plugin::Loop& loop) {
    queue([&](plugin::Stream& stream, Call& services) {
      services.note_uses(loop);
      run_as_signed(loop, stream, services);
    });
  });
}

void PluginBackend::run_all(std::span<const ProgramCall> calls) {
  std::vector<plugin::Loop> loops;
  for (const ProgramCall& call : calls) {
    with_plain_loop(call, [&](const plugin::Loop& loop) { loops.push_back(loop); });
  }
  queue([&](plugin::Stream& stream, Call& services) {
    for (const plugin::Loop& loop : loops) services.note_uses(loop);
    stream.run_all(loops, services);
  });
}

Coverage PluginBackend::coverage(const KernelType& type, DType dtype) const {
  std::atomic<uint8_t>& answer = kernels_[static_cast<size_t>(type.id)][static_cast<size_t>(dtype)];
  if (answer == 0) {
    const Lock lock = locked();
    const bool is_offered = !is_wide_unsigned(dtype) || type.traits.moves_elements;
    answer = is_offered && accelerator_->has_kernel(type.name, signed_twin(dtype)) ? 2 : 1;
  }
  return answer == 2 ? Coverage::All : Coverage::None;
}

void PluginBackend::run_kernel(const KernelUse& use, ViewSpan inputs, ViewSpan outputs) {
  if (coverage(*use.type, outputs[0].dtype) == Coverage::None ||
      !can_run_as_signed(use, inputs, outputs[0].dtype)) {
    return run_on_host(*this, use, inputs, outputs);
  }
  queue([&](plugin::Stream& stream, Call& services) {
    SmallVector<plugin::Array, 8> arrays;
    for (const ViewSpan views : {inputs, outputs}) {
      for (const TensorView& view : views) {
        arrays.push_back(
            {view.defined, address_of(view), signed_twin(view.dtype), view.shape, view.strides});
        services.note_use(address_of(view));
      }
    }
    const std::span<const plugin::Array> all = arrays;
    const KernelAttributes described(use);
    stream.run_kernel({use.name, described, all.first(inputs.size()), all.last(outputs.size()),
                       accelerator_settings(), SoundIndices::are_promised(),
                       reinterpret_cast<Address>(use.random_stream)},
                      services);
  });
}

int PluginBackend::current_stream() const {
  for (const auto& [backend, id] : chosen_streams) {
    if (backend == this) return id;
  }
  return 0;
}

void PluginBackend::set_current_stream(int id) const {
  std::erase_if(chosen_streams, [&](const auto& chosen) { return chosen.first == this; });
  if (id != 0) chosen_streams.emplace_back(this, id);
}

int PluginBackend::next_stream() {
  const Lock lock = locked();
  const int id = last_stream_ % kFurtherStreams + 1;
  if (id == std::ssize(streams_)) streams_.push_back(accelerator_->make_stream());
  return last_stream_ = id;
}

void PluginBackend::synchronize() {
  std::vector<std::unique_ptr<plugin::Event>> ends;
  Lock lock = locked();
  for (const auto& stream : streams_) ends.push_back(stream->mark(false));
  lock.unlock();
  std::ranges::for_each(ends, &plugin::Event::wait);
  // Under the lock, as it would spoil another thread's capture.
  with_accelerator(std::mem_fn(&plugin::Accelerator::wait_for_other_libraries));
}

std::unique_ptr<Repeater> PluginBackend::make_repeater(std::span<const Repeater::Step> steps) {
  return properties_.captures ? make_capturing_repeater(*this, steps) : nullptr;
}

Needs PluginBackend::observe(FunctionRef<void()> work) {
  Needs needs;
  const std::unique_ptr<Needs, void (*)(Needs*)> watch(
      observed = &needs, [](Needs* /*needs*/) { observed = nullptr; });
  work();
  return needs;
}

Capture PluginBackend::capture(const Needs& needs, FunctionRef<void()> work) {
  const Lock lock = locked();
  const int stream = current_stream();
  Capture made{arenas_[stream].lock(), nullptr};
  if (!made.scratch || made.scratch->bytes < needs.scratch_bytes) {
    arenas_[stream] = made.scratch = hold(needs.scratch_bytes, stream);
  }
  arena_ = made.scratch.get();
  const std::unique_ptr<const Held*, void (*)(const Held**)> capturing(
      &arena_, [](const Held** arena) { *arena = nullptr; });
  made.recording = streams_[stream]->capture([&] { work(); });
  return made;
}

void PluginBackend::replay(const Capture& capture, std::span<const Address> addresses) {
  const Lock lock = locked();
  const int stream = current_stream();
  for (const Address address : addresses) note_use(address, stream);
  capture.recording->replay();
}

MemoryStats PluginBackend::memory_stats() const {
  const Lock lock = locked();
  return blocks_.stats();
}

void PluginBackend::reset_peak_memory_stats() {
  const Lock lock = locked();
  blocks_.reset_peak();
}

void PluginBackend::empty_cache() {
  const Lock lock = locked();
  drop_unused_constants();
  blocks_.empty_cache();
  pinned_.empty_cache();
}

void PluginBackend::set_cache_limit(int64_t bytes) {
  const Lock lock = locked();
  blocks_.set_cache_limit(bytes);
}

void PluginBackend::set_reserve_limit(int64_t bytes) {
  const Lock lock = locked();
  blocks_.set_reserve_limit(bytes);
}

}  // namespace plait::devices
