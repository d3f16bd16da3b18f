// A factor of a product on tensor cores, and what the values of one launch prove about its loads.
//
// A run is the 16 bytes of a factor that a thread moves at once, from a multiple of their length.
#pragma once

#include "weft/schedules/candidate.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

/// The 16-bit float or the byte that `value` is an exact widening of, or no_id.
inline Id narrow_source(const Graph& graph, Id value) {
  while (graph[value].op == Op::convert) {
    const ScalarType to = graph[value].type;
    value = only_operand(graph[value]);
    const ScalarType from = graph[value].type;
    if (is_short_float(from)) return to == ScalarType::f32 ? value : no_id;
    if (!is_integer(from) || !is_integer(to) || size_of(to) <= size_of(from) || (is_signed(from) && !is_signed(to)))
      break;
    if (size_of(from) == 1) return value;
  }
  return no_id;
}

inline bool suit_tensor_cores(const Graph& graph, Id left, Id right) {
  left = narrow_source(graph, left);
  right = narrow_source(graph, right);
  return left != no_id && right != no_id && !graph.has(Op::loop) &&
         (is_integer(graph[left].type) || graph[left].type == graph[right].type);
}

/// Along what neighbouring threads go as they evaluate a factor, and whether some of its loads are vectors.
enum class Walk : std::uint8_t { terms, terms_in_vectors, lines, lines_in_vectors };

constexpr bool are_vectors(Walk walk) { return walk == Walk::terms_in_vectors || walk == Walk::lines_in_vectors; }

/// A line is a row of a left factor, or a column of a right one.
class TensorFactor {
 public:
  using Range = FunctionRef<Interval(Id)>;

  TensorFactor(const FlatNest& nest, Id wide, Coordinate lines, Coordinate terms)
      : value(narrow_source(nest.graph, wide)),
        type(nest.graph[value].type),
        run(16 / size_of(type)),
        line(lines),
        term(terms),
        nest_(nest),
        nodes_(nest.graph.reachable({value})),
        coordinates_(nest.graph.size()) {
    for (const Id id : nodes_) {
      const GraphNode& node = nest.graph[id];
      if (node.op == Op::index) coordinates_[id] = 1U << node.attribute;
      for (const Id operand : node.operands) coordinates_[id] |= coordinates_[operand];
    }
  }

  [[nodiscard]] bool follows(Id node, Coordinate coordinate) const {
    return (coordinates_[node] >> coordinate & 1) != 0;
  }

  /// Marks a load as `rising` if a run of its terms is a vector, and as `transposed` if a run of its lines is.
  void analyse(Range range, Findings& findings) const {
    find_vectors(term, Findings::rising, range, findings);
    if (size_of(type) == 2) find_vectors(line, Findings::transposed, range, findings);
  }

  [[nodiscard]] bool is_vector(Id node, Walk walk, const Findings& findings) const {
    return walk == Walk::terms_in_vectors
               ? findings.has(node, Findings::rising) && follows(node, term)
               : walk == Walk::lines_in_vectors && findings.has(node, Findings::transposed) && follows(node, line);
  }

  /// Vectors serve if the runs are whole, all their arrays are aligned, and one of them differs from cell to cell.
  [[nodiscard]] Walk choose_walk(const Problem& problem, std::int64_t lines, std::int64_t terms, Walk otherwise) const {
    for (const Walk walk : {Walk::terms_in_vectors, Walk::lines_in_vectors}) {
      if ((walk == Walk::terms_in_vectors ? terms : lines) % run != 0) continue;
      Ids loads = nodes_;
      loads.erase_if([&](Id id) { return !is_vector(id, walk, problem.findings); });
      if (loads.any([&](Id id) { return follows(id, line) && follows(id, term); }) &&
          loads.all([&](Id id) { return problem.call.inputs[nest_.graph[id].attribute] % 16 == 0; }))
        return walk;
    }
    return otherwise;
  }

  const Id value;
  const ScalarType type;
  const int run;
  const Coordinate line, term;

 private:
  /// How a node behaves within a run. One that rises does so by 1, from a multiple of the run's length.
  enum class Course : std::uint8_t { unknown, steady, steady_multiple, rises };

  [[nodiscard]] static Course course_of(const GraphNode& node, const SmallVector<Course>& courses, Range range) {
    const auto is = [&](std::size_t k, Course course) { return courses[node.operands[k]] == course; };
    const auto is_one = [&](std::size_t k) {
      return range(node.operands[k]).fixed() && range(node.operands[k]).low == 1;
    };
    if (node.op == Op::operand) return Course::unknown;
    const bool is_index = node.type == ScalarType::i64;
    const bool is_sum = is_index && (node.is(Primitive::add) || node.is(Primitive::subtract));
    const bool is_product = is_index && node.is(Primitive::multiply);
    if (node.operands.size() >= 2 && is(0, Course::rises) && is(1, Course::steady_multiple)) {
      if (is_sum || node.op == Op::residue) return Course::rises;
      if (node.op == Op::quotient || node.is(Primitive::inside) || node.is(Primitive::less)) return Course::steady;
    }
    if (is_index && node.is(Primitive::add) && is(0, Course::steady_multiple) && is(1, Course::rises))
      return Course::rises;
    if (is_product && (is_one(0) || is_one(1))) return courses[node.operands[is_one(0) ? 1 : 0]];
    if (node.operands.any([&](Id id) { return courses[id] == Course::unknown || courses[id] == Course::rises; }))
      return Course::unknown;
    const bool is_multiple = (is_sum && is(0, Course::steady_multiple) && is(1, Course::steady_multiple)) ||
                             (is_product && (is(0, Course::steady_multiple) || is(1, Course::steady_multiple)));
    return is_multiple ? Course::steady_multiple : Course::steady;
  }

  void find_vectors(Coordinate along, Findings::Flag flag, Range range, Findings& findings) const {
    SmallVector<Course> courses(nest_.graph.size());
    for (const Id id : nodes_) {
      const GraphNode& node = nest_.graph[id];
      const Interval values = range(id);
      courses[id] = nest_.is_coordinate(id, along)                   ? Course::rises
                    : !values.fixed()                                ? course_of(node, courses, range)
                    : is_integer(node.type) && values.low % run == 0 ? Course::steady_multiple
                                                                     : Course::steady;
      if (node.op == Op::load && !node.effects && courses[LoadView(node).position] == Course::rises &&
          courses[LoadView(node).guard] == Course::steady)
        findings.flags[id] |= flag;
    }
  }

  const FlatNest& nest_;
  Ids nodes_;
  Ids coordinates_;  // by node, a bit for each that it depends on
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
