// A kernel under construction: its parameters, and the Work's functions ready to be emitted wherever a schedule says.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "weft/schedules/monoid.hpp"
#include "weft/schedules/routine.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Cell {
  Value row, column;
};

/// What a profiler shows: the pattern, its operator, the costliest of its other primitives, and the first type that it
/// stores.
inline std::string kernel_name(const Work& work) {
  std::string name = fmt::format("weft_{}", name_of(work.pattern));
  const auto add_costliest = [&](const Ids& roots) {
    const PrimitiveRow* costliest = nullptr;
    for (const Id id : work.graph.reachable(
             roots, [&](Id node) { return work.graph[node].op == Op::load || work.graph[node].op == Op::fail; })) {
      const GraphNode& node = work.graph[id];
      if (node.op == Op::primitive && node.open &&
          (costliest == nullptr || row_of(node.primitive()).cost >= costliest->cost))
        costliest = &row_of(node.primitive());
    }
    if (costliest != nullptr) name += fmt::format("_{}", costliest->name);
  };
  if (work.has(Op::neighbour)) name += "_stencil";
  for (const Phase& phase : work.phases) add_costliest(phase.combine);
  add_costliest(work.combine);
  add_costliest(work.element);
  return fmt::format("{}_{}", name, name_of(work.outputs[0]));
}

class Emitter {
 public:
  Emitter(const WorkTraits& work_traits, const Variant& chosen, int threads)
      : b(kernel_name(work_traits.work), threads),
        traits(work_traits),
        work(work_traits.work),
        variant(chosen),
        context_(declare_inputs()),
        outputs(b, declare_outputs()),
        element_(context_, work.element),
        finish_(context_, work.finish),
        bounds_(context_, work.bounds) {
    // Declared at the top, so that every block of the kernel sees them.
    for (std::size_t k = 0; k != geometry.size(); ++k)
      geometry[k] = b.scalar_parameter(Role::geometry, k, ScalarType::i64);
    const Values sizes = Routine(context_, {work.rows, work.columns, work.results, work.segments})({});
    rows = sizes[0], columns = sizes[1], results = sizes[2], segments = sizes[3];
  }

  [[nodiscard]] Monoid monoid() { return monoid(work.combine); }

  [[nodiscard]] Monoid monoid(const Ids& combine) {
    const bool effects = std::any_of(combine.begin(), combine.end(), [&](Id id) { return work.graph[id].effects; });
    return {b, work.types(combine), effects, [apply = function(combine)](Values left, const Values& right) {
              left.insert(left.end(), right.begin(), right.end());
              return apply({{}, std::move(left)});
            }};
  }

  /// Any function of the Work, to be emitted at each call.
  [[nodiscard]] std::function<Values(Point)> function(const Ids& roots) const {
    return [routine = std::make_shared<Routine>(context_, roots)](Point at) { return (*routine)(std::move(at)); };
  }

  [[nodiscard]] const KernelContext& context() const { return context_; }
  [[nodiscard]] Pointer input(Id which) const { return context_.inputs[which]; }

  Point point(Cell cell, bool interior) { return {{b.index(cell.row), b.index(cell.column)}, {}, interior}; }

  Table scratch(const Fields& fields) {
    std::vector<Pointer> arrays;
    for (const ScalarType type : fields)
      arrays.push_back(b.pointer_parameter({Role::scratch, static_cast<Id>(arrays.size()), type}));
    return {b, arrays};
  }
  Pointer zeroed(ScalarType type) { return b.pointer_parameter({Role::zeroed, 0, type}); }
  Pointer counters() { return b.pointer_parameter({Role::counters, 0, ScalarType::u32}); }

  Values element(Cell cell, bool interior = false) { return element_(point(cell, interior)); }
  Values element_at(const Point& at) { return element_(at); }
  /// The element where `test` holds, and zeros elsewhere.
  Values element_if(Value test, Cell cell) {
    const Variables result(b, zeros(b, work.types(work.element)));
    b.when(test, [&] { result.set(element(cell)); });
    return result.get();
  }

  /// A segment's begin and end.
  std::pair<Value, Value> bounds(Value segment) {
    const Values range = bounds_({{Value{}, Value{}, Value{}, segment}, {}});
    return {range.front(), range.back()};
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

  /// Issues the vector loads that `roots` make at whole runs, of the variant's width, that are clear of the edges.
  void prefetch_runs(const Ids& roots, const std::vector<Cell>& runs) {
    for (const Cell& run : runs) prefetch(roots, [&](int lane) { return point({run.row, run.column + lane}, true); });
  }

  /// The elements of such runs. All vector loads come first.
  std::vector<Values> read_interior_runs(const std::vector<Cell>& runs) {
    prefetch_runs(work.element, runs);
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

  /// Stores the elements of one run: those of a map, or else their cell outputs.
  void write_run(Cell run, std::span<const Values> elements) {
    store_run(elements, [&](int lane) { return point({run.row, run.column + lane}, true); });
  }

  void write(Cell cell, const Values& element) { store(point(cell, false), element); }

  /// What is left of a fold's element without its cell outputs.
  [[nodiscard]] Values folded_part(Values element) const {
    element.resize(element.size() - work.cell_outputs);
    return element;
  }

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
    if (const GraphNode& length = work.graph[work.columns]; variant.columns != 0 && length.op == Op::argument)
      context.arguments[length.attribute] = b.index(variant.columns);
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

  Point result_point(Value index, const Partial& total) {
    return {{Value{}, Value{}, b.index(index)}, flattened(total)};
  }
  Value position(const Point& at) { return Routine(context_, {work.position})(at)[0]; }

  [[nodiscard]] Id store_place() const { return work.cell_outputs != 0 ? work.cell_position : work.position; }

  /// Calls `f` with each output that `write` stores, and the field that goes there, counted from the last.
  template <std::invocable<Pointer, std::ptrdiff_t> F>
  void for_each_stored(F f) const {
    for (std::size_t back = work.cell_outputs != 0 ? work.cell_outputs : work.outputs.size(); back != 0; --back)
      f(outputs[work.outputs.size() - back], -static_cast<std::ptrdiff_t>(back));
  }

  void store(const Point& at, const Values& values) {
    const Value place = Routine(context_, {store_place()})(at)[0];
    for_each_stored([&](Pointer output, std::ptrdiff_t field) { b.store(output, place, values.end()[field]); });
  }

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
    if (!variant.found(store_place(), Variant::store_rising | Variant::store_falling)) {
      for (int lane = 0; lane != variant.width; ++lane) store(at(lane), elements[static_cast<std::size_t>(lane)]);
      return;
    }
    const bool falling = variant.found(store_place(), Variant::store_falling);
    const Value first = Routine(context_, {store_place()})(at(falling ? variant.width - 1 : 0))[0];
    for_each_stored([&](Pointer output, std::ptrdiff_t field) {
      Values vector;
      for (const Values& values : elements) vector.insert(falling ? vector.begin() : vector.end(), values.end()[field]);
      b.store_vector(output, first, vector);
    });
  }

  Routine element_, finish_, bounds_;
};

}  // namespace weft::inline WEFT_ABI::detail
