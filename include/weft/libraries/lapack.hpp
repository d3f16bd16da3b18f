// Factorisations by the LAPACK of OpenBLAS, which is loaded when a plan first has a large matrix.
//
// It keeps its own threads and its own settings, which the application may share.
#pragma once

#include "weft/core/arithmetic.hpp"
#include "weft/libraries/factorisation.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class Lapack {
 public:
  /// Null if none is installed, or if its variable says `none`.
  WEFT_PROCESS_WIDE static const Lapack* instance() {
    static const Lapack* const loaded = load();
    return loaded;
  }

  /// A routine that is ready for matrices of one size.
  class Call {
   public:
    /// It asks the routine how much memory it wants. The arrays are not touched.
    Call(const Lapack& lapack, const Factorisation& problem) {
      // With one right-hand side, packing the triangle for products would take most of the time.
      const bool is_vector = problem.routine == Routine::trsm && problem.rows == 1;
      const char* const stem = is_vector ? "trsv" : problem.routine == Routine::gesvd ? "gesdd" : problem.stem();
      entry_ = find_symbol(lapack.library_, format_text("{}{}_", problem.letter(), stem).c_str());
      if (problem.routine == Routine::potrf || problem.routine == Routine::getrf || problem.routine == Routine::trsm)
        return;
      alignas(16) std::byte answers[3][16]{};
      Call query = *this;
      query.elements_ = query.parts_ = query.integers_ = -1;
      int status = 0;
      query.call(problem, answers[0], answers[1], answers[2], &status);
      const auto count_in = [&](const std::byte* answer) {
        const double count = to_double(problem.is_double ? ScalarType::f64 : ScalarType::f32,
                                       load_scalar(problem.is_double ? ScalarType::f64 : ScalarType::f32, answer, 0));
        return static_cast<int>(count * (1 + 0x1p-22)) + 1;  // A float may have been rounded down.
      };
      elements_ = count_in(answers[0]);
      if (problem.routine == Routine::syevd) {
        parts_ = count_in(answers[1]);
        std::memcpy(&integers_, answers[2], sizeof integers_);
      } else if (problem.routine == Routine::gesvd) {
        // It answers no query about these two.
        const int n = problem.columns;
        const int with_vectors = n * std::max(5 * n + 5, 2 * problem.rows + 2 * n + 1);
        parts_ = !problem.is_complex ? 0 : problem.wants_vectors ? with_vectors : 7 * n;
        integers_ = 8 * n;
      }
    }

    [[nodiscard]] std::size_t work_bytes(const Factorisation& problem) const {
      return integers_at(problem) + static_cast<std::size_t>(integers_) * sizeof(int);
    }

    /// It may be called from several threads at once, each with its own `work`.
    void operator()(const Factorisation& problem, std::byte* work) const {
      const std::size_t last = problem.routine == Routine::gesvd ? 4 : problem.routine == Routine::potrf ? 1 : 2;
      call(problem, work, work + parts_at(problem), work + integers_at(problem), problem.arrays[last]);
    }

   private:
    [[nodiscard]] std::size_t parts_at(const Factorisation& problem) const {
      return static_cast<std::size_t>(elements_) * problem.element_bytes();
    }
    [[nodiscard]] std::size_t integers_at(const Factorisation& problem) const {
      return parts_at(problem) + static_cast<std::size_t>(parts_) * problem.part_bytes();
    }

    /// Fortran takes each argument by its address, and after them the length of each text, of which there are up to 4.
    template <class... Arguments>
    void fortran(const Arguments*... arguments) const {
      constexpr std::size_t letter = 1;
      using Entry = void(const Arguments*..., std::size_t, std::size_t, std::size_t, std::size_t);
      reinterpret_cast<Entry*>(entry_)(arguments..., letter, letter, letter, letter);
    }

    void call(const Factorisation& p, void* work, void* parts, void* integers, void* status) const {
      const int *const m = &p.rows, *const n = &p.columns;
      const auto [first, second, third, fourth, fifth] = p.arrays;
      switch (p.routine) {
        case Routine::potrf: return fortran("U", n, first, n, status);
        case Routine::getrf: return fortran(m, n, first, m, second, status);
        case Routine::geqrf: return fortran(m, n, first, m, second, work, &elements_, status);
        case Routine::orgqr: return fortran(m, n, n, second, m, first, work, &elements_, status);
        case Routine::syevd: {
          const char* const job = p.wants_vectors ? "V" : "N";
          return p.is_complex ? fortran(job, "L", n, first, n, second, work, &elements_, parts, &parts_, integers,
                                        &integers_, status)
                              : fortran(job, "L", n, first, n, second, work, &elements_, integers, &integers_, status);
        }
        case Routine::gesvd: {
          const char* const job = p.wants_vectors ? "S" : "N";
          return p.is_complex
                     ? fortran(job, m, n, first, m, second, third, m, fourth, n, work, &elements_, parts, integers,
                               status)
                     : fortran(job, m, n, first, m, second, third, m, fourth, n, work, &elements_, integers, status);
        }
        case Routine::trsm: {
          const char* const side = p.has(triangle_is_upper) ? "U" : "L";
          const char* const diagonal = p.has(triangle_has_unit_diagonal) ? "U" : "N";
          const bool is_transposed = p.has(triangle_is_transposed);
          return p.rows == 1
                     ? fortran(side, is_transposed ? "N" : "T", diagonal, n, first, n, second, m)
                     : fortran("R", side, is_transposed ? "T" : "N", diagonal, m, n, p.one(), first, n, second, m);
        }
      }
    }

    void* entry_;
    int elements_ = 0, parts_ = 0, integers_ = 0;  // the lengths of the three arrays that it works in
  };

 private:
  explicit Lapack(void* library) : library_(library) {}

  static const Lapack* load() {
    const std::optional<std::string> path = environment("WEFT_LAPACK");
    if (path == "none") return nullptr;
    const DeferredInterrupts deferred;  // It starts threads, which must not take the application's signals.
    void* const library = ::dlopen(path.value_or("libopenblas.so.0").c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr && path)
      throw_error<DeviceError>("WEFT_LAPACK names no library that loads: {}", loader_error());
    // OpenBLAS can be built without LAPACK.
    return library != nullptr && (path || ::dlsym(library, "dgesdd_") != nullptr) ? new Lapack(library) : nullptr;
  }

  void* library_;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
