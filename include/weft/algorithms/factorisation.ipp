// A call of LAPACK or cuSOLVER on each of some matrices, and the choice of the matrices that repay one.
#pragma once

#include "weft/builders/control.hpp"
#include "weft/core/float_mode.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/libraries/cusolver.hpp"
#include "weft/libraries/lapack.hpp"
#include "weft/plan/choose_sides.hpp"
#include "weft/plan/passes.hpp"
#include "weft/runtime/host_platform.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Its scalars are the number of matrices, and the rows and the columns of one.
class RoutineCall final : public Callee {
 public:
  explicit RoutineCall(RoutineForm form) : form_(form) {}

  /// Whether a library is installed, and would be faster than weft's own algorithm. A small matrix does not load one.
  [[nodiscard]] bool suits(SteadyValues& values, const Ids& scalars, const Target& target) const {
    const Id count = values.steady(scalars[0]), rows = values.steady(scalars[1]), columns = values.steady(scalars[2]);
    const Id side = form_.routine == Routine::trsm ? columns : rows;
    const Tunings& tunings = target.tunings;
    const bool is_gpu = target.kind == Target::Kind::gpu;
    const int least = is_gpu ? tunings.solver_side : fewest_rows_for(form_.routine);
    // The libraries count in 32 bits, and the iterative routines work in several times the matrix.
    const std::int64_t most = std::int64_t{1} << (is_iterative(form_.routine) ? 28 : 31);
    const auto fits = [&](Id number) { return values.at_least(number, 1) && !values.at_least(number, most); };
    if (!values.at_least(side, least) || !values.at_least(count, 1) || !fits(rows) || !fits(columns) ||
        !fits(values.times(rows, columns)) || !fits(values.times(columns, columns)))
      return false;
    if (!is_gpu) return cpu::Lapack::instance() != nullptr;
    // cuSOLVER takes the matrices in turn, where weft's kernels take them all at once.
    const Id turns = values.times(count, values.number(tunings.solver_rows_per_turn));
    return values.holds(values.apply(Primitive::less_equal, turns, side)) && solver_of(target) != nullptr;
  }

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    Backend& backend = *(*bindings.device)->backend;
    const Target& target = *backend.target();
    const auto count = static_cast<std::int64_t>(bindings.host_values[0]);
    const Factorisation shape{form_, static_cast<int>(bindings.host_values[1]),
                              static_cast<int>(bindings.host_values[2]), wants_vectors(bindings.unread_results)};
    LaunchMemory memory;
    SmallVector<std::size_t> strides;  // from one matrix to the next, in bytes
    if (form_.inputs() != 0) {
      const auto columns = static_cast<std::size_t>(shape.columns);
      memory.inputs.push_back(bindings.sources.front().front());
      strides.push_back(columns * (form_.routine == Routine::trsm ? columns : 1) * shape.element_bytes());
    }
    std::uint64_t bytes = 0;
    for (DeviceArray& result : results) {
      Slice& given = bindings.sources[strides.size()].front();
      result.status = bindings.statuses.front();
      result.fields = {is_exclusive(given) ? std::move(given) : stream.duplicate(given, result.bytes(0))};
      memory.outputs.push_back(result.fields.front());
      strides.push_back(result.bytes(0) / static_cast<std::size_t>(count));
      bytes += result.bytes(0);
    }
    const auto problem = [&](std::int64_t number) {
      Factorisation one = shape;
      for (std::size_t k = 0; k != strides.size(); ++k) {
        const Slice& array = k < form_.inputs() ? memory.inputs[k] : memory.outputs[k - form_.inputs()];
        one.arrays[k] = std::bit_cast<void*>(address_of(array) + static_cast<std::size_t>(number) * strides[k]);
      }
      return one;
    };
    Launcher launcher(backend);
    launcher.begin(stream);
    const auto submit = [&] {
      target.kind == Target::Kind::gpu ? solver_of(target)->run(count, problem, memory, launcher, stream)
                                       : run_on_host(count, problem, memory, launcher, stream, target);
    };
    // No module has a number as large as this one.
    backend.time_logs.are_open() ? backend.time_logs.add(number(), describe(target), launcher.time(submit), bytes)
                                 : submit();
  }

  [[nodiscard]] std::string_view name() const override { return "a factorisation"; }

  [[nodiscard]] std::string describe(const Target& target) const override {
    const Factorisation named{form_, 0, 0, false};
    const char* const on_gpu = form_.routine == Routine::trsm ? "cuBLAS" : "cuSOLVER";
    return format_text("{} {}{}", target.kind == Target::Kind::gpu ? on_gpu : "LAPACK", named.letter(), named.stem());
  }

  [[nodiscard]] std::optional<Kernel> lower(const Target& /*target*/) const override { return std::nullopt; }

  /// Equal forms share their plans, and no hand-written kernel has such a number.
  [[nodiscard]] Bits number() const { return Bits{1} << 63 | std::bit_cast<std::uint32_t>(form_); }

 private:
  static const cuda::Solver* solver_of(const Target& target) {
    const cuda::Libraries* const libraries = target.driver != nullptr ? target.driver->cuda_libraries() : nullptr;
    return libraries != nullptr ? cuda::Solver::of(*libraries) : nullptr;
  }

  [[nodiscard]] bool wants_vectors(const Ids& unread) const {
    return form_.routine == Routine::syevd ? !unread.contains(0) : !unread.contains(2) || !unread.contains(3);
  }

  /// OpenBLAS shares out a large matrix among its own threads, and small ones go to ours.
  static void run_on_host(std::int64_t count, FunctionRef<Factorisation(std::int64_t)> problem, LaunchMemory memory,
                          Launcher& launcher, StreamState& stream, const Target& target) {
    const Factorisation first = problem(0);
    const cpu::Lapack::Call call(*cpu::Lapack::instance(), first);
    const bool is_small = std::int64_t{first.rows} * first.columns <= target.tunings.cpu_lone_solver_cells;
    const std::int64_t tasks = is_small ? std::min<std::int64_t>(count, target.processors) : 1;
    const std::size_t each = (call.work_bytes(first) / allocation_granule + 1) * allocation_granule;
    const Slice work = memory.outputs.push_back(stream.allocate(static_cast<std::size_t>(tasks) * each));
    std::atomic<std::int64_t> next{0};
    const auto task = [&](std::int64_t own) {
      const DefaultFloatMode mode;
      auto* const area = static_cast<std::byte*>(host_pointer(address_of(work))) + static_cast<std::size_t>(own) * each;
      for (std::int64_t number = 0; (number = next++) < count;) call(problem(number), area);
    };
    launcher.submit_foreign(memory, [&] { tasks == 1 ? task(0) : ThreadPool::instance().run(tasks, task); });
  }

  RoutineForm form_;
};

class Routines : public Extension {
 public:
  void add_to(OptionalParts& parts) const override {
    parts.choose_sides = [](Plan& plan, const Target& target) {
      choose_sides(plan, [&](SteadyValues& values, Id id) {
        const GraphNode call = values.graph[id];
        return static_cast<const RoutineCall&>(Callee::of(plan.program, call))
            .suits(values, Ids(values.graph.items(CallView(call).scalars)), target);
      });
    };
  }
};

WEFT_API NodeList make_routine_call(RoutineForm form, const NodeRef& rows, const NodeRef& columns,
                                    const NodeList& arrays) {
  static constexpr Routines definition;
  const auto callee = share<const RoutineCall>(new RoutineCall(form));
  return results_of_call(
      make_node({Op::call, {}, call_takes_batches, callee->number(), {}, &definition},
                {make_list({make_index_constant(1), after_assertions(rows), after_assertions(columns)}),
                 make_list(arrays), make_list({arrays.begin() + form.inputs(), arrays.end()})},
                0, callee));
}

}  // namespace weft::inline WEFT_ABI::detail
