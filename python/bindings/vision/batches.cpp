#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "vision/batch_queue.h"

namespace plait::python {

void bind_batches(nb::module_& module) {
  using namespace vision;
  using Jobs = std::vector<std::tuple<nb::object, int64_t, uint64_t>>;
  nb::class_<BatchQueue>(module, "BatchQueue")
      .def(Method(
          "__init__(self, decoding, transforms, normalize, threads)",
          constructor(+[](DecodeOptions decoding, std::vector<Transform> transforms,
                          std::optional<Normalize> normalize, int64_t threads) {
            return BatchQueue({decoding, std::move(transforms), std::move(normalize)}, threads);
          })))
      .def(Method(
          "submit(self, given)",
          [](BatchQueue& self, const Jobs& given) {
            std::vector<Job> jobs;
            for (const auto& [path, index, seed] : given) {
              jobs.push_back({to_path(path), index, seed});
            }
            self.submit(std::move(jobs));
          },
          "Each job is a path, the sample's index and a seed."))
      .def(Method("wait(self, seconds)", &BatchQueue::wait))
      .def(Method(
          "take(self, fallback)",
          [](BatchQueue& self, const nb::callable& fallback) {
            return self.take([&](const Job& job) {
              return nb::cast<Tensor>(fallback(from_path(job.path), job.index));
            });
          },
          "`fallback(path, index)` gives what the threads could not load, as uint8 (H, W, 4)."))
      .def(Method("close(self)", &BatchQueue::close));
}

}  // namespace plait::python
