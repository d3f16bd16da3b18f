// The NaN trap: each operation on floats faults if it gives a NaN although none of its operands is one.
#pragma once

#include <string>

#include "weft/builders/arrays.hpp"
#include "weft/builders/node_rewrite.hpp"

namespace weft::inline WEFT_ABI::detail {

class NanTrap {
 public:
  static NodeList add_to(const NodeList& roots) {
    const Trace trace(roots);
    NanTrap trap;
    for (std::size_t k = trace.nodes().size(); k-- > 0;) trap.pass_site_on(*trace.nodes()[k]);
    return rewrite_nodes(trace, roots, [&](const Node& original, NodeRef copy) {
      const bool is_opaque = original.op == Op::contraction || original.op == Op::fourier;
      if (is_opaque && is_floating(original.fields.front())) return trap.around_collective(original, copy);
      return can_make_nan(original) ? trap.around_primitive(original, copy) : copy;
    });
  }

 private:
  static bool can_make_nan(const Node& node) {
    return node.op == Op::primitive && is_floating(node.type) && !node.is(Primitive::negate) &&
           !node.is(Primitive::abs) && !node.is(Primitive::min) && !node.is(Primitive::max) &&
           !node.is(Primitive::fmin) && !node.is(Primitive::fmax);
  }

  /// An operator cannot learn its caller's line, and takes that of the first operation which uses its result.
  void pass_site_on(const Node& node) {
    const Id site = node.site != 0 ? node.site : users_[&node];
    for (const NodeRef& operand : node.operands) {
      if (site != 0) users_[operand.get()] = site;
    }
  }

  NodeRef fail(const Node& node, std::string_view name, NodeList values) {
    const std::string line = site_suffix(node.site != 0 ? node.site : users_[&node]);
    const Id site =
        site_numbers({format_text("{}{}", name, node.site != 0 || line.empty() ? line : " (used " + line.substr(2))});
    if (!sites_.contains(site)) sites_[site] = make_host_value(ScalarType::i64, site);
    return make_fail_at(FaultKind::made_nan, sites_.at(site), values);
  }

  NodeRef around_primitive(const Node& original, const NodeRef& value) {
    NodeRef is_sound = equals(value, value);
    NodeList shown;
    for (const NodeRef& operand : value->operands) {
      if (is_floating(operand->type)) is_sound = is_sound | is_nan(operand);
      shown.push_back(make_reinterpret(ScalarType::i64, make_convert(ScalarType::f64, operand)));
    }
    return checked(is_sound, value, fail(original, row_of(original.primitive()).name, shown));
  }

  /// A library or a tiled kernel does the arithmetic. The same operation on the operands' NaNs alone, with zeros for
  /// their numbers, shows which results inherit one.
  NodeRef around_collective(const Node& original, const NodeRef& array) {
    NodeList operands = array->operands;
    for (std::size_t k = ArrayView::checks_position + 1; k != operands.size(); ++k) {
      const NodeRef nans = make_map(operands[k], [](NodeList fields) {
        for (NodeRef& field : fields) field = make_cond(is_nan(field), field, make_constant(field->type, 0));
        return fields;
      });
      operands[k] = operands[k]->op == Op::store ? make_store(nans, operands[k]->bits) : nans;
    }
    const NodeRef inherited = make_node(*array.get(), std::move(operands));
    const NodeRef fault = fail(original, original.op == Op::fourier ? "a Fourier transform" : "a product", {});
    return make_generate(shape_node(array), {}, [&](const Frame& frame) {
      NodeRef inherits = make_bool(false);
      for (const NodeRef& field : frame.element(inherited)) inherits = inherits | is_nan(field);
      NodeList fields = frame.element(array);
      for (NodeRef& field : fields) field = checked(equals(field, field) | inherits, field, fault);
      return fields;
    });
  }

  KeyMap<Id> users_;       // by node
  KeyMap<NodeRef> sites_;  // A kernel takes each as one argument.
};

}  // namespace weft::inline WEFT_ABI::detail
