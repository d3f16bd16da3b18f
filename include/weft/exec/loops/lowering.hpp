// Lowers the steps of a loop to one function for a CPU.
//
// A small map, update or fold is code in that function. Any other nest is a request to the host, which calls the kernel
// that suits its sizes.
#pragma once

#include "weft/exec/loops/control_lowering.hpp"
#include "weft/schedules/cpu/serial.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Its arguments are the frame's two; the survey's scalars; the first iteration, and the end of a parallel loop's
/// share; and the address and the block of each of the survey's outer slots, and then of its taken ones. If it reaches
/// its end, it puts `finished` after the code in the record of the host's faults, and its words are the number of
/// iterations, the address and the block of each slot of the state, and the state's extents.
struct LoopFunction {
  static constexpr std::int64_t finished = 1;

  Kernel kernel;
  SmallVector<LoopRequest> requests;
  std::size_t word_count;
};

class LoopLowering final : ControlLowering {
 public:
  static LoopFunction run(const Plan& plan, const LoopSurvey& survey, const LoopStep& loop, const Target& target) {
    Builder b("weft_loop", 1);
    LoopFrame frame(b);
    LoopLowering(plan, survey, frame, target).emit_function(loop);
    return {b.finish(), frame.requests, frame.word_count};
  }

 private:
  LoopLowering(const Plan& plan, const LoopSurvey& survey, LoopFrame& frame, const Target& target)
      : ControlLowering(plan, survey, frame, frame.host_faults, target), frame_(frame) {}

  void emit_function(const LoopStep& loop) {
    const auto argument = [this] { return frame_.next_argument(ScalarType::i64); };
    const Value first_iteration = argument();
    const Value end = argument();
    for (const Slot slot : survey_.own) frame_.declare(slot, {b_.index(0), b_.index(0)});
    for (const Slots* const given : {&survey_.outer, &survey_.taken}) {
      for (const Slot slot : *given) frame_.declare(slot, {argument(), argument()});
    }
    for (const KernelStep* const step : survey_.kernels) {
      while (sites_[step].size() <= step->outputs.size()) sites_[step].push_back(frame_.declare_site());
    }
    frame_.return_if_faulted();
    if (loop.is_parallel) {
      b_.for_range(first_iteration, end, 1, [&](Value iteration) { emit_iteration(loop, iteration); });
    } else {
      emit_loop(loop, first_iteration);
    }
    Values left{loop.is_parallel ? end : b_.get(scalars_.counters.at(loop.state))};
    for (const Slot slot : loop.state_slots) left.append(Values{frame_.get(slot).address, frame_.get(slot).block});
    for (const Variable& extent : scalars_.extents.at(loop.state)) left.push_back(b_.get(extent));
    frame_.put(left);
    b_.store(frame_.host_faults, 1, LoopFunction::finished);
  }

  /// A hold on one of several slots. The last mention of a slot that dies takes over its own.
  Holding hold(const Slots& slots, std::size_t k, const Slots& dying) {
    return is_last_use(slots, k, dying) ? frame_.take(slots[k]) : frame_.share(slots[k]);
  }

  /// The new contents may be made of the old, so all are read before any is written.
  void move_arrays(const AssignStep& step, const Slots& dying) override {
    SmallVector<Holding> held;
    for (std::size_t k = 0; k != step.from.size(); ++k) held.push_back(hold(step.from, k, dying));
    for (std::size_t k = 0; k != held.size(); ++k) frame_.assign(step.to[k], held[k]);
  }

  void emit(const KernelStep& step, const Slots& dying) override {
    const Values arguments = scalars_(step.arguments);
    if (!step.is_view()) return compute(step, dying, arguments);
    const FlatNest& nest = plan_.flat_of(step);
    const Value is_empty = same(size_of_nest(nest, nest.results, arguments), 0);
    Slots viewed;
    Value owns = b_.truth(true);
    for (const Output& output : step.outputs) {
      const Slot slot = step.inputs[output.viewed_input];
      if (step.purpose == KernelStep::Purpose::defaults)
        owns = owns & (dying.contains(slot) && !viewed.contains(slot) ? frame_.is_unshared(slot) : b_.truth(false));
      viewed.push_back(slot);
    }
    const auto make_views = [&] {
      for (std::size_t k = 0; k != viewed.size(); ++k) {
        const Output& output = step.outputs[k];
        Holding held = hold(viewed, k, dying);
        held.address = held.address +
                       b_.select(is_empty, 0, scalars_(output.view_offset)) * size_of(plan_.slots[output.slot].type);
        frame_.assign(output.slot, held);
      }
    };
    scalars_.when(owns | is_empty, make_views, [&] { compute(step, dying, arguments); });
  }

  /// An input that dies here and that nobody else holds, or else new memory.
  Holding fresh_memory(const KernelStep& step, std::size_t output, const Slots& dying, const Values& arguments) {
    const FlatNest& nest = plan_.flat_of(step);
    const int element_bytes = size_of(nest.outputs[output]);
    Value count = b_.index(1);
    for (const Id factor : nest.factors_of_length(output)) count = count * size_of_nest(nest, factor, arguments);
    const Variables held(b_, {b_.index(0), b_.index(0)});
    const auto unless_found = [&](Value test, FunctionRef<Holding()> find) {
      b_.when(same(held.get().back(), 0) & test, [&] {
        const Holding found = find();
        held.set({found.address, found.block});
      });
    };
    for (std::size_t k = 0; k != step.inputs.size(); ++k) {
      if (nest.in_place[k] && size_of(nest.inputs[k]) == element_bytes && dying.contains(step.inputs[k]))
        unless_found(frame_.is_unshared(step.inputs[k]), [&] { return frame_.share(step.inputs[k]); });
    }
    unless_found(b_.truth(true), [&] { return frame_.allocate(sites_.at(&step)[output], count * element_bytes); });
    return {held.get().front(), held.get().back()};
  }

  void compute(const KernelStep& step, const Slots& dying, const Values& arguments) {
    Values inputs;
    Values outputs;
    for (const Slot slot : step.inputs) inputs.push_back(frame_.get(slot).address);
    for (std::size_t k = 0; k != step.outputs.size(); ++k) {
      const Output& output = step.outputs[k];
      if (output.kind != Output::Kind::update) frame_.assign(output.slot, fresh_memory(step, k, dying, arguments));
      outputs.push_back(frame_.get(output.slot).address);
    }
    if (step.purpose == KernelStep::Purpose::allocation) return;
    const Holding count =
        step.counted == no_id ? Holding() : frame_.allocate(sites_.at(&step).back(), b_.index(sizeof(std::int64_t)));
    if (step.counted != no_id) outputs.push_back(count.address);

    const auto call = [&] {
      Values words = arguments;
      words.append(inputs);
      words.append(outputs);
      frame_.request({LoopRequest::Kind::launch, &step}, words);
    };
    const FlatNest& nest = plan_.flat_of(step);
    if (!cpu::has_serial_form(nest) || step.is_view() || nest.graph.size() > Tunings::cpu_loop_step_nodes) {
      call();
    } else if (CellLowering::applies(nest)) {
      CellLowering(nest, frame_, arguments, inputs).store_in(outputs);
      return;
    } else {
      const NestTraits traits(nest, target_);
      const std::int64_t most = most_inlined_cells(step, traits);
      // Many rows take time even if they are empty.
      Value cells = b_.index(1);
      for (const Id factor : nest.factors_of_length(nest.outputs.size()))
        cells = cells * min(max(size_of_nest(nest, factor, arguments), 1), most + 1);
      const cpu::SerialForm form =
          most > target_.tunings.cpu_loop_scalar_cells ? cpu::SerialForm::in_vectors : cpu::SerialForm::scalar;
      b_.when(
          cells <= most, [&] { inline_kernel(cpu::build_serial(traits, form), arguments, inputs, outputs); }, call);
    }
    if (target_.polls()) frame_.poll();
    if (nest.graph.has(Op::fail)) frame_.return_if_faulted();
    if (step.counted != no_id) {
      b_.set(scalars_.extents.at(step.counted).front(), b_.load(frame_.at(count.address, ScalarType::i64), 0));
      frame_.release(count);
    }
  }

  /// A call is cheap if its integers stay the same, and otherwise needs an analysis of the indices. The code that
  /// serves any launch makes every check, and gathers wherever an index is not linear.
  [[nodiscard]] std::int64_t most_inlined_cells(const KernelStep& step, const NestTraits& traits) const {
    const Tunings& tunings = target_.tunings;
    const bool varies = step.arguments.any([&](Id id) {
      return !is_floating(plan_.program.graph[id].type) && survey_.kind_of(id) == LoopSurvey::Kind::varying;
    });
    if (traits.has_loops) return tunings.cpu_loop_scalar_cells;
    const bool is_linear =
        traits.neighbours.empty() && !traits.nest.graph.has(Op::quotient) &&
        !traits.nest.graph.reachable(traits.nest.element).any([&](Id id) {
          return traits.nest.graph[id].op == Op::load &&
                 traits.dependence[LoadView(traits.nest.graph[id]).position] == NestTraits::Dependence::irregular;
        });
    return is_linear ? tunings.cpu_loop_vector_cells
           : varies  ? tunings.cpu_loop_vector_cells / 16
                     : tunings.cpu_loop_scalar_cells;
  }

  void inline_kernel(const Kernel& kernel, const Values& arguments, const Values& inputs, const Values& outputs) {
    const auto pointer_for = [&](const Parameter& parameter) {
      const Values& addresses = parameter.role == Role::input ? inputs : outputs;
      return Builder::Placed{
          parameter.role == Role::faults ? frame_.kernel_faults : frame_.at(addresses[parameter.index], parameter.type),
          b_.index(0)};
    };
    b_.append(
        kernel, [&](const Parameter& parameter) { return arguments[parameter.index]; }, pointer_for);
  }

  LoopFrame& frame_;
  KeyMap<SmallVector<LoopFrame::Site>> sites_;  // by step: one for each output, and one for a count
};

}  // namespace weft::inline WEFT_ABI::detail
