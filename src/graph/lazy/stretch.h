#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/interceptor.h"
#include "graph/lazy/key.h"
#include "graph/lazy/known_indices.h"
#include "graph/lazy/plan.h"
#include "plait/lazy.h"

namespace plait::graph {

/// The ops that one thread has deferred since its last ones ran.
class Stretch {
 public:
  bool empty() const { return record_.steps == 0; }
  /// It waits for the checks that a device has under way.
  bool may_fail();
  bool has_made(const Tensor& tensor);
  /// Whether it has to run before anyone else has this access to the storage.
  bool precedes(Storage& storage, Access access);
  /// Whether it has grown so that it should run before this op is added.
  bool is_due(const OpCall& call) const;
  /// Whether it uses the tensor's storage as another dtype, so that the tensor cannot join it.
  bool has_other_dtype(const Tensor& tensor);

  /// Notes an op that has a Program or a structured kernel, or only allocates. `inputs` stand for
  /// the call's. Returns the results, which have no memory yet.
  TensorList add(OpCall& call, TensorSpan inputs, bool may_fail);
  /// Takes back the last op if it only allocated this storage, and gives that its memory. Whoever
  /// fills a new tensor from the host thus ends no stretch.
  bool allocate_now(Storage& storage);
  void stop_fuse(Storage& storage);

  /// Runs the ops and starts anew. It returns any error, with the place in the program that the op
  /// came from. `released` gets the slots, whose storages may run any code when they are freed.
  std::exception_ptr run(std::vector<Slot>& released);

 private:
  /// Where the program called an op that may fail.
  struct Place {
    int32_t step;
    std::string_view op;
    std::string line;
    /// Where its words start.
    size_t header;
    EarlyChecks::Range checks;
  };

  /// Null if the stretch does not use it.
  Slot* find(Storage& storage);
  Slot& add_slot(Storage& storage, Slot slot);
  Slot& slot_for(const Tensor& tensor);
  void add_ref(const Slot& slot, const Layout& layout);
  void add_input(const Tensor& tensor);
  void add_operands(const ProgramUse& use, TensorSpan inputs);
  void describe_kernel(const OpCall& call, const KernelUse& use, Header& header);
  void note_held_bytes(size_t bytes);
  /// Marks the ops whose indices a device has found sound as ones that cannot fail.
  void finish_checks();
  /// Adds what is known only now to the key: which results are alive, and which inputs packed.
  void seal();
  std::exception_ptr with_place(const Failure& failure) const;

  Record record_;
  Lazy::Mode mode_;
  int64_t elements_ = 0;
  std::vector<Place> places_;
  EarlyChecks early_checks_;
  /// Where the last op's words start, if it only allocates.
  std::optional<size_t> last_allocation_;
  std::string_view first_name_;
  Dims first_shape_;
  /// Of the storages from before: the bytes that were added since the last count of those that only
  /// the stretch keeps alive, and that count.
  size_t uncounted_bytes_ = 0;
  size_t dead_bytes_ = 0;
};

}  // namespace plait::graph
