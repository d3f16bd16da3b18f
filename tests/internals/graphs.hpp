// What the direct tests of the engine's analyses use to make graphs.
#pragma once

#include "fuzz/dice.hpp"
#include "support/test.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/ir/verify.hpp"

using namespace weft::detail;

/// Adds nodes just as they are given, with no simplification.
struct GraphMaker {
  explicit GraphMaker(Graph& target) : graph(target) {}

  Id constant(std::int64_t value) { return add_index_constant(graph, value); }
  Id truth(bool value) { return add_constant(graph, ScalarType::boolean, to_bits(value)); }
  Id index(std::uint32_t axis) { return graph.add({Op::index, ScalarType::i64, axis}); }
  Id argument(std::uint32_t number, ScalarType type = ScalarType::i64) {
    return graph.add({Op::argument, type, number});
  }
  Id list(Ids items) { return graph.add({Op::list}, std::move(items)); }
  Id convert(ScalarType type, Id value) { return graph.add({Op::convert, type}, {value}); }
  Id cond(Id test, Id a, Id b) { return graph.add({Op::cond, graph[a].type}, {test, a, b}); }

  Id apply(Primitive primitive, Id a, Id b) {
    return graph.add({Op::primitive, row_of(primitive).result_for(graph[a].type), static_cast<Id>(primitive)}, {a, b});
  }

  Id neighbour(Id moved, Id extent, std::int64_t offset, Edge edge) {
    return graph.add({Op::neighbour, ScalarType::i64, static_cast<Id>(edge), to_bits(offset)}, {moved, extent});
  }

  /// A fault that is told from others by its site.
  Id fail(std::int64_t site) {
    return graph.add({Op::fail, ScalarType::boolean, FaultCode{FaultKind::no_offsets, 0, 0}.packed()},
                     {constant(site)});
  }

  Graph& graph;
};
