#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/onednn/primitive.h"
#include "backends/cpu/onednn/threading.h"

namespace plait::cpu::onednn {
namespace {

/// Thin products wait for memory, where an element takes about as long as eight multiplications.
double work_of(const Gemm& problem) {
  const int64_t elements = (problem.m + problem.n) * problem.k + problem.m * problem.n;
  return problem.multiplications() + 8 * static_cast<double>(elements);
}

Plan plan_matmul(const Gemm& problem) {
  using Tag = dnnl::memory::format_tag;
  const auto matrix = [&](int64_t rows, int64_t columns, bool transposed) {
    return Desc({rows, columns}, data_type(problem.dtype), transposed ? Tag::ba : Tag::ab);
  };
  const auto description =
      describe<dnnl::matmul>()(matrix(problem.m, problem.k, problem.a.transposed),
                               matrix(problem.k, problem.n, problem.b.transposed),
                               problem.bias != nullptr ? matrix(1, problem.n, false) : Desc(),
                               matrix(problem.m, problem.n, false));
  PLAIT_CHECK(description, "matmul: oneDNN cannot multiply {} matrices of shapes {} and {}",
              problem.dtype, Dims{problem.m, problem.k}, Dims{problem.k, problem.n});
  Plan plan;
  plan.kernel = {description, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}};
  return plan;
}

}  // namespace

void sgemm(const Gemm& problem, bool add_to_c) {
  const Threads threads(work_of(problem));
  translating_errors("matmul", [&] {
    dnnl::error::wrap_c_api(
        dnnl_sgemm(problem.a.transposed ? 'T' : 'N', problem.b.transposed ? 'T' : 'N', problem.m,
                   problem.n, problem.k, 1, static_cast<const float*>(problem.a.data),
                   problem.a.stride, static_cast<const float*>(problem.b.data), problem.b.stride,
                   add_to_c ? 1 : 0, static_cast<float*>(problem.c), problem.c_stride),
        "could not run sgemm");
  });
}

void matmul(const Gemm& problem) {
  const Threads threads(work_of(problem));
  const PlanKey key{dnnl_matmul,
                    threads.count(),
                    static_cast<int64_t>(problem.dtype),
                    problem.m,
                    problem.n,
                    problem.k,
                    int64_t{problem.a.transposed},
                    int64_t{problem.b.transposed},
                    int64_t{problem.bias != nullptr}};
  translating_errors("matmul", [&] {
    const auto plan = find_plan(key, [&] { return plan_matmul(problem); });
    plan->kernel.value().run({problem.a.data, problem.b.data, problem.bias, problem.c});
  });
}

}  // namespace plait::cpu::onednn
