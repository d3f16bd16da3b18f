// Walks a plan without running it, to say what it would launch and hold.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "weft/core/report.hpp"
#include "weft/exec/backend.hpp"
#include "weft/exec/drawing.hpp"
#include "weft/exec/library.hpp"
#include "weft/exec/tally.hpp"
#include "weft/exec/whole_loop.hpp"
#include "weft/ir/print.hpp"
#include "weft/ir/structure.hpp"
#include "weft/kernel/print/host_source.hpp"
#include "weft/kernel/print/print.hpp"
#include "weft/schedules/selector.hpp"

namespace weft::inline WEFT_ABI::detail {

/// It lists each side of a branch, and one iteration of a loop. The counts beside them come from a Tally.
class Explainer final : DryWalker {
 public:
  /// With no `driver`, it shows weft's own kernel where the device might have a library for it. `is_consumed` says of
  /// each source whether the run may overwrite it.
  Explainer(const Plan& plan, std::span<const Bits> host_values, const Target& target, const KernelDriver* driver,
            const SmallVector<bool>& is_consumed)
      : DryWalker(plan, host_values),
        target_(target),
        driver_(driver),
        tally_(plan, host_values, target, driver, is_consumed),
        makers_(plan.slots.size()),
        is_on_chip_(plan.slots.size()),
        is_in_windows_(plan.slots.size()) {
    pretend_sources(is_consumed);
  }

  Report run() && {
    sites_ = sites_of_users(graph_);
    for (const Id source : plan_.sources) {
      const std::size_t node =
          drawing_.add_node("ellipse", format_text("input {}\n{}", graph_[source].bits + 1, describe(source)));
      for (const Slot slot : plan_.slots_of(source)) makers_[slot] = node;
    }
    walk(plan_.steps);
    std::size_t number = 0;
    for (const Id result : plan_.program.results)
      draw_inputs(plan_.slots_of(result),
                  drawing_.add_node("ellipse", format_text("result {}\n{}", ++number, describe(result))));
    report_.graphviz = drawing_.text();

    count_temporaries();
    if (!source_.body.empty())
      report_.source = is_for_gpu() ? print_prelude(source_.body, Dialect::cuda) + source_.body
                                    : cpu::print_host(source_, target_.tunings.cpu_vector_bytes);
    if (is_for_gpu()) report_.cuda_source = report_.source;
    report_.launches = as_count(tally_.totals.launches);
    report_.bytes_moved = as_count(tally_.totals.bytes);
    const char* const about = tally_.is_exact ? "" : "about ";
    const std::size_t waits = as_count(tally_.totals.waits);
    report_.text =
        format_text("kernels: {}, launches: {}{}, bytes moved: {}{}, temporary bytes: {}, host syncs: {}{}\n{}",
                    report_.kernels, about, report_.launches, about, report_.bytes_moved, report_.temporary_bytes,
                    report_.host_syncs, waits > report_.host_syncs ? format_text(" ({} in all)", waits) : "", steps_);
    list_decisions();
    return std::move(report_);
  }

 private:
  static constexpr std::size_t max_decisions = 200;

  /// An array that the run would store, and the kernels between which it is held. It counts in full even if it takes
  /// over the memory of an input, since that depends on who else holds the input when the program runs.
  struct Holding {
    std::size_t bytes, first, last;
  };

  struct Built {
    std::size_t nest;
    Variant variant;
    Kernel kernel;
    std::string loops;
  };

  /// Where the outermost loop around the present step starts in the listing.
  struct LoopStart {
    std::size_t offset, depth;
  };

  static std::size_t as_count(double number) { return static_cast<std::size_t>(std::min(number, 0x1p63)); }
  [[nodiscard]] bool is_for_gpu() const { return target_.kind == Target::Kind::gpu; }

  void line(const std::string& text) { steps_ += std::string(2 * depth_, ' ') + text + "\n"; }

  /// The line of a step, with its count. What only the first iteration of the loops around it does is listed before
  /// them.
  void step_line(const void* step, std::string text, Id array) {
    const Tally::OfStep counted = tally_.of(step);
    if (counted.launches > 1) text += format_text(", {} times", as_count(counted.launches));
    if (array != no_id) text += source_line(array);
    if (!outermost_loop_ || counted.times_launched != 1 || counted.times_met == 1) return line(text);
    text = std::string(2 * outermost_loop_->depth, ' ') + text + "\n";
    steps_.insert(outermost_loop_->offset, text);
    outermost_loop_->offset += text.size();
  }

  [[nodiscard]] std::string source_line(Id array) const {
    if (graph_[array].site != 0 || sites_[array] == 0) return site_suffix(graph_[array].site);
    return " (used " + site_suffix(sites_[array]).substr(2);
  }

  void add_source(const KernelText& text) {
    source_.body += "\n";
    source_.add(text);
  }

  [[nodiscard]] KernelText print(const Kernel& kernel) const {
    return is_for_gpu() ? print_for_gpu(kernel) : print_for_host(kernel, target_.tunings.cpu_vector_bytes);
  }

  [[nodiscard]] std::string describe(Id array) const { return format_fields(graph_[array].fields); }

  void list_decisions() {
    for (std::size_t k = 0; k != std::min(plan_.decisions.size(), max_decisions); ++k) {
      const auto [array, reason] = plan_.decisions[k];
      // Such an array has a kernel of its own only in case the merged one does not suit the sizes.
      const Slots slots = plan_.first_slots.contains(array) ? plan_.slots_of(array) : Slots();
      const char* const outcome = slots.any([&](Slot slot) { return is_on_chip_[slot]; })
                                      ? "fused: it stays on chip, with the rest of its row or tile"
                                  : slots.any([&](Slot slot) { return is_in_windows_[slot]; })
                                      ? "staged: only a window of it is held, in cache"
                                      : reason;
      report_.text += format_text("  %{} {} of {}, {}{}\n", array, name_of(graph_[array].op), describe(array), outcome,
                                  source_line(array));
    }
    if (plan_.decisions.size() > max_decisions)
      report_.text += format_text("  and {} more arrays\n", plan_.decisions.size() - max_decisions);
  }

  void draw_inputs(const Slots& slots, std::size_t node) {
    for (const Slot slot : slots) drawing_.add_edge(makers_[slot], node);
  }

  void guess() override {
    has_guessed_ = true;
    if (parallel_loops_ != 0) return;
    ++report_.host_syncs;
    line("wait for the device, to read an extent or a test");
  }

  /// Under a guard, or after a guess at data, an error may be one that the real run would not meet.
  void attempt(FunctionRef<void()> evaluation) override {
    try {
      evaluation();
    } catch (const Error&) {
      if (depth_ == 1 && !has_guessed_) throw;
    }
  }

  /// An error in a test counts as one under its guard.
  void attempt_test(FunctionRef<void()> evaluation) {
    ++depth_;
    attempt(evaluation);
    --depth_;
  }

  void frame(const char* title, const Block& block) {
    line(title + std::string(":"));
    drawing_.open_frame(title);
    ++depth_;
    walk(block);
    --depth_;
    drawing_.close_frame();
  }

  void branch(const BranchStep& step, const Slots& dying) override {
    bool holds = false;
    attempt_test([&] { holds = value(step.test) != 0; });
    if (step.is_alternative) return walk(holds ? step.if_true : step.if_false);
    walk_both_sides(
        dying, [&] { frame("if the test holds", step.if_true); }, [&] { frame("else", step.if_false); });
  }

  void loop(const LoopStep& step) override {
    const bool is_outermost = !outermost_loop_;
    if (is_outermost) outermost_loop_ = {steps_.size(), depth_};
    bind_iteration(step.state, 0);
    const bool is_compiled = tally_.of(&step).launches != 0;
    const int parallel_before =
        std::exchange(parallel_loops_, parallel_loops_ + (is_compiled && step.is_parallel ? 1 : 0));
    if (is_compiled) {
      Kernel function = step.whole->lower(plan_, step, target_);
      function.name += format_text("_{}", step.state);
      add_source(print(function));
    }
    frame(is_compiled && step.is_parallel ? "repeat in parallel, as one kernel"
          : is_compiled                   ? "repeat, as one compiled function after the first iteration"
                                          : "repeat",
          step.head);
    if (!step.entry.empty()) frame("once, if there is a round", step.entry);
    const Block* body = &step.body;
    attempt_test([&] {
      if (value(step.test) != 0) body = &body_of(step);
    });
    frame("while the test holds", *body);
    parallel_loops_ = parallel_before;
    if (is_outermost) outermost_loop_.reset();
  }

  void viewed(const KernelStep& step) override {
    for (const Output& output : step.outputs) makers_[output.slot] = makers_[step.inputs[output.viewed_input]];
  }

  void call(const CallStep& step, const Slots& dying) override {
    const Callee& kernel = Callee::of(plan_.program, graph_[step.call]);
    const std::string text = kernel.describe(target_);
    attempt([&] {
      for (const Id scalar : graph_.items(CallView(graph_[step.call]).scalars)) value(scalar);
    });
    if (const std::optional<Kernel> lowered = kernel.lower(target_)) {
      if (const KernelText source = print(*lowered); names_.insert(text_key(source.body)).is_new) add_source(source);
    }
    ++report_.kernels;
    for (const Slot slot : step.inputs) touch(slots_[slot]);
    DryWalker::call(step, dying);
    step_line(&step, text, step.call);
    const std::size_t node = drawing_.add_node("box", text);
    draw_inputs(step.inputs, node);
    for (const Slot slot : step.outputs) makers_[slot] = node;
  }

  bool takes_library(const LibraryRoutine& routine, const KernelArguments& parameters) override {
    const char* const library = routine.library_for(target_, driver_, parameters);
    if (driver_ == nullptr && rival_ == nullptr) rival_ = library;
    return driver_ != nullptr && library != nullptr;
  }

  void call_library(const LibraryCallStep& step, const KernelArguments& parameters,
                    const LaunchMemory& memory) override {
    ++report_.kernels;
    std::int64_t length = 0;
    attempt([&] { length = std::clamp<std::int64_t>(integer(step.length), 0, max_elements); });
    Fields types;
    for (const Slice& input : memory.inputs) touch(input);
    for (const Slot slot : step.outputs) hold(slots_[slot], length * size_of(types.push_back(plan_.slots[slot].type)));
    const std::string text =
        format_text("{}: {} input{} to {} of {}", step.use.routine->library_for(target_, driver_, parameters),
                    step.inputs.size(), step.inputs.size() == 1 ? "" : "s", length, format_fields(types));
    step_line(&step, text, plan_.slots[step.outputs.front()].array);
    const std::size_t node = drawing_.add_node("box", text);
    draw_inputs(step.inputs, node);
    for (const Slot slot : step.outputs) makers_[slot] = node;
  }

  void allocated(const KernelCall& call) override { hold_outputs(call); }

  void copying(const KernelStep& step, Slot old_array, bool is_dead) override {
    const Id array = plan_.slots[old_array].array;
    const char* const reason = slots_[old_array].memory->is_read_only()
                                   ? "it is an input of the program, which only a buffer that is moved in, and that no "
                                     "other expression holds, spares"
                               : plan_.host_reads.contains(array) ? "the host reads it, for an extent or a test"
                               : !is_dead                         ? "the old array is needed afterwards"
                                          : "it shares its memory with an array that is needed afterwards";
    step_line(&step, format_text("copy of %{} before it is updated: {}", array, reason), no_id);
  }

  void assigned(const AssignStep& step) override {
    if (!holders_.contains(step.holder))
      holders_[step.holder] = drawing_.add_node("diamond", graph_[step.holder].op == Op::state ? "state" : "choice");
    draw_inputs(step.from, holders_.at(step.holder));
    for (const Slot slot : step.to) {
      touch(slots_[slot]);
      makers_[slot] = holders_.at(step.holder);
    }
  }

  void merged(const AlternativesStep& step) override {
    for (const Step& separate : step.separate) {
      for (const Slot slot : parts_of(separate).outputs) is_on_chip_[slot] = !step.outputs.contains(slot);
    }
  }

  /// The array that is now in this memory, or null for an input.
  Holding* holding_in(const Slice& slice) {
    const std::size_t* const number = holding_numbers_.find(slice.memory->address());
    return number != nullptr ? &holdings_[*number] : nullptr;
  }

  void touch(const Slice& slice) {
    if (Holding* const holding = holding_in(slice)) holding->last = report_.kernels;
  }

  static std::int64_t length_of(const KernelCall& call, std::size_t output) {
    return std::clamp<std::int64_t>(call.nest.output_length(output, call.arguments), 0, max_elements);
  }

  void hold(const Slice& slice, std::int64_t bytes) {
    holding_numbers_[slice.memory->address()] = holdings_.size();
    holdings_.push_back({static_cast<std::size_t>(bytes), report_.kernels, report_.kernels});
  }

  /// Notes the memory that the outputs take, and gives those that had theirs already.
  Slots hold_outputs(const KernelCall& call) {
    Slots updated;
    for (std::size_t k = 0; k != call.step.outputs.size(); ++k) {
      if (call.step.outputs[k].kind == Output::Kind::update) {
        updated.push_back(call.step.outputs[k].slot);
      } else {
        const StageReport::OfStep* const stage = tally_.stages.steps.find(&call.step);
        const std::int64_t window = stage != nullptr ? stage->windows[k] : 0;
        is_in_windows_[call.step.outputs[k].slot] = window != 0;
        hold(call.memory.outputs[k], window != 0 ? window : length_of(call, k) * size_of(call.nest.outputs[k]));
      }
      touch(call.memory.outputs[k]);
    }
    return updated;
  }

  std::int64_t launch(const KernelCall& call) override {
    const FlatNest& nest = call.nest;
    ++report_.kernels;
    for (const Slice& input : call.memory.inputs) touch(input);
    const Slots updated = hold_outputs(call);
    const ScheduleSelector selector(plan_.flat_nests[call.step.flat], target_);
    const auto [variant, chosen, sizes] = selector.select(call.values());
    const Built& built = kernel_for(selector, call.step.flat, variant);
    const Kernel& kernel = built.kernel;
    count_scratch(kernel, chosen);
    const std::string outputs = format_text("{} of {}{}{}", length_of(call, 0), format_fields(nest.outputs),
                                            remark_on(call, chosen), remark_on_stage(call.step));
    step_line(&call.step,
              format_text("{}: {} input{} to {}, in {} {}", kernel.name, nest.inputs.size(),
                          nest.inputs.size() == 1 ? "" : "s", outputs, chosen.blocks,
                          is_for_gpu()          ? format_text("blocks of {} threads", kernel.threads)
                          : built.loops.empty() ? "tasks"
                                                : format_text("tasks [lanes: {}]", built.loops)),
              plan_.slots[call.step.outputs.front().slot].array);
    const std::size_t node = drawing_.add_node("box", kernel.name + "\n" + outputs);
    draw_inputs(call.step.inputs, node);
    draw_inputs(updated, node);
    for (const Output& output : call.step.outputs) makers_[output.slot] = node;
    return chosen.iterations;
  }

  [[nodiscard]] std::string remark_on(const KernelCall& call, const Launch& chosen) {
    const FlatNest& nest = call.nest;
    if (const char* const rival = std::exchange(rival_, nullptr))
      return format_text(", unless the device has {}, with which matmul reads its operands from memory", rival);
    if (const StagesPattern* const stages = nest.as<StagesPattern>()) {
      return stages->repeats ? format_text(", {} rounds at once", chosen.iterations)
                             : format_text(", {} stages on a tile with a halo", stages->stages.size());
    }
    if (nest.as<UpdatePattern>() != nullptr) return ", in place";
    if (nest.as<RowsPattern>() != nullptr) return ", each row on chip throughout";
    const FoldPattern* const fold = nest.as<FoldPattern>();
    return fold != nullptr && fold->cells.count != 0 ? format_text(", the last {} for each cell", fold->cells.count)
                                                     : "";
  }

  [[nodiscard]] std::string remark_on_stage(const KernelStep& step) const {
    if (const std::optional<Balance>& balance = step.balance) {
      return format_text(
          ", which saves {:.3g} bytes a cell and repeats {}", balance->saved_bytes,
          balance->repeated_additions == 0 ? "no work" : format_text("{:.3g} additions", balance->repeated_additions));
    }
    const StageReport::OfStep* const stage = tally_.stages.steps.find(&step);
    return stage == nullptr ? ""
                            : format_text(", by {} bands as one of {} stages, which save {} bytes and repeat no work",
                                          stage->bands, stage->stages, as_count(stage->saved_bytes));
  }

  /// Builds each distinct kernel once, under a name of its own, and adds it to the source.
  const Built& kernel_for(const ScheduleSelector& selector, std::size_t nest, const Variant& variant) {
    const auto is_same = [&](const Built& built) { return built.nest == nest && built.variant == variant; };
    if (const Built* const known = built_.find_if(is_same)) return *known;
    Kernel kernel = selector.build(variant);
    while (!names_.insert(text_key(kernel.name)).is_new) kernel.name += format_text("_{}", built_.size());
    const KernelText text = print(kernel);
    add_source(text);
    return built_.push_back({nest, variant, std::move(kernel), text.loops});
  }

  void count_scratch(const Kernel& kernel, const Launch& chosen) {
    std::int64_t bytes = 0;
    for (const Parameter& parameter : kernel.parameters) {
      if (parameter.role == Role::scratch) bytes += chosen.scratch * size_of(parameter.type);
      if (parameter.role == Role::zeroed) bytes += chosen.zeroed * size_of(parameter.type);
    }
    report_.scratch_bytes = std::max(report_.scratch_bytes, static_cast<std::size_t>(bytes));
  }

  void count_temporaries() {
    for (const Id result : plan_.program.results) {
      for (const Slot slot : plan_.slots_of(result)) {
        if (Holding* const holding = holding_in(slots_[slot])) holding->bytes = 0;
      }
    }
    SmallVector<std::size_t> change(report_.kernels + 2);
    for (const Holding& holding : holdings_) {
      change[holding.first] += holding.bytes;
      change[holding.last + 1] -= holding.bytes;
    }
    std::size_t held = 0;
    for (const std::size_t step : change) report_.temporary_bytes = std::max(report_.temporary_bytes, held += step);
  }

  Target target_;
  const KernelDriver* driver_;
  Tally tally_;
  std::optional<LoopStart> outermost_loop_;
  Ids sites_;                    // by node: that of the first array that uses it and has one
  const char* rival_ = nullptr;  // a library that may take the place of the next kernel
  std::size_t depth_ = 1;        // 1 outside every branch and loop
  Drawing drawing_;
  IndexedVector<Slot, std::size_t> makers_;  // the node of the drawing that each slot comes from
  KeyMap<std::size_t> holders_;              // the node of the drawing for each state and branch
  IndexedVector<Slot, bool> is_on_chip_, is_in_windows_;
  SmallVector<Holding> holdings_;
  KeyMap<std::size_t> holding_numbers_;  // by address
  SmallVector<Built> built_;
  KeySet names_;
  std::string steps_;
  KernelText source_;
  Report report_;
  int parallel_loops_ = 0;  // around the present step
  bool has_guessed_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail
