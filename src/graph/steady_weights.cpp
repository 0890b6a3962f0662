#include "graph/steady_weights.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "ops/steady_casts.h"

namespace plait::graph {
namespace {

class Forms;

struct Registry {
  std::mutex mutex;
  std::unordered_set<Forms*> all;
};

Registry& registry() {
  // Never destroyed, since a weight may outlive static objects.
  static Registry& known = *new Registry;
  return known;
}

/// Those of one storage. The registry's mutex guards them.
class Forms {
 public:
  Forms() { registry().all.insert(this); }
  Forms(const Forms&) = delete;
  Forms& operator=(const Forms&) = delete;
  ~Forms() {
    const std::lock_guard lock(registry().mutex);
    registry().all.erase(this);
  }

  void clear() { entries_.clear(); }

  std::shared_ptr<KeptForm> find(const Weight& weight, const Layout& part, uint64_t writes) {
    // A storage may hold all the weights of a model, or be read through ever new views.
    constexpr size_t kMostEntries = 256;
    if (std::exchange(writes_, writes) != writes) clear();
    for (Entry& entry : entries_) {
      if (entry.kernel != weight.kernel || entry.part != part ||
          entry.layout != weight.ref.layout || entry.dtype != weight.ref.dtype) {
        continue;
      }
      if (!entry.form) entry.form = std::make_shared<KeptForm>();
      return entry.form;
    }
    if (entries_.size() == kMostEntries) clear();
    entries_.push_back({weight.kernel, weight.ref.dtype, part, weight.ref.layout});
    return nullptr;
  }

 private:
  struct Entry {
    KernelId kernel;
    DType dtype;
    Layout part;
    Layout layout;
    std::shared_ptr<KeptForm> form{};
  };

  uint64_t writes_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace

std::vector<Weight> find_weights(const Runnable& graph) {
  std::vector<Weight> weights;
  for (size_t i = 0; i < graph.ir.nodes.size(); ++i) {
    const Node& node = graph.ir.nodes[i];
    const std::optional<size_t> kept = node.traits().kept_input;
    if (!kept || !node.inputs[*kept].defined()) continue;
    const Ref& ref = node.inputs[*kept];
    const Buffer& buffer = graph.ir.buffers[ref.buffer];
    if (graph.writes[ref.buffer] == 0 && buffer.device.is_cpu() &&
        buffer.kind != Buffer::Kind::Temporary) {
      weights.push_back({i, ref, node.kernel->kernel_use().value().type->id});
    }
  }
  return weights;
}

std::shared_ptr<KeptForm> form_for(const Weight& weight, Storage& storage, const Layout& part) {
  const std::optional<uint64_t> writes = storage.writes();
  if (!writes) return nullptr;
  std::shared_ptr<void>& forms = kernel_forms_of(storage);
  const std::lock_guard lock(registry().mutex);
  if (!forms) forms = std::make_shared<Forms>();
  return static_cast<Forms*>(forms.get())->find(weight, part, *writes);
}

void drop_kept_forms() {
  const std::lock_guard lock(registry().mutex);
  for (Forms* forms : registry().all) forms->clear();
}

}  // namespace plait::graph
