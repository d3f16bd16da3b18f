// Converts between the indices of an array and its row-major positions, in a nest's graph. The two directions cancel,
// so a division is left only where a reshape cuts across the nest's own axes.
#pragma once

#include "weft/ir/index_algebra.hpp"
#include "weft/nest/nest.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Shapes are given as scalars of the program, and everything else as nodes of the nest's graph.
class Indexer {
 public:
  /// How positions are written: as a `subscript` in a nest, and as sums of products in a flat one.
  enum class Form : std::uint8_t { subscripts, arithmetic };

  Indexer(Graph& program, Graph& graph, Form form = Form::subscripts) : program_(program), graph_(graph), form_(form) {}

  /// The node for a scalar of the program that the host evaluates.
  [[gnu::noinline]] Id host(Id scalar) {
    const GraphNode& node = program_[scalar];
    return node.op == Op::constant ? add_constant(graph_, node.type, node.bits)
                                   : graph_.add({Op::argument, node.type, scalar});
  }

  /// The reverse. It gives no_id for a node that is neither an argument nor a constant.
  [[gnu::noinline]] Id scalar_of(Id id) {
    const GraphNode& node = graph_[id];
    if (node.op == Op::constant) return add_constant(program_, node.type, node.bits);
    return node.op == Op::argument ? node.attribute : no_id;
  }

  /// The same for a form with no atoms.
  Id scalar_of(const LinearForm& form) {
    return form.add_to(program_, [this](Id id) { return scalar_of(id); });
  }

  /// The row-major position of `index`. The outermost extent is not used.
  [[gnu::noinline]] Id position(const Ids& index, const Ids& shape) {
    Ids parts;
    Ids extents;
    for (std::size_t axis = 0; axis != index.size(); ++axis) {
      const bool is_zero = graph_.is_constant(index[axis], 0);
      if (is_zero && (parts.empty() || program_.is_constant(shape[axis], 1))) continue;
      if (parts.empty() || !is_residue_beside(parts.back(), index[axis], shape[axis])) {
        parts.push_back(index[axis]);
        extents.push_back(shape[axis]);
        continue;
      }
      parts.back() = ResidueView(graph_[index[axis]]).position;
      if (parts.size() > 1)
        extents.back() = add_primitive(program_, Primitive::multiply, {extents.back(), shape[axis]});
    }
    if (parts.size() < 2) return parts.empty() ? add_index_constant(graph_, 0) : parts.front();

    Ids operands = graph_[parts.front()].op == Op::subscript ? graph_[parts.front()].operands : Ids{parts.front()};
    for (std::size_t k = 1; k != parts.size(); ++k) {
      if (form_ == Form::subscripts) {
        operands.append(inner_axes(extents[k], parts[k]));
      } else {
        const Id outer = add_primitive(graph_, Primitive::multiply, {operands.front(), host(extents[k])});
        operands.front() = add_primitive(graph_, Primitive::add, {outer, parts[k]});
      }
    }
    return form_ == Form::subscripts ? graph_.add({Op::subscript, ScalarType::i64}, operands) : operands.front();
  }

  /// The position of a nest's cell among the axes of some of its loops.
  [[gnu::noinline]] Id position_in(Nest& nest, std::initializer_list<Coordinate> loops) {
    Ids index;
    Ids shape;
    for (const Coordinate loop : loops) {
      for (const NestAxis& axis : nest.axes) {
        if (axis.loop == loop) index.push_back(nest.index_of(axis)), shape.push_back(axis.extent);
      }
    }
    return position(index, shape);
  }

  /// The index at a row-major position.
  [[gnu::noinline]] Ids unflatten(Id position, const Ids& shape) {
    Ids index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 1;) {
      const Division parts = divide(position, shape[axis]);
      index[axis] = parts.residue;
      position = parts.quotient;
    }
    if (!index.empty()) index.front() = position;
    return index;
  }

  /// Gives the axes of one of a nest's loops the indices that they have at `position`, by their numbers.
  [[gnu::noinline]] void bind(const Nest& nest, Coordinate loop, Id position, const Ids& extents, KeyMap<Id>& indices) {
    const Ids index = unflatten(position, extents);
    std::size_t next = 0;
    for (const NestAxis& axis : nest.axes) {
      if (axis.loop == loop) indices[axis.number] = index[next++];
    }
  }

  /// Adds a node of another nest's graph, whose operands are in this one already. An axis that `indices` has is
  /// replaced.
  [[gnu::noinline]] Id add(Rewritten& node, const KeyMap<Id>& indices) {
    const Op op = node.operation.op;
    if (op == Op::index && indices.contains(node.operation.attribute)) return indices.at(node.operation.attribute);
    if (op == Op::quotient) {
      const QuotientView division({node.operation, node.operands});
      return divide(division.position, scalar_of(division.extent)).quotient;
    }
    if (op == Op::residue) {
      const ResidueView division({node.operation, node.operands});
      return divide(division.position, scalar_of(division.extent)).residue;
    }
    if (op != Op::subscript) return add_simplified(graph_, node.operation, node.operands);
    const SubscriptView subscript({node.operation, node.operands});
    Ids shape{add_index_constant(program_, 1)};
    for (const Id extent : subscript.inner_extents) shape.push_back(scalar_of(extent));
    return position(subscript.indices, shape);
  }

 private:
  struct Division {
    Id quotient, residue;
  };

  bool is_residue_beside(Id quotient, Id id, Id extent) {
    if (graph_[id].op != Op::residue) return false;
    const ResidueView residue(graph_[id]);
    return residue.quotient == quotient && residue.extent == host(extent);
  }

  /// The operands that an inner axis gives a subscript. If its index is a position whose extents are factors of its
  /// own,
  /// it gives those axes instead, so that equal positions are one node.
  Ids inner_axes(Id extent, Id index) {
    if (graph_[index].op != Op::subscript) return {host(extent), index};
    Id outer = extent;
    for (Ids inner = SubscriptView(graph_[index]).inner_extents; !inner.empty() && outer != no_id; inner.pop_back()) {
      const Id factor = scalar_of(inner.back());
      const GraphNode& whole = program_[outer];
      const Bits divisor = program_[factor].op == Op::constant ? program_[factor].bits : 0;
      outer = whole.is(Primitive::multiply) ? BinaryView(whole).other_than(factor)
              : whole.op == Op::constant && divisor != 0 && whole.bits % divisor == 0
                  ? add_constant(program_, ScalarType::i64, whole.bits / divisor)
                  : no_id;
    }
    if (outer == no_id) return {host(extent), index};
    Ids operands{host(outer)};
    operands.append(graph_[index].operands);
    return operands;
  }

  /// An index may be outside its extent only where the value that it leads to is not used.
  [[gnu::noinline]] Division divide(Id position, Id scalar) {
    const Id extent = host(scalar);
    if (graph_[position].op == Op::subscript && SubscriptView(graph_[position]).inner_extents.back() == extent) {
      const Ids& operands = graph_[position].operands;
      const Id last = operands.back();
      const Ids outer(operands.begin(), operands.end() - 2);
      return {outer.size() == 1 ? outer.front() : graph_.add({Op::subscript, ScalarType::i64}, outer), last};
    }
    const Id magic = host(add_primitive(program_, Primitive::divisor_magic, {scalar}));
    const Id shift = host(add_primitive(program_, Primitive::divisor_shift, {scalar}));
    const Id quotient = graph_.add({Op::quotient, ScalarType::i64}, {position, extent, magic, shift});
    return {quotient, graph_.add({Op::residue, ScalarType::i64}, {position, extent, quotient})};
  }

  Graph& program_;
  Graph& graph_;
  Form form_;
};

/// The numbers of the axes whose plain indices make up `position`, outermost first; or none if anything else does.
[[gnu::noinline]] inline Ids axes_of(const Graph& graph, Id position) {
  Ids axes;
  for (Ids pending{position}; !pending.empty();) {
    const GraphNode& node = graph[pending.back()];
    pending.pop_back();
    if (node.op == Op::index) {
      axes.insert(0, node.attribute);
    } else if (node.op == Op::subscript) {
      pending.append(SubscriptView(node).indices);
    } else {
      return {};
    }
  }
  return axes;
}

/// Whether the axis at `place` and the one before it are used only together, as parts of one row-major position. They
/// can then be walked as one with no division.
[[gnu::noinline]] inline bool continues_previous(const Nest& nest, const Graph& program, std::size_t place) {
  const Graph& graph = nest.graph;
  const NestAxis& inner = nest.axes[place];
  const auto is_index = [&](Id id, const NestAxis& axis) {
    return graph[id].op == Op::index && graph[id].attribute == axis.number;
  };
  const auto is_either = [&](Id id) { return is_index(id, inner) || is_index(id, nest.axes[place - 1]); };
  const auto is_inner_extent = [&](Id id) {
    return graph[id].op == Op::constant ? program.is_constant(inner.extent, graph[id].bits)
                                        : graph[id].attribute == inner.extent;
  };
  for (Id id = 0; id != graph.size(); ++id) {
    const Ids& in = graph[id].operands;
    for (std::size_t k = 0; k != in.size(); ++k) {
      if (!is_either(in[k])) continue;
      if (graph[id].op != Op::subscript || k + 2 >= in.size() || is_index(in[k], inner) ||
          !is_inner_extent(in[k + 1]) || !is_index(in[k + 2], inner))
        return false;
      k += 2;
    }
  }
  return !nest.roots().any(is_either);
}

/// The place of the outermost axis, from `first` on, that the later ones all continue. The nest must be pruned.
inline std::size_t start_of_last_run(const Nest& nest, const Graph& program, std::size_t first) {
  std::size_t start = nest.axes.size() - 1;
  while (start > first && continues_previous(nest, program, start)) --start;
  return start;
}

}  // namespace weft::inline WEFT_ABI::detail
