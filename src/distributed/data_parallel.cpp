#include "plait/distributed/data_parallel.h"

#include "core/check.h"
#include "distributed/averager.h"
#include "distributed/communicate.h"
#include "plait/grad_mode.h"

namespace plait::distributed {

using Tensors = std::vector<Tensor>;

DataParallel::DataParallel(const Tensors& parameters, const Tensors& buffers,
                           const DataParallelOptions& options)
    : averager_(std::make_shared<Averager>(options)) {
  PLAIT_CHECK_AS(ValueError, options.bucket_bytes >= 0,
                 "DistributedDataParallel: expected buckets of at least 0 bytes, but got {}",
                 options.bucket_bytes);
  if (joined("DistributedDataParallel", options.group)->size() > 1 && options.init_sync) {
    broadcast_data(parameters, options.group);
    if (options.broadcast_buffers) broadcast_data(buffers, options.group);
  }
  track(parameters, buffers);
}

void DataParallel::track(const Tensors& parameters, const Tensors& buffers) {
  PLAIT_CHECK(!averager_->has_lost_its_job() || !is_grad_enabled(),
              "DistributedDataParallel: its process group was destroyed; call its module, or wrap "
              "that again");
  averager_->track(parameters, buffers);
}

void DataParallel::set_syncs(bool syncs) { averager_->syncs = syncs; }
bool DataParallel::syncs() const { return averager_->syncs; }

void DataParallel::take_part(Join& join, bool divide_by_initial_world_size) {
  averager_->divides_by_all = divide_by_initial_world_size;
  averager_->seat =
      join.add([averager = averager_] { averager->stand_in(); },
               [averager = averager_](bool is_last) { averager->adopt_last_model(is_last); });
}

}  // namespace plait::distributed
