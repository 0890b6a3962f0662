#include "core/profiling.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "core/check.h"
#include "core/deferral.h"

namespace plait::profiler {
namespace {

using Clock = std::chrono::steady_clock;

struct Log {
  std::mutex mutex;
  uint64_t runs = 0;
  std::atomic<Clock::time_point> origin;
  std::vector<Event> events;
  std::vector<std::thread::id> threads;

  double now() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - origin.load()).count();
  }
};

Log& log() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static Log& shared = *[] {
    // A worker process would collect events that nobody reads.
    pthread_atfork([] { log().mutex.lock(); }, [] { log().mutex.unlock(); },
                   [] {
                     current_run = 0;
                     log().mutex.unlock();
                   });
    return new Log;
  }();
  return shared;
}

/// `events` are in the order in which they began.
void subtract_nested(std::vector<Event>& events, size_t threads) {
  std::vector<std::vector<Event*>> open(threads);
  for (Event& event : events) {
    std::vector<Event*>& around = open[event.thread];
    while (!around.empty() && around.back()->begin + around.back()->duration <= event.begin) {
      around.pop_back();
    }
    event.self_duration = event.duration;
    if (!around.empty()) around.back()->self_duration -= event.duration;
    around.push_back(&event);
  }
}

}  // namespace

std::atomic<uint64_t> current_run = 0;

void start() {
  run_pending();
  const std::lock_guard lock(log().mutex);
  PLAIT_CHECK(current_run == 0, "profiler: expected no other profile to be running");
  log().events.clear();
  log().threads.clear();
  log().origin = Clock::now();
  current_run = ++log().runs;
}

std::vector<Event> stop() {
  run_pending();
  const std::lock_guard lock(log().mutex);
  PLAIT_CHECK(current_run.exchange(0) != 0, "profiler: expected a profile to be running");
  std::vector<Event> events = std::exchange(log().events, {});
  std::ranges::sort(events, {},
                    [](const Event& event) { return std::pair(event.begin, -event.duration); });
  subtract_nested(events, log().threads.size());
  return events;
}

Section::Section(Event event) : event_(std::move(event)), run_(current_run) {
  if (run_ != 0) event_.begin = log().now();
}

Section::~Section() {
  if (run_ == 0) return;
  event_.duration = log().now() - event_.begin;
  const std::lock_guard lock(log().mutex);
  if (run_ != current_run) return;
  std::vector<std::thread::id>& threads = log().threads;
  auto own = std::ranges::find(threads, std::this_thread::get_id());
  if (own == threads.end()) own = threads.insert(own, std::this_thread::get_id());
  event_.thread = static_cast<int>(own - threads.begin());
  log().events.push_back(std::move(event_));
}

void Timed::begin(std::string_view name, std::string_view category, ViewSpan inputs) {
  Event event{std::string(name), std::string(category)};
  for (const TensorView& input : inputs) {
    if (input.defined) event.input_shapes.push_back(input.shape);
  }
  section_.emplace(std::move(event));
}

}  // namespace plait::profiler
