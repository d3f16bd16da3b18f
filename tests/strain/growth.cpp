// Checks that the time and the memory that planning takes grow no faster than the program. Each program is written,
// with its `vmap`s and derivatives, traced and planned for a GPU at a usual size and at ten times that, in a process of
// its own. Usage: growth [NAME [SIZE]]. With a size it plans just that program in this process, for a profiler.
#include <sys/resource.h>
#include <sys/wait.h>

#include <numeric>
#include <weft/autodiff.hpp>

#include "weft/exec/planner.hpp"

namespace {

using namespace weft;
using detail::FunctionRef;
using Vector = Acc<float>;
using Matrix = Acc<float, Dims<2>>;

Vector input(int number) { return use({static_cast<float>(number), 2.F, 3.F, 4.F}); }

/// Applies `step`, which also gets the number of its round, `size` times.
template <class F>
Vector chain_of(int size, Vector xs, F step) {
  for (int k = 0; k != size; ++k) xs = step(xs, k);
  return xs;
}

/// Each of these is a function of a vector, whose text is proportional to `size`.
struct Family {
  const char* name;
  int usual_size;
  Vector (*function)(const Vector& xs, int size);
  std::string_view square_under = {};  // the transforms that are known to take the square of the size
};

// clang-format off
#define CHAIN(...) \
  [](const Vector& first, int size) { \
    return chain_of(size, first, [&]([[maybe_unused]] const Vector& xs, [[maybe_unused]] int k) -> Vector { return __VA_ARGS__; }); \
  }
// clang-format on

Vector scalar_chain(const Vector& xs, int size) {
  return map(xs, [&](Exp<float> x) {
    for (int k = 0; k != size; ++k) x = sin(x) * x;
    return x;
  });
}

Vector scalar_branches(const Vector& xs, int size) {
  return map(xs, [&](Exp<float> x) {
    for (int k = 0; k != size; ++k) x = cond(x > static_cast<float>(k), sin(x), x * x);
    return x;
  });
}

Vector scalar_loops(const Vector& xs, int size) {
  return map(xs, [&](Exp<float> x) {
    for (int k = 0; k != size; ++k) x = for_loop(3, x, [](auto, auto y) { return sin(y); });
    return x;
  });
}

Vector nested_branches(const Vector& xs, int size) {
  Vector nested = xs;
  for (int k = 0; k != size; ++k) nested = acond(xs.size() > k, sin(nested), xs);
  return nested;
}

Vector nested_loops(const Vector& xs, int size) {
  if (size == 0) return sin(xs);
  return iterate(2, xs, [&](const Vector& state) -> Vector { return nested_loops(state, size - 1); });
}

Vector wide_loop(const Vector& xs, int size, bool only_first_varies) {
  std::vector<Vector> state;
  for (int k = 0; k != size; ++k) state.emplace_back(xs + static_cast<float>(k));
  // Each array takes its neighbour's place, so what is known of the first reaches the last only after `size` rounds.
  for (Vector& array : std::span(state).subspan(1)) array = only_first_varies ? stop_gradient(array) : array;
  state = iterate(3, state, [](std::vector<Vector> arrays) {
    std::rotate(arrays.begin(), arrays.end() - 1, arrays.end());
    for (Vector& array : arrays) array = sin(array);
    return arrays;
  });
  return std::accumulate(state.begin(), state.end(), xs,
                         [](const Vector& a, const Vector& b) -> Vector { return a + b; });
}

Vector long_branch(const Vector& xs, int size) {
  std::vector<Vector> terms;
  for (int k = 0; k != size; ++k) terms.emplace_back(compute(xs + static_cast<float>(k)));
  const auto step = [&](const Vector& total, int k) -> Vector {
    return update(total, 0, slice(terms[static_cast<std::size_t>(k)] * total, 1));
  };
  const Vector other =
      std::accumulate(terms.begin(), terms.end(), xs, [](const Vector& a, const Vector& b) -> Vector { return a + b; });
  return acond(the(sum(xs)) > 0, chain_of(size, xs, step), other);
}

Vector in_rows(const Vector& xs, FunctionRef<Vector(const Vector&)> function) {
  return flatten(
      vmap(Matrix(reshape(xs, extents(2, xs.size() / 2))), [&](const Vector& row) { return function(row); }));
}

const std::array families{
    Family{"maps", 300, CHAIN(sin(xs) * xs)},
    Family{"wide_sum", 300, CHAIN(xs + sin(first * static_cast<float>(k)))},
    Family{"many_inputs", 300, CHAIN(xs + first * the(sum(input(k))))},
    Family{"many_folds", 300, CHAIN(xs + the(sum(first * static_cast<float>(k))))},
    Family{"normalisations", 300, CHAIN(xs / the(sum(xs * xs)))},
    Family{"scans", 300, CHAIN(scanl1(xs, std::plus()))},
    Family{"stencils", 300, CHAIN(roll(xs, 1) + roll(xs, -1))},
    Family{"products", 300, CHAIN(tanh(matmul(reshape(concat(first, first), extents(2, first.size())), xs)))},
    Family{"updates", 300, CHAIN(update(xs, k % 2, slice(xs, 2) * 2))},
    Family{"concatenation", 300, CHAIN(concat(xs, first* static_cast<float>(k)))},
    Family{"loops", 100, CHAIN(iterate(9, xs, [](const Vector& state) -> Vector { return sin(state); }))},
    Family{"branches", 100, CHAIN(acond(the(sum(xs)) > 0, sin(xs), xs* xs))},
    Family{"vmaps", 100, CHAIN(in_rows(xs, [](const Vector& row) -> Vector { return row / the(sum(row)); }))},
    Family{"scalar_chain", 300, scalar_chain},
    Family{"scalar_branches", 300, scalar_branches},
    Family{"scalar_loops", 20, scalar_loops},
    Family{"wide_loop", 100, [](const Vector& xs, int size) { return wide_loop(xs, size, false); }},
    Family{"long_branch", 100, long_branch},
    Family{"nested_branches", 60, nested_branches},
    Family{"optional_steps", 100, CHAIN(acond(first.size() > k, sin(xs), xs))},
    Family{"shift_register", 100, [](const Vector& xs, int size) { return wide_loop(xs, size, true); }},
    // Checkpoints save memory by running each level again, and each such run is a copy of the levels within it.
    Family{"nested_loops", 3, nested_loops, "grad vmap_grad"},
};

using Function = FunctionRef<Vector(const Vector&)>;

Vector gradient(const Vector& xs, Function function) {
  return grad(xs, [&](const Vector& at) { return sum(function(at)); });
}

/// What is done with a family's function.
struct Transform {
  const char* name;
  Vector (*apply)(const Vector& xs, Function function);
};

const std::array transforms{
    Transform{"plain", [](const Vector& xs, Function f) { return f(xs); }},
    Transform{"grad", gradient},
    Transform{"jvp", [](const Vector& xs, Function f) { return get<1>(jvp(xs, xs, f)); }},
    Transform{"vmap_vmap", [](const Vector& xs,
                              Function f) { return in_rows(xs, [&](const Vector& row) { return in_rows(row, f); }); }},
    Transform{"vmap_grad", [](const Vector& xs,
                              Function f) { return in_rows(xs, [&](const Vector& row) { return gradient(row, f); }); }},
};

void plan(const Family& family, const Transform& transform, int size) {
  const Vector program =
      transform.apply(use(std::vector<float>(64)), [&](const Vector& xs) { return family.function(xs, size); });
  const detail::Trace trace(detail::flat_arrays(program).nodes, 0);
  const detail::Plan made = detail::make_plan(trace, {}, {detail::Target::Kind::gpu, 132});
  detail::ensure(!made.steps.empty(), "a plan has no steps");
}

struct Cost {
  double milliseconds;  // of the processor
  double mebibytes;     // the most that was resident
};

/// The cost of a process that does only `work`, or nothing if that fails or passes the caps.
std::optional<Cost> cost_of(FunctionRef<void()> work) {
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child == 0) {
    constexpr rlimit seconds{120, 120}, bytes{4UL << 30, 4UL << 30};
    ::setrlimit(RLIMIT_CPU, &seconds);
    ::setrlimit(RLIMIT_AS, &bytes);
    try {
      work();
    } catch (const std::exception& error) {
      fmt::print(stderr, "{:.200}\n", error.what());
      ::_exit(1);
    }
    ::_exit(0);
  }
  int status = 0;
  rusage used{};
  if (child < 0 || ::wait4(child, &status, 0, &used) != child || status != 0) return std::nullopt;
  const auto milliseconds = [](timeval time) {
    return static_cast<double>(time.tv_sec * 1'000'000 + time.tv_usec) / 1000;
  };
  return Cost{milliseconds(used.ru_utime) + milliseconds(used.ru_stime), static_cast<double>(used.ru_maxrss) / 1024};
}

/// Prints a row of the table. A square would be a hundredfold. The limits leave room over tenfold for caches that no
/// longer hold the graph, and for tables that have just doubled. Whatever else runs on the machine only adds to a time,
/// so one that is too long is measured again.
bool grows_as_expected(const std::string& name, int usual_size, bool is_square, FunctionRef<void(int)> work) {
  const double most_time = is_square ? 350 : 35;
  const double most_memory = is_square ? 200 : 20;
  constexpr Cost noise{2, 0.5};
  const auto at = [&](int size) { return cost_of([&] { work(size); }); };
  const std::optional<Cost> least = at(1), usual = at(usual_size);
  const auto time_of = [&](const Cost& large) {
    return large.milliseconds / std::max(usual->milliseconds, noise.milliseconds);
  };
  std::optional<Cost> large = at(10 * usual_size);
  for (int retries = 2; retries != 0 && usual && large && time_of(*large) > most_time; --retries)
    large = at(10 * usual_size);
  if (!least || !usual || !large) return fmt::print("{:28} failed\n", name), false;
  const double usual_memory = usual->mebibytes - least->mebibytes, large_memory = large->mebibytes - least->mebibytes;
  const double memory = large_memory / std::max(usual_memory, noise.mebibytes);
  const bool is_within = time_of(*large) <= most_time && memory <= most_memory;
  fmt::print("{:28} {:5} {:8.1f} {:8.1f} {:6.1f} {:8.1f} {:8.1f} {:6.1f}{}\n", name, usual_size, usual->milliseconds,
             large->milliseconds, time_of(*large), usual_memory, large_memory, memory,
             !is_within  ? "  too steep"
             : is_square ? "  a known square"
                         : "");
  return is_within;
}

/// Shows that the limits can be passed: by a program that is planned `size` times, and by one of `size` squared steps.
bool notices_squares() {
  const auto repeatedly = [](int size) {
    for (int k = 0; k != size; ++k) plan(families.front(), transforms.front(), size);
  };
  const auto at_once = [](int size) { plan(families.front(), transforms.front(), size * size); };
  return !grows_as_expected("planted/repeatedly", 25, false, repeatedly) &&
         !grows_as_expected("planted/at_once", 25, false, at_once);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view wanted = argc > 1 ? argv[1] : "";
  if (argc < 3)
    fmt::print("{:28} {:>5} {:>8} {:>8} {:>6} {:>8} {:>8} {:>6}\n", "program", "size", "ms", "at 10x", "ratio", "MiB",
               "at 10x", "ratio");
  if (argc == 1 && !notices_squares()) throw std::runtime_error("a planted square was not noticed");
  int tried = 0;
  int failed = 0;
  for (const Family& family : families) {
    for (const Transform& transform : transforms) {
      const std::string name = fmt::format("{}/{}", family.name, transform.name);
      if (!name.starts_with(wanted)) continue;
      ++tried;
      const auto work = [&](int size) { plan(family, transform, size); };
      if (argc > 2) {
        work(std::stoi(argv[2]));
      } else if (!grows_as_expected(name, family.usual_size,
                                    family.square_under.find(transform.name) != std::string_view::npos, work)) {
        ++failed;
      }
    }
  }
  fmt::print("{} of {} programs failed\n", failed, tried);
  return tried != 0 && failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
