// A capture holds addresses, and a run's arguments and results lie wherever the allocator put them.
// So each stretch keeps captures for the last few sets of addresses, which soon recur in a training
// loop. Nothing is copied to fixed places, and no result is overwritten by the next run.

#include "devices/repeater.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "core/profiling.h"
#include "devices/plugin_backend.h"
#include "plait/accelerator.h"

namespace plait::devices {
namespace {

/// A replay costs about as much as this many launches.
constexpr size_t kShortestStretch = 3;
/// One buffer that moves then costs only this many.
constexpr size_t kLongestStretch = 128;
constexpr size_t kMostSightings = 8;

class CapturingRepeater final : public Repeater {
 public:
  CapturingRepeater(PluginBackend& backend, std::span<const Step> steps)
      : backend_(backend), steps_(steps.begin(), steps.end()) {}

  void run(std::span<const uintptr_t> addresses, FunctionRef<void(size_t)> run_step) override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || profiler::current_run != 0) {
      for (size_t step = 0; step < steps_.size(); ++step) run_step(step);
    } else if (stretches_.empty()) {
      survey(run_step);
    } else {
      for (Stretch& stretch : stretches_) {
        repeat(stretch, addresses, [&] {
          for (size_t step = stretch.first; step < stretch.end; ++step) run_step(step);
        });
      }
    }
  }

 private:
  struct Sighting {
    /// The buffers' addresses, and last the stream and the settings.
    std::vector<uintptr_t> key;
    Needs needs;
    Capture capture{};
  };
  struct Stretch {
    size_t first;
    size_t end;
    bool is_repeatable;
    std::vector<int32_t> buffers{};
    /// The latest first.
    std::list<Sighting> sightings{};
  };

  /// Runs the steps, and finds the stretches from what they do.
  void survey(FunctionRef<void(size_t)> run_step) {
    std::vector<Stretch> found;
    for (size_t step = 0; step < steps_.size(); ++step) {
      const bool is_repeatable =
          !PluginBackend::observe([&] { run_step(step); }).host && steps_[step].is_repeatable;
      if (found.empty() || found.back().is_repeatable != is_repeatable ||
          step - found.back().first == kLongestStretch) {
        found.push_back({step, step, is_repeatable});
      }
      ++found.back().end;
      std::ranges::copy(steps_[step].buffers, std::back_inserter(found.back().buffers));
    }
    for (Stretch& stretch : found) {
      if (stretch.end - stretch.first < kShortestStretch) stretch.is_repeatable = false;
      std::ranges::sort(stretch.buffers);
      stretch.buffers.erase(std::unique(stretch.buffers.begin(), stretch.buffers.end()),
                            stretch.buffers.end());
    }
    stretches_ = std::move(found);
  }

  void repeat(Stretch& stretch, std::span<const uintptr_t> addresses, FunctionRef<void()> work) {
    if (!stretch.is_repeatable) return work();
    std::vector<uintptr_t> key;
    key.reserve(stretch.buffers.size() + 4);
    for (const int32_t buffer : stretch.buffers) key.push_back(addresses[buffer]);
    const auto [products, convolutions, library] = accelerator_settings();
    key.push_back(backend_.current_stream());
    for (const bool setting : {products, convolutions, library}) key.push_back(setting ? 1 : 0);

    std::list<Sighting>& sightings = stretch.sightings;
    const auto known = std::ranges::find(sightings, key, &Sighting::key);
    if (known == sightings.end()) {
      sightings.push_front({std::move(key), PluginBackend::observe(work)});
      if (sightings.size() > kMostSightings) sightings.pop_back();
      return;
    }
    sightings.splice(sightings.begin(), sightings, known);
    if (!known->capture.recording) {
      try {
        known->capture = backend_.capture(known->needs, work);
      } catch (const Error&) {
        // Another library can spoil a capture. If the work itself is at fault, it fails again
        // below.
      }
    }
    if (known->capture.recording) {
      return backend_.replay(known->capture, std::span(key).first(stretch.buffers.size()));
    }
    stretch.is_repeatable = false;
    work();
  }

  PluginBackend& backend_;
  std::vector<Step> steps_;
  std::mutex mutex_;
  std::vector<Stretch> stretches_;
};

}  // namespace

std::unique_ptr<Repeater> make_capturing_repeater(PluginBackend& backend,
                                                  std::span<const Repeater::Step> steps) {
  return std::make_unique<CapturingRepeater>(backend, steps);
}

}  // namespace plait::devices
