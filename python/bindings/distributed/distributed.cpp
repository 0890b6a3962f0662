#include <nanobind/stl/chrono.h>
#include <nanobind/stl/function.h>

#include "binder.h"
#include "distributed/world.h"
#include "plait/distributed/collectives.h"
#include "plait/distributed/data_parallel.h"
#include "plait/distributed/dry_run.h"
#include "plait/distributed/neighbor_exchange.h"

namespace plait::python {
namespace {

using namespace distributed;
using Tensors = std::vector<Tensor>;

struct DryRunObject {
  std::unique_ptr<DryRun> scope;
};

void bind_groups(nb::module_& module) {
  nb::class_<Group>(module, "_Group")
      .def(nb::init<>())
      .def_static("named", &Group::named, "name"_a)
      .def("rank", &Group::rank)
      .def("size", &Group::size)
      .def("name", &Group::name)
      .def("ranks", &Group::ranks);
  module.def("_init_distributed", init, "timeout"_a.none());
  module.def("_new_group", new_group, "ranks"_a, "timeout"_a.none());
  module.def("_is_dry_run", [] { return Group().state()->is_dry; });
  nb::class_<DryRunObject>(module, "_DryRun")
      .def(
          "__init__",
          [](DryRunObject* self, int world_size, int rank) {
            new (self) DryRunObject{std::make_unique<DryRun>(world_size, rank)};
          },
          "world_size"_a, "rank"_a)
      .def("close", [](DryRunObject& self) { self.scope.reset(); });
  nb::class_<RankReport>(module, "_RankReport")
      .def_ro("peak_bytes", &RankReport::peak_bytes)
      .def_ro("sent_bytes", &RankReport::sent_bytes)
      .def_ro("collectives", &RankReport::collectives)
      .def_ro("messages", &RankReport::messages);
  module.def("_check_program", check_program, "program"_a, "world_size"_a);
}

void bind_collectives(nb::module_& module) {
  nb::enum_<ReduceOp>(module, "_ReduceOp", "How `all_reduce` and its kin combine values.")
      .value("SUM", ReduceOp::Sum)
      .value("AVG", ReduceOp::Average)
      .value("PRODUCT", ReduceOp::Product)
      .value("MIN", ReduceOp::Min)
      .value("MAX", ReduceOp::Max)
      .value("BAND", ReduceOp::BitAnd)
      .value("BOR", ReduceOp::BitOr)
      .value("BXOR", ReduceOp::BitXor);
  nb::class_<Work>(module, "_Work")
      .def("wait", &Work::wait, "timeout"_a.none())
      .def("is_completed", &Work::is_completed)
      .def("source_rank", &Work::source_rank);
  module.def("_all_reduce", all_reduce, "tensor"_a, "op"_a, "group"_a);
  module.def("_reduce", distributed::reduce, "tensor"_a, "root"_a, "op"_a, "group"_a);
  module.def("_broadcast", nb::overload_cast<const Tensor&, int, const Group&>(broadcast),
             "tensor"_a, "root"_a, "group"_a);
  module.def("_all_gather", all_gather, "outputs"_a, "input"_a, "group"_a);
  module.def("_gather_to_rank", distributed::gather, "outputs"_a, "input"_a, "root"_a, "group"_a);
  module.def("_scatter_from_rank", distributed::scatter, "output"_a, "inputs"_a, "root"_a,
             "group"_a);
  module.def("_reduce_scatter", reduce_scatter, "output"_a, "inputs"_a, "op"_a, "group"_a);
  module.def("_all_to_all", all_to_all, "outputs"_a, "inputs"_a, "group"_a);
  module.def("_barrier", distributed::barrier, "group"_a);
  module.def("_send", distributed::send, "tensor"_a, "destination"_a, "group"_a, "tag"_a);
  module.def("_receive", receive, "tensor"_a, "source"_a.none(), "group"_a, "tag"_a);
}

void bind_training(nb::module_& module) {
  nb::class_<Neighbors>(module, "_Neighbors")
      .def(nb::init<Dims, Dims, Dims, Dims>(), "send_ranks"_a, "send_lengths"_a, "receive_ranks"_a,
           "receive_lengths"_a)
      .def("check", &Neighbors::check);
  module.def("_neighbor_exchange", neighbor_exchange, "input"_a, "neighbors"_a, "group"_a);
  nb::class_<DataParallel>(module, "_DataParallel")
      .def(
          "__init__",
          [](DataParallel* self, const Tensors& parameters, const Tensors& buffers,
             const Group& group, int64_t bucket_bytes, bool broadcast_buffers, bool init_sync) {
            new (self) DataParallel(parameters, buffers,
                                    {group, bucket_bytes, broadcast_buffers, init_sync});
          },
          "parameters"_a, "buffers"_a, "group"_a, "bucket_bytes"_a, "broadcast_buffers"_a,
          "init_sync"_a)
      .def("track", &DataParallel::track, "parameters"_a, "buffers"_a)
      .def("syncs", &DataParallel::syncs)
      .def("set_syncs", &DataParallel::set_syncs, "syncs"_a);
  module.def(
      "_sync_batch_norm",
      [](const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
         const Tensor& weight, const Tensor& bias, double momentum, double eps,
         const Group& group) {
        return sync_batch_norm(input, running_mean, running_var, weight, bias,
                               {true, momentum, eps}, group);
      },
      "input"_a, "running_mean"_a.none(), "running_var"_a.none(), "weight"_a.none(),
      "bias"_a.none(), "momentum"_a, "eps"_a, "group"_a);
}

}  // namespace

void bind_distributed(Binder& binder) {
  bind_groups(binder.module);
  bind_collectives(binder.module);
  bind_training(binder.module);
}

}  // namespace plait::python
