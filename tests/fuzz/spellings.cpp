// Holds random spellings of random programs against the plainest one. They must give its result on the default device,
// and their plans, for a GPU and for a CPU, must cost about as much. Usage: weft_fuzz_spellings COUNT [FIRST_SEED].
#include "spellings.hpp"

#include <cstdio>

#include "weft/exec/planner.hpp"
#include "weft/exec/walker.hpp"
#include "weft/plan/costs.hpp"

namespace {

using namespace weft::detail;

struct Bill {
  double launches = 0, bytes = 0, arithmetic = 0;
};

/// By how much two spellings may differ. A launch counts only if it visits more than a fifth as many cells as the
/// largest does: the results of a fold may need a pass of their own to be transposed.
constexpr Bill greatest_ratios{1, 1.4, 1.4};

/// Follows a plan as a run would, and adds up its kernels.
class Accountant final : DryWalker {
 public:
  Accountant(const Plan& plan, std::span<const Bits> host_values) : DryWalker(plan, host_values) {
    pretend_sources(SmallVector<bool>(plan.sources.size()));
    walk(plan.steps);
    const std::int64_t most = *std::ranges::max_element(cells_);
    bill.launches =
        static_cast<double>(std::ranges::count_if(cells_, [&](std::int64_t own) { return own * 5 > most; }));
  }

  Bill bill;

 private:
  /// What a cell costs, in additions. An index that is linear in the column, at least in pieces, is free, since a loop
  /// strength-reduces it.
  static int cost_of_cell(const FlatNest& nest) {
    constexpr int division_cost = 8;
    SmallVector<bool> varies;
    SmallVector<bool> is_linear;
    int cost = Tunings::load_cost;  // of its store
    for (Id id = 0; id != nest.graph.size(); ++id) {
      const GraphNode& node = nest.graph[id];
      varies.push_back(nest.is_coordinate(id, at_column) || node.operands.any([&](Id one) { return varies[one]; }));
      is_linear.push_back(!varies[id] || (node.op != Op::load && node.op != Op::quotient &&
                                          node.operands.all([&](Id one) { return is_linear[one]; })));
      if (node.op == Op::loop) cost += Tunings::loop_cost;
      if (is_linear[id]) continue;
      if (node.op == Op::load) cost += Tunings::load_cost;
      if (node.op == Op::quotient) cost += division_cost;
      if (node.op == Op::primitive) cost += row_of(node.primitive()).cost;
    }
    return cost;
  }

  std::int64_t launch(const KernelCall& call) override {
    const std::int64_t cells = call.nest.cell_count(call.arguments);
    cells_.push_back(cells);
    bill.bytes += static_cast<double>(bytes_moved(call, std::nullopt));
    bill.arithmetic += static_cast<double>(cells) * cost_of_cell(call.nest);
    return 1;
  }

  void guess() override {}
  void loop(const LoopStep& /*step*/) override { throw std::runtime_error("a spelling has a loop over arrays"); }
  bool takes_library(const LibraryRoutine& /*routine*/, const KernelArguments& /*parameters*/) override {
    return false;
  }
  void call_library(const LibraryCallStep& /*step*/, const KernelArguments& /*parameters*/,
                    const LaunchMemory& /*memory*/) override {}

  std::vector<std::int64_t> cells_;  // by launch
};

Bill bill_of(const weft::Acc<std::int64_t>& program, Target::Kind kind) {
  const Trace trace(flat_arrays(program).nodes, 0);
  return Accountant(make_plan(trace, {}, {kind, 132}), trace.current_host_values()).bill;
}

/// What is wrong, or an empty string.
std::string judge(std::uint64_t seed) try {
  spellings::Speller plain(seed, 0);
  spellings::Speller other(seed, seed + 1);
  const auto first = plain.program();
  const auto second = other.program();
  const std::string stories = fmt::format("\n  {}\n  {}", plain.story, other.story);
  const std::vector<std::int64_t> wanted = weft::run(weft::device("reference"), first).to_vector();
  if (weft::run(first).to_vector() != wanted || weft::run(second).to_vector() != wanted)
    return "the results differ" + stories;
  for (const Target::Kind kind : {Target::Kind::gpu, Target::Kind::cpu}) {
    const Bill a = bill_of(first, kind);
    const Bill b = bill_of(second, kind);
    for (const auto& [name, part] : {std::pair("launches", &Bill::launches), std::pair("bytes", &Bill::bytes),
                                     std::pair("arithmetic", &Bill::arithmetic)}) {
      if (std::max(a.*part, b.*part) > std::min(a.*part, b.*part) * greatest_ratios.*part)
        return fmt::format("{} on a {}: {} against {}{}", name, kind == Target::Kind::gpu ? "GPU" : "CPU", a.*part,
                           b.*part, stories);
    }
  }
  return "";
} catch (const weft::Error& error) {
  return error.what();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: weft_fuzz_spellings COUNT [FIRST_SEED]");
  const std::uint64_t count = std::stoull(argv[1]);
  const std::uint64_t first = argc > 2 ? std::stoull(argv[2]) : 0;
  std::uint64_t failures = 0;
  for (std::uint64_t seed = first; seed != first + count; ++seed) {
    const std::string finding = judge(seed);
    if (finding.empty()) continue;
    fmt::print("seed {}: {}\n", seed, finding);
    std::fflush(stdout);
    ++failures;
  }
  fmt::print("{} of {} pairs of spellings agree on {}\n", count - failures, count, weft::default_device().name());
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
