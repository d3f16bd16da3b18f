// Finds the stencils in a map that computes its own indices, as with `u(max(i - 1, 0), (j + 1) % n)`, with tests of the
// edges, or with slices of a padded array.
//
// It knows no spellings. It evaluates each function of one index at a few places by each end of the axis, with the
// extent as a symbol. If every comparison comes out the same at the innermost of those places, then the function is
// linear between them. What it takes the host's values to be become assumptions of the plan.
#pragma once

#include <array>

#include "weft/nest/indexer.hpp"
#include "weft/plan/loops/steady_values.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The values of an integer or a bool along a long axis. A function that is not linear in the middle has none.
class AxisProfile {
 public:
  /// It has so many places by each end, and nothing may bend beyond them.
  static constexpr std::int64_t depth = 6;
  /// A number from the host may be so far from a multiple of the extent, and the axis is at least twice as long.
  static constexpr std::int64_t nearby = 8, shortest = 2 * nearby + 1;

  using Known = std::optional<AxisProfile>;

  static AxisProfile uniform(std::int64_t extents, std::int64_t rest) {
    return by_place([&](std::size_t /*place*/) { return Term{extents, rest}; });
  }

  static AxisProfile index() {
    return by_place([](std::size_t place) {
      const auto number = static_cast<std::int64_t>(place);
      return number < depth ? Term{0, number} : Term{1, number - 2 * depth};
    });
  }

  bool operator==(const AxisProfile&) const = default;

  [[nodiscard]] AxisProfile plus(const AxisProfile& other, std::int64_t sign = 1) const {
    return by_place([&](std::size_t place) {
      return Term{at_[place].extents + sign * other.at_[place].extents, at_[place].rest + sign * other.at_[place].rest};
    });
  }

  [[nodiscard]] AxisProfile chooses(const AxisProfile& if_true, const AxisProfile& if_false) const {
    return by_place([&](std::size_t place) { return (at_[place].rest != 0 ? if_true : if_false).at_[place]; });
  }

  /// Whether it is negative, on an axis of any length from the shortest on.
  [[nodiscard]] Known is_negative() const {
    bool is_decided = true;
    const AxisProfile signs = by_place([&](std::size_t place) {
      const auto [extents, rest] = at_[place];
      is_decided = is_decided && (extents == 0 || (extents * shortest + rest < 0) == (extents < 0));
      return Term{0, (extents != 0 ? extents : rest) < 0 ? 1 : 0};
    });
    return is_decided && signs.at_[depth - 1] == signs.at_[depth] ? Known(signs) : std::nullopt;
  }

  /// Whether it is so small that no signed integer of 32 bits overflows.
  [[nodiscard]] bool is_modest() const {
    return std::ranges::all_of(at_, [](Term term) { return std::abs(term.extents) < 4 && std::abs(term.rest) < 1024; });
  }

  [[nodiscard]] std::int64_t rest_in_middle() const { return at_[depth - 1].rest; }

  /// How many places by the first end, and by the last, differ from the middle.
  [[nodiscard]] std::array<std::int64_t, 2> rims() const {
    const auto differs = [this](Term term) { return term != at_[depth]; };
    return {std::count_if(at_.begin(), at_.begin() + depth, differs),
            std::count_if(at_.begin() + depth, at_.end(), differs)};
  }

 private:
  struct Term {
    std::int64_t extents, rest;  // how many times the extent, and what is added to that
    bool operator==(const Term&) const = default;
  };

  static AxisProfile by_place(FunctionRef<Term(std::size_t)> term) {
    AxisProfile profile;
    for (std::size_t place = 0; place != profile.at_.size(); ++place) profile.at_[place] = term(place);
    return profile;
  }

  std::array<Term, 2 * depth> at_{};
};

/// Rewrites the functions of one axis.
class StencilFinder {
 public:
  StencilFinder(SteadyValues& values, Nest& nest, const NestAxis& axis)
      : p_(values),
        nest_(nest),
        graph_(nest.graph),
        indexer_(values.graph, graph_),
        index_(nest.index_of(axis)),
        extent_(indexer_.host(axis.extent)),
        length_(values.steady(axis.extent)) {}

  void run() {
    if (!p_.holds(p_.apply(Primitive::inside, p_.plus(length_, p_.number(-AxisProfile::shortest)), p_.number(1 << 28))))
      return;
    profiles_[index_] = AxisProfile::index();
    nest_.set_roots(rewrite(graph_, nest_.roots(), [this](Rewritten& node) {
      const Known profile = profile_of(node.original);
      if (profile) profiles_[node.original] = *profile;
      const Id stencil = !profile                                     ? no_id
                         : node.operation.type == ScalarType::boolean ? as_edge_test(*profile)
                         : node.operation.type == ScalarType::i64     ? as_neighbour(*profile)
                                                                      : no_id;
      return stencil != no_id ? stencil : add_simplified(graph_, node.operation, node.operands);
    }));
    nest_.prune();
  }

 private:
  using Known = AxisProfile::Known;

  static AxisProfile number(std::int64_t value) { return AxisProfile::uniform(0, value); }
  static Known less(const AxisProfile& a, const AxisProfile& b) { return a.plus(b, -1).is_negative(); }
  static Known choose(const Known& test, const Known& a, const Known& b) {
    return test && a && b ? Known(test->chooses(*a, *b)) : std::nullopt;
  }
  static Known inside(const AxisProfile& a, const AxisProfile& end) {
    return choose(a.is_negative(), number(0), less(a, end));
  }

  /// The index that a boundary makes of one which is less than an extent beyond the axis.
  static Known resolved(Edge edge, const AxisProfile& moved, const AxisProfile& extent) {
    if (edge == Edge::none) return moved;
    const AxisProfile last = extent.plus(number(-1));
    const auto beyond = [&](const AxisProfile& end, std::int64_t turns) {
      return edge == Edge::clamp ? end : edge == Edge::wrap ? moved.plus(extent, turns) : end.plus(end).plus(moved, -1);
    };
    const Known index =
        choose(moved.is_negative(), beyond(number(0), 1), choose(less(last, moved), beyond(last, -1), moved));
    return index && inside(*index, extent) == number(1) ? index : std::nullopt;
  }

  /// The profile of an operand that is the same at every cell, or else what is known of it.
  Known operand_profile(Id id) {
    if (const AxisProfile* const known = profiles_.find(id)) return *known;
    const Id own = indexer_.scalar_of(id);
    if (own == no_id || !is_followed(graph_[id].type)) return std::nullopt;
    const Id scalar = add_simplified(p_.graph, {Op::convert, ScalarType::i64}, {p_.steady(own)});
    for (const std::int64_t extents : {0, 1, 2}) {
      const Id start = p_.plus(p_.times(length_, p_.number(extents)), p_.number(-AxisProfile::nearby));
      if (const std::optional<std::int64_t> rest = p_.small(p_.minus(scalar, start), 2 * AxisProfile::nearby))
        return AxisProfile::uniform(extents, *rest - AxisProfile::nearby);
    }
    return std::nullopt;
  }

  static bool is_followed(ScalarType type) {
    return type == ScalarType::boolean || type == ScalarType::i32 || type == ScalarType::i64;
  }

  Known profile_of(Id id) {
    const GraphNode& node = graph_[id];
    const auto is_of_axis = [this](Id operand) { return profiles_.contains(operand); };
    if (!is_followed(node.type) || node.op == Op::subscript || node.op == Op::load || node.effects ||
        !node.operands.any(is_of_axis) ||
        !node.operands.all([&](Id operand) { return is_of_axis(operand) || indexer_.scalar_of(operand) != no_id; }))
      return std::nullopt;
    SmallVector<AxisProfile> in;
    for (const Id operand : node.operands) {
      const Known profile = operand_profile(operand);
      if (!profile) return std::nullopt;
      in.push_back(*profile);
    }
    Known result;
    if (node.op == Op::primitive) result = apply(node, in.front(), in.back());
    if (node.op == Op::cond) result = choose(in[0], in[1], in[2]);
    if (node.op == Op::convert && node.type != ScalarType::boolean) result = in.front();
    if (node.op == Op::neighbour && std::abs(NeighbourView(node).offset) <= AxisProfile::nearby)
      result = resolved(NeighbourView(node).edge, in.front().plus(number(NeighbourView(node).offset)), in.back());
    return result && result->is_modest() ? result : std::nullopt;
  }

  static Known apply(const GraphNode& node, const AxisProfile& a, const AxisProfile& b) {
    const AxisProfile no = number(0), yes = number(1);
    const bool is_logic = node.type == ScalarType::boolean;
    switch (node.primitive()) {
      case Primitive::add: return is_logic ? Known() : a.plus(b);
      case Primitive::subtract: return is_logic ? Known() : a.plus(b, -1);
      case Primitive::negate: return is_logic ? Known() : no.plus(a, -1);
      case Primitive::abs: return choose(a.is_negative(), no.plus(a, -1), a);
      case Primitive::min: return choose(less(a, b), a, b);
      case Primitive::max: return choose(less(a, b), b, a);
      case Primitive::less: return less(a, b);
      case Primitive::less_equal: return choose(less(b, a), no, yes);
      case Primitive::equal: return inside(a.plus(b, -1), yes);
      case Primitive::not_equal: return choose(inside(a.plus(b, -1), yes), no, yes);
      case Primitive::inside: return b.is_negative() == no ? inside(a, b) : Known();
      case Primitive::and_bits: return is_logic ? choose(a, b, no) : Known();
      case Primitive::or_bits: return is_logic ? choose(a, yes, b) : Known();
      case Primitive::not_bits: return is_logic ? choose(a, no, yes) : Known();
      case Primitive::modulo:
        if (a.is_negative() != no) return std::nullopt;
        [[fallthrough]];
      case Primitive::floor_modulo: return resolved(Edge::wrap, less(a, b) == no ? a.plus(b, -1) : a, b);
      default: return std::nullopt;
    }
  }

  static Known neighbour_profile(Edge edge, std::int64_t offset) {
    return resolved(edge, AxisProfile::index().plus(number(offset)), AxisProfile::uniform(1, 0));
  }

  Id neighbour(Edge edge, std::int64_t offset) {
    return offset == 0 ? index_
                       : graph_.add({Op::neighbour, ScalarType::i64, static_cast<Id>(edge), to_bits(offset)},
                                    {index_, extent_});
  }

  Id as_neighbour(const AxisProfile& profile) {
    const std::int64_t offset = profile.rest_in_middle() - AxisProfile::index().rest_in_middle();
    for (const Edge edge : {Edge::none, Edge::clamp, Edge::wrap, Edge::mirror}) {
      if (std::abs(offset) <= AxisProfile::nearby && neighbour_profile(edge, offset) == profile)
        return neighbour(edge, offset);
    }
    return no_id;
  }

  /// A tile that is clear of the edges knows the answer to a test of a neighbour.
  Id as_edge_test(const AxisProfile& profile) {
    const bool holds_in_middle = profile.rest_in_middle() != 0;
    const auto [first, last] = profile.rims();
    Known clear = number(1);
    Id test = add_constant(graph_, ScalarType::boolean, 1);
    for (const std::int64_t offset : {-first, last}) {
      if (offset == 0) continue;
      clear = choose(clear, inside(AxisProfile::index().plus(number(offset)), AxisProfile::uniform(1, 0)), number(0));
      test = add_primitive(graph_, Primitive::and_bits,
                           {test, add_primitive(graph_, Primitive::inside, {neighbour(Edge::none, offset), extent_})});
    }
    if (choose(clear, number(holds_in_middle), number(!holds_in_middle)) != profile) return no_id;
    return holds_in_middle ? test : add_primitive(graph_, Primitive::not_bits, {test});
  }

  SteadyValues& p_;
  Nest& nest_;
  Graph& graph_;
  Indexer indexer_;
  Id index_, extent_;  // in the nest
  Id length_;          // in the program
  KeyMap<AxisProfile> profiles_;
};

/// The nest with `neighbour` nodes for the indices and the tests that come to such, if it has at least so many cells.
inline std::shared_ptr<Nest> with_stencils(LazySteadyValues& values, std::shared_ptr<Nest> nest,
                                           std::int64_t fewest_cells) {
  const Graph& graph = nest->graph;
  bool computes_indices = false;
  for (Id id = 0; id != graph.size(); ++id) {
    computes_indices = computes_indices || (graph[id].op == Op::primitive && graph[id].operands.any([&](Id operand) {
                         return graph[operand].op == Op::index;
                       }));
  }
  if (!computes_indices) return nest;
  Ids extents;
  for (const NestAxis& axis : nest->axes) extents.push_back(values->steady(axis.extent));
  if (!values->at_least(add_product(values->graph, extents), fewest_cells)) return nest;
  nest = share<Nest>(new Nest(*nest));
  for (const NestAxis& axis : nest->axes) StencilFinder(*values, *nest, axis).run();
  return nest;
}

}  // namespace weft::inline WEFT_ABI::detail
