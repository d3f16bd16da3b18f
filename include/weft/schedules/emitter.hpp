// A kernel under construction: its parameters, and the nest's functions ready to be emitted wherever a schedule says.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>

#include "weft/core/share.hpp"
#include "weft/nest/neutral.hpp"
#include "weft/schedules/candidate.hpp"
#include "weft/schedules/monoid.hpp"
#include "weft/schedules/scalar_lowering.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Cell {
  Value row, column;
};

/// What a profiler shows: the pattern, its operator, the costliest of its other primitives, and the first type that it
/// stores.
inline std::string kernel_name(const NestTraits& traits) {
  const FlatNest& nest = traits.nest;
  const PatternParts parts = nest.parts();
  std::string name = format_text("weft_{}", parts.name);
  const auto add_costliest = [&](const Ids& roots) {
    const PrimitiveRow* costliest = nullptr;
    for (const Id id : nest.graph.reachable(
             roots, [&](Id node) { return nest.graph[node].op == Op::load || nest.graph[node].op == Op::fail; })) {
      const GraphNode& node = nest.graph[id];
      if (node.op == Op::primitive && node.open &&
          (costliest == nullptr || row_of(node.primitive()).cost >= costliest->cost))
        costliest = &row_of(node.primitive());
    }
    if (costliest != nullptr) name += format_text("_{}", costliest->name);
  };
  if (nest.graph.has(Op::neighbour)) name += "_stencil";
  for (std::size_t k = 0; parts.phases != nullptr && k != parts.phases->size(); ++k)
    add_costliest((*parts.phases)[k].op.combine);
  add_costliest(traits.op.combine);
  add_costliest(nest.element);
  return format_text("{}_{}", name, name_of(nest.outputs[0]));
}

class Emitter {
 public:
  /// `fixed_columns`, unless it is 0, is the length of the rows, for a kernel that serves only that length.
  [[gnu::noinline]] Emitter(const NestTraits& nest_traits, const Findings& found, int threads, int fixed_columns = 0)
      : b(kernel_name(nest_traits), threads),
        traits(nest_traits),
        nest(nest_traits.nest),
        tunings(nest_traits.tunings),
        findings(found),
        context_(declare_inputs(fixed_columns)),
        outputs(b, declare_outputs()),
        element_(context_, nest.element),
        finish_(context_, traits.epilogue.values),
        bounds_(context_, traits.ranges.bounds) {
    // These are declared at the top, so that every block of the kernel sees them.
    for (std::size_t k = 0; k != std::size(geometry_); ++k)
      geometry_[k] = b.scalar_parameter(Role::geometry, k, ScalarType::i64);
    rows = evaluate(nest.rows, {});
    columns = evaluate(nest.columns, {});
    results = evaluate(nest.results, {});
    if (traits.ranges.count != no_id) segments = evaluate(traits.ranges.count, {});
  }

  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  [[gnu::noinline]] ~Emitter() = default;

  /// What the schedule's `plan` gave to Launch::set_geometry.
  template <template <class> class Geometry>
  [[nodiscard]] Geometry<Value> geometry() const {
    Geometry<Value> values;
    std::memcpy(static_cast<void*>(&values), geometry_, sizeof values);
    return values;
  }

  /// What its `plan` gave to Launch::share, or the part of that which a call is for. It must be asked for at the top.
  Share<Value> own_share() {
    const auto word = [this](std::size_t k) {
      return b.scalar_parameter(Role::geometry, Launch::geometry_words + k, ScalarType::i64);
    };
    return {word(0), word(1), word(2), word(3)};
  }

  [[nodiscard]] Monoid monoid() { return monoid(traits.op); }

  [[nodiscard, gnu::noinline]] Monoid monoid(const Operator& op) {
    const bool effects = op.combine.any([&](Id id) { return nest.graph[id].effects; });
    ScalarLowering* const apply =
        operators_.push_back(share<ScalarLowering>(new ScalarLowering(context_, op.combine))).get();
    const auto combine = [apply](const Values& left, const Values& right) {
      Point at{{}, left};
      at.operands.append(right);
      return (*apply)(std::move(at));
    };
    Values neutral;
    for (const Bits bits : neutral_element(nest.graph, op))
      neutral.push_back(b.constant(nest.graph[op.combine[neutral.size()]].type, bits));
    const Fields fields = nest.graph.types(op.combine);
    const bool is_scan = nest.as<ScanPattern>() != nullptr || nest.as<SegmentedScanPattern>() != nullptr ||
                         nest.as<ColumnScanPattern>() != nullptr;
    const bool is_sum = !neutral.empty() && op.combine.all([&](Id id) { return nest.graph[id].is(Primitive::add); });
    return {b, fields, effects, combine, neutral, is_scan && is_sum && fields.any(is_floating)};
  }

  /// Any function of the nest, to be emitted at each call.
  [[nodiscard]] ScalarLowering function(const Ids& roots) const { return {context_, roots}; }

  /// Emits one node of the nest.
  [[gnu::noinline]] Value evaluate(Id node, const Point& at) const { return function({node})(at).front(); }

  [[nodiscard]] const KernelContext& context() const { return context_; }
  [[nodiscard]] Pointer input(Id which) const { return context_.inputs[which]; }

  [[gnu::noinline]] Point point(Cell cell, bool interior) {
    return {{b.index(cell.row), b.index(cell.column), Value{}, step_}, {}, interior};
  }

  /// Within `body`, cells are those of one step of a fold.
  void in_step(Value step, Body body) {
    step_ = step;
    body();
    step_ = {};
  }

  Table scratch(const Fields& fields) {
    SmallVector<Pointer> arrays;
    for (const ScalarType type : fields)
      arrays.push_back(b.pointer_parameter({Role::scratch, static_cast<Id>(arrays.size()), type}));
    return {b, arrays};
  }
  Pointer zeroed(ScalarType type) { return b.pointer_parameter({Role::zeroed, 0, type}); }
  Pointer counters() { return b.pointer_parameter({Role::counters, 0, ScalarType::u32}); }

  [[gnu::noinline]] Values element(Cell cell, bool interior = false) { return element_(point(cell, interior)); }
  Values element_at(const Point& at) { return element_(at); }
  /// The element where `test` holds, and zeros elsewhere.
  [[gnu::noinline]] Values element_if(Value test, Cell cell) {
    const Variables result(b, zeros(b, traits.element_fields()));
    b.when(test, [&] { result.set(element(cell)); });
    return result.get();
  }

  /// A segment's begin and end.
  std::pair<Value, Value> bounds(Value segment) {
    const Values range = bounds_({{Value{}, Value{}, Value{}, segment}, {}});
    return {range.front(), range.back()};
  }

  /// Whether no stencil reaches an edge from `length` columns at `first`. Only the ends are tested where that suffices.
  [[gnu::noinline]] Value is_interior(Cell first, int length = 1) {
    Value clear = b.truth(true);
    for (const Id id : traits.neighbours) {
      const NeighbourView neighbour(nest.graph[id]);
      const bool monotonic = traits.dependence[neighbour.index] <= NestTraits::Dependence::affine;
      ScalarLowering index_and_extent(context_, {neighbour.index, neighbour.extent});
      for (int lane = 0; lane < length; lane += monotonic ? std::max(length - 1, 1) : 1) {
        const Values at = index_and_extent(point({first.row, first.column + lane}, true));
        clear = clear & within(at.front() + neighbour.offset, at.back());
      }
    }
    return clear;
  }

  /// Issues the vector loads that `roots` make at whole runs, of the findings' width, that are clear of the edges.
  void prefetch_runs(const Ids& roots, const SmallVector<Cell>& runs) {
    for (const Cell& run : runs) prefetch(roots, [&](int lane) { return point({run.row, run.column + lane}, true); });
  }

  /// The elements of such runs. All vector loads come first.
  SmallVector<Values> read_interior_runs(const SmallVector<Cell>& runs) {
    prefetch_runs(nest.element, runs);
    return for_each_cell(runs, [&](Cell cell) { return element(cell, true); });
  }

  /// The elements of one run in each of `height` rows, which may be at the array's edges but lie within it, and have
  /// one `outer_row`. Only a neighbour outside those cells has its boundary resolved. No vector load may have such a
  /// column.
  SmallVector<Values> read_band(Cell corner, int height, Value outer_row) {
    const auto at = [&](int row, int lane) {
      Point cell = point({corner.row + row, corner.column + lane}, false);
      cell.in_row = {lane, findings.width};
      cell.in_column = {row, height};
      cell.outer_row = outer_row;
      return cell;
    };
    for (int row = 0; row != height; ++row) prefetch(nest.element, [&](int lane) { return at(row, lane); });
    SmallVector<Values> elements;
    for (int cell = 0; cell != height * findings.width; ++cell)
      elements.push_back(element_(at(cell / findings.width, cell % findings.width)));
    return elements;
  }

  /// The same for runs anywhere in the array.
  SmallVector<Values> read_runs(const SmallVector<Cell>& runs) {
    if (traits.neighbours.empty()) return read_interior_runs(runs);
    Value clear = b.truth(true);
    for (const Cell& run : runs) clear = clear & is_interior(run, findings.width);
    return read_either(clear, runs, [&](Cell cell) { return element(cell); });
  }

  /// Runs of the one row that may pass its end, where the elements are zeros. `whole` says that none does.
  SmallVector<Values> read_padded_runs(const SmallVector<Cell>& runs, Value whole) {
    for (const Cell& run : runs) whole = whole & is_interior(run, findings.width);
    return read_either(whole, runs, [&](Cell cell) { return element_if(cell.column < columns, cell); });
  }

  /// Stores the cell outputs of one run, whose elements follow one another from `elements`.
  void write_run(Cell run, const Values* elements) {
    store_run(elements, [&](int lane) { return point({run.row, run.column + lane}, true); });
  }

  [[gnu::noinline]] void write(Cell cell, const Values& element) { store(point(cell, false), element); }

  /// What is left of a fold's element without its cell outputs.
  [[nodiscard]] Values folded_part(Values element) const {
    element.truncate(element.size() - traits.cells.count);
    return element;
  }

  /// Stores the result at `index`, from its total.
  [[gnu::noinline]] void finish(Value index, const Partial& total) {
    const Point at = result_point(index, total);
    const Value place = evaluate(traits.epilogue.position, at);
    traits.cells.count != 0 ? outputs.store(place, finish_(at)) : store_at(place, finish_(at));
  }

  /// Stores the last of `values` in the traits' stored fields.
  [[gnu::noinline]] void store_at(Value place, const Values& values) {
    if (diverted_ != nullptr)
      return diverted_->store(place - origin_, {values.end() - traits.stored_fields().size(), values.end()});
    for_each_stored([&](Pointer output, std::ptrdiff_t field) { b.store(output, place, values.end()[field]); });
  }

  /// Within `body`, what would go to the stored fields from the position `origin` on goes to `buffers` instead.
  void divert_stores(const Table& buffers, Value origin, Body body) {
    diverted_ = &buffers;
    origin_ = origin;
    body();
    diverted_ = nullptr;
  }

  [[nodiscard]] static Point result_point(Value index) { return {{Value{}, Value{}, index}, {}}; }

  void finish_run(Value first, const Partial* totals) {
    const auto at = [&](int lane) { return result_point(first + lane, totals[lane]); };
    prefetch(traits.epilogue.values, at);
    SmallVector<Values> values;
    for (int lane = 0; lane != findings.width; ++lane) values.push_back(finish_(at(lane)));
    store_run(values.data(), at);
  }

  Builder b;
  const NestTraits& traits;
  const FlatNest& nest;
  const Tunings& tunings;
  const Findings& findings;

 private:
  KernelContext context_;

 public:
  Table outputs;
  Value rows, columns, results, segments;

 private:
  using LanePoint = FunctionRef<Point(int)>;

  KernelContext declare_inputs(int fixed_columns) {
    KernelContext context{b, traits, findings, {}, {}, {}};
    for (const ScalarType type : nest.arguments)
      context.arguments.push_back(b.scalar_parameter(Role::argument, context.arguments.size(), type));
    if (const GraphNode& length = nest.graph[nest.columns]; fixed_columns != 0 && length.op == Op::argument)
      context.arguments[length.attribute] = b.index(fixed_columns);
    for (const Findings::KnownArgument& known : findings.known_arguments)
      context.arguments[known.number] = b.index(known.value);
    for (Id k = 0; k != nest.inputs.size(); ++k)
      context.inputs.push_back(b.pointer_parameter({Role::input, k, nest.inputs[k], true, !nest.in_place[k]}));
    context.faults = b.pointer_parameter({Role::faults, 0, ScalarType::i64, !traits.may_fault});
    return context;
  }

  SmallVector<Pointer> declare_outputs() {
    SmallVector<Pointer> pointers;
    for (Id k = 0; k != nest.outputs.size(); ++k)
      pointers.push_back(b.pointer_parameter({Role::output, k, nest.outputs[k]}));
    return pointers;
  }

  Point result_point(Value index, const Partial& total) {
    return {{b.index(index), Value{}, b.index(index)}, flattened(total)};
  }
  /// Calls `f` with each output that `write` stores, and the field that goes there, counted from the last.
  void for_each_stored(FunctionRef<void(Pointer, std::ptrdiff_t)> f) const {
    for (std::size_t back = traits.cells.count != 0 ? traits.cells.count : nest.outputs.size(); back != 0; --back)
      f(outputs[nest.outputs.size() - back], -static_cast<std::ptrdiff_t>(back));
  }

  void store(const Point& at, const Values& values) { store_at(evaluate(traits.store_position(), at), values); }

  SmallVector<Values> for_each_cell(const SmallVector<Cell>& runs, FunctionRef<Values(Cell)> read) const {
    SmallVector<Values> elements;
    for (const Cell& run : runs) {
      for (int lane = 0; lane != findings.width; ++lane) elements.push_back(read({run.row, run.column + lane}));
    }
    return elements;
  }

  SmallVector<Values> read_either(Value fast, const SmallVector<Cell>& runs, FunctionRef<Values(Cell)> slow) {
    SmallVector<Variables> held;
    while (held.size() != runs.size() * static_cast<std::size_t>(findings.width))
      held.push_back({b, zeros(b, traits.element_fields())});
    const auto hold = [&](const SmallVector<Values>& elements) {
      for (std::size_t k = 0; k != held.size(); ++k) held[k].set(elements[k]);
    };
    b.when(
        fast, [&] { hold(read_interior_runs(runs)); }, [&] { hold(for_each_cell(runs, slow)); });
    SmallVector<Values> elements;
    elements.reserve(held.size());
    for (const Variables& variables : held) elements.push_back(variables.get());
    return elements;
  }

  void prefetch(const Ids& roots, LanePoint at) {
    for (const Id id : nest.graph.reachable(roots)) {
      if (!findings.has(id, Findings::rising | Findings::falling)) continue;
      ScalarLowering address(context_, {LoadView(nest.graph[id]).position});
      Values positions;
      for (int lane = 0; lane != findings.width; ++lane) positions.push_back(address(at(lane))[0]);
      if (findings.has(id, Findings::falling)) std::reverse(positions.begin(), positions.end());
      b.prefetch(context_.inputs[nest.graph[id].attribute], positions);
    }
  }

  void store_run(const Values* elements, LanePoint at) {
    if (!findings.has(traits.store_position(), Findings::store_rising | Findings::store_falling)) {
      for (int lane = 0; lane != findings.width; ++lane) store(at(lane), elements[lane]);
      return;
    }
    const bool falling = findings.has(traits.store_position(), Findings::store_falling);
    const Value first = evaluate(traits.store_position(), at(falling ? findings.width - 1 : 0));
    for_each_stored([&](Pointer output, std::ptrdiff_t field) {
      Values vector;
      for (int lane = 0; lane != findings.width; ++lane)
        vector.push_back(elements[falling ? findings.width - 1 - lane : lane].end()[field]);
      b.store_vector(output, first, vector);
    });
  }

  ScalarLowering element_, finish_, bounds_;
  SmallVector<std::shared_ptr<ScalarLowering>> operators_;  // those that the monoids call
  const Table* diverted_ = nullptr;
  Value origin_, step_;
  Value geometry_[Launch::geometry_words];
};

}  // namespace weft::inline WEFT_ABI::detail
