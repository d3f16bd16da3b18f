// What the tables of small programs beside plain C++ share. Usage of each: PROGRAM [WORD]
#pragma once

#include <weft/weft.hpp>

#include "applications/problems.hpp"
#include "timing.hpp"

using namespace weft;

inline std::string_view wanted;
inline std::vector<double> logarithms;
inline bool all_right = true;

inline auto stored(auto program) { return synchronize(launch(std::move(program))); }

template <class T>
struct Input {
  Input(Index count, double low, double high, unsigned seed)
      : values(uniform_values<T>(count, low, high, seed)),
        at(values.data()),
        array(compute(use(stored(use(values))))) {}

  std::vector<T> values;
  const T* at;
  Acc<T> array;
};

/// Prints the start of a row, and gives the ratio.
inline double time_both(std::string_view name, const std::function<void()>& by_weft,
                        const std::function<void()>& by_peer) {
  const double first = seconds_of(by_weft);
  const auto repeated = [](const auto& once) {
    return Contestant{"",
                      [&](int times) {
                        while (times-- != 0) once();
                      },
                      nullptr};
  };
  const std::vector<Timing> times = measure({repeated(by_weft), repeated(by_peer)});
  fmt::print("| {} | {:.2g} | {:.3g} | {:.3g} | {:.2f} |\n", name, first, 1e3 * times[0].low, 1e3 * times[1].low,
             times[0].low / times[1].low);
  static_cast<void>(std::fflush(stdout));
  return times[0].low / times[1].low;
}

inline void pair(std::string_view name, const std::function<void()>& one, const std::function<void()>& other) {
  if (name.find(wanted) != std::string_view::npos) time_both(name, one, other);
}

/// Times a program of weft's beside a peer that leaves its answer in `expected`, and checks that they agree.
template <class T, class Make>
void compare(std::string_view name, Make make, const std::function<void()>& by_peer, const std::vector<T>& expected) {
  if (name.find(wanted) == std::string_view::npos) return;
  logarithms.push_back(std::log(time_both(
      name, [&] { release(stored(make())); }, by_peer)));
  const double got = digest(run(make()).to_vector()).front();
  if (std::abs(got - digest(expected).front()) <= 1e-3 * got) return;
  all_right = false;
  fmt::print("That is WRONG.\n");
}

inline void print_mean(std::string_view of) {
  if (logarithms.empty()) return;
  const double mean = std::reduce(logarithms.begin(), logarithms.end()) / static_cast<double>(logarithms.size());
  fmt::print("| The geometric mean of {} | | | | {:.2f} |\n", of, std::exp(mean));
  logarithms.clear();
}

/// The whole of a `main`. Only the rows whose names have the word are timed.
inline int print_table(int argc, char** argv, const std::function<void()>& rows) try {
  if (argc > 1) wanted = argv[1];
  ::setenv("WEFT_CACHE_DIR", "/dev/null", 0);  // The first call is timed.
  fmt::print("| Program | First call, s | weft, ms | Peer, ms | Ratio |\n|---|--:|--:|--:|--:|\n");
  rows();
  return all_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
