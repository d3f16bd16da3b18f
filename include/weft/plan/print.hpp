// A plan as text, for WEFT_DUMP and for the messages of the verifier.
#pragma once

#include <string>

#include "weft/ir/print.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::string format_slots(const Slots& slots) {
  std::string text;
  for (const Slot slot : slots) text += format_text(" ${}", static_cast<Id>(slot));
  return text;
}

struct StepHeading {
  std::string operator()(const CheckStep& step) const { return format_text("check %{}", step.array); }
  std::string operator()(const KernelStep& step) const {
    constexpr const char* verbs[]{"launch", "view or launch", "update by"};
    const char* const verb = verbs[static_cast<int>(step.outputs.front().kind)];
    if (step.nest) return format_text("{} nest", verb);
    return format_text("{} flat nest {} with{}{}", verb, step.flat, format_nodes(step.arguments),
                       format_nodes(step.table));
  }
  std::string operator()(const LibraryCallStep& step) const {
    return "call a library with" + format_nodes(step.use.parameters);
  }
  std::string operator()(const TimeTiledStep& step) const { return "for several iterations " + (*this)(step.kernel); }
  std::string operator()(const CallStep& step) const { return format_text("call %{}", step.call); }
  std::string operator()(const AssignStep& step) const { return format_text("assign %{}", step.holder); }
  std::string operator()(const BranchStep& step) const { return format_text("branch on %{}", step.test); }
  std::string operator()(const LoopStep& step) const { return format_text("loop while %{}", step.test); }
  std::string operator()(const AlternativesStep& step) const { return format_text("merged if %{}", step.test); }
};

/// One line, without the step's inner blocks.
[[gnu::cold]] inline std::string format_step(const Step& step) {
  const StepParts parts = parts_of(step);
  return format_text("{}:{} ->{}{}{}", step.action.visit(StepHeading{}), format_slots(parts.inputs),
                     format_slots(parts.outputs), step.releases.empty() ? "" : "; release",
                     format_slots(step.releases));
}

[[gnu::cold]] inline void print_block(std::string& text, const Block& block, std::size_t indent) {
  for (const Step& step : block) {
    text += format_text("{:{}}{}\n", "", indent, format_step(step));
    if (const KernelStep* const kernel = parts_of(step).kernel; kernel != nullptr && kernel->nest)
      text += format_nest(*kernel->nest, indent + 2);
    for (const Block* inner : parts_of(step).blocks) {
      text += format_text("{:{}}block\n", "", indent + 2);
      print_block(text, *inner, indent + 4);
    }
  }
}

/// The program's graph, then the steps with their nests, then the graph of each flat nest.
[[gnu::cold]] inline std::string format_plan(const Plan& plan) {
  std::string text = format_graph(plan.program.graph) + "results" + format_nodes(plan.program.results) + "\n";
  print_block(text, plan.steps, 0);
  for (std::size_t number = 0; number != plan.flat_nests.size(); ++number) {
    const FlatNest& nest = *plan.flat_nests[number];
    text += format_text("flat nest {}: {} of{} over %{} x %{}\n{}", number, nest.parts().name,
                        format_nodes(nest.element), nest.rows, nest.columns, format_graph(nest.graph, 2));
  }
  return text;
}

}  // namespace weft::inline WEFT_ABI::detail
