#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plait/serialize.h"
#include "plait/tensor.h"

namespace plait {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

namespace graph {
struct NamedTrace;
}

/// What a function does to tensors of given shapes and dtypes. It holds the function's weights, and
/// sees changes to their values. Copying a Graph copies the handle, and any thread may run it.
class Graph {
 public:
  /// For plait's own use.
  explicit Graph(std::shared_ptr<const graph::NamedTrace> impl) : impl_(std::move(impl)) {}

  /// Reads what `save` wrote, in C++ or in Python.
  static Graph load(const std::string& path);
  /// Writes the graph with its weights. A file already at `path` is replaced atomically.
  void save(const std::string& path) const;

  const std::vector<std::string>& input_names() const;
  const std::vector<std::string>& output_names() const;

  /// Takes all inputs in order. Returns all outputs, or else those that are named, and then
  /// computes only what they and the graph's writes need.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs,
                                 const std::vector<std::string>& outputs = {}) const;
  /// The same with inputs by name.
  std::vector<Tensor> run(const StateDict& inputs,
                          const std::vector<std::string>& outputs = {}) const;

  /// How many kernels a run launches.
  int64_t kernel_count() const;
  /// The memory that a run needs beside its inputs and results.
  int64_t planned_bytes() const;
  /// In Graphviz's language.
  std::string dot() const;
  /// A graph in which every structured op that has a decomposition is replaced by that.
  Graph decompose() const;

  /// For plait's own use.
  const graph::NamedTrace& impl() const { return *impl_; }

 private:
  std::shared_ptr<const graph::NamedTrace> impl_;
};

/// One line for each kernel.
std::string to_string(const Graph& graph);
std::ostream& operator<<(std::ostream& stream, const Graph& graph);

/// A dimension of an input whose size may change from run to run. It is `scale * n + shift`, where
/// n is the same for all dimensions of one name, and lies between `min` and `max`.
struct DynamicDim {
  /// The input's position.
  int64_t input = 0;
  int64_t dim = 0;
  std::string name{};
  int64_t min = 0;
  /// By default 2^20, or 64 times the example's n if that is more.
  std::optional<int64_t> max{};
  int64_t scale = 1;
  int64_t shift = 0;
};

struct TraceOptions {
  /// By default, "0", "1" and so on.
  std::vector<std::string> input_names{};
  std::vector<std::string> output_names{};
  /// Where the tensors lie that examples on the meta device stand for.
  Device device{};
  /// With any of these, the function is called for many sizes.
  std::vector<DynamicDim> dynamic{};
};

/// Calls `function` on tensors that are like `examples` but have no values. It computes nothing and
/// changes no tensor.
Graph trace(const TensorFunction& function, const std::vector<Tensor>& examples,
            const TraceOptions& options = {});

}  // namespace plait
