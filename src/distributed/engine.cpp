#include "distributed/engine.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <utility>

#include "core/check.h"
#include "core/host.h"
#include "core/job.h"
#include "distributed/mpi/loading.h"
#include "distributed/relay.h"
#include "distributed/sockets/meeting.h"
#include "distributed/sockets/socket_transport.h"

namespace plait::distributed {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// How long a rank waits before it reports that, and then between reports.
constexpr std::chrono::seconds kReportPeriod(1);

std::atomic<Engine*> mpi_engine = nullptr;

/// Paces a loop that waits, and lets Ctrl-C end it.
class Patience {
 public:
  Seconds elapsed() const { return Clock::now() - start_; }

  void pause() {
    // Sleeping adds some 100 microseconds, which only a long wait can afford.
    elapsed() < 20ms ? std::this_thread::yield() : std::this_thread::sleep_for(50us);
    check_interrupt();
  }

  void check_interrupt() {
    if (elapsed() < next_check_) return;
    next_check_ += 50ms;
    host().check_interrupt_unlocked();
  }

 private:
  Clock::time_point start_ = Clock::now();
  Seconds next_check_ = 50ms;
};

}  // namespace

Engine& Engine::of(const std::shared_ptr<GroupState>& world) {
  const auto over_mpi = [&] {
    static auto* const engine = new Engine(world, nullptr);
    return engine;
  };
  Engine* const& over_sockets = world->world.lock()->over_sockets;
  if (over_sockets == nullptr && place_in_job().launcher == Launcher::Plait) {
    meet(world, Meeting::from_environment(world->rank, world->size()));
  }
  Engine& engine = over_sockets != nullptr ? *over_sockets : *over_mpi();
  PLAIT_CHECK(getpid() == engine.process_,
              "distributed: expected a rank's own process, but got a child of it, such as a "
              "loader's worker");
  if (engine.is_open_) return engine;
  host().run_unlocked([&] {
    for (Patience patience; engine.opened_.wait_for(1ms) != std::future_status::ready;
         patience.pause()) {
      PLAIT_CHECK(patience.elapsed() < world->timeout,
                  "distributed: some ranks have not called init_process_group after {:g} s",
                  world->timeout.count());
    }
  });
  engine.opened_.get();
  return engine;
}

void Engine::meet(const std::shared_ptr<GroupState>& world, const Meeting& meeting) {
  Connections connections;
  host().run_unlocked([&] { connections = connect_ranks(meeting, world->timeout); });
  auto* engine = new Engine(
      world, std::make_unique<SocketTransport>(meeting.rank, std::move(connections.sockets)));
  engine->opened_.get();
  world->world.lock()->over_sockets = engine;
  share_cores(connections.local_size);
}

Engine::Engine(const std::shared_ptr<GroupState>& world, std::unique_ptr<SocketTransport> sockets)
    : process_(getpid()), sockets_(sockets.get()) {
  if (sockets_ == nullptr) {
    mpi_engine = this;
  } else {
    transport_ = std::make_unique<Relay>(std::move(sockets));
  }
  std::packaged_task<void()> opening([this, world] { open(world); });
  opened_ = opening.get_future();
  thread_ = std::thread([this, task = std::move(opening)]() mutable {
    task();
    if (is_open_) poll_until_closed();
  });
}

void Engine::open(const std::shared_ptr<GroupState>& world) {
  if (!transport_) {
    transport_ = std::make_unique<Relay>(open_mpi([] { mpi_engine.load()->leave(0); }));
  }
  PLAIT_CHECK(transport_->size() == world->size() && transport_->rank() == world->rank,
              "distributed: the launcher made this rank {} of {}, but for MPI it is rank {} of {}; "
              "name the launcher's own library in PLAIT_MPI_LIBRARY, or give srun its --mpi",
              world->rank, world->size(), transport_->rank(), transport_->size());
  inquiry_.emplace(mailbox_.emplace(*transport_, world->members), activity_, channels_,
                   world->size());
  add(world);
  // Unlike atexit, it tells the status.
  on_exit([](int status, void* self) { static_cast<Engine*>(self)->leave(status); }, this);
  is_open_ = true;
}

void Engine::add(const std::shared_ptr<GroupState>& group) {
  const std::lock_guard lock(mutex_);
  channels_.emplace(group->id, Channel{group, transport_->connect(group->members),
                                       transport_->connect(group->members)});
}

Seconds Engine::time_to_next_poll() const {
  const Seconds calm = Clock::now() - last_movement_;
  if (active_.empty()) return calm < 200ms ? 2ms : 20ms;
  const auto is_moving = [](const auto& request) { return !request->is_being_checked(); };
  if (activity_.waits_for != nullptr || std::ranges::none_of(active_, is_moving)) return 2ms;
  // Each poll interrupts the program for some 10 microseconds. MPI does not tell when it has moved
  // a part of a message, so the pace slackens only slowly.
  return std::clamp<Seconds>(calm / 64, 150us, 2ms);
}

void Engine::poll_until_closed() {
  for (Seconds pause = 2ms; is_open_;) {
    std::this_thread::sleep_for(pause);
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock() || !is_open_) continue;
    try {
      advance();
    } catch (const std::exception& error) {
      // No caller could catch it, and MPI cannot go on after an error.
      fmt::print(stderr, "plait: rank {}: {}\n", transport_->rank(), error.what());
      transport_->abort(1);
    }
    pause = time_to_next_poll();
  }
  transport_->close();
}

void Engine::advance() {
  // Another thread, or a signal's handler, may have left the job during a wait.
  if (!is_open_) return;
  bool has_moved = transport_->poll();
  mailbox_->advance();
  SmallVector<uint64_t, 4> checking;
  for (const std::shared_ptr<Request>& request : active_) {
    const uint64_t group = request->plan().group->id;
    const bool is_first = std::ranges::count(checking, group) == 0;
    has_moved = request->advance(is_first) || has_moved;
    if (is_first && request->is_being_checked()) checking.push_back(group);
  }
  if (has_moved) last_movement_ = Clock::now();
  inquiry_->serve();
  for (const std::shared_ptr<Request>& request : active_) {
    if (sockets_ != nullptr) refuse_if_deserted(*request);
    // Exits are collectives too, and go on until they pair with each other.
    if (!activity_.has_exited && request->error().empty()) {
      request->refuse(inquiry_->refusal(*request));
    }
  }
  std::erase_if(active_, [](const auto& request) { return request->is_done(); });
}

void Engine::refuse_if_deserted(Request& request) {
  const std::map<int, std::string>& gone = sockets_->departures();
  if (gone.empty() || !request.error().empty() || !request.awaits_any(gone)) return;
  // The rank that it waits for may have left because of another one.
  std::vector<int> ranks = {transport_->rank()};
  std::vector<std::string> fates = {"waits in " + request.signature()};
  for (const auto& [rank, fate] : gone) {
    ranks.push_back(rank);
    fates.push_back(fate);
  }
  const std::string reason =
      "a rank that is needed has left, so this would wait for ever" + list_sides(ranks, fates);
  request.refuse(fmt::format("{}: {}", request.plan().name, reason));
  // Other members may be waiting for this rank's part.
  if (request.plan().is_collective) inquiry_->close(request, reason);
}

void Engine::refuse_second_thread(const Request& request) const {
  PLAIT_CHECK(activity_.waits_for == nullptr || waiter_ == std::this_thread::get_id(),
              "{}: expected one thread of a rank to communicate at a time, but another waits in "
              "{}; start both from one thread, with async_op=True",
              request.plan().name, activity_.waits_for->signature());
}

void Engine::start(const std::shared_ptr<Request>& request) {
  const std::lock_guard lock(mutex_);
  PLAIT_CHECK(is_open_, "{}: {}", request->plan().name,
              sockets_ != nullptr ? "this rank has left the job" : "MPI has been finalized");
  refuse_second_thread(*request);
  if (const std::string refusal = inquiry_->refusal(*request); !refusal.empty()) {
    throw Error(refusal);
  }
  last_movement_ = Clock::now();
  if (!request->plan().is_collective) activity_.last_exchange = request->signature();
  active_.emplace_back(request)->start(*transport_, *mailbox_,
                                       channels_.at(request->plan().group->id));
  advance();
}

bool Engine::is_settled(const Request& request) {
  const std::lock_guard lock(mutex_);
  if (!request.is_done()) advance();
  return request.is_done() || !request.error().empty();
}

void Engine::wait(const Request& request, Seconds timeout) {
  // A rank that gives up this soon is not stuck: it may catch the error and do what others need.
  constexpr Seconds kShortTimeout = 10s;
  std::unique_lock lock(mutex_);
  refuse_second_thread(request);
  waiter_ = std::this_thread::get_id();
  const auto set_waiting = [this](const Request* awaited) {
    inquiry_->withdraw();
    ++activity_.waits;
    return std::exchange(activity_.waits_for, awaited);
  };
  // A signal's handler may communicate within a wait.
  const Request* outer = set_waiting(&request);
  lock.unlock();
  const std::shared_ptr<void> reset(nullptr, [&](void* /*none*/) {
    const std::lock_guard relocked(mutex_);
    set_waiting(outer);
  });
  Seconds next_report = timeout > kShortTimeout ? kReportPeriod : Seconds::max();
  const auto pause = [this](Patience& patience) {
    if (sockets_ == nullptr) return patience.pause();
    sockets_->await_traffic(std::unique_lock(mutex_));
    patience.check_interrupt();
  };
  for (Patience patience; !is_settled(request); pause(patience)) {
    if (patience.elapsed() > timeout) time_out(request, timeout);
    if (patience.elapsed() < next_report) continue;
    const std::lock_guard relocked(mutex_);
    inquiry_->report();
    next_report = patience.elapsed() + kReportPeriod;
  }
  const std::lock_guard relocked(mutex_);
  // A verdict closes the request's lane, which settles it.
  PLAIT_CHECK(inquiry_->verdict().empty(), "{}: the ranks do not match, and would wait for ever{}",
              request.plan().name, inquiry_->verdict());
  if (!request.error().empty()) throw Error(request.error());
  request.note_delivery();
}

void Engine::abandon(Request& request) {
  if (getpid() != process_) return;
  const std::lock_guard lock(mutex_);
  if (!is_open_ || !request.error().empty() || request.is_overtaken()) return;
  if (request.withdraw()) return;
  inquiry_->close(request, fmt::format("rank {} gave up waiting in {}", transport_->rank(),
                                       request.signature()));
}

void Engine::time_out(const Request& request, Seconds timeout) {
  std::unique_lock lock(mutex_);
  inquiry_->ask(request);
  for (Patience patience; !inquiry_->has_all_answers() && patience.elapsed() < 2s; advance()) {
    lock.unlock();
    patience.pause();
    lock.lock();
  }
  if (request.is_done() || !request.error().empty()) return;
  has_timed_out_ = true;
  fail("{}: rank {} has waited {:g} s in {}, for{}", request.plan().name, transport_->rank(),
       timeout.count(), request.signature(), inquiry_->absent(request));
}

void Engine::disconnect(const std::string& farewell) {
  // For sends and collectives that the program has not waited for, but other ranks do.
  constexpr Seconds kGrace = 5s;
  if (getpid() != process_) return;
  std::unique_lock lock(mutex_);
  if (!is_open_) return;
  const auto is_owed = [](const std::shared_ptr<Request>& request) {
    return request->error().empty() && request->plan().name != "recv";
  };
  for (const Clock::time_point start = Clock::now();
       !has_timed_out_ && std::ranges::any_of(active_, is_owed) && Clock::now() - start < kGrace;
       std::this_thread::sleep_for(100us)) {
    advance();
  }
  sockets_->leave(farewell);
  for (const std::shared_ptr<Request>& request : std::exchange(active_, {})) {
    if (!request->error().empty()) continue;
    request->refuse(fmt::format("{}: this rank has left the job", request->plan().name));
  }
  is_open_ = false;
  lock.unlock();
  thread_.join();
}

void Engine::leave(int status) {
  constexpr Seconds kGraceAfterTimeout = 5s;
  if (getpid() != process_ || !is_open_) return;
  std::fflush(nullptr);
  // A rank that waited here could be the child of one that waits for it to exit.
  if (sockets_ != nullptr) {
    return disconnect(status == 0 ? "has exited"
                                  : fmt::format("has exited with status {}", status));
  }
  std::unique_lock lock(mutex_);
  if (status != 0) {
    // Open MPI's own report can get lost as the job is torn down.
    fmt::print(stderr, "plait: rank {} exits with status {}\n", transport_->rank(), status);
    transport_->abort(status);
  }
  activity_.has_exited = true;
  // Exiting is a collective of each group, so that ranks which start another one learn of it.
  std::map<uint64_t, std::shared_ptr<Request>> exits;
  for (const auto& [id, channel] : channels_) exits[id] = nullptr;
  Clock::time_point next_report = Clock::now() + kReportPeriod;
  for (const Clock::time_point start = Clock::now(); !exits.empty();) {
    for (auto& [id, request] : exits) {
      if (request && request->error().empty()) continue;
      Channel& channel = channels_.at(id);
      request = std::make_shared<Request>(std::make_shared<Plan>(Plan{"exit", channel.group}),
                                          backend_of(Device()), "has exited");
      active_.emplace_back(request)->start(*transport_, *mailbox_, channel);
    }
    advance();
    std::erase_if(exits, [](const auto& entry) {
      return entry.second->is_done() && entry.second->error().empty();
    });
    if (!exits.empty() && Clock::now() > next_report) {
      inquiry_->report();
      next_report = Clock::now() + kReportPeriod;
    }
    if (has_timed_out_ && Clock::now() - start > kGraceAfterTimeout) {
      fmt::print(stderr, "plait: rank {} ends the job after a timeout\n", transport_->rank());
      transport_->abort(1);
    }
    std::this_thread::sleep_for(1ms);
  }
  is_open_ = false;
  lock.unlock();
  thread_.join();
}

}  // namespace plait::distributed
