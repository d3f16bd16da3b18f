#include "programs/table.hpp"

#include <fmt/os.h>

#include <fstream>
#include <sstream>

namespace whole {
namespace {

constexpr std::string_view heading = "## Recorded figures";

/// Bytes are estimated from samples, which differ a little between versions of NVRTC.
constexpr double slack_in_bytes = 1.03, rounding_of_bytes = 0.005;

/// The host pays for a launch outside a graph about as much as for a whole graph.
long submissions(const Figures& figures) { return figures.launches - figures.launches_in_graphs + figures.graphs; }

}  // namespace

std::string format_header() {
  return "| Program                 | Launches | In graphs | Graphs | Waits | Drains |     Bytes | Expert |   weft |  "
         "Ratio |\n"
         "| ----------------------- | -------: | --------: | -----: | ----: | -----: | --------: | -----: | -----: | "
         "-----: |\n";
}

std::string format_row(const std::string& program, const Figures& figures) {
  return fmt::format(
      "| {:<23} | {:>8} | {:>9} | {:>6} | {:>5} | {:>6} | {:>9.2f} | {:>6.0f} | {:>6.0f} | {:>6.{}f} |\n",
      fmt::format("`{}`", program), figures.launches, figures.launches_in_graphs, figures.graphs, figures.waits,
      figures.drains, figures.bytes_over_floor, figures.expert_cost, figures.cost, figures.cost / figures.expert_cost,
      figures.cost < 10 * figures.expert_cost ? 2 : 0);
}

Table::Table(std::string path) : path_(std::move(path)) {
  std::ifstream file(path_);
  std::string line;
  while (std::getline(file, line) && line != heading) text_before_ += line + "\n";
  if (!file) throw std::runtime_error(fmt::format("{} cannot be read, or lacks the heading '{}'", path_, heading));
  while (std::getline(file, line)) {
    if (!line.starts_with("| `")) continue;
    std::string words = line;
    std::ranges::replace_if(
        words, [](char letter) { return letter == '|' || letter == '`'; }, ' ');
    std::istringstream cells(words);
    std::string program;
    Figures row;
    if (!(cells >> program >> row.launches >> row.launches_in_graphs >> row.graphs >> row.waits >> row.drains >>
          row.bytes_over_floor))
      throw std::runtime_error(fmt::format("{} has a row that cannot be read: {}", path_, line));
    rows_[program] = {row, line + "\n"};
  }
}

std::vector<std::string> Table::regressions(const std::string& program, const Figures& figures) const {
  if (!rows_.contains(program)) return {fmt::format("{} has no recorded figures", program)};
  const Figures& recorded = rows_.at(program).figures;
  std::vector<std::string> found;
  const auto compare = [&](const char* what, long now, long then) {
    if (now > then) found.push_back(fmt::format("{} has {} {}, but {} are recorded", program, now, what, then));
  };
  compare("launches", figures.launches, recorded.launches);
  compare("graphs and launches outside them", submissions(figures), submissions(recorded));
  compare("waits", figures.waits, recorded.waits);
  compare("drains", figures.drains, recorded.drains);
  if (figures.bytes_over_floor > slack_in_bytes * (recorded.bytes_over_floor + rounding_of_bytes))
    found.push_back(fmt::format("{} moves {:.2f} times its floor, but {:.2f} is recorded", program,
                                figures.bytes_over_floor, recorded.bytes_over_floor));
  return found;
}

void Table::set(const std::string& program, const Figures& figures) {
  rows_[program] = {figures, format_row(program, figures)};
}

void Table::save(const std::vector<Program>& programs) const {
  auto file = fmt::output_file(path_);
  file.print("{}{}\n\n`./dev model --record` writes this table.\n\n{}", text_before_, heading, format_header());
  for (const Program& program : programs)
    if (rows_.contains(program.name)) file.print("{}", rows_.at(program.name).line);
}

}  // namespace whole
