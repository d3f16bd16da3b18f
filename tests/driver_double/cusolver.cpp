// A stand-in for cuSOLVER and for cuBLAS's substitution: the host's LAPACK, queued on the handle's stream.
#include "driver_double/state.hpp"
#include "weft/libraries/lapack.hpp"

using namespace driver_double;
using weft::detail::Factorisation;
using weft::detail::Routine;
using weft::detail::cpu::Lapack;

namespace {

constexpr int not_initialized = 1, allocation_failed = 2, architecture_mismatch = 4;

/// It differs from size to size, so a count for another matrix is noticed.
int work_elements(int rows, int columns) { return 3 * rows + columns; }

int query(void* handle, int rows, int columns, int* count) {
  return api(in_context, [&] { find(state().solver_handles, handle), *count = work_elements(rows, columns); });
}

struct Operand {
  void* memory;
  std::size_t bytes;
};

void queue(void* stream, Factorisation problem, const std::vector<Operand>& operands, bool has_work) {
  if (problem.rows < 1 || problem.columns < 1) violation("a factorisation has an empty matrix");
  std::vector<std::shared_ptr<Block>> held;
  for (const Operand& operand : operands) {
    if (held.empty() && reinterpret_cast<Pointer>(operand.memory) % problem.element_bytes() != 0)
      violation("a matrix is not aligned as its elements are");
    if (!has_work || &operand != &operands.back()) problem.arrays.at(held.size()) = operand.memory;
    held.push_back(device_block(reinterpret_cast<Pointer>(operand.memory), operand.bytes));
  }
  ++state().products;
  const Command command{Command::Kind::product, operands.front().bytes,
                        2.0 / 3 * problem.rows * problem.columns * problem.columns, problem.part_bytes(),
                        problem.stem()};
  enqueue(stream, command, [problem, held] {
    const Lapack::Call call(*Lapack::instance(), problem);
    std::vector<std::byte> work(call.work_bytes(problem));
    call(problem, work.data());
  });
}

/// The sizes of a problem's arrays.
struct Sizes : Factorisation {
  [[nodiscard]] Operand matrix(void* memory, int height, int width, int leading) const {
    if (leading != height) violation("a matrix has gaps, which the stand-in cannot pass on");
    return {memory, static_cast<std::size_t>(std::int64_t{height} * width) * element_bytes()};
  }
  [[nodiscard]] Operand vector(void* memory) const { return matrix(memory, columns, 1, columns); }
  [[nodiscard]] Operand values(void* memory) const {
    return {memory, static_cast<std::size_t>(columns) * part_bytes()};
  }
};

Operand integers(void* memory, int count = 1) { return {memory, static_cast<std::size_t>(count) * sizeof(int)}; }

template <class F>
int solve(void* handle, const Sizes& sizes, void* work, int count, F operands_of) {
  return api(in_context, [&] {
    void* const stream = find(state().solver_handles, handle)->stream;
    if (!libraries_serve_device()) return architecture_mismatch;
    if (count < work_elements(sizes.rows, sizes.columns)) violation("a work area is smaller than its query has asked");
    std::vector<Operand> operands = operands_of();
    operands.push_back(sizes.matrix(work, count, 1, count));
    return queue(stream, sizes, operands, true), 0;
  });
}

void require(bool holds, const char* otherwise) {
  if (!holds) violation(otherwise);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
#define SIZES(routine, m, n, with_vectors)                            \
  {                                                                   \
    { {Routine::routine, is_double, is_complex}, m, n, with_vectors } \
  }
#define ROUTINES(T, IS_DOUBLE, IS_COMPLEX, orgqr_name, syevd_name)                                                     \
  namespace of_##T {                                                                                                   \
    constexpr bool is_double = IS_DOUBLE, is_complex = IS_COMPLEX;                                                     \
    extern "C" {                                                                                                       \
    int cusolverDn##T##potrf_bufferSize(void* h, int, int n, void*, int, int* count) { return query(h, n, n, count); } \
    int cusolverDn##T##getrf_bufferSize(void* h, int m, int n, void*, int, int* count) {                               \
      return query(h, m, n, count);                                                                                    \
    }                                                                                                                  \
    int cusolverDn##T##geqrf_bufferSize(void* h, int m, int n, void*, int, int* count) {                               \
      return query(h, m, n, count);                                                                                    \
    }                                                                                                                  \
    int cusolverDn##T##orgqr_name##_bufferSize(void* h, int m, int n, int, void*, int, void*, int* count) {            \
      return query(h, m, n, count);                                                                                    \
    }                                                                                                                  \
    int cusolverDn##T##syevd_name##_bufferSize(void* h, int, int, int n, void*, int, void*, int* count) {              \
      return query(h, n, n, count);                                                                                    \
    }                                                                                                                  \
    int cusolverDn##T##gesvd_bufferSize(void* h, int m, int n, int* count) { return query(h, m, n, count); }           \
    int cusolverDn##T##potrf(void* h, int fill, int n, void* a, int lda, void* work, int count, void* info) {          \
      const Sizes s SIZES(potrf, n, n, false);                                                                         \
      require(fill == 1, "the stand-in factors only upper triangles");                                                 \
      return solve(h, s, work, count, [&] { return std::vector{s.matrix(a, n, n, lda), integers(info)}; });            \
    }                                                                                                                  \
    int cusolverDn##T##getrf(void* h, int m, int n, void* a, int lda, void* work, void* pivots, void* info) {          \
      const Sizes s SIZES(getrf, m, n, false);                                                                         \
      return solve(h, s, work, work_elements(m, n), [&] {                                                              \
        return std::vector{s.matrix(a, m, n, lda), integers(pivots, n), integers(info)};                               \
      });                                                                                                              \
    }                                                                                                                  \
    int cusolverDn##T##geqrf(void* h, int m, int n, void* a, int lda, void* tau, void* work, int count, void* info) {  \
      const Sizes s SIZES(geqrf, m, n, false);                                                                         \
      return solve(h, s, work, count, [&] {                                                                            \
        return std::vector{s.matrix(a, m, n, lda), s.vector(tau), integers(info)};                                     \
      });                                                                                                              \
    }                                                                                                                  \
    int cusolverDn##T##orgqr_name(void* h, int m, int n, int k, void* a, int lda, void* tau, void* work, int count,    \
                                  void* info) {                                                                        \
      const Sizes s SIZES(orgqr, m, n, false);                                                                         \
      require(m >= n && n == k, "orgqr has a wide matrix, or too few reflections");                                    \
      return solve(h, s, work, count, [&] {                                                                            \
        return std::vector{s.vector(tau), s.matrix(a, m, n, lda), integers(info)};                                     \
      });                                                                                                              \
    }                                                                                                                  \
    int cusolverDn##T##syevd_name(void* h, int job, int fill, int n, void* a, int lda, void* w, void* work, int count, \
                                  void* info) {                                                                        \
      const Sizes s SIZES(syevd, n, n, job == 1);                                                                      \
      require(fill == 0, "the stand-in reads only lower triangles");                                                   \
      return solve(h, s, work, count, [&] {                                                                            \
        return std::vector{s.matrix(a, n, n, lda), s.values(w), integers(info)};                                       \
      });                                                                                                              \
    }                                                                                                                  \
    int cusolverDn##T##gesvd(void* h, signed char left, signed char right, int m, int n, void* a, int lda, void* w,    \
                             void* u, int ldu, void* vt, int ldvt, void* work, int count, void* rest, void* info) {    \
      const Sizes s SIZES(gesvd, m, n, left == 'S');                                                                   \
      require(m >= n && left == right && (left == 'S' || left == 'N'), "gesvd has a wide matrix, or a bad job");       \
      return solve(h, s, work, count, [&] {                                                                            \
        device_block(reinterpret_cast<Pointer>(rest), s.values(rest).bytes);                                           \
        return std::vector{s.matrix(a, m, n, lda), s.values(w), s.matrix(u, m, n, ldu), s.matrix(vt, n, n, ldvt),      \
                           integers(info)};                                                                            \
      });                                                                                                              \
    }                                                                                                                  \
    int cublas##T##trsm_v2(void* h, int side, int fill, int op, int unit, int m, int n, const void* alpha, void* a,    \
                           int lda, void* b, int ldb) {                                                                \
      Sizes s SIZES(trsm, m, n, false);                                                                                \
      s.triangle = static_cast<std::uint8_t>(fill | op << 1 | unit << 2);                                              \
      require(side == 1 && std::memcmp(alpha, s.one(), s.element_bytes()) == 0, "the stand-in solves only X T = B");   \
      return api(in_context, [&] {                                                                                     \
        queue(find(state().blas_handles, h)->stream, s, {s.matrix(a, n, n, lda), s.matrix(b, m, n, ldb)}, false);      \
      });                                                                                                              \
    }                                                                                                                  \
    }                                                                                                                  \
  }

ROUTINES(S, false, false, orgqr, syevd)
ROUTINES(D, true, false, orgqr, syevd)
ROUTINES(C, false, true, ungqr, heevd)
ROUTINES(Z, true, true, ungqr, heevd)

extern "C" {

int cusolverDnCreate(void** handle) {
  return api(in_context, [&] {
    if (Lapack::instance() == nullptr) return not_initialized;
    return has_room_for(object_bytes) ? (*handle = add(state().solver_handles, {}), 0) : allocation_failed;
  });
}
int cusolverDnDestroy(void* handle) {
  return api(cleanup, [&] { remove(state().solver_handles, handle); });
}
int cusolverDnSetStream(void* handle, void* stream) {
  return api(in_context, [&] { find(state().solver_handles, handle)->stream = stream; });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
