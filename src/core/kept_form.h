#pragma once

#include <memory>
#include <mutex>

#include "core/function_ref.h"

namespace plait {

/// What a kernel has made of its weight, such as a packed copy. Whoever knows that a weight is as
/// it was lends the kernel the same KeptForm as before.
class KeptForm {
 public:
  using Pointer = std::shared_ptr<const void>;

  /// The result of `make`, now or earlier. It must follow from the weight's values and `recipe`.
  static Pointer get(const Pointer& recipe, FunctionRef<Pointer()> make);

  /// Lends one, or none, to the kernels that this thread runs until the end of the scope.
  class Loan {
   public:
    explicit Loan(KeptForm* form);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();
  };

 private:
  std::mutex mutex_;
  Pointer recipe_;
  Pointer value_;
};

}  // namespace plait
