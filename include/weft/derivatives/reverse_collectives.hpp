// The adjoints of the collectives. Sums, extremes and whatever only moves elements have rules of their own. Any other
// operator is restated as a scan, which has one rule for all.
#pragma once

#include <string>

#include "weft/derivatives/recurrences.hpp"
#include "weft/ops/fourier.hpp"
#include "weft/ops/segments.hpp"

namespace weft::inline WEFT_ABI::detail {

class CollectiveReversal {
 public:
  CollectiveReversal(ReversePass& pass, Id id, NodeList by_field)
      : pass_(pass),
        replica_(pass.replica),
        graph_(pass.graph),
        node_(graph_[id]),
        id_(id),
        value_(replica_(id)),
        by_field_(std::move(by_field)) {
    for (std::uint32_t field = 0; field != by_field_.size(); ++field) {
      if (by_field_[field]) fields_.push_back(field);
    }
  }

  void run() {
    if (pass_.function.is_sort(id_)) return sort();
    switch (node_.op) {
      case Op::store: return pass_.cotangents.add_fields(StoreView(node_).input, by_field_);
      case Op::fold: return fold();
      case Op::scan: return scan();
      case Op::sweep: return RecurrenceReversal(pass_, id_).run(by_field_);
      case Op::fold_segments: return fold_segments();
      case Op::scan_segments: return scan_segments();
      case Op::permute: return permute();
      case Op::update: return update();
      case Op::filter: return filter();
      case Op::contraction: return contraction();
      case Op::fourier: return fourier();
      default: throw_internal("reverse mode has no rule for an operation");
    }
  }

 private:
  /// Gives `array` the cotangent that `element` computes for each of its cells, after the collective's own checks.
  void add_cells(Id array, std::uint32_t field, const NodeRef& element) {
    const NodeRef checks = is_array(node_.op) ? value_->operands[ArrayView::checks_position] : make_list({});
    pass_.cotangents.add(array, field, replica_.generate(shape_node(replica_(array)), checks, {element}));
  }

  [[nodiscard]] NodeRef zero(std::uint32_t field) const { return make_constant(node_.fields[field], 0); }

  /// Whether the operator applies one of `primitives` to each field that has a cotangent.
  [[nodiscard]] bool applies_only(std::initializer_list<Primitive> primitives) const {
    return is_fieldwise(graph_, CombiningView(node_).combine, fields_, primitives);
  }

  /// The operator, as `replica` makes it.
  [[nodiscard]] auto operator_in(Replica& replica) const {
    return [&replica, combine = CombiningView(node_).combine](const NodeList& a, const NodeList& b) {
      Replica applied = Replica::within(replica);
      applied.bind_operands(joined(a, b));
      return applied.items(combine);
    };
  }

  void through_equivalent(FunctionRef<NodeRef(Replica&)> build) {
    pass_.through_equivalent({node_.operands.begin() + ArrayView::checks_position + 1, node_.operands.end()}, by_field_,
                             build);
  }

  void fold() {
    const SeededView view(node_);
    const NodeRef input = replica_(view.input);
    const NodeList cell = replica_.indices(shape_of(input).size());
    if (!applies_only({Primitive::add, Primitive::min, Primitive::max})) {
      return through_equivalent([&](Replica& equivalent) {
        const NodeRef totals =
            scan_along(with_seed(equivalent, cell.size() - 1), cell.size() - 1, operator_in(equivalent), false);
        return equivalent.generate_like(value_, make_read(totals, with_last(cell, shape_of(totals).back() + -1)));
      });
    }
    const Ids& seed = graph_.items(view.seed);
    NodeList of_seed = by_field_;
    for (const Id field : fields_) {
      const NodeRef cotangent = make_read(by_field_[field], without_last(cell)).front();
      if (fieldwise_primitive(graph_, view.combine, field) == Primitive::add) {
        add_cells(view.input, field, cotangent);
        continue;
      }
      const NodeRef extreme = make_read(value_, without_last(cell))[field];
      NodeRef wins = first_wins(replica_.element(input)[field], extreme);
      if (!seed.empty()) {
        wins = wins & ~first_wins(replica_(seed[field]), extreme);
        const NodeRef seed_wins = first_wins(replica_(seed[field]), replica_.element(value_)[field]);
        of_seed[field] = replica_.generate_like(
            value_, {make_cond(seed_wins, replica_.element(by_field_[field]).front(), zero(field))});
      }
      // Narrow positions fill a vector as the floats do.
      const bool is_narrow = fixed_value(*shape_of(input).back().get()).value_or(~Bits{0}) < 1U << 31;
      const NodeRef column = make_convert(is_narrow ? ScalarType::i32 : ScalarType::i64, cell.back());
      const NodeRef none = make_constant(column->type, highest_of(column->type));
      const NodeRef winners = make_fold(replica_.generate_like(input, {make_cond(wins, column, none)}), {none},
                                        Fieldwise{Primitive::min}, unknown_location);
      add_cells(view.input, field,
                make_cond(equals(make_read(winners, without_last(cell)).front(), column), cotangent, zero(field)));
    }
    if (!seed.empty()) pass_.through_function(value_, seed, of_seed);
  }

  /// The input, with the seed as one more element of each line if there is one.
  [[nodiscard]] NodeRef with_seed(Replica& replica, std::size_t axis) const {
    const SeededView view(node_);
    NodeRef input = replica(view.input);
    if (graph_.items(view.seed).empty()) return input;
    NodeList layer = shape_of(input);
    layer[axis] = make_index_constant(1);
    const NodeRef seeds = replica.generate(make_list(layer), make_list({}), replica.items(view.seed));
    return make_concat(view.is_from_right ? input : seeds, view.is_from_right ? seeds : input, axis, unknown_location);
  }

  void scan() {
    const SeededView view(node_);
    if (!graph_.items(view.seed).empty()) {
      return through_equivalent([&](Replica& equivalent) {
        return make_vector_scan(with_seed(equivalent, 0), {}, operator_in(equivalent), view.is_from_right);
      });
    }
    if (!applies_only({Primitive::add})) return RecurrenceReversal(pass_, id_).run(by_field_);
    for (const Id field : fields_)
      pass_.cotangents.add(
          view.input, field,
          scan_along(by_field_[field], node_.attribute, Fieldwise{Primitive::add}, !view.is_from_right));
  }

  /// For each element, the segment that begins there, or -1.
  [[nodiscard]] NodeRef heads() const {
    const SegmentedView view(node_);
    const NodeList range = replica_.element(replica_(view.bounds));
    const NodeRef none = make_index_constant(-1);
    const NodeRef marks = replica_.generate_like(
        replica_(view.bounds), {replica_.index(0), make_cond(range.front() < range.back(), range.front(), none)});
    return make_vector_permute(marks, filled_like(replica_(view.input), {none}), nullptr);
  }

  /// The running totals of `elements`, which start again wherever their last field is true.
  static NodeRef restarting_scan(const NodeRef& elements, Combiner combiner) {
    const auto restarting = [&](const NodeList& a, const NodeList& b) {
      return joined(make_cond(b.back(), without_last(b), combiner(without_last(a), without_last(b))),
                    {a.back() | b.back()});
    };
    return select_fields(make_vector_scan(elements, {}, restarting, false), 0, elements->fields.size() - 1);
  }

  [[nodiscard]] NodeRef segmented_scan(Replica& replica) const {
    const NodeRef input = replica(SegmentedView(node_).input);
    const NodeRef is_head = ~is_negative(replica.element(heads()).front());
    return restarting_scan(replica.generate_like(input, joined(replica.element(input), {is_head})),
                           operator_in(replica));
  }

  void fold_segments() {
    const SegmentedView view(node_);
    const Ids& seed = graph_.items(view.seed);
    if (!applies_only({Primitive::add})) {
      return through_equivalent([&](Replica& equivalent) {
        const NodeList range = equivalent.element(replica_(view.bounds));
        const NodeList total = make_read(segmented_scan(equivalent), {range.back() + -1}, read_guarded);
        if (seed.empty()) return equivalent.generate_like(value_, total);
        return equivalent.generate_like(
            value_, make_cond(range.front() < range.back(), operator_in(equivalent)(equivalent(seed), total),
                              equivalent(seed)));
      });
    }
    const NodeRef segment = replica_.element(make_vector_scan(heads(), {}, Fieldwise{Primitive::max}, false)).front();
    for (const Id field : fields_)
      add_cells(view.input, field,
                make_cond(is_negative(segment), zero(field),
                          make_read(by_field_[field], {segment}, read_guarded | read_repeated).front()));
    if (!seed.empty()) pass_.through_function(value_, seed, by_field_);
  }

  void scan_segments() {
    const SegmentedView view(node_);
    if (!applies_only({Primitive::add}))
      return through_equivalent([&](Replica& equivalent) { return segmented_scan(equivalent); });
    const NodeRef& length = shape_of(value_).front();
    const NodeRef mirrored = make_map(make_reverse(replica_(view.bounds), 0), [&](const NodeList& range) {
      return NodeList{length - range.back(), length - range.front()};
    });
    for (const Id field : fields_) {
      const NodeRef totals =
          make_vector_scan_segments(make_reverse(by_field_[field], 0), mirrored, length, Fieldwise{Primitive::add});
      pass_.cotangents.add(view.input, field, make_reverse(totals, 0));
    }
  }

  void permute() {
    const PermuteView view(node_);
    const bool overwrites = graph_.items(view.combine).empty();
    if (!overwrites && !applies_only({Primitive::add, Primitive::min, Primitive::max}))
      return through_equivalent([&](Replica& equivalent) { return permute_by_sorting(equivalent); });
    const NodeRef target = replica_.element(replica_(view.input)).back();
    const auto at_target = [&](const NodeRef& array) {
      return make_read(make_flatten(array), {target}, read_guarded | read_repeated).front();
    };
    for (const Id field : fields_) {
      const NodeRef& cotangents = by_field_[field];
      if (!overwrites && fieldwise_primitive(graph_, view.combine, field) == Primitive::add) {
        add_cells(view.input, field, make_cond(is_negative(target), zero(field), at_target(cotangents)));
        pass_.cotangents.add(view.defaults, field, cotangents);
        continue;
      }
      const NodeRef winners = winners_of_permute(replica_, id_, field);
      add_cells(
          view.input, field,
          make_cond(is_negative(target), zero(field),
                    make_cond(equals(at_target(winners), replica_.index(0)), at_target(cotangents), zero(field))));
      add_cells(view.defaults, field,
                make_cond(equals(replica_.element(winners).front(), no_winner()), replica_.element(cotangents).front(),
                          zero(field)));
    }
  }

  /// The same permute as a scan over the elements in the order of their targets.
  [[nodiscard]] NodeRef permute_by_sorting(Replica& replica) const {
    const PermuteView view(node_);
    const NodeRef sent = replica(view.input);
    const NodeRef targets = select_fields(replica_(view.input), node_.fields.size(), 1);
    const NodeRef order = make_radix_sort(targets, make_columns(targets), false, unknown_location);
    const NodeRef none = make_index_constant(-1);
    const NodeList sorted = replica.element(order);
    const auto differs = [&](int offset) {
      const NodeRef other = replica.index(0) + offset;
      return make_cond(is_inside(other, shape_of(order).front()),
                       ~equals(make_read(order, {other}, read_guarded).front(), sorted.front()), make_bool(true));
    };
    // No operator sees an element that is dropped.
    const NodeRef elements = replica.generate_like(
        order, with_last(make_read(sent, {sorted.back()}), differs(-1) | is_negative(sorted.front())));
    const NodeRef totals = restarting_scan(elements, operator_in(replica));
    const NodeRef ends = replica.generate_like(order, {replica.index(0), make_cond(differs(1), sorted.front(), none)});
    const NodeRef end = replica.element(make_vector_permute(ends, filled_like(value_, {none}), nullptr)).front();
    const NodeList before = replica.element(replica(view.defaults));
    return replica.generate_like(
        value_,
        make_cond(is_negative(end), before, operator_in(replica)(before, make_read(totals, {end}, read_guarded))));
  }

  void update() {
    const UpdateView view(node_);
    const NodeRef input = replica_(view.input);
    const NodeList element = replica_.element_with_indices(view.input);
    const NodeList index(element.begin() + node_.fields.size(), element.end());
    for (const Id field : fields_) {
      add_cells(view.input, field, make_read(by_field_[field], index).front());
      pass_.cotangents.add(
          view.old_array, field,
          make_indexed_update(by_field_[field], replica_.generate_like(input, joined({zero(field)}, index))));
    }
  }

  void filter() {
    const NodeRef flagged = replica_(only_operand(node_));
    const NodeRef is_kept = replica_.element(flagged).back();
    const NodeRef counts = make_vector_scan(replica_.generate_like(flagged, {make_convert(ScalarType::i64, is_kept)}),
                                            {}, Fieldwise{Primitive::add}, false);
    for (const Id field : fields_) {
      const NodeRef kept = make_read(by_field_[field], {replica_.element(counts).front() + -1}, read_guarded).front();
      add_cells(only_operand(node_), field, make_cond(is_kept, kept, zero(field)));
    }
  }

  void sort() {
    const NodeRef order = order_of_sort(replica_, id_);
    for (const Id field : fields_) {
      const NodeRef unsorted = make_indexed_update(make_undefined(shape_node(order), by_field_[field]->fields),
                                                   zipped(order, {by_field_[field], order}));
      pass_.cotangents.add(SortView(node_).elements, field, unsorted);
    }
  }

  void contraction() {
    const ContractionView view(node_);
    const NodeRef left = replica_(view.left);
    const NodeRef right = replica_(view.right);
    char next = 'A';
    const auto labels = [&](std::size_t count) {
      std::string letters;
      while (letters.size() != count) letters += next++;
      return letters;
    };
    const std::string batch = labels(view.batch_axes);
    const std::string summed = labels(view.summed_axes);
    const std::string rows = labels(shape_of(left).size() - view.batch_axes - view.summed_axes);
    const std::string columns = labels(shape_of(right).size() - view.batch_axes - view.summed_axes);
    const Labelled cotangent{by_field_.front(), batch + rows + columns};
    const Labelled a{left, batch + rows + summed};
    const Labelled b{right, batch + columns + summed};
    pass_.cotangents.add(view.left, 0, contract_pair(cotangent, b, a.labels, node_.bits));
    pass_.cotangents.add(view.right, 0, contract_pair(cotangent, a, b.labels, node_.bits));
  }

  /// The transpose of a transform is the opposite one, but for its scale. In half a spectrum, every frequency but the
  /// first and Nyquist's stands for two.
  void fourier() {
    const FourierView view(node_);
    const NodeRef input = replica_(view.input);
    const NodeRef points = shape_of(view.kind == FourierKind::to_real ? value_ : input)[view.axis];
    const NodeRef scale = make_convert(node_.fields.front(), points);
    const NodeRef frequency = replica_.index(view.axis);
    const NodeRef weight = make_cond(equals(frequency, 0) | equals(frequency + frequency, points),
                                     constant_like(scale, 1), constant_like(scale, 2));
    NodeRef cotangent = from_fields(value_, by_field_);
    if (view.kind == FourierKind::from_real) {
      const NodeList parts = replica_.element(cotangent);
      cotangent = replica_.generate_like(value_, {parts.front() / weight, parts.back() / weight});
    }
    constexpr std::array opposites{FourierKind::inverse, FourierKind::forward, FourierKind::to_real,
                                   FourierKind::from_real};
    const NodeRef back =
        make_fourier(cotangent, opposites[static_cast<std::size_t>(view.kind)], points, view.axis, unknown_location);
    for (std::uint32_t field = 0; field != back->fields.size(); ++field) {
      if (view.kind != FourierKind::to_real) {
        const NodeRef part = replica_.element(back)[field];
        add_cells(view.input, field, view.kind == FourierKind::inverse ? part / scale : part * scale);
        continue;
      }
      const NodeRef part = make_read(back, replica_.indices(shape_of(input).size()), read_guarded)[field];
      add_cells(view.input, field,
                make_cond(frequency < shape_of(back)[view.axis], part * weight / scale, constant_like(scale, 0)));
    }
  }

  ReversePass& pass_;
  Replica& replica_;
  const Graph& graph_;
  const GraphNode& node_;
  Id id_;
  NodeRef value_;
  NodeList by_field_;  // the cotangents; null stands for zeros
  Ids fields_;         // those that are not null
};

}  // namespace weft::inline WEFT_ABI::detail
