// Eigenvalues and singular values. LAPACK's iterations are given finite matrices only.

#include "backends/cpu/kernels/linalg/matrices.h"

namespace plait::cpu {
namespace {

/// Iterations take about this many times the work of an elimination.
constexpr int64_t kEffort = 32;

void eigh(const EighAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const bool vectors = attributes.vectors;
  const auto a = vectors ? Matrices::to_write(outputs[1], attributes.is_complex, inputs[0])
                         : Matrices::to_destroy(inputs[0], attributes.is_complex);
  const StagedOutput values(outputs[0], outputs[0].dtype);
  const StagedOutput infos(outputs[2], DType::Int32);
  const int64_t n = a.rows;
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    static const Routine kSolve = routine<T>("syevd", "heevd");
    const int64_t integer_count = 3 + 5 * n;
    const int64_t real_count = kIsComplex<T> ? 1 + 5 * n + (vectors ? 2 * n * n : 0) : 0;
    for_matrices(a.count, work_of(n, n, kEffort * n), [&](int64_t begin, int64_t end) {
      const Buffer<int32_t> integers(integer_count);
      const Buffer<Real<T>> reals(real_count);
      Workspace<T> workspace;
      for (int64_t i = begin; i < end; ++i) {
        T* matrix = a.at<T>(i);
        Real<T>* found = values.data<Real<T>>() + i * n;
        int32_t& info = infos.data<int32_t>()[i];
        clear_above_diagonal(matrix, n);
        if (!all_finite(matrix, n * n)) {
          fill_with_nan(matrix, n * n);
          fill_with_nan(found, n);
          info = kNotFinite;
          continue;
        }
        workspace.run([&](T* work, int64_t length) {
          const auto run = [&](auto... more) {
            kSolve(vectors ? 'V' : 'N', 'L', n, matrix, a.step(), found, work, length, more...,
                   integers.data(), integer_count, &info);
          };
          if constexpr (kIsComplex<T>) return run(reals.data(), real_count);
          run();
        });
      }
    });
  });
  if (vectors) a.commit();
  values.commit();
  infos.commit();
}

/// For a real matrix, LAPACK gives a conjugate pair of vectors as its real and imaginary part.
template <typename T>
void join_parts(int64_t n, const T* real_values, const T* imaginary_values, const T* parts,
                std::complex<T>* values, std::complex<T>* vectors) {
  for (int64_t j = 0; j < n; ++j) {
    values[j] = {real_values[j], imaginary_values[j]};
    if (vectors == nullptr) continue;
    const T* column = parts + j * n;
    for (int64_t i = 0; i < n; ++i) {
      std::complex<T> element = column[i];
      if (imaginary_values[j] > 0) element = {column[i], column[i + n]};
      if (imaginary_values[j] < 0) element = {column[i - n], -column[i]};
      vectors[j * n + i] = element;
    }
  }
}

void eig(const EigAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_destroy(inputs[0], attributes.is_complex);
  const StagedOutput values(outputs[0], outputs[0].dtype);
  const auto vectors = Matrices::to_write(outputs[1], /*is_complex=*/true);
  const StagedOutput infos(outputs[2], DType::Int32);
  const int64_t n = a.rows;
  const int64_t elements = vectors.rows * vectors.columns;
  const char job = attributes.vectors ? 'V' : 'N';
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    using Complex = std::complex<Real<T>>;
    static const Routine kSolve = routine<T>("geev");
    for_matrices(a.count, work_of(n, n, kEffort * n), [&](int64_t begin, int64_t end) {
      const Buffer<Real<T>> buffer(2 * n + (kIsComplex<T> ? 0 : elements));
      Real<T>* reals = buffer.data();
      Workspace<T> workspace;
      for (int64_t i = begin; i < end; ++i) {
        Complex* found = values.data<Complex>() + i * n;
        auto* directions = vectors.at<Complex>(i);
        int32_t& info = infos.data<int32_t>()[i] = kNotFinite;
        if (all_finite(a.at<T>(i), n * n)) {
          workspace.run([&](T* work, int64_t length) {
            if constexpr (kIsComplex<T>) {
              kSolve('N', job, n, a.at<T>(i), a.step(), found, work, 1, directions, a.step(), work,
                     length, reals, &info);
            } else {
              kSolve('N', job, n, a.at<T>(i), a.step(), reals, reals + n, work, 1, reals + 2 * n,
                     a.step(), work, length, &info);
            }
          });
        }
        if (info != 0) {
          fill_with_nan(found, n);
          fill_with_nan(directions, elements);
        } else if constexpr (!kIsComplex<T>) {
          join_parts(n, reals, reals + n, reals + 2 * n, found,
                     attributes.vectors ? directions : nullptr);
        }
      }
    });
  });
  values.commit();
  vectors.commit();
  infos.commit();
}

template <typename T>
void set_to_identity(T* a, int64_t rows, int64_t columns) {
  std::fill_n(a, rows * columns, T(0));
  for (int64_t j = 0; j < std::min(rows, columns); ++j) a[j * (rows + 1)] = T(1);
}

void svd(const SvdAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_destroy(inputs[0], attributes.is_complex);
  const auto u = Matrices::to_write(outputs[0], attributes.is_complex);
  const StagedOutput values(outputs[1], outputs[1].dtype);
  const auto vh = Matrices::to_write(outputs[2], attributes.is_complex);
  const StagedOutput infos(outputs[3], DType::Int32);
  const int64_t k = std::min(a.rows, a.columns);
  const int64_t longer = std::max(a.rows, a.columns);
  const char job = !attributes.vectors ? 'N' : attributes.full_matrices ? 'A' : 'S';
  const int64_t real_count =
      attributes.vectors ? std::max(5 * k * (k + 1), k * (2 * longer + 2 * k + 1)) : 7 * k;
  dispatch_elements(outputs[1].dtype, attributes.is_complex, [&]<typename T>() {
    static const Routine kSolve = routine<T>("gesdd");
    for_matrices(a.count, work_of(longer, k, kEffort * k), [&](int64_t begin, int64_t end) {
      const Buffer<int32_t> integers(8 * k);
      const Buffer<Real<T>> reals(kIsComplex<T> ? real_count : 0);
      Workspace<T> workspace;
      for (int64_t i = begin; i < end; ++i) {
        Real<T>* found = values.data<Real<T>>() + i * k;
        int32_t& info = infos.data<int32_t>()[i] = 0;
        if (k == 0) {
          set_to_identity(u.at<T>(i), u.rows, u.columns);
          set_to_identity(vh.at<T>(i), vh.rows, vh.columns);
        } else if (!all_finite(a.at<T>(i), a.rows * a.columns)) {
          fill_with_nan(u.at<T>(i), u.rows * u.columns);
          fill_with_nan(found, k);
          fill_with_nan(vh.at<T>(i), vh.rows * vh.columns);
          info = kNotFinite;
        } else {
          workspace.run([&](T* work, int64_t length) {
            const auto run = [&](auto... more) {
              kSolve(job, a.rows, a.columns, a.at<T>(i), a.rows, found, u.at<T>(i), u.step(),
                     vh.at<T>(i), vh.step(), work, length, more..., integers.data(), &info);
            };
            if constexpr (kIsComplex<T>) return run(reals.data());
            run();
          });
        }
      }
    });
  });
  u.commit();
  values.commit();
  vh.commit();
  infos.commit();
}

const KernelRegistration<EighAttributes, eigh> kEigh;
const KernelRegistration<EigAttributes, eig> kEig;
const KernelRegistration<SvdAttributes, svd> kSvd;

}  // namespace
}  // namespace plait::cpu
