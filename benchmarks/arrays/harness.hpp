// weft's side of harness.py, which writes a program's inputs and runs it.
// Usage: PROGRAM NAME INPUTS.npz ANSWER.npy [--profile]
//
// It prints the seconds of the first run, and the median of the later ones.
#pragma once

#include <map>
#include <weft/interop/npz.hpp>

#include "timing.hpp"

using namespace weft;

class Inputs {
 public:
  explicit Inputs(std::string path) : path_(std::move(path)) {}

  template <std::size_t Rank, class T = float>
  [[nodiscard]] Acc<T, Dims<Rank>> get(const std::string& name) const {
    return use(upload(default_device(), load_npz<T, Dims<Rank>>(path_, name)));
  }

  template <class T>
  [[nodiscard]] std::vector<T> vector(const std::string& name) const {
    return load_npz<T>(path_, name).to_vector();
  }

 private:
  std::string path_;
};

/// `solve` is what is timed, and `answer` then gives its result.
struct Application {
  std::function<void()> solve;
  std::function<Array<double>()> answer;
};

template <class T, class E>
Application timed(const Acc<T, E>& program) {
  return {[=] { release(synchronize(launch(program))); }, [=] { return run(cast<double>(flatten(program))); }};
}

using Applications = std::map<std::string, std::function<Application(const Inputs&)>>;

inline int time_application(const Applications& applications, int argc, char** argv) try {
  if (argc < 4 || !applications.contains(argv[1]))
    throw std::runtime_error("the arguments are: NAME INPUTS.npz ANSWER.npy [--profile]");
  const Application application = applications.at(argv[1])(Inputs(argv[2]));
  const double first = seconds_of(application.solve);
  std::vector<double> samples(7);
  for (double& sample : samples) sample = seconds_of(application.solve);
  fmt::print("{} {}\n", first, summary(samples).median);
  if (argc > 4) {
    const Profiler profiler;
    application.solve();
    fmt::print(stderr, "{}", profiler);
  }
  save_npy(argv[3], application.answer());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
