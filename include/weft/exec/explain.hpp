// Walks a plan without running it, to say what it would launch and hold.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "weft/core/report.hpp"
#include "weft/exec/drawing.hpp"
#include "weft/exec/host_values.hpp"
#include "weft/kernel/print.hpp"
#include "weft/plan/planner.hpp"
#include "weft/schedules/schedule.hpp"

namespace weft::inline WEFT_ABI::detail {

class Explainer final : HostValues {
 public:
  Explainer(const Plan& plan, std::span<const Bits> literals, Target target)
      : HostValues(plan, literals),
        plan_(plan),
        graph_(plan.program.graph),
        target_(target),
        slots_(plan.slot_types.size(), no_id),
        makers_(slots_.size(), nobody) {}

  Report run() && {
    for (const Id source : plan_.sources) {
      const std::size_t node =
          drawing_.add_node("ellipse", fmt::format("input {}\n{}", graph_[source].bits + 1, describe(source)));
      for (const Id slot : plan_.slots_of(source)) makers_[slot] = node;
    }
    walk(plan_.steps, 1);
    std::size_t number = 0;
    for (const Id result : plan_.program.results)
      draw_inputs(plan_.slots_of(result),
                  drawing_.add_node("ellipse", fmt::format("result {}\n{}", ++number, describe(result))));
    report_.graphviz = drawing_.text();
    count_temporaries();
    if (!source_.empty()) report_.cuda_source = prelude_for(source_, Dialect::cuda) + source_;
    report_.text = fmt::format("kernels: {}, temporary bytes: {}, host syncs: {}\n{}", report_.kernels,
                               report_.temporary_bytes, report_.host_syncs, steps_);
    std::size_t shown = 0;
    for (const Decision& decision : plan_.decisions) {
      if (++shown > max_lines) break;
      report_.text += fmt::format(
          "  %{} {} of {}, {}\n", decision.array, name_of(graph_[decision.array].op), describe(decision.array),
          stays_on_chip(decision.array) ? "fused: it stays on chip, with the rest of its row" : decision.reason);
    }
    if (shown > max_lines) report_.text += fmt::format("  and {} more arrays\n", plan_.decisions.size() - max_lines);
    return std::move(report_);
  }

 private:
  static constexpr std::size_t max_lines = 200;
  static constexpr std::size_t nobody = ~std::size_t{0};

  /// Memory that the run would allocate, and the kernels between which it is held.
  struct Holding {
    std::size_t bytes, first, last;
  };

  void line(std::size_t depth, const std::string& text) { steps_ += std::string(2 * depth, ' ') + text + "\n"; }

  [[nodiscard]] std::string describe(Id array) const { return format_fields(graph_[array].fields); }

  /// Whether an array has a kernel of its own only in case the merged one does not suit the sizes.
  [[nodiscard]] bool stays_on_chip(Id array) const {
    if (!plan_.first_slots.contains(array)) return false;
    const Ids slots = plan_.slots_of(array);
    return std::any_of(slots.begin(), slots.end(), [&](Id slot) { return on_chip_.contains(slot); });
  }

  void draw_inputs(const Ids& slots, std::size_t node) {
    for (const Id slot : slots) {
      if (makers_[slot] != nobody) drawing_.add_edge(makers_[slot], node);
    }
  }

  /// Under a guard, or after a guess at data, an error may be one that the real run would not meet.
  template <class F>
  void tolerantly(std::size_t depth, F f) {
    try {
      f();
    } catch (const Error&) {
      if (depth == 1 && report_.host_syncs == 0) throw;
    }
  }

  void walk(const Block& block, std::size_t depth) {
    for (const Step& step : block) {
      switch (step.kind) {
        case Step::Kind::check: tolerantly(depth, [&] { check(step.node); }); break;
        case Step::Kind::kernel: kernel(step, depth); break;
        case Step::Kind::assign: assign(step, depth); break;
        case Step::Kind::merged: merged(step, depth); break;
        default: control(step, depth); break;
      }
    }
  }

  void assign(const Step& step, std::size_t depth) {
    assign_extents(step, [&](Id array) {
      std::vector<std::int64_t> shape(graph_.shape(array).size());
      tolerantly(depth, [&] { shape = extents(array); });
      return shape;
    });
    const auto [holder, added] = holders_.try_emplace(step.node);
    if (added) holder->second = drawing_.add_node("diamond", graph_[step.node].op == Op::state ? "state" : "choice");
    draw_inputs(step.inputs, holder->second);
    for (std::size_t k = 0; k != step.outputs.size(); ++k) {
      slots_[step.outputs[k]] = touch(step.inputs[k]);
      makers_[step.outputs[k]] = holder->second;
    }
  }

  void merged(const Step& step, std::size_t depth) {
    bool suits = false;
    tolerantly(depth, [&] { suits = value(step.node) != 0; });
    walk(step.blocks[suits ? 0 : 1], depth);
    if (!suits) return;
    for (const Step& separate : step.blocks[1]) on_chip_.insert(separate.outputs.begin(), separate.outputs.end());
    for (const Id slot : step.outputs) on_chip_.erase(slot);
  }

  void frame(const char* title, const Block& block, std::size_t depth) {
    line(depth, title + std::string(":"));
    drawing_.open_frame(title);
    walk(block, depth + 1);
    drawing_.close_frame();
  }

  void control(const Step& step, std::size_t depth) {
    const Ids& operands = graph_[step.node].operands;
    if (step.kind == Step::Kind::branch) {
      tolerantly(depth + 1, [&] { value(operands[0]); });
      frame("if the test holds", step.blocks[0], depth);
      return frame("else", step.blocks[1], depth);
    }
    bind_round(operands[slot::state], 0);
    frame("repeat", step.blocks[0], depth);
    rounds_ = 0;
    tolerantly(depth + 1, [&] {
      value(operands[slot::test]);
      rounds_ = rounds_to_merge(step, 0);
    });
    frame("while the test holds", step.blocks[rounds_ != 0 ? 2 : 1], depth);
  }

  Id touch(Id slot) {
    if (slots_[slot] != no_id) holdings_[slots_[slot]].last = report_.kernels;
    return slots_[slot];
  }

  void kernel(const Step& step, std::size_t depth) {
    const Work& work = plan_.work_of(step);
    const auto is_own = [&](const View& view) {
      return slots_[step.inputs[view.input]] != no_id &&
             std::count(step.releases.begin(), step.releases.end(), step.inputs[view.input]) != 0;
    };
    if (!step.views.empty() && (!step.will_mutate || std::all_of(step.views.begin(), step.views.end(), is_own))) {
      for (std::size_t k = 0; k != step.views.size(); ++k) {
        slots_[step.outputs[k]] = slots_[step.inputs[step.views[k].input]];
        makers_[step.outputs[k]] = makers_[step.inputs[step.views[k].input]];
      }
      return;
    }
    std::vector<Bits> arguments(step.arguments.size());
    tolerantly(depth, [&] { arguments = values(step.arguments); });
    const auto length = [&](std::size_t output) {
      return std::clamp<std::int64_t>(work.output_length(output, arguments), 0, max_elements);
    };
    ++report_.kernels;
    for (const Id slot : step.inputs) touch(slot);
    for (std::size_t k = 0; k != step.outputs.size(); ++k) {
      const Id slot = step.outputs[k];
      if (work.pattern != Pattern::permute) {
        slots_[slot] = static_cast<Id>(holdings_.size());
        holdings_.push_back(
            {static_cast<std::size_t>(length(k) * size_of(plan_.slot_types[slot])), report_.kernels, 0});
      }
      touch(slot);
    }
    if (work.pattern == Pattern::filter) {
      set_length(step.node, length(0));
      ++report_.host_syncs;
    }
    const std::vector<Bits> aligned(work.inputs.size() + work.outputs.size());
    const Schedule schedule(plan_.works[step.work], target_);
    const Launch launch = schedule.plan({arguments, aligned, aligned, rounds_});
    const auto [name, threads] = add_source(schedule, step.work, launch);
    std::string outputs = fmt::format("{} of {}", length(0), format_fields(work.outputs));
    if (work.pattern == Pattern::rounds) outputs += fmt::format(", {} rounds at once", launch.rounds);
    if (work.pattern == Pattern::rows) outputs += ", each row on chip throughout";
    if (work.pattern == Pattern::fold && work.cell_outputs != 0)
      outputs += fmt::format(", the last {} for each cell", work.cell_outputs);
    line(depth,
         fmt::format("{}: {} input{} to {}, in {} {}", name, work.inputs.size(), work.inputs.size() == 1 ? "" : "s",
                     outputs, launch.blocks,
                     target_.kind == Target::Kind::gpu ? fmt::format("blocks of {} threads", threads) : "tasks"));

    const std::size_t node = drawing_.add_node("box", name + "\n" + outputs);
    draw_inputs(step.inputs, node);
    if (work.pattern == Pattern::permute) draw_inputs(step.outputs, node);
    for (const Id slot : step.outputs) makers_[slot] = node;
  }

  std::pair<std::string, int> add_source(const Schedule& schedule, Id work, const Launch& launch) {
    auto known = std::find_if(built_.begin(), built_.end(), [&](const Built& built) {
      return built.work == work && built.variant == launch.variant;
    });
    if (known == built_.end()) {
      Kernel kernel = schedule.build(launch.variant);
      while (!names_.insert(kernel.name).second) kernel.name += "_" + std::to_string(built_.size());
      if (target_.kind == Target::Kind::gpu) source_ += "\n" + Printer(kernel, Dialect::cuda).run().body;
      known = built_.insert(known, {work, launch.variant, std::move(kernel)});
    }
    std::size_t scratch = 0;
    for (const Parameter& parameter : known->kernel.parameters) {
      scratch += static_cast<std::size_t>((parameter.role == Role::scratch  ? launch.scratch
                                           : parameter.role == Role::zeroed ? launch.zeroed
                                                                            : 0) *
                                          size_of(parameter.type));
    }
    report_.scratch_bytes = std::max(report_.scratch_bytes, scratch);
    return {known->kernel.name, known->kernel.threads};
  }

  void count_temporaries() {
    for (const Id result : plan_.program.results) {
      for (const Id slot : plan_.slots_of(result)) {
        if (slots_[slot] != no_id) holdings_[slots_[slot]].bytes = 0;
      }
    }
    std::vector<std::size_t> change(report_.kernels + 2);
    for (const Holding& holding : holdings_) {
      change[holding.first] += holding.bytes;
      change[holding.last + 1] -= holding.bytes;
    }
    std::size_t held = 0;
    for (const std::size_t step : change) report_.temporary_bytes = std::max(report_.temporary_bytes, held += step);
  }

  Bits fetch(Id array, std::size_t field, std::int64_t /*position*/) override {
    ++report_.host_syncs;
    return convert_scalar(graph_[array].fields[field], ScalarType::boolean, 1);
  }

  struct Built {
    Id work;
    Variant variant;
    Kernel kernel;
  };

  const Plan& plan_;
  const Graph& graph_;
  Target target_;
  Ids slots_;                                    // the holding of each; none for an input
  std::vector<std::size_t> makers_;              // the node that each slot comes from in the drawing
  std::unordered_map<Id, std::size_t> holders_;  // the same for each state and branch
  std::set<Id> on_chip_;
  std::int64_t rounds_ = 0;
  Drawing drawing_;
  std::vector<Holding> holdings_;
  std::vector<Built> built_;
  std::set<std::string> names_;
  std::string steps_, source_;
  Report report_;
};

}  // namespace weft::inline WEFT_ABI::detail
