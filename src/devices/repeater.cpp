// A capture holds addresses, and a run's arguments and results lie wherever the allocator put them.
// So each stretch keeps captures for the last few sets of addresses, which soon recur in a training
// loop. Nothing is copied to fixed places, and no result is overwritten by the next run. A stretch
// whose addresses do not recur is cut up, so that one buffer that moves costs only its own piece.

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
constexpr size_t kShortestPiece = 32;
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
      for (auto stretch = stretches_.begin(); stretch != stretches_.end(); ++stretch) {
        if (stretch->misses > kMostSightings) cut(stretch);
        repeat(*stretch, addresses, [&] {
          for (size_t step = stretch->first; step < stretch->end; ++step) run_step(step);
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
    /// The runs since its addresses last recurred.
    size_t misses = 0;
  };

  Stretch stretch_of(size_t first, size_t end, bool is_repeatable) const {
    Stretch stretch{first, end, is_repeatable && end - first >= kShortestStretch};
    std::vector<int32_t>& buffers = stretch.buffers;
    for (size_t step = first; step < end; ++step) {
      std::ranges::copy(steps_[step].buffers, std::back_inserter(buffers));
    }
    std::ranges::sort(buffers);
    buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
    return stretch;
  }

  /// Runs the steps, and finds the stretches from what they do.
  void survey(FunctionRef<void(size_t)> run_step) {
    std::vector<bool> repeats;
    for (size_t step = 0; step < steps_.size(); ++step) {
      const bool uses_host = PluginBackend::observe([&] { run_step(step); }).host;
      repeats.push_back(!uses_host && steps_[step].is_repeatable);
    }
    for (size_t first = 0, end = 1; end <= repeats.size(); ++end) {
      if (end < repeats.size() && repeats[end] == repeats[first]) continue;
      stretches_.push_back(stretch_of(first, end, repeats[first]));
      first = end;
    }
  }

  void cut(std::list<Stretch>::iterator stretch) {
    const size_t first = stretch->first;
    const size_t end = stretch->end;
    if (end - first < 2 * kShortestPiece) return;
    const size_t middle = (first + end) / 2;
    stretches_.insert(std::next(stretch), stretch_of(middle, end, stretch->is_repeatable));
    *stretch = stretch_of(first, middle, stretch->is_repeatable);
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
    stretch.misses = known == sightings.end() ? stretch.misses + 1 : 0;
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
  std::list<Stretch> stretches_;
};

}  // namespace

std::unique_ptr<Repeater> make_capturing_repeater(PluginBackend& backend,
                                                  std::span<const Repeater::Step> steps) {
  return std::make_unique<CapturingRepeater>(backend, steps);
}

}  // namespace plait::devices
