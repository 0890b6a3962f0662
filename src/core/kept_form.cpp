#include "core/kept_form.h"

#include <utility>

namespace plait {
namespace {

thread_local KeptForm* lent = nullptr;

}  // namespace

KeptForm::Pointer KeptForm::get(std::shared_ptr<const Recipe> recipe, FunctionRef<Pointer()> make) {
  if (lent == nullptr) return make();
  // Nobody waits here, so a fork cannot leave a child stuck.
  const std::unique_lock lock(lent->mutex_, std::try_to_lock);
  if (!lock) return make();
  if (!lent->recipe_ || !recipe->is_like(*lent->recipe_)) {
    lent->recipe_.reset();
    lent->value_.reset();
    lent->value_ = make();
    lent->recipe_ = std::move(recipe);
  }
  return lent->value_;
}

KeptForm::Loan::Loan(KeptForm* form) { lent = form; }

KeptForm::Loan::~Loan() { lent = nullptr; }

}  // namespace plait
