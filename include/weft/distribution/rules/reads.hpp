// A function whose reads have been pointed at what each rank holds.
#pragma once

#include <optional>
#include <utility>

#include "weft/distribution/layout/index_ranges.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// Where one site finds its elements.
struct Binding {
  enum class Kind : std::uint8_t {
    box,            // in a box that has every element which the indices can name
    inspected_box,  // in a box that has those which they were seen to name
    replies,        // in an array with one element for each cell
  };

  Kind kind = Kind::box;
  std::size_t input = 0;
  std::optional<std::size_t> cyclic_axis = {};  // on which the box goes past the array's ends, where the index wraps
};

struct Reads {
  FunctionPointer function;
  SmallVector<Binding> bindings;  // by site
};

/// Copies a function for the cells of one rank's box. Indices keep their global values wherever the function can see
/// them, so random numbers and error messages are those of one device.
class LocalFunction {
 public:
  /// A speculative copy may be evaluated where the original's guards do not hold. It never faults, and reads zeros
  /// outside its arrays.
  enum class Mode : std::uint8_t { faithful, speculative };

  /// `inputs` are those that the bindings number.
  LocalFunction(const Reads& reads, LocalProgram& program, const Box& cells, const LocalArray* inputs,
                Mode mode = Mode::faithful)
      : reads_(reads), function_(*reads.function), program_(program), cells_(cells), inputs_(inputs), mode_(mode) {}

  /// `arguments` take the place of the function's parameters if it has any, and else of its operands.
  [[nodiscard]] NodeList operator()(const Ids& roots, const Frame& frame, const NodeList& arguments = {}) const {
    Ids indices;
    for (const Id id : function_.nodes_under(roots)) {
      if (function_.has_site(id)) indices.append(function_.sites[function_.site_of(id)].indices);
    }
    const IndexRanges ranges(function_, indices, cells_);
    KeyMap<NodeList> elements;  // by site
    return function_.copy(program_, roots, [&](Id id, const KeyMap<NodeRef>& copies) -> NodeRef {
      const GraphNode& node = function_.graph[id];
      if (function_.is_parameter(id)) return arguments[function_.parameter_number(id)];
      if (function_.number(id) != nullptr) return {};
      if (node.op == Op::operand) return arguments[node.attribute];
      if (node.op == Op::index) return LocalProgram::shifted(frame.index(node.attribute), origin(node.attribute));
      if (node.op == Op::fail && mode_ == Mode::speculative) return make_bool(false);
      if (!is_array_access(node.op)) return {};
      const std::size_t site = function_.site_of(id);
      NodeList& element = elements[Key{site, node.bits}];
      if (element.empty()) element = after_indices(site, read(site, node.bits, frame, ranges, copies), copies);
      return element[node.attribute];
    });
  }

 private:
  [[nodiscard]] std::int64_t origin(std::size_t axis) const { return cells_.spans[axis].begin; }

  /// A read may find its element without its own indices, which must still be evaluated if they can fault.
  [[nodiscard]] NodeList after_indices(std::size_t site, NodeList element, const KeyMap<NodeRef>& copies) const {
    for (const Id index : function_.sites[site].indices) {
      if (mode_ == Mode::speculative || !function_.graph[index].effects || function_.number(index) != nullptr) continue;
      const NodeRef is_below = is_negative(copies.at(index));
      for (NodeRef& field : element) field = make_node({Op::cond, field->type}, {is_below, field, field});
    }
    return element;
  }

  [[nodiscard]] NodeList read(std::size_t number, Bits flags, const Frame& frame, const IndexRanges& ranges,
                              const KeyMap<NodeRef>& copies) const {
    const Function::Site& site = function_.sites[number];
    const Binding& binding = reads_.bindings[number];
    const LocalArray& array = inputs_[binding.input];
    if (binding.kind == Binding::Kind::replies || (site.op != Op::read && array.box == cells_))
      return cells_.spans.empty() ? make_read(array.node, {}) : frame.element(array.node);
    NodeList index;
    NodeRef is_held = make_bool(true);
    for (std::size_t axis = 0; axis != array.box.spans.size(); ++axis) {
      const IndexRange range = ranges.at(site, axis);
      const Span held = array.box.spans[axis];
      const auto own = [&](std::size_t cell_axis, std::int64_t offset) {
        return LocalProgram::shifted(frame.index(cell_axis), origin(cell_axis) + offset - held.begin);
      };
      if (binding.cyclic_axis == axis) {
        index.push_back(own(range.cyclic->axis, range.cyclic->offset));
      } else if (range.is_shift() && (site.op != Op::read || held.begin != 0 || origin(range.linear->axis) != 0)) {
        index.push_back(own(range.linear->axis, range.linear->offset));
      } else {
        index.push_back(LocalProgram::shifted(copies.at(site.indices[axis]), -held.begin));
      }
      if (mode_ == Mode::speculative) is_held = is_held & is_inside(index.back(), program_.extent(held.size()));
    }
    if (mode_ == Mode::speculative)
      return make_cond(is_held, make_read(array.node, index, flags | read_guarded), zeros_of(array.node->fields));
    return make_read(array.node, index, binding.kind == Binding::Kind::inspected_box ? flags | read_guarded : flags);
  }

  const Reads& reads_;
  const Function& function_;
  LocalProgram& program_;
  const Box& cells_;
  const LocalArray* inputs_;
  Mode mode_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
