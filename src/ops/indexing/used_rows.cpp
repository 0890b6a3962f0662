#include "ops/indexing/used_rows.h"

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/interceptor.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/search.h"

namespace plait {
namespace {

/// Guards the spare gradients of all weights.
std::mutex spares_mutex;

struct NotedMatrix {
  /// Only this handle owns its storage. The gradient and its views share a `Loan` of that.
  Tensor matrix;
  Tensor rows{};
  /// The storage's count of writes when `rows` was noted.
  std::optional<uint64_t> writes{};

  bool holds() const { return writes && writes == matrix.impl().storage->writes(); }
};

}  // namespace

class SpareGradients {
 public:
  void put(NotedMatrix spare) {
    const std::lock_guard lock(spares_mutex);
    if (spares_.size() < kMost) spares_.push_back(std::move(spare));
  }
  std::optional<NotedMatrix> take() {
    const std::lock_guard lock(spares_mutex);
    if (spares_.empty()) return {};
    NotedMatrix spare = std::move(spares_.back());
    spares_.pop_back();
    return spare;
  }

 private:
  /// One for a sum, and one for the look-up that is added to it.
  static constexpr size_t kMost = 2;

  std::vector<NotedMatrix> spares_;
};

namespace {

/// The deleter of a gradient's storage, which is also where its note is found.
struct Loan {
  NotedMatrix noted;
  std::weak_ptr<SpareGradients> spares;

  void operator()(Storage* storage) {
    NotedMatrix returned = std::move(noted);
    // On a device only the allocator knows when other streams are done with the memory.
    if (!returned.holds() || !storage->device().is_cpu()) return;
    if (const std::shared_ptr<SpareGradients> home = spares.lock()) home->put(std::move(returned));
  }
};

NotedMatrix* note_of(const Tensor& gradient) {
  Loan* loan = std::get_deleter<Loan>(gradient.impl().storage);
  return loan != nullptr ? &loan->noted : nullptr;
}

}  // namespace

std::weak_ptr<SpareGradients> spare_gradients_of(const Tensor& weight) {
  const std::lock_guard lock(spares_mutex);
  std::shared_ptr<void>& spares = weight.impl().storage->spare_gradients;
  if (!spares) spares = std::make_shared<SpareGradients>();
  return std::static_pointer_cast<SpareGradients>(spares);
}

bool can_note_rows(const Tensor& values) {
  Storage& storage = *values.impl().storage;
  return !is_grad_enabled() && active_tracer() == nullptr && top_pushed() == nullptr &&
         !values.device().is_meta() && !storage.is_stand_in() && storage.annexes().empty();
}

Tensor blank_gradient(const std::weak_ptr<SpareGradients>& spares, const Dims& shape,
                      const TensorOptions& options) {
  const std::shared_ptr<SpareGradients> home = spares.lock();
  const std::optional<NotedMatrix> spare = home ? home->take() : std::nullopt;
  const bool fits = spare && spare->matrix.shape() == shape &&
                    spare->matrix.dtype() == options.dtype &&
                    spare->matrix.device() == options.device;
  const Tensor matrix =
      fits ? index_fill_(spare->matrix, 0, spare->rows, 0) : zeros(shape, options);
  const TensorImpl& own = matrix.impl();
  std::shared_ptr<Storage> loan(own.storage.get(), Loan{{matrix}, spares});
  return Tensor(std::make_shared<TensorImpl>(std::move(loan), own.layout, own.dtype));
}

void note_rows(const Tensor& gradient, Tensor rows) {
  NotedMatrix& note = *note_of(gradient);
  note.rows = std::move(rows);
  note.writes = gradient.impl().storage->writes();
}

Tensor used_rows(const Tensor& gradient) {
  const NotedMatrix* note = note_of(gradient);
  if (note == nullptr || !note->holds() || !can_note_rows(gradient)) return {};
  const bool is_whole = gradient.shape() == note->matrix.shape() && gradient.is_contiguous() &&
                        gradient.storage_offset() == 0 && gradient.dtype() == note->matrix.dtype();
  return is_whole ? note->rows : Tensor();
}

bool add_used_rows(const Tensor& total, const Tensor& other) {
  const Tensor rows = used_rows(total);
  if (!rows.defined()) return false;
  const Tensor other_rows = used_rows(other);
  if (!other_rows.defined()) return false;
  const Eagerly as_the_note_is_of_now;
  index_add_(total, 0, other_rows, index_select(other, 0, other_rows));
  note_rows(total, unique(cat({rows, other_rows})).values);
  return true;
}

bool clear_used_rows(const Tensor& gradient) {
  const NoGrad no_grad;
  const Tensor rows = used_rows(gradient);
  if (!rows.defined()) return false;
  const Eagerly as_the_note_is_of_now;
  index_fill_(gradient, 0, rows, 0);
  note_rows(gradient, rows.narrow(0, 0, 0));
  return true;
}

}  // namespace plait
