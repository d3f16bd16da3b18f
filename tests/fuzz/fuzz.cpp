// Compares the default device with `reference` on random programs, fused and unfused, and shrinks the first that
// differs. Usage: weft_fuzz COUNT [FIRST_SEED]. A program that cannot be compared does not count.
#include <fmt/format.h>

#include <cstdio>
#include <optional>

#include "../support/eager_loops.hpp"
#include "../support/eager_stages.hpp"
#include "../support/general_variants.hpp"
#include "../support/groups.hpp"
#include "destinations.hpp"
#include "launches.hpp"
#include "outcomes.hpp"
#include "weft/core/tunings.hpp"
#include "weft/ir/print.hpp"
#include "weft/ir/trace.hpp"

namespace {

/// A program as the choices that build it. Leaving out any of them gives another.
struct Recipe {
  struct Step {
    std::uint64_t seed;
    std::size_t first, second;  // earlier steps
    bool is_source, is_result;
    enum class Timing : std::uint8_t { with_the_rest, launched, called } timing;
    bool skipped = false;  // it passes on its first operand
  };

  explicit Recipe(std::uint64_t seed) {
    Dice dice(seed);
    room = dice.one_in(12) ? 20'000 : dice.pick({10, 70, 300, 1100});
    faults = dice.one_in(4);
    for (std::size_t k = 0, count = 2 + dice.below(room > 2000 ? 4 : 9); k != count; ++k) {
      const std::size_t earlier = std::max<std::size_t>(k, 1);
      steps.push_back({dice.bits(), dice.one_in(3) ? dice.below(earlier) : earlier - 1, dice.below(earlier),
                       k == 0 || dice.one_in(10), k + 1 == count || dice.one_in(5),
                       dice.one_in(faults ? 4 : 12) ? dice.pick({Step::Timing::launched, Step::Timing::called})
                                                    : Step::Timing::with_the_rest});
    }
  }

  [[nodiscard]] NodeList build(const weft::Device& device) const {
    pending_results.clear();
    std::vector<Sample> made;
    NodeList results;
    for (const Step& step : steps) {
      // A step that cannot be called is applied again, and must then make the same choices.
      const auto maker = [&] { return ArrayMaker(step.seed, room, faults); };
      const auto apply = [&](const Sample& first) { return maker().apply(first, made[step.second]); };
      const Sample result = step.skipped                          ? made[step.first]
                            : step.is_source                      ? maker().source()
                            : step.timing == Step::Timing::called ? called(device, made[step.first], apply)
                                                                  : apply(made[step.first]);
      made.push_back(step.timing == Step::Timing::launched && !step.skipped ? launched(device, result) : result);
      if (step.is_result) results.push_back(made.back().node);
    }
    return results;
  }

  /// Each recipe that is one choice smaller.
  [[nodiscard]] std::vector<Recipe> simpler() const {
    std::vector<Recipe> all;
    if (room > 1) all.emplace_back(*this).room /= 2;
    const auto results = std::count_if(steps.begin(), steps.end(), [](const Step& step) { return step.is_result; });
    for (std::size_t k = steps.size(); k-- > 0;) {
      if (steps[k].is_result && results > 1) all.emplace_back(*this).steps[k].is_result = false;
      if (k != 0 && !steps[k].skipped) all.emplace_back(*this).steps[k].skipped = true;
    }
    return all;
  }

  std::vector<Step> steps;
  std::int64_t room;
  bool faults;
};

struct Tally {
  std::uint64_t compared = 0, skipped = 0;
  std::uint64_t faulting = 0, ragged = 0, words = 0;  // of those that were compared
};

/// `vmap` is a rewrite that `reference` runs too, so it is held against a loop over the rows. No step is launched
/// apart, since that is possible in only one spelling of a `vmap` with branches, and changes the later choices.
/// It gives nothing for rows of unequal extents, against which a loop has no rule.
std::optional<std::string> difference_from_plain_spelling(Recipe recipe, const weft::Device& reference) {
  for (Recipe::Step& step : recipe.steps) step.timing = Recipe::Step::Timing::with_the_rest;
  const RunOutcome rewritten = outcome(reference, recipe.build(reference), {});
  if (rewritten.fault && rewritten.fault->message.starts_with("an array in vmap must have the same extents"))
    return std::nullopt;
  unrolls_vmaps = true;
  const NodeList unrolled = recipe.build(reference);
  unrolls_vmaps = false;
  // The loop may need fewer elements than the `vmap` does, so it is made to need them all before it must fault too.
  const NodeList roots = rewritten.fault ? joined(unconditional_arrays(unrolled), unrolled) : unrolled;
  return difference(rewritten, outcome(reference, roots), [&](std::string_view kind) {
    // What is under a branch or a loop cannot be run alone.
    const NodeList arrays = unconditional_arrays(unrolled);
    return !unrolled.all([&](const NodeRef& root) { return arrays.contains(root); }) ||
           has_fault(reference, arrays, kind);
  });
}

/// A simulator with so little room on chip that these small programs get the schedules of large ones.
weft::Device cramped_simulator() {
  static const weft::Device cramped = [] {
    weft::Device device = weft::device("simulator:977");
    Tunings& tunings = tunings_of(*device.weft_state());
    tunings.held_row_bytes = 16;
    tunings.most_shared_bytes = 1024;
    tunings.permute_shared_bytes = 8;
    tunings.permute_reuse = 0;
    tunings.permute_sliced_nodes = 4096;
    tunings.filter_packed_bytes = 2;
    tunings.least_tile = 1;
    stage_small_arrays(tunings);
    transform_small_loops(tunings, EagerLoops::into_tiles);
    return device;
  }();
  return cramped;
}

/// The line of the first kernel in which an independent loop is left scalar, and not by choice.
std::string unwidened_loop(const NodeList& roots) {
  std::string text;
  if (fault_of([&] { text = explain_arrays(weft::default_device().weft_state().get(), {}, roots).text; })) return "";
  for (std::size_t at = 0; (at = text.find("[lanes: ", at)) != std::string::npos; ++at) {
    std::string loops = text.substr(at, text.find(']', at) - at);
    for (std::size_t open = 0; (open = loops.find('(', open)) != std::string::npos;) {
      const std::string reason = loops.substr(++open);
      if (!reason.starts_with("it is shorter than") && !reason.starts_with("most of it would go")) return loops;
    }
  }
  return "";
}

bool has_array_loop(const NodeList& roots) { return Trace(roots).program().graph.has(Op::repeat); }

/// What is wrong, or an empty string.
std::string judge(const Recipe& recipe, Tally& tally) try {
  const weft::Device reference = weft::device("reference");
  const std::optional<std::string> in_spelling = difference_from_plain_spelling(recipe, reference);
  if (in_spelling && !in_spelling->empty())
    return "against the plain spelling of each vmap and product, " + *in_spelling;
  RunOutcome wanted = outcome(reference, recipe.build(reference));
  // A fault in an element that no result needs may go unreported, so a program that has one is made to need them all.
  const auto roots_on = [&, needs_all = wanted.fault.has_value()](const weft::Device& device) {
    return needs_all ? unconditional_arrays(recipe.build(device)) : recipe.build(device);
  };
  if (wanted.fault) {
    // A sort of rows has a branch only where their length is still pending, so the devices may not have the same roots.
    const std::size_t count = roots_on(reference).size();
    if (count == 0 || count != roots_on(weft::default_device()).size()) {
      ++tally.skipped;
      return "";
    }
    wanted = outcome(reference, roots_on(reference));
  }
  ++tally.compared;
  tally.words += wanted.words.size();
  tally.faulting += wanted.fault ? 1 : 0;
  tally.ragged += in_spelling ? 0 : 1;
  const auto difference_on = [&](const weft::Device& device, const weft::Options& options) {
    const NodeList roots = roots_on(device);
    return difference(outcome(device, roots, options), wanted, [&](std::string_view kind) {
      // An earlier launch has made its own choice among its faults.
      const auto has_failed_so = [&](const NodeRef& source) { return outcome(device, {source}).faults_with(kind); };
      return pending_results.any(has_failed_so) || has_fault(reference, roots_on(reference), kind);
    });
  };
  for (const bool fuse : {true, false}) {
    if (const std::string finding = difference_on(weft::default_device(), {.fuse = fuse}); !finding.empty())
      return fmt::format("{}, {}", fuse ? "fused" : "unfused", finding);
  }
  if (Dice dice(~recipe.steps.front().seed); !wanted.fault && dice.one_in(3)) {
    const ArrayRefs like = launch_arrays(place_of(reference), {}, roots_on(reference), true);
    const RunOutcome got = delivered_outcome(weft::default_device(), roots_on(weft::default_device()), like, dice);
    const std::string finding = difference(got, wanted, [](std::string_view /*kind*/) { return false; });
    if (!finding.empty()) return "in the caller's memory, " + finding;
  }
  if (weft::default_device().name() == "cpu") {
    const std::string loops = unwidened_loop(roots_on(weft::default_device()));
    return loops.empty() ? "" : "a loop is left scalar: " + loops;
  }
  if (weft::default_device().kind() != weft::DeviceKind::simulator ||
      (recipe.room < 70 && !has_array_loop(roots_on(reference))))
    return "";
  const std::string finding = difference_on(cramped_simulator(), {});
  return finding.empty() ? "" : "with little room on chip, " + finding;
} catch (const std::exception& error) {
  return error.what();
}

void shrink_and_report(Recipe recipe) {
  Tally unused;
  for (bool shrunk = true; shrunk;) {
    const std::vector<Recipe> candidates = recipe.simpler();
    const auto found = std::find_if(candidates.begin(), candidates.end(),
                                    [&](const Recipe& one) { return !judge(one, unused).empty(); });
    shrunk = found != candidates.end();
    if (shrunk) recipe = *found;
  }
  const NodeList roots = recipe.build(weft::default_device());
  const Trace trace(roots);
  const ArrayProgram program = trace.program();
  fmt::print("{}results: {}\nhost values:", format_graph(program.graph), fmt::join(program.results, " "));
  for (const Node* host_value : trace.host_values())
    fmt::print(" {}", format_scalar(host_value->type, host_value->bits));
  fmt::print(
      "\nshrunk to {} steps: {}\n",
      std::count_if(recipe.steps.begin(), recipe.steps.end(), [](const Recipe::Step& step) { return !step.skipped; }),
      judge(recipe, unused));
  fmt::print("{}", explain_arrays(weft::default_device().weft_state().get(), {}, roots));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: weft_fuzz COUNT [FIRST_SEED]");
  const std::uint64_t count = std::stoull(argv[1]);
  const std::uint64_t first = argc > 2 ? std::stoull(argv[2]) : 0;
  if (weft::default_device().kind() == weft::DeviceKind::cpu) {
    // No program here is large enough for streaming stores, so those with longer rows get them anyway.
    weft::detail::Tunings& tunings = weft::detail::tunings_of(*weft::default_device().weft_state());
    tunings.cpu_stream_mebibytes = 0;
    tunings.cpu_stream_columns = 32;
    tunings.cpu_interleaved_cells = 0;
    stage_small_arrays(tunings);
    tunings.cpu_loop_steps = 0;  // Nor is any loop long enough to be compiled whole.
  }
  transform_small_loops(first);
  use_group_if_asked();
  weft::detail::use_general_variants_if_asked();
  const std::string name = weft::default_device().name();
  Tally tally;
  for (std::uint64_t seed = first; tally.compared != count; ++seed) {
    if (tally.skipped > 5 + count / 10)
      throw std::runtime_error("more than a tenth of the programs cannot be compared");
    const std::string finding = judge(Recipe(seed), tally);
    if (finding.empty()) continue;
    fmt::print("seed {} on {}: {}\n", seed, name, finding);
    static_cast<void>(std::fflush(stdout));
    shrink_and_report(Recipe(seed));
    return 1;
  }
  pending_results.clear();
  fmt::print(
      "{} programs agree on {}: {} words compared, and {} fault on both. {} have no plain spelling, and {} more were "
      "skipped.\n",
      tally.compared, name, tally.words, tally.faulting, tally.ragged, tally.skipped);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
