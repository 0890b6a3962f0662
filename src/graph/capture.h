#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "graph/trace.h"

namespace plait::graph {

/// Makes a Trace of one call. The function is called between the constructor and `finish`.
class Capture {
 public:
  Capture(Recorder::Mode mode, TensorSpan arguments, Recorder::Complaint complaint,
          std::shared_ptr<Workspace> workspace);

  Recorder& recorder() { return recorder_; }

  /// Takes what the function returned, and gives what its caller is to get instead, which is just
  /// what a later run would give.
  std::vector<Tensor> finish(const std::vector<Tensor>& returned);
  /// Null if the function could not be traced.
  const std::shared_ptr<Trace>& trace() const { return trace_; }

  /// The tensors that the function made and has kept somewhere, which a later run would not do. Ask
  /// once nothing holds what it returned.
  std::vector<Tensor> escaped() const;

 private:
  size_t add_output(const Tensor& tensor);
  void add_effects();
  void add_backward();

  Recorder::Mode mode_;
  Modes modes_ = Modes::current();
  std::shared_ptr<Workspace> workspace_;
  Recorder recorder_;
  Script script_;
  /// The graph's results as the traced call made them.
  std::vector<Tensor> results_;
  std::unordered_map<const TensorImpl*, size_t> places_;
  std::shared_ptr<Trace> trace_;
};

/// Stands for `example` in a dry run. A meta tensor becomes one on `device`.
Tensor stand_in_for(const Tensor& example, Device device);

/// Throws if a dry run left state behind that its graph would start from anew in each run.
void check_no_new_state(Capture& capture);

}  // namespace plait::graph
