#pragma once

// In inference a weight is the same from run to run, so what a kernel makes of it can be kept. That
// lies with the weight's storage, where the graphs for all shapes find it, and is freed with it.

#include <memory>
#include <vector>

#include "core/kept_form.h"
#include "core/storage.h"
#include "graph/running.h"

namespace plait::graph {

/// A kernel's input that the graph does not write, and of which the kernel may keep a form.
struct Weight {
  size_t node;
  Ref ref;
  KernelId kernel;
};

std::vector<Weight> find_weights(const Runnable& graph);

/// `part` is where the weight's buffer lies in `storage`. A weight gets a form from the second time
/// that it is asked for unchanged, so that training keeps nothing.
std::shared_ptr<KeptForm> form_for(const Weight& weight, Storage& storage, const Layout& part);

void drop_kept_forms();

}  // namespace plait::graph
