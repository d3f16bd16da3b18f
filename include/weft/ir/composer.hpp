// Short names for the nodes that a pass adds to a program's graph.
#pragma once

#include "weft/ir/node.hpp"
#include "weft/ir/simplify.hpp"

namespace weft::inline WEFT_ABI::detail {

/// References to the graph's nodes do not survive a call of any member.
class Composer {
 public:
  explicit Composer(Graph& grown) : graph(grown) {}

  Id number(std::int64_t value) { return add_index_constant(graph, value); }
  Id truth(bool value) { return add_constant(graph, ScalarType::boolean, to_bits(value)); }
  Id list(Ids items) { return graph.add({Op::list}, std::move(items)); }
  Id apply(Primitive primitive, Id a, Id b) { return add_primitive(graph, primitive, {a, b}); }
  Id plus(Id a, Id b) { return apply(Primitive::add, a, b); }
  Id minus(Id a, Id b) { return apply(Primitive::subtract, a, b); }
  Id times(Id a, Id b) { return apply(Primitive::multiply, a, b); }
  Id both(Id a, Id b) { return apply(Primitive::and_bits, a, b); }
  Id equal(Id a, Id b) { return a == b && !graph[a].effects ? truth(true) : apply(Primitive::equal, a, b); }

  Id choose(Id test, Id if_true, Id if_false) {
    if (if_true == if_false && !graph[test].effects) return if_true;
    return add_simplified(graph, {Op::cond, graph[if_true].type}, {test, if_true, if_false});
  }

  /// `value`, once `effect` has been evaluated for its faults.
  Id after(Id effect, Id value) {
    if (!graph[effect].effects) return value;
    return choose(graph[effect].type == ScalarType::boolean ? effect : graph.add({Op::convert}, {effect}), value,
                  value);
  }

  /// The enclosing generate's index on an axis.
  Id axis(std::size_t which) {
    return graph.add({Op::index, ScalarType::i64, static_cast<Id>(which), 0, {}, index_extension()});
  }

  Ids axes(std::size_t first, std::size_t count) {
    Ids index;
    while (index.size() != count) index.push_back(axis(first + index.size()));
    return index;
  }

  Id read(Id array, std::size_t field, Ids index, Bits flags = 0) {
    index.insert(0, array);
    return graph.add({Op::read, graph[array].fields[field], static_cast<Id>(field), flags}, std::move(index));
  }

  Ids read_all(Id array, const Ids& index, Bits flags = 0) {
    Ids values;
    while (values.size() != graph[array].fields.size()) values.push_back(read(array, values.size(), index, flags));
    return values;
  }

  Ids elements(Id array) {
    Ids values;
    for (Id field = 0; field != graph[array].fields.size(); ++field)
      values.push_back(graph.add({Op::element, graph[array].fields[field], field}, {array}));
    return values;
  }

  Id generate(Ids shape, const Ids& values, Bits flags = 0, Ids checks = {}) {
    Ids operands{list(std::move(shape)), list(std::move(checks))};
    operands.append(values);
    return graph.add({Op::generate, {}, 0, flags, graph.types(values)}, std::move(operands));
  }

  /// Array `which` of a multi-result operation or a state, which has the fields and the rank of `like`.
  Id result(Id producer, std::size_t which, Id like) {
    Ids shape;
    while (shape.size() != graph.rank(like))
      shape.push_back(graph.add({Op::extent, ScalarType::i64, static_cast<Id>(which), shape.size()}, {producer}));
    return result(producer, which, graph[like].fields, std::move(shape));
  }

  Id result(Id producer, std::size_t which, Fields fields, Ids shape) {
    return graph.add({Op::result, {}, static_cast<Id>(which), 0, std::move(fields)},
                     {list(std::move(shape)), list({}), producer});
  }

  Graph& graph;
};

}  // namespace weft::inline WEFT_ABI::detail
