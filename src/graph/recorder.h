#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "graph/ir.h"
#include "graph/overlaps.h"
#include "graph/sources.h"

namespace plait::graph {

/// A graph, and what to give it.
struct Recorded {
  Ir ir;
  /// For each input: the source that it is, whether it is written, and what it overlaps.
  std::vector<size_t> sources;
  std::vector<bool> is_written;
  std::vector<Overlap> overlaps;
};

/// A tensor with the shape and dtype of `layout` and no values.
Tensor placeholder(Layout layout, DType dtype, Device device);

/// Turns what this thread does into IR, from its construction until `stop`. Only ops on constants
/// run, and other results are placeholders.
class Recorder final : public Tracer {
 public:
  /// Throws the reason why the function cannot be traced.
  using Complaint = std::function<void(const std::string& reason)>;

  /// A source, and how the function found and left it.
  struct Root {
    Source source;
    Tensor handle;
    /// The handle's elements at first.
    Tensor first{};
    uint32_t revision = 0;
    BufferId buffer = kNone;
    bool writes_grad = false;
    /// To be put back.
    Tensor first_grad{};

    bool has_moved() const;
  };

  /// `draws` are random streams that ops may use without drawing them here.
  Recorder(TensorSpan arguments, Complaint complaint, std::vector<Draw> draws = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// It puts back the gradients, layouts and flags that the function changed.
  ~Recorder();

  void stop();
  /// Lets backward passes go through nodes that were there before.
  void allow_outer_nodes() { allows_outer_nodes_ = true; }
  /// The elements that `tensor` has now, to become a result.
  Ref result_for(const Tensor& tensor);
  /// Ends the recording. There is no graph if it has been interrupted.
  std::optional<Recorded> take(Refs results);

  const std::optional<std::string>& interruption() const { return interruption_; }
  const std::vector<Root>& roots() const { return roots_; }
  std::optional<size_t> root_index(const Tensor& tensor) const;
  const std::vector<Draw>& draws() const { return draws_; }
  bool depends_on_offsets() const { return depends_on_offsets_; }
  /// Whether a backward pass within the function has freed this node's saved tensors.
  bool has_released(const plait::Node& node) const;
  /// The tensors made during the recording that still live.
  std::vector<Tensor> survivors() const;
  /// Whether the function changed the tensor's storage after making it, and did not really do so.
  bool skipped_update_of(const Tensor& tensor) const;
  /// Whether all writes to the tensor's fresh memory were skipped, as for a complex result.
  bool is_unset(const Tensor& tensor) const;

  bool computes(const Op& op, TensorSpan inputs, const ResultSpecs& results) override;
  void record(const Op& op, TensorSpan inputs, TensorSpan outputs, bool in_place,
              FunctionRef<void()> launch) override;
  void touch(const Tensor& tensor) override;
  void alias(const Tensor& source, const Tensor& result) override;
  void borrow(const Tensor& tensor) override;
  void read_values(const Tensor& tensor, bool may_write) override;
  void depend_on_offsets() override { depends_on_offsets_ = true; }
  void stop_fuse(const Tensor& tensor) override;
  void read_grad(const Tensor& tensor) override;
  void write_grad(const Tensor& tensor) override;
  void run_backward(const plait::Node& node, bool retains_graph) override;
  RandomStream draw(const Generator& generator) override;
  Tensor live_numbers(int64_t count, std::function<bool(std::span<double>)> read) override;
  void interrupt(std::string_view reason) override;

 private:
  // Weak pointers keep an address from being reused while it is a key.

  /// A storage that was made during the recording.
  struct Made {
    std::weak_ptr<Storage> storage;
    BufferId buffer = kNone;
    /// Its values depend on no source and no random number, and are really there.
    bool is_constant = false;
    /// The program has its address, so each use must look at the values.
    bool is_exposed = false;
    /// A kernel has really written it, so it is more than fresh memory.
    bool was_set = false;
  };
  /// A tensor over the storage of a root.
  struct Alias {
    std::weak_ptr<TensorImpl> tensor;
    size_t root;
  };

  Made* find_made(const Tensor& tensor);
  size_t add_root(const Tensor& tensor, Source source);
  /// The root whose storage the tensor has, which is the tensor itself if it is unknown so far.
  size_t root_beneath(const Tensor& tensor);
  /// Null for a tensor that was made during the recording.
  Root* as_root(const Tensor& tensor);
  bool is_constant(const Op& op, TensorSpan inputs);

  Ref ref_for(const Tensor& tensor);
  Ref root_ref(const Tensor& tensor);
  Ref new_ref(const Tensor& tensor, bool constant);
  Ref destination_ref(const Tensor& tensor, bool gains_history);
  void take_snapshot(Made& made, const Tensor& tensor);
  void make_writable(Made& made);
  int32_t find_draw(const RandomStream& stream);
  void add_node(const Op& op, Refs inputs, Refs outputs);
  Loop loop_for(const ProgramUse& use, const Refs& inputs, Refs outputs);
  void share_buffers(Recorded& recorded);

  Complaint complaint_;
  Tracer* outer_;
  Eagerly constants_are_computed_;
  bool is_recording_ = true;
  bool has_failed_kernel_ = false;
  bool allows_outer_nodes_ = false;
  bool depends_on_offsets_ = false;
  std::optional<std::string> interruption_;

  Ir ir_;
  std::vector<Root> roots_;
  std::unordered_map<const TensorImpl*, size_t> root_indices_;
  std::unordered_map<const TensorImpl*, Alias> aliases_;
  std::unordered_map<const Storage*, Made> made_;
  std::unordered_map<const TensorImpl*, std::weak_ptr<TensorImpl>> born_;

  std::vector<Draw> draws_;
  /// By seed and counter.
  std::map<std::pair<uint64_t, uint64_t>, int32_t> draw_indices_;
  bool has_unused_draw_ = false;
  /// By sequence number: the nodes that made roots, and those that a backward pass has released.
  std::unordered_set<uint64_t> outer_nodes_;
  std::unordered_set<uint64_t> released_nodes_;
};

}  // namespace plait::graph
