#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "backends/gpu/target.h"
#include "core/expression.h"
#include "core/program.h"

namespace plait::gpu {

/// A Program that lives as long as the process, for a function's static.
const Program& program_of(const Expr& formula);
const Program& program_of(std::initializer_list<Expr> formulas);

/// Whether `view` can be read in runs of `count` neighbours along `dim`; see the prelude.
bool lies_in_runs(const TensorView& view, int64_t dim, int64_t count);

/// What a `plugin::Kernel` says beside its operands and attributes.
struct Job {
  std::string_view name = "loop";
  plugin::Settings settings{};
  bool has_sound_indices = false;
  Address random_stream = 0;
};

/// What a kernel works with. Its scratch memory lasts until it ends.
class Context {
 public:
  struct Input : ProgramInput {
    Input(const TensorView& view) : ProgramInput{&view, {}} {}
    Input(Scalar value) : ProgramInput{nullptr, value} {}
    /// `value` stands in for a view that is left out.
    Input(const TensorView& view, Scalar value)
        : ProgramInput{view.defined ? &view : nullptr, value} {}
  };
  using Inputs = std::initializer_list<Input>;

  Context(Queue& queue, plugin::Services& services, const Job& job)
      : queue_(queue), services_(services), job_(job) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { services_.release_scratch(pieces_); }

  /// For a part of the work, whose memory the next part can have. This one allocates none
  /// meanwhile.
  Context nested() const { return {queue_, services_, job_}; }

  Queue& queue() const { return queue_; }
  plugin::Services& services() const { return services_; }
  const Job& job() const { return job_; }
  const plugin::Settings& settings() const { return job_.settings; }
  int lanes() const { return queue_.target().lanes(); }

  /// Contiguous.
  TensorView scratch(const Dims& shape, DType dtype);
  template <typename T>
  TensorView constant(const std::vector<T>& values) {
    return constant(values.data(), std::ssize(values), dtype_of<T>());
  }
  /// Waits for the device.
  std::vector<int64_t> read_integers(const TensorView& values);

  /// The view itself if it is left out, or is contiguous and of the dtype, and otherwise such a
  /// copy.
  TensorView dense(const TensorView& view, std::optional<DType> dtype = std::nullopt);
  /// Likewise, but `finish` copies from it to the view.
  TensorView dense_output(const TensorView& view, std::optional<DType> dtype = std::nullopt);
  /// Like those two, but the start is also aligned to 16 bytes.
  TensorView aligned(const TensorView& view, std::optional<DType> dtype = std::nullopt);
  TensorView aligned_output(const TensorView& view, std::optional<DType> dtype = std::nullopt);
  /// These copy in any case.
  TensorView staged(const TensorView& view, DType dtype);
  TensorView staged_output(const TensorView& view, DType dtype);
  void finish();

  void map(const Program& program, DType compute, Inputs inputs, const TensorView& output);
  /// Along the dimensions where `output` is smaller than `shape`.
  void reduce(const Program& program, Reducer reducer, DType compute, const Dims& shape,
              Inputs inputs, const TensorView& output);
  /// Sums each of the Program's outputs in that way, in one pass.
  void sum(const Program& program, DType compute, const Dims& shape, Inputs inputs,
           std::initializer_list<TensorView> outputs);
  void run(const ProgramCall& call);
  void copy(const TensorView& destination, const TensorView& source);
  void fill(const TensorView& destination, Scalar value);

 private:
  TensorView constant(const void* values, int64_t count, DType dtype);

  Queue& queue_;
  plugin::Services& services_;
  Job job_;
  size_t pieces_ = 0;
  /// Each is a destination and its source.
  std::vector<std::pair<TensorView, TensorView>> write_backs_;
};

}  // namespace plait::gpu
