#include "programs/program.hpp"

#include "programs/setting.hpp"

namespace whole {

Vector Setting::uniform(Index count) {
  const std::uint32_t offset = ++inputs_ * 0x9e3779b9U;
  return generate(count, [=](auto i) {
    Exp<std::uint32_t> bits = cast<std::uint32_t>(i) + offset;
    for (const std::uint32_t odd : {0x7feb352dU, 0x846ca68bU}) bits = (bits ^ (bits >> 16U)) * odd;
    return cast<float>(bits >> 8U) * 0x1p-24F;
  });
}

Job make_job(const Program& program, const Device& device, Size size) {
  Setting setting(device, size);
  return program.make(setting);
}

std::vector<Program> select_programs(const std::vector<std::string>& names) {
  std::vector<Program> known;
  for (const auto kind : {language_model, networks, control, grids, tiles, solvers, applications})
    std::ranges::copy(kind(), std::back_inserter(known));
  if (names.empty()) return known;
  std::vector<Program> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(known, name, &Program::name);
    if (found == known.end())
      throw std::runtime_error(fmt::format("there is no program '{}'; ./dev model --list names them", name));
    chosen.push_back(*found);
  }
  return chosen;
}

Check check(const Program& program, const Device& device) {
  const std::vector<double> expected = make_job(program, weft::device("reference"), Size::small).answer();
  const Job job = make_job(program, device, Size::small);
  for (int k = 0; k != warm_up_calls; ++k) job.call();
  const std::vector<double> got = job.answer();
  if (got.size() != expected.size()) return {expected, INFINITY, false};
  double worst = 0, largest = 0;
  for (std::size_t k = 0; k != got.size(); ++k) {
    const double error = std::abs(got[k] - expected[k]);
    worst = std::isfinite(error) ? std::max(worst, error) : INFINITY;
    largest = std::max(largest, std::abs(expected[k]));
  }
  return {expected, worst / largest, worst / largest <= program.tolerance};
}

}  // namespace whole
