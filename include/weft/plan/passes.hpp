// The passes that make a plan, and the runner that verifies, times and dumps what each leaves.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "weft/ir/verify.hpp"
#include "weft/plan/verify.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Target;
class Tiling;

/// The parts of the planner that only some programs need, and so compile. An operation's Extension fills in its own,
/// and the rest stay null. `make_plan` gives the order of the passes.
struct OptionalParts {
  using Pass = void (*)(Plan&);
  Pass scalarise_loops, unroll_products, tile_loops, split_updates, detach_tests, find_own_reads;
  Pass band_products, fold_through_filters, merge_slices, join_pieces, defer_checks, convert_ifs;
  Pass tile_time, chain_products, tile_products, merge_permutes;
  Pass unroll_windows, split_axes, order_axes, assign_loops;
  using MakeTiling = std::shared_ptr<Tiling> (*)(Plan&);
  MakeTiling row_tiling, fold_tiling, halo_tiling;
  void (*choose_sides)(Plan&, const Target&);
  bool (*compile_loops)(Plan&, const Target&);
  const Schedules* map_schedules;
  const Staging* staging;
};

/// The schedules for the maps of a program that has indices.
WEFT_API const Schedules& indexed_map_schedules();

/// Those for a nest of stages.
WEFT_API const Schedules& stage_schedules();

class PassRunner {
 public:
  explicit PassRunner(Plan& plan) : plan_(plan) {
    if (const char* const names = std::getenv("WEFT_DUMP")) dumped_ = format_text(",{},", names);
  }

  /// Runs a pass on the graph or on the steps, and then verifies both. If WEFT_DUMP lists the pass or `all`, what the
  /// pass has left goes to stderr, under its time. If it lists `times`, the time alone does.
  [[gnu::noinline]] void run(const char* name, FunctionRef<void()> pass) {
    const auto start = std::chrono::steady_clock::now();
    pass();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    const bool shows_plan = is_listed(name) || is_listed("all");
    if (shows_plan || is_listed("times"))
      fmt::print(stderr, "weft: pass {} took {:.0f} us\n{}", name, time.count(), shows_plan ? format_plan(plan_) : "");
    const Graph& graph = plan_.program.graph;
    // Before there are steps, a pass that changes the graph may also number it anew.
    if (plan_.slots.size() == 0 && (graph.size() != verified_nodes_ || plan_.assumptions)) verified_nodes_ = 0;
    verify(graph, plan_.program.results, std::exchange(verified_nodes_, graph.size()));
    if (plan_.slots.size() != 0) PlanVerifier(plan_).run();
  }

 private:
  [[nodiscard]] bool is_listed(const char* name) const {
    return !dumped_.empty() && dumped_.find(format_text(",{},", name)) != std::string::npos;
  }

  Plan& plan_;
  std::string dumped_;
  Id verified_nodes_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
