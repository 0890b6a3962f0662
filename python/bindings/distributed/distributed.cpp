#include <nanobind/stl/chrono.h>
#include <nanobind/stl/function.h>

#include <filesystem>

#include "binder.h"
#include "core/job.h"
#include "core/shipped_plugin.h"
#include "distributed/averager.h"
#include "distributed/world.h"
#include "held_object.h"
#include "plait/distributed/collectives.h"
#include "plait/distributed/data_parallel.h"
#include "plait/distributed/dry_run.h"
#include "plait/distributed/neighbor_exchange.h"
#include "plait/distributed/zero_redundancy.h"

namespace plait::python {
namespace {

using namespace distributed;

struct DryRunObject {
  std::unique_ptr<DryRun> scope;
};

void bind_groups(nb::module_& module) {
  nb::class_<Group>(module, "_Group")
      .def(Method("__init__(self)", constructor<Group>()))
      .def(Method("named(name)", &Group::named))
      .def(Method("rank(self)", &Group::rank))
      .def(Method("size(self)", &Group::size))
      .def(Method("name(self)", &Group::name))
      .def(Method("ranks(self)", &Group::ranks));
  def(module, "_init_distributed(timeout?)", init);
  def(module, "_join_job(rank, world_size, host, port, file, job, timeout?)",
      [](int rank, int world_size, const std::string& host, int port, const std::string& file,
         const std::string& job, std::optional<Seconds> timeout) {
        join_job({rank, world_size, host, port, file, job}, timeout);
      });
  def(module, "_join_job_of_environment(rank, world_size, name, timeout?)",
      [](int rank, int world_size, const std::string& name, std::optional<Seconds> timeout) {
        Meeting meeting = Meeting::from_environment(rank, world_size);
        meeting.job += name;
        join_job(meeting, timeout);
      });
  def(module, "_leave_job()", leave_job);
  def(module, "_is_over_mpi()",
      [] { return place_in_job().launcher == Launcher::Mpi && !current_world()->outer; });
  def(module, "_has_plugin(name)",
      [](const std::string& name) { return std::filesystem::exists(shipped_plugin(name)); });
  def(module, "_new_group(ranks, timeout?)", new_group);
  def(module, "_is_dry_run()", [] { return Group().state()->is_dry; });
  nb::class_<DryRunObject>(module, "_DryRun")
      .def(Method("__init__(self, world_size, rank)", constructor(+[](int world_size, int rank) {
                    return DryRunObject{std::make_unique<DryRun>(world_size, rank)};
                  })))
      .def(Method("close(self)", [](DryRunObject& self) { self.scope.reset(); }));
  nb::class_<RankReport>(module, "_RankReport")
      .def(Property("peak_bytes", &RankReport::peak_bytes))
      .def(Property("sent_bytes", &RankReport::sent_bytes))
      .def(Property("collectives", &RankReport::collectives))
      .def(Property("messages", &RankReport::messages));
  def(module, "_check_program(program, world_size)", check_program);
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
      .def(Method("wait(self, timeout?)", &Work::wait))
      .def(Method("is_completed(self)", &Work::is_completed))
      .def(Method("source_rank(self)", &Work::source_rank));
  def(module, "_all_reduce(tensor, op, group)", all_reduce);
  def(module, "_reduce(tensor, root, op, group)", distributed::reduce);
  def(module, "_broadcast(tensor, root, group)",
      nb::overload_cast<const Tensor&, int, const Group&>(broadcast));
  def(module, "_all_gather(outputs, input, group)", all_gather);
  def(module, "_gather_to_rank(outputs, input, root, group)", distributed::gather);
  def(module, "_scatter_from_rank(output, inputs, root, group)", distributed::scatter);
  def(module, "_reduce_scatter(output, inputs, op, group)", reduce_scatter);
  def(module, "_all_to_all(outputs, inputs, group)", all_to_all);
  def(module, "_barrier(group)", distributed::barrier);
  def(module, "_send(tensor, destination, group, tag)", distributed::send);
  def(module, "_receive(tensor, source?, group, tag)", receive);
}

void bind_join(nb::module_& module) {
  nb::class_<Join::Seat>(module, "_JoinSeat")
      .def(Method("announce(self)", [](const Join::Seat& self) { self.announce(); }));
  nb::class_<Join>(module, "_Join")
      .def(
          Method("__init__(self, group, throws)", constructor(+[](const Group& group, bool throws) {
                   return Join({group, throws});
                 })))
      .def(Method("add(self, stand_in, ending)",
                  [](Join& self, nb::handle stand_in, nb::handle ending) {
                    return self.add(
                        [held = HeldObject(stand_in)] { call_back(held.get(), nb::tuple()); },
                        [held = HeldObject(ending)](bool is_last) {
                          call_back(held.get(), nb::make_tuple(is_last));
                        });
                  }))
      .def(Method("finish(self)", &Join::finish));
}

void bind_training(nb::module_& module) {
  nb::class_<Neighbors>(module, "_Neighbors")
      .def(Method("__init__(self, send_ranks, send_lengths, receive_ranks, receive_lengths)",
                  constructor<Neighbors, Dims, Dims, Dims, Dims>()))
      .def(Method("check(self)", &Neighbors::check));
  def(module, "_neighbor_exchange(input, neighbors, group)", neighbor_exchange);
  nb::class_<DataParallel>(module, "_DataParallel")
      .def(Method(
          "__init__(self, parameters, buffers, group, bucket_bytes, broadcast_buffers, init_sync)",
          constructor(+[](const Tensors& parameters, const Tensors& buffers, const Group& group,
                          int64_t bucket_bytes, bool broadcast_buffers, bool init_sync) {
            return DataParallel(parameters, buffers,
                                {group, bucket_bytes, broadcast_buffers, init_sync});
          })))
      .def(Method("track(self, parameters, buffers)", &DataParallel::track))
      .def(Method("syncs(self)", &DataParallel::syncs))
      .def(Method("set_syncs(self, syncs)", &DataParallel::set_syncs))
      .def(Method("take_seat(self, seat, divides_by_all)",
                  [](const DataParallel& self, const Join::Seat& seat, bool divides_by_all) {
                    self.averager().seat = seat;
                    self.averager().divides_by_all = divides_by_all;
                  }))
      .def(Method("check_seat(self)",
                  [](const DataParallel& self) { self.averager().seat.check(); }))
      .def(Method("stand_in(self)", [](const DataParallel& self) { self.averager().stand_in(); }))
      .def(Method("adopt_last_model(self, is_last)", [](const DataParallel& self, bool is_last) {
        self.averager().adopt_last_model(is_last);
      }));
  nb::class_<OptimizerShards>(module, "_OptimizerShards")
      .def(Method("__init__(self, group, overlap_with_ddp)",
                  constructor(+[](const Group& group, bool overlap_with_ddp) {
                    return OptimizerShards({group, overlap_with_ddp});
                  })))
      .def(Method("add(self, parameters)", &OptimizerShards::add))
      .def(Method("owns(self, parameter)", &OptimizerShards::owns))
      .def(Method("take_seat(self, seat)", &OptimizerShards::take_seat))
      .def(Method("step(self, update, share_options)",
                  [](OptimizerShards& self, nb::handle update, nb::handle share_options) {
                    self.step([&] { call_back(update, nb::tuple()); },
                              [&](const std::vector<int>& working) {
                                call_back(share_options, nb::make_tuple(working));
                              });
                  }));
  def(module,
      "_sync_batch_norm(input, running_mean?, running_var?, weight?, bias?, momentum, eps, group)",
      [](const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
         const Tensor& weight, const Tensor& bias, double momentum, double eps,
         const Group& group) {
        return sync_batch_norm(input, running_mean, running_var, weight, bias,
                               {true, momentum, eps}, group);
      });
}

}  // namespace

void bind_distributed(Binder& binder) {
  bind_groups(binder.module);
  bind_collectives(binder.module);
  bind_join(binder.module);
  bind_training(binder.module);
}

}  // namespace plait::python
