// A kernel under construction: its parameters, and the Work's functions ready to be emitted wherever a schedule says.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "weft/schedules/monoid.hpp"
#include "weft/schedules/routine.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Cell {
  Value row, column;
};

class Emitter {
 public:
  Emitter(const WorkTraits& work_traits, const Variant& chosen, int threads)
      : b(fmt::format("weft_{}_{}", name_of(work_traits.work.pattern), name_of(work_traits.work.outputs[0])), threads),
        traits(work_traits),
        work(work_traits.work),
        variant(chosen),
        context_(declare_inputs()),
        outputs(b, declare_outputs()),
        element_(context_, work.element),
        combine_(context_, work.combine),
        finish_(context_, work.finish),
        bounds_(context_, work.bounds) {
    // Declared at the top, so that every block of the kernel sees them.
    for (std::size_t k = 0; k != geometry.size(); ++k)
      geometry[k] = b.scalar_parameter(Role::geometry, k, ScalarType::i64);
    const Values sizes = Routine(context_, {work.rows, work.columns, work.results, work.segments})({});
    rows = sizes[0], columns = sizes[1], results = sizes[2], segments = sizes[3];
  }

  [[nodiscard]] Monoid monoid() {
    const bool effects =
        std::any_of(work.combine.begin(), work.combine.end(), [&](Id id) { return work.graph[id].effects; });
    return {b, work.types(work.combine), effects, [this](Values left, const Values& right) {
              left.insert(left.end(), right.begin(), right.end());
              return combine_({{}, std::move(left)});
            }};
  }

  Table scratch(const Fields& fields) {
    std::vector<Pointer> arrays;
    for (const ScalarType type : fields)
      arrays.push_back(b.pointer_parameter({Role::scratch, static_cast<Id>(arrays.size()), type}));
    return {b, arrays};
  }
  Pointer zeroed(ScalarType type) { return b.pointer_parameter({Role::zeroed, 0, type}); }
  Pointer counters() { return b.pointer_parameter({Role::counters, 0, ScalarType::u32}); }

  Values element(Cell cell, bool interior = false) { return element_(point(cell, interior)); }
  /// The element where `test` holds, and zeros elsewhere.
  Values element_if(Value test, Cell cell) {
    const Variables result(b, zeros(b, work.types(work.element)));
    b.when(test, [&] { result.set(element(cell)); });
    return result.get();
  }

  /// A segment's begin and end.
  std::pair<Value, Value> bounds(Value segment) {
    const Values range = bounds_({{Value{}, Value{}, Value{}, segment}, {}});
    return {range[0], range[1]};
  }

  /// Whether no stencil reaches an edge from `length` columns at `first`. Only the ends are tested where that suffices.
  Value is_interior(Cell first, int length = 1) {
    Value clear = b.truth(true);
    for (const Id id : traits.neighbours) {
      const GraphNode& neighbour = work.graph[id];
      const bool monotonic = traits.dependence[neighbour.operands[0]] <= WorkTraits::Dependence::affine;
      Routine index_and_extent(context_, neighbour.operands);
      for (int lane = 0; lane < length; lane += monotonic ? std::max(length - 1, 1) : 1) {
        const Values at = index_and_extent(point({first.row, first.column + lane}, true));
        clear = clear & within(at[0] + static_cast<std::int64_t>(neighbour.bits), at[1]);
      }
    }
    return clear;
  }

  /// The elements of whole runs, of the variant's width, that are clear of the edges. All vector loads come first.
  std::vector<Values> read_interior_runs(const std::vector<Cell>& runs) {
    for (const Cell& run : runs)
      prefetch(work.element, [&](int lane) { return point({run.row, run.column + lane}, true); });
    return for_each_cell(runs, [&](Cell cell) { return element(cell, true); });
  }

  /// The same for runs anywhere in the array.
  std::vector<Values> read_runs(const std::vector<Cell>& runs) {
    if (traits.neighbours.empty()) return read_interior_runs(runs);
    Value clear = b.truth(true);
    for (const Cell& run : runs) clear = clear & is_interior(run, variant.width);
    return read_either(clear, runs, [&](Cell cell) { return element(cell); });
  }

  /// Runs of the one row that may pass its end, where the elements are zeros. `whole` says that none does.
  std::vector<Values> read_padded_runs(const std::vector<Cell>& runs, Value whole) {
    for (const Cell& run : runs) whole = whole & is_interior(run, variant.width);
    return read_either(whole, runs, [&](Cell cell) { return element_if(cell.column < columns, cell); });
  }

  /// Stores the elements of one run of a map.
  void write_run(Cell run, std::span<const Values> elements) {
    store_run(elements, [&](int lane) { return point({run.row, run.column + lane}, true); });
  }
  void write(Cell cell, const Values& values) { outputs.store(position(point(cell, false)), values); }

  /// Stores the result at `index`, from its total.
  void finish(Value index, const Partial& total) {
    const Point at = result_point(index, total);
    outputs.store(position(at), finish_(at));
  }

  void finish_run(Value first, std::span<const Partial> totals) {
    const auto at = [&](int lane) { return result_point(first + lane, totals[static_cast<std::size_t>(lane)]); };
    prefetch(work.finish, at);
    std::vector<Values> values;
    for (int lane = 0; lane != variant.width; ++lane) values.push_back(finish_(at(lane)));
    store_run(values, at);
  }

  Builder b;
  const WorkTraits& traits;
  const Work& work;
  const Variant& variant;

 private:
  KernelContext context_;

 public:
  Table outputs;
  Value rows, columns, results, segments;
  std::array<Value, 4> geometry;

 private:
  using LanePoint = std::function<Point(int)>;

  KernelContext declare_inputs() {
    KernelContext context{b, traits, variant, {}, {}, {}};
    for (const ScalarType type : work.arguments)
      context.arguments.push_back(b.scalar_parameter(Role::argument, context.arguments.size(), type));
    for (Id k = 0; k != work.inputs.size(); ++k)
      context.inputs.push_back(b.pointer_parameter({Role::input, k, work.inputs[k], true, !work.in_place[k]}));
    context.faults = b.pointer_parameter({Role::faults, 0, ScalarType::i64, !traits.may_fault});
    return context;
  }

  std::vector<Pointer> declare_outputs() {
    std::vector<Pointer> pointers;
    for (Id k = 0; k != work.outputs.size(); ++k)
      pointers.push_back(b.pointer_parameter({Role::output, k, work.outputs[k]}));
    return pointers;
  }

  Point point(Cell cell, bool interior) { return {{b.index(cell.row), b.index(cell.column)}, {}, interior}; }
  Point result_point(Value index, const Partial& total) {
    return {{Value{}, Value{}, b.index(index)}, flattened(total)};
  }
  Value position(const Point& at) { return Routine(context_, {work.position})(at)[0]; }

  std::vector<Values> for_each_cell(const std::vector<Cell>& runs, const std::function<Values(Cell)>& read) const {
    std::vector<Values> elements;
    for (const Cell& run : runs) {
      for (int lane = 0; lane != variant.width; ++lane) elements.push_back(read({run.row, run.column + lane}));
    }
    return elements;
  }

  std::vector<Values> read_either(Value fast, const std::vector<Cell>& runs, const std::function<Values(Cell)>& slow) {
    std::vector<Variables> held;
    while (held.size() != runs.size() * static_cast<std::size_t>(variant.width))
      held.emplace_back(b, zeros(b, work.types(work.element)));
    const auto hold = [&](const std::vector<Values>& elements) {
      for (std::size_t k = 0; k != held.size(); ++k) held[k].set(elements[k]);
    };
    b.when(
        fast, [&] { hold(read_interior_runs(runs)); }, [&] { hold(for_each_cell(runs, slow)); });
    std::vector<Values> elements;
    elements.reserve(held.size());
    for (const Variables& variables : held) elements.push_back(variables.get());
    return elements;
  }

  void prefetch(const Ids& roots, const LanePoint& at) {
    for (const Id id : work.graph.reachable(roots)) {
      if (!variant.found(id, Variant::rising | Variant::falling)) continue;
      Routine address(context_, {work.graph[id].operands[0]});
      Values positions;
      for (int lane = 0; lane != variant.width; ++lane) positions.push_back(address(at(lane))[0]);
      if (variant.found(id, Variant::falling)) std::reverse(positions.begin(), positions.end());
      b.prefetch(context_.inputs[work.graph[id].attribute], positions);
    }
  }

  void store_run(std::span<const Values> elements, const LanePoint& at) {
    if (!variant.found(work.position, Variant::store_rising | Variant::store_falling)) {
      for (int lane = 0; lane != variant.width; ++lane)
        outputs.store(position(at(lane)), elements[static_cast<std::size_t>(lane)]);
      return;
    }
    const bool falling = variant.found(work.position, Variant::store_falling);
    for (std::size_t field = 0; field != work.outputs.size(); ++field) {
      Values vector;
      for (const Values& values : elements) vector.insert(falling ? vector.begin() : vector.end(), values[field]);
      b.store_vector(outputs[field], position(at(falling ? variant.width - 1 : 0)), vector);
    }
  }

  Routine element_, combine_, finish_, bounds_;
};

}  // namespace weft::inline WEFT_ABI::detail
