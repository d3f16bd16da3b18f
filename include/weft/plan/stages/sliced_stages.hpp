// Makes a stage of an update of a slice of the grid: each cell keeps its old value unless it is in the slice. The
// slice's place and the offsets of its loads are host values, so they become assumptions of the plan.
#pragma once

#include "weft/plan/loops/steady_values.hpp"
#include "weft/plan/stages/staged_nest.hpp"

namespace weft::inline WEFT_ABI::detail {

class SlicedStage {
 public:
  SlicedStage(SteadyValues& values, StagedNest& staged, const KernelStep& update)
      : p_(values),
        staged_(staged),
        step_(update),
        nest_(*update.nest),
        graph_(staged.splice.nest.graph),
        indexer_(values.graph, nest_.graph),
        position_(nest_.graph, nest_.as<UpdatePattern>()->cells.position) {}

  /// Returns whether it can be a stage. `scalar_of` is as for StagedNest::copy.
  bool add(FunctionRef<Id(Id)> scalar_of) {
    if (rank() > 2 || nest_.graph.has(Op::neighbour) || !find_box()) return false;
    Id is_inside = is_on_step_;
    for (std::size_t k = 0; k != rank(); ++k) {
      const Id past_end = add_primitive(graph_, Primitive::not_bits, {is_from(k, p_.plus(starts_[k], lengths_[k]))});
      is_inside =
          add_primitive(graph_, Primitive::and_bits,
                        {is_inside, add_primitive(graph_, Primitive::and_bits, {is_from(k, starts_[k]), past_end})});
    }
    const auto load_of = [&](const GraphNode& node) {
      const LoadView load(node);
      const Id distance = distance_of(load);
      if (distance == no_id) return no_id;
      const Id position =
          add_primitive(graph_, Primitive::add, {staged_.splice.cell_position, staged_.splice.host(distance)});
      return add_load(graph_, node.type, static_cast<Slot>(load.input), position, is_inside);
    };
    Ids values = staged_.copy(
        nest_, indices_, [this](const LoadView& load) { return tap_of(load); }, scalar_of, load_of);
    if (values.empty()) return false;
    for (std::size_t k = 0; k != values.size(); ++k)
      values[k] = add_simplified(graph_, {Op::cond, graph_[values[k]].type},
                                 {is_inside, values[k], staged_.read(step_.outputs[k].slot)});
    staged_.add_stage(values, step_.output_slots(), {}, rim());
    return true;
  }

  /// Whether the slice is most of the grid.
  bool is_large() {
    return p_.at_least(p_.minus(p_.times(add_product(p_.graph, lengths_), p_.number(2)), add_product(p_.graph, grid_)),
                       0);
  }

 private:
  static constexpr std::int64_t reach = 2;  // of a tap, and from an edge to a border that is tested as a stencil's is
  static constexpr std::int64_t longest_step = 2;

  [[nodiscard]] std::size_t rank() const { return staged_.shape.size(); }

  /// A form with no atoms as a scalar that no iteration changes, or no_id.
  Id fixed(const LinearForm& form) {
    const Id scalar = form.add_to(p_.graph, [this](Id id) {
      const Id own = indexer_.scalar_of(id);
      return own == no_id ? no_id : p_.steady(own);
    });
    return scalar != no_id && p_.is_fixed(scalar) ? scalar : no_id;
  }

  bool find_box() {
    for (const Id extent : staged_.shape) grid_.push_back(p_.steady(extent));
    const Id first = fixed(position_.base());
    const Id width = grid_.back();
    if (first == no_id || !p_.at_least(width, 2 * reach + 1) ||
        position_.atoms().any([this](Id atom) { return nest_.graph[atom].op != Op::index; }))
      return false;
    starts_ = rank() == 1 ? Ids{first}
                          : Ids{p_.apply(Primitive::divide, first, width), p_.apply(Primitive::modulo, first, width)};
    lengths_.assign(rank(), p_.number(1));
    Ids taken;
    for (const NestAxis& axis : nest_.axes) {
      const Id length = p_.steady(axis.extent);
      const Id stride = fixed(position_.stride(nest_.index_of(axis)));
      indices_[axis.number] = add_index_constant(graph_, 0);
      if (p_.agree(length, p_.number(1))) {
        single_.push_back(nest_.index_of(axis));
        continue;
      }
      if (stride == no_id || !p_.at_least(length, 1)) return false;
      const std::optional<std::int64_t> across = p_.small(stride, longest_step);
      const std::int64_t step =
          across ? *across : p_.small(p_.apply(Primitive::divide, stride, width), longest_step).value_or(0);
      const Id k = across ? static_cast<Id>(rank() - 1) : 0;
      if (!std::has_single_bit(to_bits(step)) || taken.contains(k) ||
          (!across && (rank() != 2 || !p_.agree(stride, p_.times(width, p_.number(step))))))
        return false;
      lengths_[taken.push_back(k)] = p_.plus(p_.times(p_.plus(length, p_.number(-1)), p_.number(step)), p_.number(1));
      indices_[axis.number] = index_on(k, step, length);
    }
    return fits({});
  }

  /// The update's index on an axis of the grid. A cell outside the slice loads other arrays as one within it does.
  Id index_on(Id k, std::int64_t step, Id length) {
    const auto apply = [&](Primitive primitive, Id a, Id scalar) {
      return add_primitive(graph_, primitive, {a, staged_.splice.host(scalar)});
    };
    const Id distance = apply(Primitive::subtract, staged_.cell[k], starts_[k]);
    const Id is_on = apply(Primitive::equal, apply(Primitive::and_bits, distance, p_.number(step - 1)), p_.number(0));
    is_on_step_ = add_primitive(graph_, Primitive::and_bits, {is_on_step_, is_on});
    const Id index = apply(Primitive::shift_right, distance, p_.number(std::countr_zero(to_bits(step))));
    return apply(Primitive::max, apply(Primitive::min, index, p_.plus(length, p_.number(-1))), p_.number(0));
  }

  /// By axis and end, the thickness of a slice that lies by that end.
  Halo rim() {
    Halo cells{};
    for (std::size_t k = 0; k != rank(); ++k) {
      const auto thickness = [&](Id scalar) { return static_cast<int>(p_.small(scalar, reach).value_or(0)); };
      cells[k + 2 - rank()] = {thickness(p_.plus(starts_[k], lengths_[k])), thickness(p_.minus(grid_[k], starts_[k]))};
    }
    return cells;
  }

  /// Whether the slice is within the grid when it is moved so.
  bool fits(const ByTileAxis<std::int64_t>& offset) {
    for (std::size_t k = 0; k != rank(); ++k) {
      const Id start = p_.plus(starts_[k], p_.number(offset[k + 2 - rank()]));
      if (!p_.at_least(start, 0) || !p_.at_least(p_.minus(grid_[k], p_.plus(start, lengths_[k])), 0)) return false;
    }
    return true;
  }

  /// How far a load's position is from that of the cell, if that is the same for all; or no_id.
  Id distance_of(const LoadView& load) {
    const LinearForm apart = LinearForm(nest_.graph, load.position) - position_;
    const auto stays = [&](Id atom) {
      const Id stride = fixed(apart.stride(atom));
      return single_.contains(atom) || (stride != no_id && p_.agree(stride, p_.number(0)));
    };
    const Id distance = fixed(apart.base());
    return nest_.is_unguarded(load) && distance != no_id && apart.atoms().all(stays) ? distance : no_id;
  }

  std::optional<Tap> tap_of(const LoadView& load) {
    const Id distance = distance_of(load);
    if (distance == no_id || !staged_.is_whole(static_cast<Slot>(load.input))) return std::nullopt;
    const Id from_corner =
        p_.plus(distance, p_.times(p_.number(reach), rank() == 1 ? p_.number(1) : p_.plus(grid_.back(), p_.number(1))));
    const std::optional<std::int64_t> across =
        p_.at_least(from_corner, 0)
            ? p_.small(rank() == 1 ? from_corner : p_.apply(Primitive::modulo, from_corner, grid_.back()), 2 * reach)
            : std::nullopt;
    const std::optional<std::int64_t> down =
        rank() == 1 ? reach : p_.small(p_.apply(Primitive::divide, from_corner, grid_.back()), 2 * reach);
    if (!across || !down) return std::nullopt;
    const Tap tap{.offset = {*down - reach, *across - reach}};
    return fits(tap.offset) ? std::optional(tap) : std::nullopt;
  }

  /// Whether the cell's index on an axis is at least `bound`. Near an edge that is a test of a neighbour, which a tile
  /// that is clear of the edges knows the answer to.
  Id is_from(std::size_t k, Id bound) {
    const Id extent = staged_.splice.host(staged_.shape[k]);
    const auto has_neighbour = [&](std::int64_t offset) {
      if (offset == 0) return add_constant(graph_, ScalarType::boolean, 1);
      const Id moved = graph_.add({Op::neighbour, ScalarType::i64, static_cast<Id>(Edge::none), to_bits(offset)},
                                  {staged_.cell[k], extent});
      return add_primitive(graph_, Primitive::inside, {moved, extent});
    };
    if (const std::optional<std::int64_t> before = p_.small(bound, reach)) return has_neighbour(-*before);
    if (const std::optional<std::int64_t> after = p_.small(p_.minus(grid_[k], bound), reach))
      return add_primitive(graph_, Primitive::not_bits, {has_neighbour(*after)});
    return add_primitive(graph_, Primitive::less_equal, {staged_.splice.host(bound), staged_.cell[k]});
  }

  SteadyValues& p_;
  StagedNest& staged_;
  const KernelStep& step_;
  Nest& nest_;
  Graph& graph_;  // of the stages
  Indexer indexer_;
  LinearForm position_;
  Ids grid_, starts_, lengths_;  // scalars of the program, by axis of the grid
  Ids single_;                   // the update's indices that are always 0
  KeyMap<Id> indices_;
  Id is_on_step_ = add_constant(graph_, ScalarType::boolean, 1);  // whether no step of the slice passes over the cell
};

}  // namespace weft::inline WEFT_ABI::detail
