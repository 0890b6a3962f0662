#include "backends/cpu/kernels/products/kept_panels.h"

#include <atomic>
#include <memory>

namespace plait::cpu {
namespace {

/// It starts empty, and is filled by the first product that finds it kept. Nobody waits for that.
struct Panels {
  mutable std::atomic_flag is_claimed;
  mutable std::atomic<bool> is_filled = false;
  mutable Scratch memory;
};

}  // namespace

KeptForm::Pointer kept_panels(const Gemm& problem, const TileRoutines& routines) {
  bool is_new = false;
  const KeptForm::Pointer form = KeptForm::get(std::make_shared<Packing>(problem), [&] {
    is_new = true;
    return KeptForm::Pointer(std::make_shared<Panels>());
  });
  if (is_new) return nullptr;
  const Panels& panels = *static_cast<const Panels*>(form.get());
  if (!panels.is_claimed.test_and_set()) {
    panels.memory = routines.pack(problem.b, problem.k, problem.n);
    panels.is_filled = true;
  }
  return panels.is_filled ? KeptForm::Pointer(form, panels.memory.data()) : nullptr;
}

}  // namespace plait::cpu
