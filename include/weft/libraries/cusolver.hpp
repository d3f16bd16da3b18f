// Factorisations by cuSOLVER, and substitution by cuBLAS, with a pool of handles for one GPU. They are loaded when a
// plan first has a large matrix.
//
// The work area comes from weft's pool, and the status stays on the device, so a handle serves any stream.
#pragma once

#include "weft/backends/cuda/libraries.hpp"
#include "weft/exec/launcher.hpp"
#include "weft/libraries/factorisation.hpp"

// clang-format off
#define WEFT_CUSOLVER_FUNCTIONS(F) \
  F(cusolverDnCreate, void**) \
  F(cusolverDnDestroy, void*) \
  F(cusolverDnSetStream, void*, void*)
// clang-format on

namespace weft::inline WEFT_ABI::detail::cuda {

inline constexpr int solver_allocation_failed = 2, solver_with_vectors = 1;
inline constexpr int blas_lower = 0, blas_upper = 1, blas_right = 1;

// The parameters of each routine and of its query, in any of the four types.
using PotrfQuery = Entry<void*, int, int, void*, int, void*>;
using Potrf = Entry<void*, int, int, void*, int, void*, int, void*>;
using GetrfQuery = PotrfQuery;
using Getrf = Entry<void*, int, int, void*, int, void*, void*, void*>;
using GeqrfQuery = PotrfQuery;
using Geqrf = Entry<void*, int, int, void*, int, void*, void*, int, void*>;
using OrgqrQuery = Entry<void*, int, int, int, void*, int, void*, void*>;
using Orgqr = Entry<void*, int, int, int, void*, int, void*, void*, int, void*>;
using SyevdQuery = OrgqrQuery;
using Syevd = Orgqr;
using GesvdQuery = Entry<void*, int, int, void*>;
using Gesvd = Entry<void*, signed char, signed char, int, int, void*, int, void*, void*, int, void*, int, void*, int,
                    void*, void*>;
using Trsm = Entry<void*, int, int, int, int, int, int, void*, void*, int, void*, int>;

class Solver {
 public:
  /// Null unless a cuSOLVER and a cuBLAS are installed that can serve this GPU.
  static const Solver* of(const Libraries& gpu) {
    const Blas* const blas = gpu.blas();
    if (blas == nullptr) return nullptr;
    return static_cast<const Solver*>(gpu.optional(Libraries::Optional::solver, [&]() -> std::shared_ptr<void> {
      // cuSOLVER's own version is one behind the toolkit's.
      for (const std::string& path : gpu.paths_of("libcusolver", "WEFT_CUSOLVER", 1)) {
        void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (library == nullptr) continue;
        try {
          auto solver = share<Solver>(new Solver(gpu.context, *blas, library));
          solver->try_factorisation();
          return solver;
        } catch (const DeviceError& error) {
          if (!error.call().empty() && !error.call().starts_with("cusolver")) throw;
        }
      }
      return nullptr;
    }));
  }

  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  /// Queued calls may still use the handles.
  ~Solver() { context_->finish_queues(); }

  /// Queues the routine on `problem` of each number below `count`. Their arrays are in `memory`.
  void run(std::int64_t count, FunctionRef<Factorisation(std::int64_t)> problem, LaunchMemory memory,
           Launcher& launcher, StreamState& stream) const {
    const Factorisation first = problem(0);
    // Only weft holds these handles, and only while it queues, so the wait ends.
    const Handle handle = LeaseTicket(first.routine == Routine::trsm ? blas_handles_ : handles_)
                              .take(&stream.queue(), [&stream](void* /*handle*/) { return stream.now(); });
    if (first.routine == Routine::trsm)
      blas_.bind(handle.get(), stream.queue().native());
    else
      invoke(cusolverDnSetStream, handle.get(), stream.queue().native());
    const int elements = work_elements(handle.get(), first);
    // `gesvd` takes a number for each column too.
    const Slice work = memory.outputs.push_back(
        stream.allocate(static_cast<std::size_t>(std::int64_t{elements} + first.columns) * first.element_bytes()));
    launcher.submit_foreign(memory, [&] {
      for (std::int64_t k = 0; k != count; ++k) call(handle.get(), problem(k), address_of(work), elements);
    });
  }

 private:
  static constexpr int max_handles = 4;

  Solver(const std::shared_ptr<const Context>& context, const Blas& blas, void* library)
      : context_(context), blas_(blas), library_(library), blas_handles_(blas.make_pool()) {
    WEFT_CUSOLVER_FUNCTIONS(WEFT_LOAD)
    handles_ = share<LeasePool>(new LeasePool(max_handles, [this] {
      void* handle = nullptr;
      invoke(cusolverDnCreate, &handle);
      return Handle(handle, DestroyHandle{context_, cusolverDnDestroy});
    }));
  }

  template <class... Parameters>
  void invoke(const Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) const {
    int status = context_->attempt(entry, arguments...);
    if (status == solver_allocation_failed && std::string_view(entry.name) == cusolverDnCreate.name) {
      context_->reclaim_memory();
      status = context_->attempt(entry, arguments...);
    }
    if (status == 0) return;
    const std::string message = format_text("{} failed on {} with status {}", entry.name, context_->name, status);
    if (status == solver_allocation_failed) throw OutOfMemory(message + ": it could not allocate memory");
    throw DeviceError(message, entry.name, status, context_->name);
  }

  static char capital_of(const Factorisation& problem) { return static_cast<char>(problem.letter() - 'a' + 'A'); }

  /// Calls the routine for the problem's type, or its query if `ending` says so.
  template <class Signature, class... Arguments>
  void typed(const Factorisation& problem, const char* ending, Arguments... arguments) const {
    const std::string name = format_text("cusolverDn{}{}{}", capital_of(problem), problem.stem(), ending);
    Signature entry{name.c_str()};
    load_symbol(library_, entry.name, entry.call);
    invoke(entry, arguments...);
  }

  int work_elements(void* handle, const Factorisation& p) const {
    constexpr const char* query = "_bufferSize";
    const int m = p.rows, n = p.columns, job = p.wants_vectors ? solver_with_vectors : 0;
    void *const first = p.arrays[0], *const second = p.arrays[1];
    int count = 0;
    switch (p.routine) {
      case Routine::potrf: typed<PotrfQuery>(p, query, handle, blas_upper, n, first, n, &count); break;
      case Routine::getrf:
      case Routine::geqrf: typed<GeqrfQuery>(p, query, handle, m, n, first, m, &count); break;
      case Routine::orgqr: typed<OrgqrQuery>(p, query, handle, m, n, n, second, m, first, &count); break;
      case Routine::syevd: typed<SyevdQuery>(p, query, handle, job, blas_lower, n, first, n, second, &count); break;
      case Routine::gesvd: typed<GesvdQuery>(p, query, handle, m, n, &count); break;
      case Routine::trsm: break;
    }
    return count;
  }

  void call(void* handle, const Factorisation& p, Address area, int count) const {
    const int m = p.rows, n = p.columns;
    const auto [first, second, third, fourth, fifth] = p.arrays;
    void* const work = std::bit_cast<void*>(area);
    switch (p.routine) {
      case Routine::potrf: return typed<Potrf>(p, "", handle, blas_upper, n, first, n, work, count, second);
      case Routine::getrf: return typed<Getrf>(p, "", handle, m, n, first, m, work, second, third);
      case Routine::geqrf: return typed<Geqrf>(p, "", handle, m, n, first, m, second, work, count, third);
      case Routine::orgqr: return typed<Orgqr>(p, "", handle, m, n, n, second, m, first, work, count, third);
      case Routine::syevd:
        return typed<Syevd>(p, "", handle, p.wants_vectors ? solver_with_vectors : 0, blas_lower, n, first, n, second,
                            work, count, third);
      case Routine::gesvd: {
        const signed char job = p.wants_vectors ? 'S' : 'N';
        return typed<Gesvd>(p, "", handle, job, job, m, n, first, m, second, third, m, fourth, n, work, count,
                            std::bit_cast<void*>(area + static_cast<std::size_t>(count) * p.element_bytes()), fifth);
      }
      case Routine::trsm: {
        const std::string name = format_text("cublas{}trsm_v2", capital_of(p));
        Trsm entry{name.c_str()};
        load_symbol(blas_.library, entry.name, entry.call);
        return Blas::invoke(*context_, entry, handle, blas_right, p.has(triangle_is_upper) ? blas_upper : blas_lower,
                            p.has(triangle_is_transposed), p.has(triangle_has_unit_diagonal), m, n,
                            const_cast<void*>(p.one()), first, n, second, m);
      }
    }
  }

  /// A library that has dropped this GPU still loads, and fails only when it is called. A matrix of one float that is
  /// not positive definite changes only the status.
  void try_factorisation() const {
    const Handle stream = make_stream(context_);
    const Handle handle = LeaseTicket(handles_).take(nullptr, [](void* /*handle*/) { return Event(); });
    const OwnMemory matrix(context_, 2 * allocation_granule);
    const Factorisation one{
        {Routine::potrf, false, false},
        1,
        1,
        false,
        {std::bit_cast<void*>(matrix.address()), std::bit_cast<void*>(matrix.address() + allocation_granule)}};
    invoke(cusolverDnSetStream, handle.get(), stream.get());
    const int elements = work_elements(handle.get(), one);
    const OwnMemory work(context_, static_cast<std::size_t>(elements + 1) * sizeof(float));
    call(handle.get(), one, work.address(), elements);
    context_->invoke(context_->driver.cuStreamSynchronize, stream.get());
    invoke(cusolverDnSetStream, handle.get(), nullptr);  // That stream is about to end.
  }

  WEFT_CUSOLVER_FUNCTIONS(WEFT_ENTRY)
  std::shared_ptr<const Context> context_;
  const Blas& blas_;
  void* library_;
  std::shared_ptr<LeasePool> handles_, blas_handles_;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
