// The adjoint of one read in a generate: from a cotangent for each cell to one for each element that is read.
//
// Wherever the index can be solved for the cell, that is a gather again, and sums over the axes that are left. It then
// needs no atomics, fuses like any generate, and repeats bit for bit. Only a read that cannot be solved is scattered.
#pragma once

#include "weft/builders/broadcast.hpp"
#include "weft/ir/index_algebra.hpp"
#include "weft/transforms/autodiff/cell_function.hpp"
#include "weft/transforms/autodiff/cotangents.hpp"
#include "weft/transforms/autodiff/transposed_convolution.hpp"

namespace weft::inline WEFT_ABI::detail {

class TransposedRead {
 public:
  struct Site {
    Id read, scope;      // in the CellFunction; the scope is where the indices may be evaluated
    Id test = no_id;     // of a cond that takes the read only if this holds
    bool is_in_loop;     // whether the array's cotangent is a total over iterations
    NodeRef cotangents;  // of the cells, with the generate's extents
  };

  TransposedRead(Replica& replica, const CellFunction& cells, Site site)
      : replica_(replica),
        cells_(cells),
        graph_(cells.graph),
        site_(std::move(site)),
        node_(graph_[site_.read]),
        indices_(AccessView(node_).indices),
        target_(replica(cells.in_function[AccessView(node_).array])),
        shape_(shape_of(site_.cotangents)) {}

  [[nodiscard]] Term run() const {
    if (node_.op == Op::element) return {Term::Kind::dense, site_.cotangents};
    if (node_.op == Op::flat_element) return {Term::Kind::dense, make_reshape(site_.cotangents, shape_of(target_))};
    SmallVector<Form> forms;
    for (const Id index : indices_) forms.push_back(form_of(index));
    return solve(forms, true);
  }

 private:
  /// An index that is `base` plus a multiple of each of the generate's. Null stands for zero.
  struct Affine {
    NodeRef base;
    NodeList strides;

    [[nodiscard]] AxisSet axes() const {
      AxisSet found = 0;
      for (std::size_t axis = 0; axis != strides.size(); ++axis)
        found |= AxisSet{strides[axis].get() != nullptr} << axis;
      return found;
    }
  };

  struct Form {
    enum class Kind : std::uint8_t {
      affine,
      rolled,     // an affine index of one axis, modulo its extent
      neighbour,  // a stencil's, under a rule for edges
      tested,     // It is not solved: each element compares it with its own index.
    };

    Kind kind;
    AxisSet axes;  // that it depends on
    Affine affine = {};
    std::size_t solved = 0;  // the axis that it gives
  };

  /// A clamp or a mirror takes about this many terms, and a stride this many times the work.
  static constexpr std::int64_t furthest_edge = 16, longest_stride = 4;

  [[nodiscard]] NodeRef value(Id id) const { return replica_(cells_.in_function[id]); }

  [[nodiscard]] NodeRef value(const LinearForm& form) const {
    NodeRef total;
    form.for_each_term([&](Bits coefficient, const Ids& factors) {
      NodeList values;
      if (coefficient != 1) values.push_back(make_constant(ScalarType::i64, coefficient));
      for (const Id factor : factors) values.push_back(value(factor));
      total = sum_of_terms(total, product_of(values));
    });
    return total;
  }

  [[nodiscard]] std::optional<Affine> affine_of(Id id) const {
    if (graph_[id].effects || graph_[id].type != ScalarType::i64) return std::nullopt;
    const LinearForm form(graph_, id, LinearForm::Over::cells);
    Affine found{value(form.base()), NodeList(shape_.size())};
    for (const Id atom : form.atoms()) {
      if (graph_[atom].op != Op::index) return std::nullopt;
      found.strides[graph_[atom].attribute] = value(form.stride(atom));
    }
    return found;
  }

  [[nodiscard]] Form form_of(Id index) const {
    const GraphNode& node = graph_[index];
    const AxisSet axes = cells_.axes_of(index) & first_axes(shape_.size());
    if (node.op == Op::neighbour && graph_[NeighbourView(node).index].op == Op::index) {
      // Its extent is that of its axis, even where a `vmap` has each row compute that from its own index.
      const NeighbourView neighbour(node);
      if (neighbour.edge == Edge::wrap || is_past_constant_edge(index) || std::abs(neighbour.offset) <= furthest_edge)
        return {Form::Kind::neighbour, cells_.axes_of(neighbour.index)};
    }
    const bool is_rolled =
        node.is(Primitive::floor_modulo) && !graph_[BinaryView(node).right].open && std::has_single_bit(axes) &&
        are_known_equal(value(BinaryView(node).right), shape_[static_cast<std::size_t>(std::countr_zero(axes))]);
    const std::optional<Affine> affine = affine_of(is_rolled ? BinaryView(node).left : index);
    // An axis that cancels out has no stride to solve by.
    if (!affine || axes == 0 || affine->axes() != axes) return {Form::Kind::tested, axes};
    const bool has_unit_stride = affine->strides.all(
        [](const NodeRef& stride) { return !stride || known_index(stride) == 1 || known_index(stride) == -1; });
    return {!is_rolled ? Form::Kind::affine : has_unit_stride ? Form::Kind::rolled : Form::Kind::tested, axes, *affine};
  }

  /// Whether the read is taken only where the neighbour `index` is within the array, as under a constant boundary.
  [[nodiscard]] bool is_past_constant_edge(Id index) const {
    const NeighbourView own(graph_[index]);
    const auto is_part = [&](Id id) { return !graph_[id].is(Primitive::and_bits); };
    return site_.test != no_id && graph_.reachable({site_.test}, is_part).any([&](Id test) {
      if (!graph_[test].is(Primitive::inside) || graph_[BinaryView(graph_[test]).left].op != Op::neighbour)
        return false;
      const NeighbourView tested(graph_[BinaryView(graph_[test]).left]);
      return tested.edge == Edge::none && tested.index == own.index && tested.offset == own.offset;
    });
  }

  /// Which of the generate's axes the indices give, which go on in a window for each element, and which are summed.
  struct Roles {
    AxisSet solved = 0, window = 0, summed = 0;
  };

  /// Chooses the axis that each index is solved for. It gives nothing if the read must be scattered.
  [[nodiscard]] std::optional<Roles> assign_roles(SmallVector<Form>& forms) const {
    Roles roles;
    AxisSet at_edges = 0;
    for (const bool takes_several : {false, true}) {
      for (Form& form : forms) {
        if (form.kind == Form::Kind::tested || std::has_single_bit(form.axes) == takes_several) continue;
        const AxisSet free = form.axes & ~roles.solved & ~roles.window;
        if (free == 0) {
          form.kind = Form::Kind::tested;
          continue;
        }
        // The longest axis is solved for, so that the window is the short one.
        const auto length = [&](std::size_t axis) { return known_index(shape_[axis]).value_or(max_elements); };
        form.solved = static_cast<std::size_t>(std::countr_zero(free));
        for (std::size_t axis = form.solved; axis != shape_.size(); ++axis)
          form.solved = has_axis(free, axis) && length(axis) > length(form.solved) ? axis : form.solved;
        if (takes_several) {
          const std::int64_t stride = known_index(form.affine.strides[form.solved]).value_or(0);
          if (stride == 0 || std::abs(stride) > longest_stride || (form.axes & at_edges) != 0) return std::nullopt;
        }
        roles.solved |= AxisSet{1} << form.solved;
        roles.window |= free & ~roles.solved;
        if (form.kind == Form::Kind::neighbour) at_edges |= form.axes;
      }
    }
    roles.summed = first_axes(shape_.size()) & ~roles.solved & ~roles.window;
    for (std::size_t k = 0; k != forms.size(); ++k) {
      if (forms[k].kind != Form::Kind::tested) continue;
      const bool needs_guard = graph_[indices_[k]].effects && site_.scope != 0;
      if ((forms[k].axes & (roles.summed | at_edges)) != 0 || (needs_guard && (roles.summed | at_edges) != 0))
        return std::nullopt;
    }
    return forms.size() + static_cast<std::size_t>(std::popcount(roles.window)) <= max_rank ? std::optional(roles)
                                                                                            : std::nullopt;
  }

  [[nodiscard]] Term solve(SmallVector<Form> forms, bool may_be_sparse) const {
    for (Form& form : forms) {
      if (form.kind != Form::Kind::affine || !std::has_single_bit(form.axes)) continue;
      NodeRef& stride = form.affine.strides[static_cast<std::size_t>(std::countr_zero(form.axes))];
      if (known_index(stride) == 0) form = {Form::Kind::tested, 0};
      if (form.kind != Form::Kind::affine || known_index(stride) || stride->op == Op::alias) continue;
      // A stride that is known only when the program runs may be zero, as where an axis of one element is broadcast.
      const NodeRef is_zero = equals(stride, 0);
      stride = make_alias(stride, {});
      const NodeRef moving = densely(solve(forms, false));
      form = {Form::Kind::tested, 0};
      const NodeRef either = make_branch(is_zero, make_list({densely(solve(forms, false))}), make_list({moving}));
      return {Term::Kind::dense, held_like(either, 0, moving)};
    }
    const std::optional<Roles> roles = assign_roles(forms);
    if (!roles) return scattered(site_.cotangents, 0, site_.is_in_loop ? Term::Kind::scattered : Term::Kind::colliding);
    const bool is_slice =
        forms.all([](const Form& form) { return form.kind == Form::Kind::affine || form.axes == 0; }) &&
        forms.any([](const Form& form) { return form.axes == 0; }) && roles->window == 0;
    if (may_be_sparse && is_slice && (node_.bits & read_guarded) == 0 && roles->summed == 0 && site_.scope == 0)
      return {Term::Kind::placed, replica_.generate(shape_node(site_.cotangents), make_list({}),
                                                    joined(replica_.element(site_.cotangents), index()))};
    const bool is_guard_lost = site_.scope != 0 && roles->summed != 0;
    if (may_be_sparse && is_slice && site_.is_in_loop && !is_guard_lost) {
      const NodeRef sums = sum_over(site_.cotangents, roles->summed);
      const Term term = scattered(sums, roles->summed, Term::Kind::scattered);
      return shape_of(sums).empty() ? placed_alone(term.array) : term;
    }
    const NodeRef product = as_convolution(forms, *roles);
    return {Term::Kind::dense, product ? product : gathered(forms, *roles)};
  }

  /// The index `which` as that of a convolution, if it is one. No other index may share its axes.
  [[nodiscard]] std::optional<SlidingIndex> as_sliding(const SmallVector<Form>& forms, std::size_t which) const {
    const Form& form = forms[which];
    const auto shares = [&](const Form& other) { return &other != &form && (other.axes & form.axes) != 0; };
    if (form.kind != Form::Kind::affine || std::popcount(form.axes) > 2 || forms.any(shares)) return std::nullopt;
    SlidingIndex sliding{form.solved, form.affine.base, known_index(form.affine.strides[form.solved]).value_or(0)};
    if (const AxisSet window = form.axes & ~(AxisSet{1} << form.solved); window != 0) {
      sliding.tap = static_cast<std::size_t>(std::countr_zero(window));
      sliding.dilation = form.affine.strides[*sliding.tap];
    }
    const bool has_phases = sliding.stride > 1 && sliding.tap && known_index(sliding.dilation) == 1;
    return sliding.stride == 1 || has_phases ? std::optional(sliding) : std::nullopt;
  }

  /// The adjoint as one product; or null unless the read makes the windows of one.
  [[nodiscard]] NodeRef as_convolution(const SmallVector<Form>& forms, const Roles& roles) const {
    if (roles.window == 0 || roles.summed != 0) return {};
    SmallVector<SlidingIndex> indices;
    for (std::size_t k = 0; k != forms.size(); ++k) {
      const std::optional<SlidingIndex> sliding = as_sliding(forms, k);
      if (!sliding) return {};
      indices.push_back(*sliding);
    }
    const std::optional<MaskedProduct> product = MaskedProduct::behind(site_.cotangents);
    return product ? TransposedConvolution(*product, indices, site_.cotangents, target_).run() : NodeRef();
  }

  [[nodiscard]] NodeRef densely(const Term& term) const {
    if (term.kind == Term::Kind::dense) return term.array;
    return make_permute(term.array, filled_like(target_, absent(site_.cotangents->fields)), Fieldwise{Primitive::add});
  }

  [[nodiscard]] NodeList index() const {
    NodeList values;
    for (const Id id : indices_) values.push_back(value(id));
    return values;
  }

  /// The array of a scalar for each cell, which is -1 where the read is not evaluated.
  [[nodiscard]] NodeRef for_each_cell(const NodeRef& scalar, bool needs_guard) const {
    const NodeRef none = make_index_constant(-1);
    return replica_.generate_like(site_.cotangents,
                                  {needs_guard ? cells_.guarded(replica_, site_.scope, 0, scalar, none) : scalar});
  }

  /// Reads such an array at a cell that lacks the axes `summed`, along which it does not vary.
  static NodeRef at_cell(const NodeRef& array, NodeList cell, AxisSet summed) {
    for (std::size_t axis = 0; summed >> axis != 0; ++axis) {
      if (has_axis(summed, axis)) cell.insert(axis, make_index_constant(0));
    }
    const NodeRef value = make_read(array, cell, read_guarded | read_repeated).front();
    return summed == 0
               ? value
               : make_cond(equals(product_of(select_axes(shape_of(array), summed)), 0), make_index_constant(-1), value);
  }

  [[nodiscard]] Term scattered(const NodeRef& values, AxisSet summed, Term::Kind kind) const {
    const NodeList at = index();
    NodeRef position = row_major_position(at, shape_of(target_));
    NodeRef is_inside_all = make_bool(true);
    for (std::size_t axis = 0; axis != at.size(); ++axis)
      is_inside_all = is_inside_all & is_inside(at[axis], shape_of(target_)[axis]);
    const NodeRef positions = for_each_cell(make_cond(is_inside_all, position, make_index_constant(-1)), true);
    return {kind, make_flatten(make_generate(shape_node(values), {}, [&](const Frame& frame) {
              return NodeList{frame.element(values).front(), summed == 0 ? frame.element(positions).front()
                                                                         : at_cell(positions, frame.indices(), summed)};
            }))};
  }

  /// One element cannot collide, and an update of it costs far less than a scatter. If it is to be dropped, it adds an
  /// absent seed to the array's first element, if there is one.
  [[nodiscard]] Term placed_alone(const NodeRef& sent) const {
    const NodeRef zero = make_index_constant(0);
    const NodeRef count = minimum_of(product_of(shape_of(target_)), make_index_constant(1));
    return {Term::Kind::placed, make_generate(make_list({count}), {}, [&](const Frame& /*frame*/) {
              const NodeList one = make_read(sent, {zero});
              return joined({make_cond(is_negative(one.back()), absent(one.front()->type), one.front())},
                            row_major_index(maximum_of(one.back(), zero), shape_of(target_)));
            })};
  }

  /// The flipped stencil along one axis, and what the cells whose neighbour is past the edge add.
  [[nodiscard]] NodeRef flipped(const NodeRef& values, std::size_t axis, Id index) const {
    const NeighbourView neighbour(graph_[index]);
    const std::int64_t offset = neighbour.offset;
    const NodeList& shape = shape_of(values);
    const auto moved = [&](const Frame& frame, std::int64_t by, Edge edge) {
      return make_node({Op::neighbour, ScalarType::i64, static_cast<std::uint32_t>(edge), to_bits(by)},
                       {frame.index(axis), shape[axis]});
    };
    const auto shifted = [&](const Frame& frame, const NodeRef& array, std::int64_t by) {
      SmallVector<std::int64_t> offsets(shape.size(), 0);
      offsets[axis] = by;
      const AxisBoundary boundary{neighbour.edge == Edge::wrap ? Edge::wrap : Edge::none, absent(array->fields)};
      return by == 0 ? frame.element(array)
                     : make_stencil_read(frame, array, shape, offsets, Boundaries(shape.size(), boundary));
    };
    const NodeRef none = absent(values->fields.front());
    const NodeRef reflected = make_generate(shape_node(values), {}, [&](const Frame& frame) {
      const NodeRef is_plain = is_inside(moved(frame, offset, Edge::none), shape[axis]);
      return NodeList{make_cond(is_plain, none, frame.element(values).front()), moved(frame, offset, Edge::mirror)};
    });
    return make_generate(shape_node(values), {}, [&](const Frame& frame) {
      NodeRef total = shifted(frame, values, -offset).front();
      if (neighbour.edge == Edge::wrap || is_past_constant_edge(index)) return NodeList{total};
      const std::int64_t step = offset < 0 ? -1 : 1;
      NodeRef at_edge;
      if (neighbour.edge == Edge::clamp) {
        for (std::int64_t by = 0; by != offset; by += step)
          at_edge = sum_of_terms(at_edge, shifted(frame, values, -by).front());
        return NodeList{total + make_cond(is_inside(moved(frame, step, Edge::none), shape[axis]), none, at_edge)};
      }
      // A reflection never takes a cell further than the offset.
      for (std::int64_t by = -offset + step; by != offset + step; by += step) {
        const NodeList other = shifted(frame, reflected, by);
        total = total + make_cond(equals(other.back(), frame.index(axis)), other.front(), none);
      }
      return NodeList{total};
    });
  }

  /// Whether the generate's checks, or the extents themselves, say that its axis is as long as the array's.
  [[nodiscard]] bool spans(std::size_t axis, std::size_t target_axis) const {
    const NodeRef own = without_aliases(shape_[axis]);
    const NodeRef other = without_aliases(shape_of(target_)[target_axis]);
    NodeList truths;
    for (const NodeRef& check : site_.cotangents->operands[ArrayView::checks_position]->operands) {
      if (check->op == Op::cond && check->operands.back()->op == Op::fail) truths.push_back(check->operands.front());
    }
    for (std::size_t k = 0; k != truths.size(); ++k) {
      const NodeRef truth = truths[k];
      if (truth->is(Primitive::and_bits)) truths.append(truth->operands);
      if (!truth->is(Primitive::equal)) continue;
      const NodeList sides{without_aliases(truth->operands.front()), without_aliases(truth->operands.back())};
      if (sides.contains(own) && sides.contains(other)) return true;
    }
    return are_known_equal(own, other);
  }

  /// Finds the cell's index on the axis that `form` gives. The result is whether there is such a cell, or null if
  /// always.
  [[nodiscard]] NodeRef solve_axis(const Form& form, std::size_t target_axis, const NodeRef& wanted,
                                   NodeList& cell) const {
    NodeRef& found = cell[form.solved] = wanted;
    if (form.kind == Form::Kind::neighbour) return {};
    if (form.affine.base) found = found - form.affine.base;
    for (std::size_t axis = 0; axis != cell.size(); ++axis) {
      if (axis != form.solved && form.affine.strides[axis]) found = found - cell[axis] * form.affine.strides[axis];
    }
    const NodeRef& stride = form.affine.strides[form.solved];
    const NodeRef& extent = shape_[form.solved];
    if (found == wanted && known_index(stride) == 1 && form.kind == Form::Kind::affine &&
        spans(form.solved, target_axis))
      return {};
    if (known_index(stride) != 1 && known_index(stride) != -1) {
      const NodeRef distance = std::exchange(found, found / stride);
      return equals(found * stride, distance) & is_inside(found, extent);
    }
    if (known_index(stride) == -1) found = -found;
    if (form.kind == Form::Kind::affine) return is_inside(found, extent);
    found = make_primitive(Primitive::floor_modulo, {found, extent});
    return spans(form.solved, target_axis) ? NodeRef() : is_inside(wanted, extent);
  }

  [[nodiscard]] NodeRef gathered(const SmallVector<Form>& forms, const Roles& roles) const {
    NodeRef values = sum_over(site_.cotangents, roles.summed);
    const AxisSet kept = first_axes(shape_.size()) & ~roles.summed;
    for (std::size_t k = 0; k != forms.size(); ++k) {
      if (forms[k].kind == Form::Kind::neighbour)
        values =
            flipped(values, static_cast<std::size_t>(std::popcount(kept & first_axes(forms[k].solved))), indices_[k]);
    }
    // Under a stride, an element meets only some of a window's taps.
    NodeList lengths = shape_;
    SmallVector<std::optional<SlidingIndex>> phased;
    bool is_repeated = static_cast<std::size_t>(std::popcount(kept & ~roles.window)) != forms.size();
    for (std::size_t k = 0; k != forms.size(); ++k) {
      const std::optional<SlidingIndex> sliding = as_sliding(forms, k);
      if (phased.push_back(sliding && sliding->stride > 1 ? sliding : std::nullopt))
        lengths[*sliding->tap] = sliding->taps_met(shape_[*sliding->tap]);
      is_repeated = is_repeated || (!sliding && (forms[k].axes & roles.window) != 0);
    }
    const NodeList extents = joined(shape_of(target_), select_axes(lengths, roles.window));
    const NodeRef spread =
        make_generate(roles.window == 0 ? shape_node(target_) : make_list(extents), {}, [&](const Frame& frame) {
          const NodeList own = frame.indices();
          NodeList cell(shape_.size());
          for (std::size_t axis = 0, next = forms.size(); axis != cell.size(); ++axis)
            cell[axis] = has_axis(roles.window, axis) ? own[next++] : NodeRef();
          NodeRef exists;
          for (const bool takes_several : {false, true}) {
            for (std::size_t k = 0; k != forms.size(); ++k) {
              if (forms[k].kind == Form::Kind::tested || std::has_single_bit(forms[k].axes) == takes_several) continue;
              exists = both(exists,
                            phased[k] ? phased[k]->solve(own[k], shape_, cell) : solve_axis(forms[k], k, own[k], cell));
            }
          }
          cell = select_axes(cell, kept);
          if (!exists && cell == own) return frame.element(values);
          NodeList found =
              make_read(values, cell, (exists ? read_guarded : Bits{0}) | (is_repeated ? read_repeated : Bits{0}));
          for (std::size_t k = 0; k != forms.size(); ++k) {
            if (forms[k].kind != Form::Kind::tested) continue;
            const GraphNode& tested = graph_[indices_[k]];
            const NodeRef at = !tested.open && !tested.effects
                                   ? value(indices_[k])
                                   : at_cell(for_each_cell(value(indices_[k]), tested.effects), cell, roles.summed);
            found = make_cond(equals(at, own[k]), found, absent(values->fields));
          }
          return exists ? make_cond(exists, found, absent(values->fields)) : found;
        });
    return sum_over(spread, first_axes(extents.size()) & ~first_axes(forms.size()));
  }

  Replica& replica_;
  const CellFunction& cells_;
  const Graph& graph_;
  Site site_;
  const GraphNode& node_;
  Ids indices_;
  NodeRef target_;
  NodeList shape_;
};

}  // namespace weft::inline WEFT_ABI::detail
