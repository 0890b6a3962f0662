#include "plait/compile.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <set>

#include "autograd/history.h"
#include "core/host.h"
#include "graph/capture.h"

namespace plait {

using graph::Trace;
using Tensors = std::vector<Tensor>;

class GraphCache::State {
 public:
  explicit State(const CompileOptions& options) : options_(options) {
    PLAIT_CHECK_AS(ValueError, options.cache_size > 0,
                   "compile: expected a positive cache_size, but got {}", options.cache_size);
  }

  Tensors call(const TensorFunction& function, const Tensors& arguments) {
    if (graph::must_run_eagerly()) return function(arguments);
    std::unique_lock lock(mutex_);
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (!entry->pattern.matches(arguments)) continue;
      const std::shared_ptr<Trace> trace = entry->trace;
      Trace::Binding binding =
          trace ? trace->bind(arguments, Trace::Match::Exactly) : Trace::Binding();
      if (binding.mismatch) continue;
      entries_.splice(entries_.begin(), entries_, entry);
      lock.unlock();
      return trace ? trace->run(std::move(binding)) : function(arguments);
    }
    lock.unlock();
    return record(function, arguments);
  }

 private:
  struct Entry {
    graph::CallPattern pattern;
    /// Null where the function runs eagerly.
    std::shared_ptr<Trace> trace{};
  };

  /// State that is made on the first call, or the first two, is not a reason to give up.
  static constexpr int kMostUnsettledCalls = 2;

  Tensors record(const TensorFunction& function, const Tensors& arguments) {
    Entry entry{graph::CallPattern(arguments)};
    // Handles of their own tell the arguments from the same tensors that the function holds.
    Tensors given = arguments;
    for (Tensor& tensor : given) {
      if (!tensor.requires_grad() && !tensor.grad().defined()) tensor = tensor.detach();
    }
    graph::Capture capture(
        graph::Recorder::Mode::Run, given, [&](const std::string& reason) { complain(reason); },
        workspace_);
    const Tensors results = capture.finish(function(given));
    entry.trace = capture.trace();
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].is_same(arguments[i]) || !given[i].requires_grad()) continue;
      // The function has made this argument a part of autograd, which needs the tensor itself.
      given[i].is_leaf() ? arguments[i].requires_grad_().set_grad(given[i].grad())
                         : set_origin_of_write(arguments[i], gradient_edge(given[i]));
    }

    const bool is_settled = !entry.trace || capture.escaped().empty();
    const std::lock_guard lock(mutex_);
    unsettled_calls_ = is_settled ? 0 : unsettled_calls_ + 1;
    if (!is_settled) {
      if (unsettled_calls_ <= kMostUnsettledCalls) return results;
      complain("keeps a new tensor in each call");
      entry.trace = nullptr;
    }
    entries_.push_front(std::move(entry));
    if (std::ssize(entries_) > options_.cache_size) entries_.pop_back();
    return results;
  }

  void complain(const std::string& reason) {
    PLAIT_CHECK(!options_.fullgraph, "compile: fullgraph is set, but the function {}", reason);
    const std::lock_guard lock(mutex_);
    if (reasons_.insert(reason).second) {
      host().warn(fmt::format("compile: the function runs eagerly, because it {}", reason));
    }
  }

  const CompileOptions options_;
  const std::shared_ptr<graph::Workspace> workspace_ = std::make_shared<graph::Workspace>();
  std::recursive_mutex mutex_;
  /// With the most recently used first.
  std::list<Entry> entries_;
  std::set<std::string> reasons_;
  int unsettled_calls_ = 0;
};

GraphCache::GraphCache(const CompileOptions& options) : state_(std::make_shared<State>(options)) {}

Tensors GraphCache::call(const TensorFunction& function, const Tensors& arguments) {
  return state_->call(function, arguments);
}

}  // namespace plait
