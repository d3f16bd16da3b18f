// Lifts the arrays of a row function to all rows, each as the same program flattened by hand would have it.
#pragma once

#include "weft/builders/permutes.hpp"
#include "weft/builders/scans.hpp"
#include "weft/builders/segments.hpp"
#include "weft/builders/selection.hpp"
#include "weft/builders/sweeps.hpp"
#include "weft/builders/updates.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/transforms/vmap/lifting.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The rest of the fields of a sort's `elements`, after those of its keys; or null.
inline NodeRef payload_of(const NodeRef& elements, std::size_t key_fields) {
  return elements->fields.size() == key_fields
             ? NodeRef()
             : select_fields(elements, key_fields, elements->fields.size() - key_fields);
}

/// An array's elements under another list of extents, which has the same values unless there are no rows.
inline NodeRef with_shape(const NodeRef& array, NodeList shape, NodeList checks = {}) {
  if (checks.empty() && shape_of(array) == shape) return array;
  return make_generate(make_list(std::move(shape)), std::move(checks),
                       [&](const Frame& frame) { return frame.element(array); });
}

/// Makes an array or a multi-result operation again that is the same for all rows, but mentions an extent or an
/// iteration that is new.
inline void copy_invariant(Lifting& lifting, Id id, Id scope) {
  const Graph& graph = lifting.graph;
  const auto copy = [&](Id operand) {
    return is_array_level(graph[operand].op) || graph[operand].op == Op::state ? lifting.array_of(operand, scope)
                                                                               : lifting.invariant(operand, scope);
  };
  NodeList operands;
  for (const Id operand : graph[id].operands) {
    NodeList items;
    for (std::size_t k = 0; graph[operand].op == Op::list && k != graph.items(operand).size(); ++k)
      items.push_back(copy(graph.items(operand)[k]));
    operands.push_back(graph[operand].op == Op::list ? make_list(std::move(items)) : copy(operand));
  }
  const NodeRef original = lifting.function.original(id);
  if (graph[id].op != Op::radix_partition)
    return lifting.define(id, scope, {make_node(graph[id], std::move(operands), lifting.binder, original->source)});
  const NodeRef& keys = operands[operands.size() - 2];
  const bool descending = static_cast<const SortOrigin&>(*original->source).descending;
  lifting.define(id, scope,
                 {make_radix_sort(keys, payload_of(operands.back(), keys->fields.size()), descending, lifting.where)});
}

/// What an upper bound is for all the active rows together.
inline NodeRef bound_of_rows(Lifting& lifting, Id id, Id scope) {
  const Id counts = SeededView(lifting.graph[id]).input;
  const NodeRef lifted = lifting.array_of(counts, scope);
  if (!lifting.function.varies(counts)) return make_upper_bound(lifted);
  return make_upper_bound(make_generate(shape_node(lifted), {}, [&](const Frame& frame) {
    return lifting.masked(scope, frame.index(0), frame.element(lifted), zeros_of(lifted->fields));
  }));
}

class CollectiveLifting {
 public:
  CollectiveLifting(Lifting& lifting, Id id, Id scope)
      : all_(lifting), graph_(lifting.graph), node_(graph_[id]), id_(id), scope_(scope) {}

  NodeList run() {
    if (node_.op == Op::filter) return {filter()};
    shape_ = all_.shape(id_, scope_);
    checks_ = all_.checks(id_, scope_);
    switch (node_.op) {
      case Op::generate: return {all_.array(scope_, shape_, checks_, GenerateView(node_).values)};
      case Op::store: return {make_store(input(StoreView(node_).input), node_.bits)};
      case Op::result:
        return {
            with_shape(all_.array_of(ResultView(node_).producer, scope_, ResultView(node_).which), shape_, checks_)};
      case Op::fold: return {fold()};
      case Op::scan:
      case Op::fold_segments:
      case Op::scan_segments: return {seeded()};
      case Op::contraction: return {contraction()};
      case Op::fourier: return {fourier()};
      case Op::order_rows:
        return {make_node(node_, {make_list(shape_), make_list({}), input(OrderRowsView(node_).keys)})};
      case Op::least_of_rows:
        return {make_node(node_, {make_list(shape_), make_list({}), input(LeastOfRowsView(node_).keys)})};
      case Op::permute: return {permute()};
      case Op::update: return {update()};
      case Op::sweep: return {sweep()};
      case Op::radix_partition: return {sort()};
      case Op::source:
      case Op::branch:
      case Op::repeat:
      case Op::call:
      case Op::filter:
      case Op::spread:
      case Op::count_digits: WEFT_SCALAR_LEVEL_CASES break;
    }
    throw_internal("vmap met an operation that it lifts elsewhere, or as a part of another");
  }

 private:
  /// A collective's input, which takes on the collective's checks.
  NodeRef input(Id array) {
    const NodeRef lifted = all_.batched(array, scope_);
    return with_shape(lifted, shape_of(lifted), checks_);
  }

  /// `array` with more fields, which `extend` gives from an element and its row.
  static NodeRef extended(const NodeRef& array, FunctionRef<NodeList(NodeList, const NodeRef&)> extend) {
    return make_generate(shape_node(array), {},
                         [&](const Frame& frame) { return extend(frame.element(array), frame.index(0)); });
  }

  [[nodiscard]] bool needs_row(Id function) const {
    return all_.function.varies(function) || (all_.mask(scope_) && graph_[function].effects);
  }

  /// Applies a list of scalars to operands. If it needs no row, `row` is null. A row that is masked out keeps `left`.
  NodeList apply(Id function, const NodeRef& row, const NodeList& left, const NodeList& right) {
    Lifting::Context context{scope_, row ? row : make_index_constant(0), joined(left, right)};
    const NodeList values = all_.lift(graph_.items(function), context);
    return row ? all_.masked(scope_, row, values, left) : values;
  }

  /// The operator on elements that are followed by their row, and by whether they are anything at all.
  NodeList combine_tagged(Id function, const NodeList& a, const NodeList& b) {
    const NodeList left = without_last(without_last(a));
    const NodeRef& row = a[left.size()];
    const NodeList both = joined(apply(function, row, left, without_last(without_last(b))), {row, a.back()});
    return make_cond(a.back() & b.back(), both, make_cond(a.back(), a, b));
  }

  /// The products of one matrix with many vectors are a matrix product. Those that are not one yet may become one in an
  /// outer `vmap`.
  NodeRef fold() {
    const std::shared_ptr<const Source> origin = all_.function.original(id_)->source;
    if (!origin) return seeded();
    const NodeRef products = input(SeededView(node_).input);
    const AxisSet last = AxisSet{1} << shape_.size();
    if (NodeRef product = static_cast<const ProductOrigin&>(*origin).as_contraction(products, last)) return product;
    return with_origin(seeded(), origin);
  }

  /// A fold or a scan of any kind. If the operator or the seed depends on the row, the seed is applied afterwards.
  NodeRef seeded() {
    const SeededView view(node_);
    const NodeRef elements = input(view.input);
    if (!needs_row(view.combine) && !needs_row(view.seed)) {
      const auto combine = [&](const NodeList& a, const NodeList& b) { return apply(view.combine, {}, a, b); };
      return combine_rows(elements, all_.invariant(view.seed, scope_)->operands, combine);
    }
    const bool has_seed = !graph_.items(view.seed).empty();
    const NodeRef tagged = extended(elements, [](NodeList element, const NodeRef& row) {
      return joined(std::move(element), {row, make_bool(true)});
    });
    const NodeList nothing = has_seed ? zeros_of(tagged->fields) : NodeList();
    const auto combine = [&](const NodeList& a, const NodeList& b) { return combine_tagged(view.combine, a, b); };
    const NodeRef totals = combine_rows(tagged, nothing, combine);
    if (!has_seed) return select_fields(totals, 0, node_.fields.size());
    const NodeRef seeds = all_.generate(scope_, {all_.count}, {}, graph_.items(view.seed));
    return extended(totals, [&](const NodeList& total, const NodeRef& row) {
      const NodeList seed = joined(make_read(seeds, {row}), {row, make_bool(true)});
      return without_last(without_last(view.is_from_right ? combine(total, seed) : combine(seed, total)));
    });
  }

  NodeRef combine_rows(const NodeRef& elements, const NodeList& seed, Combiner combine) {
    if (node_.op == Op::scan)
      return make_axis_scan(elements, node_.attribute + 1, seed, combine, SeededView(node_).is_from_right);
    if (node_.op == Op::fold) return make_fold(elements, seed, combine, all_.where, node_.bits);
    const NodeRef own_bounds = all_.batched(SegmentedView(node_).bounds, scope_);
    const NodeRef& length = shape_of(elements).back();
    const NodeRef bounds = make_flatten(make_generate(shape_node(own_bounds), {}, [&](const Frame& frame) {
      // A row that is masked out is covered too, by segments that are not empty if they can help it.
      const NodeRef next = frame.index(1) + 1;
      const NodeList cover{minimum_of(frame.index(1), length),
                           make_cond(equals(next, shape_of(own_bounds).back()), length, minimum_of(next, length))};
      const NodeList range = all_.masked(scope_, frame.index(0), frame.element(own_bounds), cover);
      return NodeList{frame.index(0) * length + range[0], frame.index(0) * length + range[1]};
    }));
    return make_reshape(
        node_.op == Op::fold_segments
            ? make_vector_fold_segments(make_flatten(elements), bounds, product_of(shape_), seed, combine)
            : make_vector_scan_segments(make_flatten(elements), bounds, product_of(shape_), combine),
        shape_);
  }

  /// The new axis joins the batch if both operands vary, and otherwise the rows or the columns of the one that does.
  /// The node is made again, and not by a builder, so that a program with no contraction compiles none.
  NodeRef contraction() {
    const ContractionView view(node_);
    const bool is_left = !all_.function.varies(view.right);
    const bool joins_batch = all_.function.varies(view.left) == all_.function.varies(view.right);
    const auto move_axis = [](const NodeRef& array, std::size_t from, std::size_t to) {
      return move_innermost_to(make_innermost(array, from), to);
    };
    const auto operand = [&](Id array) {
      if (!joins_batch && !all_.function.varies(array)) return all_.array_of(array, scope_);
      return joins_batch || view.batch_axes == 0 ? input(array) : move_axis(input(array), 0, view.batch_axes);
    };
    const NodeRef left = operand(view.left);
    const std::size_t place = joins_batch ? 0 : is_left ? view.batch_axes : shape_of(left).size() - view.summed_axes;
    NodeList shape(shape_.begin() + 1, shape_.end());
    shape.insert(place, shape_.front());
    Operation operation = node_;
    operation.attribute = ContractionView::attribute_for(view.batch_axes + (joins_batch ? 1 : 0), view.summed_axes);
    const NodeRef product = make_node(operation, {make_list(shape), make_list({}), left, operand(view.right)});
    return place == 0 ? product : move_axis(product, place, 0);
  }

  NodeRef fourier() {
    Operation operation = node_;
    ++operation.attribute;
    return make_node(operation, {make_list(shape_), make_list(checks_),
                                 make_store(input(FourierView(node_).input), store_for_library)});
  }

  /// A position within a row as one within all rows, or -1 if it is that already or the row is masked out.
  NodeRef target_among_rows(const NodeRef& row, const NodeRef& target) {
    const NodeRef position = row * product_of({shape_.begin() + 1, shape_.end()}) + target;
    return all_.masked(scope_, row, {make_cond(is_negative(target), target, position)}, {make_index_constant(-1)})
        .front();
  }

  NodeRef permute() {
    const PermuteView view(node_);
    const bool is_tagged = needs_row(view.combine);
    const auto tag = [&](NodeList element, const NodeRef& row) {
      return is_tagged ? joined(std::move(element), {row, make_bool(true)}) : element;
    };
    const NodeRef sent = make_flatten(extended(input(view.input), [&](const NodeList& element, const NodeRef& row) {
      return joined(tag(without_last(element), row), {target_among_rows(row, element.back())});
    }));
    const NodeRef defaults = all_.batched(view.defaults, scope_);
    if (graph_.items(view.combine).empty()) return make_vector_permute(sent, defaults, nullptr);
    const auto combine = [&](const NodeList& a, const NodeList& b) {
      return is_tagged ? combine_tagged(view.combine, a, b) : apply(view.combine, {}, a, b);
    };
    return is_tagged
               ? select_fields(make_vector_permute(sent, extended(defaults, tag), combine), 0, node_.fields.size())
               : make_vector_permute(sent, defaults, combine);
  }

  /// The input of an update, with indices that are distinct and in range even in a row that is masked out; or null. An
  /// index that all rows share is so already, and one that all of a row's cells share can be 0.
  NodeRef with_places_in_all_rows(Id indexed) {
    if (graph_[indexed].op != Op::generate) return {};
    const std::size_t fields = node_.fields.size();
    const Ids values = GenerateView(graph_[indexed]).values;
    Ids shared;
    for (std::size_t k = fields; k != values.size(); ++k) {
      if (!all_.function.varies(values[k]) && !graph_[values[k]].effects)
        shared.push_back(values[k]);
      else if (graph_[values[k]].open)
        return {};
    }
    const NodeRef lifted = input(indexed);
    const NodeRef places =
        shared.empty() ? lifted : all_.array(scope_, shape_of(lifted), {validity_of(lifted)}, shared);
    return make_generate(shape_node(lifted), {}, [&](const Frame& frame) {
      NodeList element = frame.element(lifted);
      for (std::size_t k = fields; k != values.size(); ++k) {
        element[k] = shared.contains(values[k])
                         ? frame.element(places)[shared.index_of(values[k])]
                         : all_.masked(scope_, frame.index(0), {element[k]}, {make_index_constant(0)}).front();
      }
      return element;
    });
  }

  NodeRef update() {
    const UpdateView view(node_);
    const std::size_t fields = node_.fields.size();
    const NodeRef old_array = all_.batched(view.old_array, scope_);
    if (const NodeRef placed = all_.mask(scope_) ? with_places_in_all_rows(view.input) : input(view.input)) {
      return make_indexed_update(old_array, extended(placed, [&](NodeList element, const NodeRef& row) {
                                   element.insert(fields, row);
                                   return element;
                                 }));
    }
    const NodeRef sent = extended(input(view.input), [&](NodeList element, const NodeRef& row) {
      NodeRef position = make_index_constant(0);
      for (std::size_t k = fields; k != element.size(); ++k) position = position * shape_[k - fields + 1] + element[k];
      element.truncate(fields);
      return joined(std::move(element), {target_among_rows(row, position)});
    });
    return make_vector_permute(make_flatten(sent), old_array, nullptr);
  }

  NodeRef sweep() {
    const SweepView view(node_);
    const NodeRef elements = extended(
        input(view.input), [](NodeList element, const NodeRef& row) { return joined(std::move(element), {row}); });
    const auto step = [&](const NodeList& operands) {
      const NodeRef* const element = operands.begin() + node_.fields.size();
      return apply(view.step, needs_row(view.step) ? operands.back() : NodeRef(), {operands.begin(), element},
                   {element, operands.end() - 1});
    };
    return make_sweep(elements, view.axis + 1, view.is_from_right, all_.batched(view.first_states, scope_), step, {});
  }

  NodeRef sort() {
    const bool descending = static_cast<const SortOrigin&>(*all_.function.original(id_)->source).descending;
    const Id keys = node_.operands[node_.operands.size() - 2];
    const NodeRef payload = payload_of(all_.batched(node_.operands.back(), scope_), graph_[keys].fields.size());
    return with_shape(make_row_sort(input(keys), payload, descending, all_.where), shape_);
  }

  NodeRef filter() {
    const NodeRef flagged = all_.batched(only_operand(node_), scope_);
    const NodeRef ones = make_map(
        flagged, [](const NodeList& element) { return NodeList{make_convert(ScalarType::i64, element.back())}; });
    const NodeRef kept =
        all_.common_extent(make_fold(ones, {make_index_constant(0)}, Fieldwise{Primitive::add}, all_.where), scope_);
    const NodeRef alike = make_generate(shape_node(flagged), {}, [&](const Frame& frame) {
      const NodeList element = frame.element(flagged);
      return with_last(element, all_.masked(scope_, frame.index(0), {element.back()}, {frame.index(1) < kept}).front());
    });
    return make_reshape(make_filter(make_flatten(alike)), {all_.count, kept});
  }

  Lifting& all_;
  const Graph& graph_;
  const GraphNode& node_;
  Id id_, scope_;
  NodeList shape_, checks_;
};

}  // namespace weft::inline WEFT_ABI::detail
