// Times whole programs on the default device, after checking each at its small size. peers.py adds other libraries'
// times to the JSON file.
#include <fmt/os.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "programs/program.hpp"
#include "timing.hpp"

namespace {

using namespace whole;

constexpr const char* usage = "usage: weft_programs [--small] [--json FILE] [PROGRAM]...";

/// Some of the values of a small answer, evenly spaced, against which a peer checks its own.
std::string answer_as_json(const Program& program, const std::vector<double>& values) {
  const std::size_t stride = values.size() / 512 * 2 + 1;
  std::vector<double> chosen;
  for (std::size_t k = 0; k < values.size(); k += stride) chosen.push_back(values[k]);
  return fmt::format(R"("{}": {{"count": {}, "stride": {}, "tolerance": {}, "values": [{:.7g}]}})", program.name,
                     values.size(), stride, program.tolerance, fmt::join(chosen, ", "));
}

class Timings {
 public:
  /// An empty path asks for no file.
  Timings(Size size, std::string json_path) : size_(size), json_path_(std::move(json_path)) {
    fmt::print("{} ({}), at {} sizes; medians, with quartiles\n\n", device_.name(), device_.info().model, size_name());
    fmt::print("| Program | First call, s | Warm call, us | Small size |\n|---|--:|--:|---|\n");
  }

  /// Returns false if the program fails or is wrong.
  bool add(const Program& program) try {
    if (size_ == Size::small && !program.has_small_size) {
      fmt::print("| `{}` | | | skipped, since it has none |\n", program.name);
      return true;
    }
    const auto [first, warm] = time(program);
    device_.trim();
    std::optional<Check> checked;
    if (program.has_small_size) {
      checked = check(program, device_);
      answers_.push_back(answer_as_json(program, checked->expected));
    }
    const std::string verdict = !checked            ? "none"
                                : checked->is_right ? "right"
                                                    : fmt::format("WRONG by {:.1e}", checked->error);
    fmt::print("| `{}` | {:.2f} | {:.1f} ({:.1f} to {:.1f}) | {} |\n", program.name, first, 1e6 * warm.median,
               1e6 * warm.low, 1e6 * warm.high, verdict);
    rows_.push_back(fmt::format(
        R"({{"program": "{}", "by": "weft", "seconds": {}, "low": {}, "high": {}, "first_seconds": {}, "right": {}}})",
        program.name, warm.median, warm.low, warm.high, first, checked ? fmt::to_string(checked->is_right) : "null"));
    write_json();
    return !checked || checked->is_right;
  } catch (const std::exception& error) {
    fmt::print("| `{}` | | | FAILED: {} |\n", program.name, error.what());
    return false;
  }

 private:
  /// Gives the seconds of the first call, and of a warm one.
  [[nodiscard]] std::pair<double, Timing> time(const Program& program) const {
    const Job job = make_job(program, device_, size_);
    const weft::Stream stream = weft::default_stream(device_);
    const auto run_batch = [&](int count) {
      while (count-- != 0) job.call();
      stream.synchronize();
    };
    stream.synchronize();
    const double first = seconds_of([&] { run_batch(1); });
    run_batch(warm_up_calls - 1);
    return {first, measure({{program.name, run_batch, {}}})[0]};
  }

  [[nodiscard]] const char* size_name() const { return size_ == Size::full ? "full" : "small"; }

  /// The file is replaced whole, so a run that is cut short leaves all that it has measured.
  void write_json() const {
    if (json_path_.empty()) return;
    const std::string draft = json_path_ + ".draft";
    fmt::output_file(draft).print(
        "{{\"device\": \"{}\", \"size\": \"{}\", \"rows\": [\n{}\n], \"answers\": {{\n{}\n}}}}\n", device_.name(),
        size_name(), fmt::join(rows_, ",\n"), fmt::join(answers_, ",\n"));
    std::filesystem::rename(draft, json_path_);
  }

  weft::Device device_ = weft::default_device();
  Size size_;
  std::string json_path_;
  std::vector<std::string> rows_, answers_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> names(argv + 1, argv + argc);
  const Size size = std::erase(names, "--small") != 0 ? Size::small : Size::full;
  std::string json_path;
  if (const auto option = std::ranges::find(names, "--json"); names.end() - option >= 2) {
    json_path = option[1];
    names.erase(option, option + 2);
  }
  if (std::ranges::any_of(names, [](const std::string& name) { return name.starts_with('-'); }))
    throw std::runtime_error(usage);
  const std::vector<Program> programs = select_programs(names);
  Timings timings(size, json_path);
  bool all_right = true;
  for (const Program& program : programs) {
    all_right &= timings.add(program);
    static_cast<void>(std::fflush(stdout));
  }
  return all_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
