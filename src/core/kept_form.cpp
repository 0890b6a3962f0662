#include "core/kept_form.h"

namespace plait {
namespace {

thread_local KeptForm* lent = nullptr;

}  // namespace

KeptForm::Pointer KeptForm::get(const Pointer& recipe, FunctionRef<Pointer()> make) {
  if (lent == nullptr) return make();
  // Nobody waits here, so a fork cannot leave a child stuck.
  const std::unique_lock lock(lent->mutex_, std::try_to_lock);
  if (!lock) return make();
  if (lent->recipe_ != recipe) {
    lent->value_ = make();
    lent->recipe_ = recipe;
  }
  return lent->value_;
}

KeptForm::Loan::Loan(KeptForm* form) { lent = form; }

KeptForm::Loan::~Loan() { lent = nullptr; }

}  // namespace plait
