#include "backends/cpu/kernels/linalg/matrices.h"

namespace plait::cpu {
namespace {

int64_t count_reflections(const TensorView& tau, bool is_complex) {
  return tau.shape[tau.rank() - (is_complex ? 2 : 1)];
}

void geqrf(const GeqrfAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_write(outputs[0], attributes.is_complex, inputs[0]);
  const StagedOutput tau(outputs[1], outputs[1].dtype);
  const int64_t k = std::min(a.rows, a.columns);
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    static const Routine kFactor = routine<T>("geqrf");
    for_matrices(a.count, work_of(a.rows, a.columns, 4 * k), [&](int64_t begin, int64_t end) {
      Workspace<T> workspace;
      int32_t info = 0;
      for (int64_t i = begin; i < end; ++i) {
        workspace.run([&](T* work, int64_t length) {
          kFactor(a.rows, a.columns, a.at<T>(i), a.rows, tau.data<T>() + i * k, work, length,
                  &info);
        });
      }
    });
  });
  a.commit();
  tau.commit();
}

void householder_product(const HouseholderProductAttributes& attributes, ViewSpan inputs,
                         ViewSpan outputs) {
  const auto q = Matrices::to_write(outputs[0], attributes.is_complex, inputs[0]);
  const StagedInput tau(inputs[1], inputs[1].dtype);
  const int64_t k = count_reflections(inputs[1], attributes.is_complex);
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    static const Routine kMultiply = routine<T>("orgqr", "ungqr");
    for_matrices(q.count, work_of(q.rows, q.columns, 4 * k), [&](int64_t begin, int64_t end) {
      Workspace<T> workspace;
      int32_t info = 0;
      for (int64_t i = begin; i < end; ++i) {
        workspace.run([&](T* work, int64_t length) {
          kMultiply(q.rows, q.columns, k, q.at<T>(i), q.rows, tau.data<T>() + i * k, work, length,
                    &info);
        });
      }
    });
  });
  q.commit();
}

void ormqr(const OrmqrAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  // LAPACK may write to the vectors while it works.
  const auto a = Matrices::to_destroy(inputs[0], attributes.is_complex);
  const StagedInput tau(inputs[1], inputs[1].dtype);
  const auto c = Matrices::to_write(outputs[0], attributes.is_complex, inputs[2]);
  const int64_t k = count_reflections(inputs[1], attributes.is_complex);
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    static const Routine kMultiply = routine<T>("ormqr", "unmqr");
    const char turn = !attributes.adjoint ? 'N' : kIsComplex<T> ? 'C' : 'T';
    for_matrices(c.count, work_of(c.rows, c.columns, 4 * k), [&](int64_t begin, int64_t end) {
      Workspace<T> workspace;
      int32_t info = 0;
      for (int64_t i = begin; i < end; ++i) {
        workspace.run([&](T* work, int64_t length) {
          kMultiply('L', turn, c.rows, c.columns, k, a.at<T>(i), c.rows, tau.data<T>() + i * k,
                    c.at<T>(i), c.rows, work, length, &info);
        });
      }
    });
  });
  c.commit();
}

const KernelRegistration<GeqrfAttributes, geqrf> kGeqrf;
const KernelRegistration<HouseholderProductAttributes, householder_product> kHouseholderProduct;
const KernelRegistration<OrmqrAttributes, ormqr> kOrmqr;

}  // namespace
}  // namespace plait::cpu
