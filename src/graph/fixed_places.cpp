#include "graph/fixed_places.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/copy.h"

namespace plait::graph {
namespace {

constexpr int kMostMisses = 4;
constexpr int64_t kBytesPerLaunch = int64_t{1} << 20;
constexpr int64_t kAlignment = 256;
/// A place keeps its address modulo this, by which libraries choose their kernels.
constexpr int64_t kKeptAlignment = 16;

/// Graphs share it, and the last of them frees it.
std::shared_ptr<Workspace> shared_workspace() {
  static std::mutex mutex;
  static auto& known = *new std::weak_ptr<Workspace>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Workspace> workspace = known.lock();
  if (!workspace) known = workspace = std::make_shared<Workspace>();
  return workspace;
}

/// Copies that a device launches together.
class Copies {
 public:
  void add(const Place& to, const Place& from, int64_t bytes) {
    const bool has_words = bytes % 4 == 0 && from.address() % 4 == 0;
    const DType dtype = has_words ? DType::Int32 : DType::UInt8;
    const auto view = [&](const Place& place) {
      return TensorView(static_cast<std::byte*>(place.memory) + place.byte, dtype,
                        Layout::contiguous(bytes / itemsize(dtype)));
    };
    Copy& copy = copies_.emplace_back(Copy{view(to), view(from), {}});
    copy.input.tensor = &copy.from;
    calls_.push_back(
        {identity_program(), DType::Int32, copy.to.shape, {&copy.input, 1}, {&copy.to, 1}});
  }
  void run(Device device) const { backend_of(device).run_all(calls_); }

 private:
  struct Copy {
    TensorView to;
    TensorView from;
    ProgramInput input;
  };

  std::deque<Copy> copies_;
  std::vector<ProgramCall> calls_;
};

}  // namespace

FixedPlaces::FixedPlaces(const Ir& ir, Device device)
    : device_(device),
      most_bytes_(kBytesPerLaunch * std::ssize(ir.nodes)),
      workspace_(shared_workspace()) {
  // What follows a failure goes on at the given places, where it would miss the temporaries that
  // moved.
  constexpr size_t kFewestNodes = 8;
  if (ir.nodes.size() < kFewestNodes || std::ranges::any_of(ir.nodes, &Node::has_effects)) return;
  const std::vector<int32_t> writes = count_writes(ir);
  const std::vector<bool> results = holds_result(ir);
  std::vector<bool> is_used(ir.buffers.size());
  for (const Node& node : ir.nodes)
    each_ref(node, [&](const Ref& ref) { is_used[ref.buffer] = true; });
  for (BufferId id = 0; id < std::ssize(ir.buffers); ++id) {
    const Buffer& buffer = ir.buffers[id];
    const bool is_input = buffer.kind == Buffer::Kind::Input && writes[id] == 0;
    const bool is_result = buffer.kind == Buffer::Kind::Temporary && results[id];
    if ((is_input || is_result) && is_used[id] && buffer.device == device && buffer.bytes > 0) {
      movables_.push_back({id, buffer.bytes, is_input});
    }
  }
}

std::vector<FixedPlaces::Movable> FixedPlaces::observe(std::span<const Place> given) {
  const std::lock_guard lock(mutex_);
  std::vector<uintptr_t> addresses;
  std::vector<Movable> moved;
  int64_t bytes = 0;
  for (Movable& movable : movables_) {
    const uintptr_t address = addresses.emplace_back(given[movable.id].address());
    const uintptr_t last = std::exchange(movable.last, address);
    movable.has_moved = movable.has_moved || (last != 0 && last != address);
    if (!movable.has_moved) continue;
    moved.push_back(movable);
    bytes += movable.bytes;
  }
  if (misses_ <= kMostMisses) {
    misses_ = std::ranges::count(recent_, addresses) == 0 ? misses_ + 1 : 0;
    recent_.push_back(std::move(addresses));
    if (std::ssize(recent_) > kMostMisses) recent_.pop_front();
  }
  return misses_ > kMostMisses && bytes <= most_bytes_ ? moved : std::vector<Movable>();
}

void FixedPlaces::run(std::span<const Place> given, FunctionRef<void(std::span<const Place>)> run) {
  const std::vector<Movable> moved = observe(given);
  if (moved.empty()) return run(given);
  const auto room_for = [](const Movable& movable) {
    return ceil_div(movable.bytes + kKeptAlignment, kAlignment) * kAlignment;
  };
  int64_t end = 0;
  for (const Movable& movable : moved) end += room_for(movable);
  const std::shared_ptr<Memory> block = workspace_->borrow(device_, end);
  std::vector<Place> places(given.begin(), given.end());
  Copies before;
  Copies after;
  // A result's memory may first serve temporaries, which move with it.
  std::unordered_map<uintptr_t, Place> results;
  for (const Movable& movable : moved) {
    const Place& own = given[movable.id];
    end -= room_for(movable);
    const Place fixed{block->data(), end + static_cast<int64_t>(own.address() % kKeptAlignment)};
    places[movable.id] = fixed;
    movable.is_input ? before.add(fixed, own, movable.bytes) : after.add(own, fixed, movable.bytes);
    if (!movable.is_input) results[own.address()] = fixed;
  }
  for (Place& place : places) {
    if (const auto host = results.find(place.address()); host != results.end())
      place = host->second;
  }
  before.run(device_);
  try {
    run(places);
  } catch (const Error&) {
    // The results from before the failure are still wanted.
    after.run(device_);
    throw;
  }
  after.run(device_);
}

}  // namespace plait::graph
