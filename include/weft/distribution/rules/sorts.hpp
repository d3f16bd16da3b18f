// Shards a sort, as a sample sort: the ranks agree on splitters, send each element once, to the rank between whose
// splitters it falls, and sort what arrives. Splitters compare the global position after the key, so equal keys are
// shared out too. Elements arrive in their old order, which keeps the sort stable.
#pragma once

#include <optional>
#include <utility>

#include "weft/distribution/rules/lines.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Sorter {
 public:
  /// The first `key_fields` fields are the key. With a `direction` they have their natural order, and otherwise
  /// `comparison` says whether one key goes before another.
  struct Order {
    enum class Direction : std::uint8_t { ascending, descending };

    std::size_t key_fields;
    std::optional<Direction> direction;

    [[nodiscard]] bool is_descending() const { return direction == Direction::descending; }

    [[nodiscard]] NodeRef before(const LocalOperator& comparison, NodeList a, NodeList b) const {
      a.resize(key_fields);
      b.resize(key_fields);
      return direction ? NaturalOrder{is_descending()}(a, b) : comparison(a, b).front();
    }

    [[nodiscard]] NodeRef sort(const LocalOperator& comparison, const NodeRef& elements) const {
      const std::size_t rest = elements->fields.size() - key_fields;
      const NodeRef keys = rest == 0 ? elements : select_fields(elements, 0, key_fields);
      const NodeRef payload = rest == 0 ? NodeRef() : select_fields(elements, key_fields, rest);
      if (direction) return make_radix_sort(keys, payload, is_descending(), unknown_location);
      return make_merge_sort(
          keys, payload, [&](const NodeList& a, const NodeList& b) { return before(comparison, a, b); },
          unknown_location);
    }
  };

  Sorter(Placer& placer, Order order, BoundOperator comparison)
      : placer_(placer), order_(order), comparison_(std::move(comparison)) {}

  /// Sorts along the last axis.
  [[nodiscard]] ValueRef sorted(ValueRef elements) const {
    const std::size_t rank = elements->extents().size();
    if (rank != 1) return locally_sorted(with_whole_lines(placer_, elements, rank - 1));
    if (elements->layout.is_whole()) return locally_sorted(std::move(elements));
    ValueRef samples =
        locally_sorted(placer_.gathered(samples_of(elements), "the samples that choose a sort's splitters"));
    Fields fields = elements->fields;
    fields.push_back(ScalarType::i64);
    const Layout layout = elements->layout;
    ValueRef addressed =
        comparison_.pending(fields, layout, {std::move(elements), std::move(samples)},
                            [order = order_, ranks = placer_.ranks](const Part& part, const LocalOperator& comparison) {
                              return addressed_by_splitters(part, order, comparison, static_cast<std::int64_t>(ranks));
                            });
    return locally_sorted(routed(placer_, std::move(addressed), "a sort sends each element to the rank of its key"));
  }

 private:
  [[nodiscard]] ValueRef locally_sorted(ValueRef elements) const {
    const Value& value = *elements;
    return comparison_.pending(value.fields, value.layout, {elements},
                               [order = order_](const Part& part, const LocalOperator& comparison) {
                                 return order.sort(comparison, part.input());
                               });
  }

  /// One key, with its global position, from a place in each stretch of a shard that no period of the data can follow.
  /// With 1,024 for each rank, shards differ by a few per cent. Fewer are taken where those would be a large part of
  /// what is sent.
  [[nodiscard]] ValueRef samples_of(const ValueRef& elements) const {
    const auto ranks = static_cast<std::int64_t>(placer_.ranks);
    const std::int64_t share = elements->size() / ranks;
    const std::int64_t stride =
        std::max<std::int64_t>(share / std::clamp<std::int64_t>(share / (32 * ranks), 8, 1024), 1);
    Counts counts = elements->layout.sizes();
    for (std::int64_t& count : counts) count = ceiling_quotient(count, stride);
    Fields fields(elements->fields.begin(), elements->fields.begin() + order_.key_fields);
    fields.push_back(ScalarType::i64);
    return placer_.pending(
        fields, Layout::vector_of(counts), {elements}, [stride, width = order_.key_fields](const Part& part) {
          const Span held = part.inputs[0].box.spans[0];
          return part.generate([&](const Frame& frame) {
            const NodeRef start = frame.index(0) * LocalProgram::number(stride);
            const NodeRef room = minimum_of(LocalProgram::number(stride), LocalProgram::number(held.size()) - start);
            const NodeRef seed = start + LocalProgram::number(held.begin + 1);
            const NodeRef noise = (seed * make_index_constant(0x2545'f491'4f6c'dd1d)) >> make_index_constant(24);
            const NodeRef position = start + make_primitive(Primitive::floor_modulo, {noise, room});
            NodeList key = make_read(part.input(), {position});
            key.resize(width);
            return joined(std::move(key), {position + LocalProgram::number(held.begin)});
          });
        });
  }

  static NodeRef addressed_by_splitters(const Part& part, const Order& order, const LocalOperator& comparison,
                                        std::int64_t ranks) {
    const NodeRef count = LocalProgram::number(part.inputs[1].box.size());
    const NodeRef splitters = make_store(part.program.generate({ranks - 1}, [&](const Frame& frame) {
      return make_read(part.input(1), {(frame.index(0) + 1) * count / LocalProgram::number(ranks)}, read_repeated);
    }));
    return part.generate([&](const Frame& frame) {
      const NodeList element = frame.element(part.input(0));
      const NodeRef position = frame.index(0) + LocalProgram::number(part.box.spans[0].begin);
      const auto has_passed = [&](const NodeRef& k) {
        const NodeList splitter = make_read(splitters, {k}, read_repeated);
        return make_cond(splitter.back() <= position, ~order.before(comparison, element, splitter),
                         order.before(comparison, splitter, element));
      };
      return joined(element, {bisect(make_index_constant(0), shape_of(splitters).front(), has_passed)});
    });
  }

  Placer& placer_;
  Order order_;
  BoundOperator comparison_;
};

/// The comparison in the loop that merges a tile of a merge sort's round, and the reads of the elements that it
/// compares.
struct MergeSortView {
  Id comparison;
  Ids parameters;  // the fields of the element that goes first if the comparison holds, and then the other's; or no_id

  /// Gives nothing for another loop, nor for a sort that a rewrite has made into something more.
  static std::optional<MergeSortView> of(const Graph& graph, Id repeat) {
    const LoopView loop(graph[repeat]);
    const Ids& next = graph.items(loop.next);
    if ((graph[repeat].bits & repeat_is_merge_sort) == 0 || next.size() != 1 || graph[next[0]].op != Op::generate)
      return std::nullopt;
    const Ids cells = graph.scalars_under(GenerateView(graph[next[0]]).values);
    const Id* const tiles =
        std::find_if(cells.begin(), cells.end(), [&](Id id) { return graph[id].op == Op::generate; });
    if (tiles == cells.end()) return std::nullopt;
    const GraphNode& choices = graph[GenerateView(graph[*tiles]).values.back()];
    if (choices.op != Op::cond || graph[ChoiceView(choices).if_false].op != Op::loop_result) return std::nullopt;
    const LoopView merge(graph[only_operand(graph[ChoiceView(choices).if_false])]);
    const GraphNode& advance = graph[graph.items(merge.next).front()];
    if (advance.op != Op::cond) return std::nullopt;
    const std::size_t width = graph[next[0]].fields.size();
    MergeSortView view{ChoiceView(advance).test, Ids(2 * width, no_id)};
    for (const Id id : graph.scalars_under({view.comparison})) {
      if (graph[id].op != Op::read) continue;
      const AccessView read(graph[id]);
      if (graph[read.array].op != Op::result || ResultView(graph[read.array]).producer != loop.state) continue;
      view.parameters[(graph[read.indices.back()].attribute == 0 ? width : 0) + read.field] = id;
    }
    const Ids used = graph.reachable(
        {view.comparison}, [&](Id id) { return view.parameters.contains(id) || is_array_level(graph[id].op); });
    const bool is_plain = used.all([&](Id id) {
      return view.parameters.contains(id) || !(is_bound_variable(graph[id].op) || id == loop.state ||
                                               (is_array_level(graph[id].op) && graph[id].depends_on(loop.state)));
    });
    return is_plain ? std::optional(view) : std::nullopt;
  }
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
