// Classifies a read of an array by how its indices follow from those of the generate around it.
#pragma once

#include <cstdint>
#include <string_view>

#include "weft/ir/index_algebra.hpp"

namespace weft::inline WEFT_ABI::detail {

/// How one index of a read follows from the loop's indices.
struct IndexPattern {
  enum class Kind : std::uint8_t {
    invariant,  // It is the same throughout the loop.
    same,       // It is the loop's index on `axis`.
    offset,     // It is that index plus an invariant, perhaps under a stencil's rule for edges.
    strided,    // It is an invariant multiple of that index, plus an invariant.
    arbitrary,
  };

  Kind kind;
  std::uint32_t axis = 0;
  Id neighbour = no_id;  // the `neighbour` node, if the index is just that of the loop's own index
};

inline IndexPattern classify_index(const Graph& graph, Id index) {
  using Kind = IndexPattern::Kind;
  if (graph[index].op == Op::index) return {Kind::same, graph[index].attribute};
  const LinearForm form(graph, index);
  const Ids atoms = form.atoms();
  if (atoms.size() != 1) return {atoms.empty() ? Kind::invariant : Kind::arbitrary};
  const GraphNode& atom = graph[atoms.front()];
  if (atom.op == Op::neighbour && atoms.front() == index) {
    const GraphNode& moved = graph[NeighbourView(atom).index];
    return moved.op == Op::index ? IndexPattern{Kind::offset, moved.attribute, index} : IndexPattern{Kind::arbitrary};
  }
  if (atom.op != Op::index) return {Kind::arbitrary};
  if (form.stride(atoms.front()).constant() != 1) return {Kind::strided, atom.attribute};
  return {form.base().constant() == 0 ? Kind::same : Kind::offset, atom.attribute};
}

struct ReadPattern {
  /// A read has the first of these kinds that describes it.
  enum class Kind : std::uint8_t {
    identity,     // Each cell reads the element at its own index.
    permutation,  // It reads at its own indices in another order.
    broadcast,    // It reads at some of its own indices, in any order.
    offset,       // Some indices are moved, or fixed, as in a stencil or a slice.
    strided,      // Some indices are scaled, or one is used twice, as for a diagonal.
    arbitrary,
  };

  Kind kind;
  SmallVector<IndexPattern, 4> indices;

  /// Whether the indices are known to leave out an axis of the loop, so that one element serves many cells.
  bool ignores_an_axis = false;
};

constexpr std::string_view name_of(ReadPattern::Kind kind) {
  switch (kind) {
    case ReadPattern::Kind::identity: return "identity";
    case ReadPattern::Kind::permutation: return "permutation";
    case ReadPattern::Kind::broadcast: return "broadcast";
    case ReadPattern::Kind::offset: return "offset";
    case ReadPattern::Kind::strided: return "strided";
    case ReadPattern::Kind::arbitrary: break;
  }
  return "arbitrary";
}

/// The pattern of a read at `indices`, in a loop over `rank` axes.
inline ReadPattern classify_indices(const Graph& graph, const Ids& indices, std::size_t rank) {
  using Kind = ReadPattern::Kind;
  ReadPattern read{Kind::identity, {}};
  const auto at_least = [&read](Kind kind) { read.kind = kind > read.kind ? kind : read.kind; };
  std::uint32_t used_axes = 0;
  for (const Id id : indices) {
    const IndexPattern index = read.indices.push_back(classify_index(graph, id));
    switch (index.kind) {
      case IndexPattern::Kind::invariant: at_least(Kind::offset); continue;
      case IndexPattern::Kind::arbitrary: at_least(Kind::arbitrary); continue;
      case IndexPattern::Kind::same: break;
      case IndexPattern::Kind::offset: at_least(Kind::offset); break;
      case IndexPattern::Kind::strided: at_least(Kind::strided); break;
    }
    if (index.axis + 1 != read.indices.size()) at_least(Kind::permutation);
    if ((used_axes >> index.axis & 1) != 0) at_least(Kind::strided);
    used_axes |= 1U << index.axis;
  }
  const std::uint32_t all_axes = (1U << rank) - 1;
  read.ignores_an_axis = read.kind != Kind::arbitrary && (used_axes & all_axes) != all_axes;
  if (read.ignores_an_axis) at_least(Kind::broadcast);
  return read;
}

/// The pattern of an access in the function of a generate of `rank` axes. A reshape counts as arbitrary.
inline ReadPattern classify_read(const Graph& graph, const GraphNode& access, std::size_t rank) {
  if (access.op == Op::read) return classify_indices(graph, AccessView(access).indices, rank);
  ReadPattern read{access.op == Op::element ? ReadPattern::Kind::identity : ReadPattern::Kind::arbitrary, {}};
  for (std::uint32_t axis = 0; access.op == Op::element && axis != rank; ++axis)
    read.indices.push_back({IndexPattern::Kind::same, axis});
  return read;
}

}  // namespace weft::inline WEFT_ABI::detail
