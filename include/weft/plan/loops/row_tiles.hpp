// Copies a loop whose rows do not depend on one another, for one tile of those rows.
//
// An array within the loop whose first extent is the number of rows is taken to have one row for each. Every access to
// it must be at the reader's own row. The other arrays within the loop are computed again for each tile.
#pragma once

#include "weft/plan/loops/cells.hpp"

namespace weft::inline WEFT_ABI::detail {

class RowTile {
 public:
  /// The tile has `length` of the loop's `rows`, from `first` on. `within` is sorted, and ends with the `repeat`.
  RowTile(LoopPass& pass, const Ids& within, Id rows, Id first, Id length)
      : p_(pass), graph_(pass.graph), within_(within), rows_(rows), first_(first), length_(length) {}

  /// Gives the new `repeat`.
  Id run() {
    for (const Id id : within_) {
      if (graph_[id].op == Op::repeat) copies_[LoopView(graph_[id]).state] = graph_.add({Op::state});
    }
    for (const Id id : within_) {
      const GraphNode node = graph_[id];
      const Id copy = is_array(node.op) ? copy_array(id, node) : copy_control(node);
      copies_[id] = copy;
    }
    return copies_.at(within_.back());
  }

  static bool has_rows(LoopPass& pass, Id array, Id rows) {
    return pass.graph.rank(array) != 0 && pass.agree(pass.if_taken(pass.graph.shape(array).front()), rows);
  }

 private:
  enum class Cell : std::uint8_t { of_tile, other };

  bool has_rows(Id array) { return has_rows(p_, array, rows_); }
  bool is_cut(Id array) { return copies_.contains(array) && has_rows(array); }
  [[nodiscard]] Id copy_of(Id node) const { return copies_.contains(node) ? copies_.at(node) : node; }

  /// The tile's rows of an array.
  Id cut(Id array) {
    refuse_unless(has_rows(array));
    if (copies_.contains(array)) return copies_.at(array);
    Ids shape = graph_.shape(array);
    Ids index = p_.axes(0, shape.size());
    shape.front() = length_;
    index.front() = p_.plus(first_, index.front());
    return p_.generate(shape, p_.read_all(array, index));
  }

  Id whole(Id array) { return refuse_unless(!is_cut(array)), copy_of(array); }

  /// Checks still speak of all the rows.
  Ids copy_scalars(const Ids& roots, Cell cell) {
    const auto is_leaf = [this](Id id) {
      const GraphNode& node = graph_[id];
      return is_array_level(node.op) || (node.op == Op::state && p_.repeat_of(id) != no_id) ||
             (!node.open && node.loops.empty() && !node.reaches_arrays);
    };
    const auto rule = [&](Rewritten& node) {
      if (is_leaf(node.original)) return node.original;
      const Op op = node.operation.op;
      if (op == Op::index && cell == Cell::of_tile && node.operation.attribute == 0)
        return p_.plus(first_, node.original);
      if (op == Op::extent && node.operation.bits == 0 && p_.agree(p_.steady(node.original), rows_)) return rows_;
      if (op != Op::extent && op != Op::counter && op != Op::launched && !is_array_access(op))
        return node.add_to(graph_);
      Id& source = node.operands.front();
      if (op == Op::read && is_cut(source)) {
        const Id row = p_.steady(AccessView(graph_[node.original]).indices.front());
        refuse_unless(cell == Cell::of_tile && p_.is_axis(row, 0));
        node.operands[1] = p_.axis(0);
      }
      const bool is_by_position = op == Op::element || op == Op::flat_element;
      source = !is_by_position ? copy_of(source) : cell == Cell::of_tile ? cut(source) : whole(source);
      return node.add_to(graph_);
    };
    return rewrite(graph_, roots, rule, is_leaf);
  }

  Id copy_array(Id id, const GraphNode& node) {
    const bool has_tile = has_rows(id);
    const ArrayView view(node);
    Ids shape = copy_scalars(graph_.items(view.shape), Cell::other);
    if (has_tile) {
      // A branch that no row takes gives arrays with no rows.
      const GraphNode extent = graph_[graph_.items(view.shape).front()];
      const bool is_of_branch = extent.op == Op::extent && graph_[only_operand(extent)].op == Op::branch;
      shape.front() = is_of_branch && copies_.contains(only_operand(extent))
                          ? graph_.add(extent, {copy_of(only_operand(extent))})
                          : length_;
    }
    Ids operands{p_.list(shape), copy_scalars({view.checks}, Cell::other).front()};
    const Ids rest(node.operands.begin() + 2, node.operands.end());
    if (node.op == Op::generate) {
      operands.append(copy_scalars(rest, has_tile ? Cell::of_tile : Cell::other));
      Operation operation = node;
      operation.bits &= ~Bits{has_tile && node.attribute == 0 ? generate_is_concat : Bits{0}};
      return graph_.add(std::move(operation), operands);
    }
    refuse_unless(node.op == Op::result || !has_tile || keeps_rows_apart(node));
    for (const Id operand : rest) {
      const bool takes_rows = has_tile || (is_any_row(node) && is_array(graph_[operand].op) &&
                                           graph_.rank(operand) == 1 && is_cut(operand));
      operands.push_back(node.op == Op::result           ? copy_of(operand)
                         : !is_array(graph_[operand].op) ? copy_scalars({operand}, Cell::other).front()
                         : takes_rows                    ? cut(operand)
                                                         : whole(operand));
    }
    if (node.op == Op::update && has_tile) {
      Id& input = operands[ArrayView::checks_position + 1];
      Ids values = p_.elements(input);
      values[node.fields.size()] = p_.axis(0);
      input = p_.generate(graph_.shape(input), values, generate_is_prologue);
    }
    return graph_.add(node, operands);
  }

  bool keeps_rows_apart(const GraphNode& node) {
    switch (node.op) {
      case Op::store:
      case Op::fold: return true;
      case Op::scan:
      case Op::sweep: return node.attribute != 0;
      case Op::contraction: return ContractionView(node).batch_axes != 0;
      case Op::order_rows:
      case Op::least_of_rows: return graph_.items(ArrayView(node).shape).size() > 1;
      case Op::update: return p_.is_axis(p_.field_of(UpdateView(node).input, node.fields.size()), 0);
      default: return false;
    }
  }

  Id copy_control(const GraphNode& node) {
    refuse_unless(node.op == Op::branch || node.op == Op::repeat);
    const bool is_loop = node.op == Op::repeat;
    Ids a = graph_.items(is_loop ? LoopView(node).initial : ChoiceView(node).if_true);
    Ids b = graph_.items(is_loop ? LoopView(node).next : ChoiceView(node).if_false);
    for (std::size_t k = 0; k != a.size(); ++k) {
      const bool is_stand_in = !is_loop && (node.bits & branch_is_optional) != 0 && !has_rows(b[k]);
      const bool has_tile = has_rows(a[k]);
      a[k] = has_tile ? cut(a[k]) : whole(a[k]);
      b[k] = has_tile && !is_stand_in ? cut(b[k]) : whole(b[k]);
    }
    const Id test = copy_scalars({is_loop ? LoopView(node).test : ChoiceView(node).test}, Cell::other).front();
    return graph_.add(node, is_loop ? Ids{copy_of(LoopView(node).state), p_.list(a), test, p_.list(b)}
                                    : Ids{test, p_.list(a), p_.list(b)});
  }

  LoopPass& p_;
  Graph& graph_;
  const Ids& within_;
  Id rows_, first_, length_;
  KeyMap<Id> copies_;
};

}  // namespace weft::inline WEFT_ABI::detail
