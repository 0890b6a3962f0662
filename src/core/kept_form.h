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

  /// How a form follows from the weight's values.
  class Recipe {
   public:
    virtual ~Recipe() = default;
    virtual bool is_like(const Recipe& other) const = 0;
  };

  /// The result of `make`, now or for an earlier recipe that is like this one.
  static Pointer get(std::shared_ptr<const Recipe> recipe, FunctionRef<Pointer()> make);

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
  std::shared_ptr<const Recipe> recipe_;
  Pointer value_;
};

}  // namespace plait
