// The back end of every device that runs kernels: it plans a program, and runs the plan step by step.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/exec/device_state.hpp"
#include "weft/exec/host_values.hpp"
#include "weft/exec/launcher.hpp"
#include "weft/plan/planner.hpp"

namespace weft::inline WEFT_ABI::detail {

class PlannedBackend final : public Backend {
 public:
  PlannedBackend(Target target, std::unique_ptr<const KernelDriver> kernels)
      : Backend(std::move(kernels)), target_(target) {}

  std::shared_ptr<const Executable> prepare(ArrayProgram program, const Options& options) override;
  [[nodiscard]] std::optional<Target> target() const override { return target_; }

 private:
  Target target_;

  std::mutex mutex_;
  std::unordered_map<Key, std::unique_ptr<KernelFamily>, KeyHash> families_;
};

struct PlannedProgram final : Executable {
  PlannedProgram(PlannedBackend& owner, Plan steps) : backend(owner), plan(std::move(steps)) {}
  void run(Bindings bindings, StreamState& stream, std::span<DeviceArray> results) const override;

  PlannedBackend& backend;
  Plan plan;
  std::vector<KernelFamily*> families;  // by Work
};

class PlanRun final : HostValues {
 public:
  PlanRun(const PlannedProgram& program, Bindings& bindings, StreamState& stream)
      : HostValues(program.plan, bindings.literals),
        program_(program),
        plan_(program.plan),
        graph_(plan_.program.graph),
        stream_(stream),
        launcher_(*program.backend.driver, stream, bindings.recurring),
        slots_(plan_.slot_types.size()) {
    for (const Id source : plan_.sources) {
      std::vector<Slice>& fields = bindings.sources[graph_[source].bits];
      std::move(fields.begin(), fields.end(), slots_.begin() + plan_.first_slots.at(source));
    }
    verdict_ = launcher_.inherit(bindings.verdicts, plan_.may_fault, program.backend);
  }

  void run(std::span<DeviceArray> results) {
    run_block(plan_.steps);
    launcher_.flush();
    for (std::size_t k = 0; k != results.size(); ++k) {
      const Id array = plan_.program.results[k];
      const auto first = slots_.begin() + plan_.first_slots.at(array);
      results[k].extents = extents(array);
      results[k].fields.assign(first, first + static_cast<std::ptrdiff_t>(graph_[array].fields.size()));
      results[k].verdict = verdict_;
    }
  }

 private:
  void run_block(const Block& block) {
    for (const Step& step : block) {
      switch (step.kind) {
        case Step::Kind::check: check(step.node); break;
        case Step::Kind::kernel: run_kernel(step); break;
        case Step::Kind::assign: assign(step); break;
        case Step::Kind::branch: run_block(step.blocks[value(graph_[step.node].operands[0]) != 0 ? 0 : 1]); break;
        case Step::Kind::repeat: run_repeat(step); break;
        case Step::Kind::merged: run_block(step.blocks[value(step.node) != 0 ? 0 : 1]); break;
      }
      for (const Id slot : step.releases) {
        // A loop's new state takes the place of the old.
        if (step.kind != Step::Kind::assign ||
            std::find(step.outputs.begin(), step.outputs.end(), slot) == step.outputs.end())
          slots_[slot] = {};
      }
    }
  }

  void run_repeat(const Step& step) {
    const Ids& operands = graph_[step.node].operands;
    for (std::int64_t round = 0;;) {
      bind_round(operands[slot::state], round);
      run_block(step.blocks[0]);
      if (value(operands[slot::test]) == 0) return;
      const std::int64_t merged = rounds_ = rounds_to_merge(step, round);
      run_block(step.blocks[merged != 0 ? 2 : 1]);
      round += merged != 0 ? rounds_ : 1;
    }
  }

  void assign(const Step& step) {
    assign_extents(step, [this](Id array) { return extents(array); });
    std::vector<Slice> taken;
    for (const Id slot : step.inputs) taken.push_back(slots_[slot]);
    for (std::size_t k = 0; k != taken.size(); ++k) slots_[step.outputs[k]] = std::move(taken[k]);
  }

  [[nodiscard]] bool may_overwrite(const Step& step, Id slot) const {
    return is_exclusive(slots_[slot]) &&
           std::find(step.releases.begin(), step.releases.end(), slot) != step.releases.end();
  }

  bool try_views(const Step& step) {
    if (step.views.empty()) return false;
    for (std::size_t k = 0; step.will_mutate && k != step.views.size(); ++k) {
      const auto same_input = [&](const View& view) { return view.input == step.views[k].input; };
      if (!may_overwrite(step, step.inputs[step.views[k].input]) ||
          std::count_if(step.views.begin(), step.views.end(), same_input) > 1)
        return false;
    }
    for (std::size_t k = 0; k != step.views.size(); ++k) {
      Slice slice = slots_[step.inputs[step.views[k].input]];
      slice.offset +=
          static_cast<std::size_t>(integer(step.views[k].offset) * size_of(plan_.slot_types[step.outputs[k]]));
      slots_[step.outputs[k]] = std::move(slice);
    }
    return true;
  }

  /// An input that dies here and that nobody else holds, or else new memory.
  Slice output_memory(const Step& step, const Work& work, ScalarType type, std::int64_t count) {
    for (std::size_t k = 0; k != step.inputs.size(); ++k) {
      const bool fits = work.in_place[k] && size_of(work.inputs[k]) == size_of(type) && count != 0;
      if (fits && may_overwrite(step, step.inputs[k])) return slots_[step.inputs[k]];
    }
    return stream_.allocate(static_cast<std::size_t>(count * size_of(type)));
  }

  bool try_library(const Step& step, const LaunchMemory& memory) {
    if (step.factors.empty()) return false;
    const std::vector<std::int64_t> m_k = extents(step.factors[0]);
    const auto address = [&](Id matrix) { return address_of(slots_[plan_.first_slots.at(matrix)]); };
    return launcher_.try_multiply({plan_.slot_types[step.outputs[0]], m_k[0], extents(step.factors[1])[1], m_k[1],
                                   address(step.factors[0]), address(step.factors[1]), address_of(memory.outputs[0])},
                                  memory);
  }

  void run_kernel(const Step& step) {
    KernelFamily& family = *program_.families[step.work];
    const Work& work = family.schedule.work();
    const std::vector<Bits> arguments = values(step.arguments);
    if (work.size(work.results, arguments) != 0 && try_views(step)) return;

    LaunchMemory memory;
    if (verdict_) memory.faults = verdict_->record;
    memory.outputs.reserve(work.outputs.size());
    for (std::size_t k = 0; k != step.outputs.size(); ++k) {
      memory.outputs.push_back(work.pattern == Pattern::permute
                                   ? slots_[step.outputs[k]]
                                   : output_memory(step, work, work.outputs[k], work.output_length(k, arguments)));
    }
    if (work.pattern == Pattern::filter) memory.outputs.push_back(stream_.allocate(sizeof(std::int64_t)));
    memory.inputs.reserve(work.inputs.size());
    for (const Id slot : step.inputs) memory.inputs.push_back(slots_[slot]);
    if (!step.table.empty())
      memory.inputs.push_back(stream_.upload(values(step.table).data(), step.table.size() * sizeof(Bits)));

    std::vector<Bits> addresses;
    addresses.reserve(work.inputs.size() + work.outputs.size());
    for (const auto* slices : {&memory.inputs, &memory.outputs}) {
      for (const Slice& slice : *slices) addresses.push_back(address_of(slice));
    }
    const Launch launch = family.schedule.plan({arguments, std::span(addresses).first(work.inputs.size()),
                                                std::span(addresses).last(work.outputs.size()), rounds_});
    rounds_ = launch.rounds;
    const bool timed = launch.blocks != 0 && program_.backend.time_logs.are_open();
    const LoadedKernel* kernel =
        timed && step.factors.empty() ? &family.variant(launch.variant, program_.backend) : nullptr;
    const auto submit = [&] {
      if (launch.blocks == 0 || try_library(step, memory)) return;
      kernel = &family.variant(launch.variant, program_.backend);
      launcher_.launch(*kernel, launch, arguments, memory);
      ++program_.backend.kernels_launched;
    };
    const double seconds = timed ? launcher_.time(submit) : (submit(), 0);

    std::optional<std::int64_t> kept;
    if (work.pattern == Pattern::filter)
      set_length(step.node, kept.emplace(static_cast<std::int64_t>(read_back(memory.outputs.back(), ScalarType::i64))));
    if (timed)
      program_.backend.time_logs.add(kernel, kernel != nullptr ? kernel->name : "cublas_gemm", seconds,
                                     bytes_moved(step, arguments, kept));
    for (std::size_t k = 0; k != step.outputs.size(); ++k) slots_[step.outputs[k]] = std::move(memory.outputs[k]);
  }

  /// Each array once; but of an input, no more elements than the kernel's cells load.
  std::uint64_t bytes_moved(const Step& step, std::span<const Bits> arguments, std::optional<std::int64_t> kept) {
    const Work& work = plan_.work_of(step);
    const std::int64_t cells = std::max(work.size(work.rows, arguments) * work.size(work.columns, arguments),
                                        work.size(work.segments, arguments));
    std::int64_t bytes = 0;
    for (std::size_t k = 0; k != step.outputs.size(); ++k)
      bytes += kept.value_or(work.output_length(k, arguments)) * size_of(work.outputs[k]);
    for (std::size_t k = 0; k != step.inputs.size(); ++k) {
      const std::int64_t size = checked_size(extents(plan_.array_in(step.inputs[k])));
      std::int64_t loaded = work.has(Op::loop) ? size : 0;
      for (Id id = 0; id != work.graph.size(); ++id) {
        if (work.graph[id].op == Op::load && work.graph[id].attribute == k) loaded = std::min(loaded + cells, size);
      }
      bytes += loaded * size_of(work.inputs[k]);
    }
    return static_cast<std::uint64_t>(bytes);
  }

  /// After a fault, the value would be meaningless.
  Bits read_back(const Slice& slice, ScalarType type) {
    launcher_.flush();
    Bits bits = 0;
    stream_.download(&bits, slice, static_cast<std::size_t>(size_of(type)));
    try {
      if (verdict_) check_verdict(*verdict_, stream_);
    } catch (const DeviceError&) {
      throw;
    } catch (const Error&) {
      throw DeferredFault{std::current_exception()};
    }
    return normalize(type, bits);
  }

  Bits fetch(Id array, std::size_t field, std::int64_t position) override {
    const ScalarType type = graph_[array].fields[field];
    Slice element = slots_[plan_.first_slots.at(array) + field];
    element.offset += static_cast<std::size_t>(position * size_of(type));
    return read_back(element, type);
  }

  const PlannedProgram& program_;
  const Plan& plan_;
  const Graph& graph_;
  StreamState& stream_;
  Launcher launcher_;
  std::vector<Slice> slots_;
  std::int64_t rounds_ = 0;  // that the next kernel may do of its loop; and afterwards, that it did
  std::shared_ptr<Verdict> verdict_;
};

inline std::shared_ptr<const Executable> PlannedBackend::prepare(ArrayProgram program, const Options& options) {
  auto prepared = std::make_shared<PlannedProgram>(*this, make_plan(std::move(program), options));
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<const Work>& work : prepared->plan.works) {
    Key key = work->key();
    key.push_back(options_key({options.fast_math, true, options.block_size}));
    std::unique_ptr<KernelFamily>& family = families_[std::move(key)];
    if (!family)
      family =
          std::make_unique<KernelFamily>(work, Target{target_.kind, target_.processors, options.block_size}, options);
    prepared->families.push_back(family.get());
  }
  return prepared;
}

inline void PlannedProgram::run(Bindings bindings, StreamState& stream, std::span<DeviceArray> results) const {
  PlanRun(*this, bindings, stream).run(results);
}

}  // namespace weft::inline WEFT_ABI::detail
