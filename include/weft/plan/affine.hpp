// Finds the strides of a position in a kernel that is being built, as scalars that the host evaluates.
#pragma once

#include <array>
#include <optional>

#include "weft/ir/simplify.hpp"
#include "weft/plan/work.hpp"

namespace weft::inline WEFT_ABI::detail {

/// `offset`, plus each coordinate times its stride. All are nodes of the program's graph.
struct AffineForm {
  Id offset;
  std::array<Id, at_batch + 1> strides;
};

/// Gives nothing if `position` is not affine in the coordinates. The kernel's arguments still name their host scalars.
inline std::optional<AffineForm> affine_form(const Graph& kernel, Id position, Graph& program) {
  const Id zero = add_index_constant(program, 0);
  const AffineForm nothing{zero, {zero, zero, zero, zero, zero}};
  KeyMap<AffineForm> forms;
  for (const Id id : kernel.reachable({position})) {
    const GraphNode& node = kernel[id];
    AffineForm form = nothing;
    if (node.op == Op::constant || node.op == Op::argument) {
      form.offset = node.op == Op::argument ? node.attribute : add_constant(program, node.type, node.bits);
    } else if (node.op == Op::index) {
      form.strides[node.attribute] = add_index_constant(program, 1);
    } else if (node.is(Primitive::add) || node.is(Primitive::subtract) || node.is(Primitive::multiply)) {
      AffineForm a = forms.at(BinaryView(node).left);
      AffineForm b = forms.at(BinaryView(node).right);
      if (node.is(Primitive::multiply)) {
        if (b.strides != nothing.strides) std::swap(a, b);
        if (b.strides != nothing.strides) return std::nullopt;
        b.strides.fill(b.offset);
      }
      form.offset = add_primitive(program, node.primitive(), {a.offset, b.offset});
      for (std::size_t k = 0; k != form.strides.size(); ++k)
        form.strides[k] = a.strides[k] == zero && node.is(Primitive::multiply)
                              ? zero
                              : add_primitive(program, node.primitive(), {a.strides[k], b.strides[k]});
    } else {
      return std::nullopt;
    }
    if (node.type != ScalarType::i64) return std::nullopt;
    forms[id] = form;
  }
  return forms.at(position);
}

}  // namespace weft::inline WEFT_ABI::detail
