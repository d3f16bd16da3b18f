// The adjoints of the collectives. Sums, extremes and whatever only moves elements have rules of their own. Any other
// operator is restated as a scan, which has one rule for all.
#pragma once

#include "weft/builders/fourier.hpp"
#include "weft/builders/segments.hpp"
#include "weft/transforms/autodiff/contributions.hpp"
#include "weft/transforms/autodiff/products.hpp"
#include "weft/transforms/autodiff/recurrences.hpp"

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
      case Op::source:
      case Op::generate:
      case Op::result:
      case Op::branch:
      case Op::repeat:
      case Op::call:
      case Op::spread:
      case Op::count_digits:
      case Op::order_rows:
      case Op::least_of_rows:
      case Op::radix_partition: WEFT_SCALAR_LEVEL_CASES break;
    }
    throw_internal("reverse mode met an operation that has its rule elsewhere, or no cotangent");
  }

 private:
  /// Gives `array` the cotangent that `element` computes for each of its cells, after the collective's own checks.
  void add_cells(Id array, std::uint32_t field, const NodeRef& element) {
    const NodeRef checks = is_array(node_.op) ? value_->operands[ArrayView::checks_position] : make_list({});
    pass_.cotangents.add(array, field, replica_.generate(shape_node(replica_(array)), checks, {element}));
  }

  [[nodiscard]] NodeRef none(std::uint32_t field) const { return absent(node_.fields[field]); }

  /// Whether the operator only adds each field that has a cotangent.
  [[nodiscard]] bool is_sum() const { return only_adds(*value_.get(), fields_); }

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
    const NodeList cell = replica_.indices(shape_of(replica_(view.input)).size());
    if (!adds_or_takes_extremes(*value_.get(), fields_)) {
      return through_equivalent([&](Replica& equivalent) {
        const NodeRef totals =
            scan_along(with_seed(equivalent, cell.size() - 1), cell.size() - 1, operator_in(equivalent), false);
        return equivalent.generate_like(value_, make_read(totals, with_last(cell, shape_of(totals).back() + -1)));
      });
    }
    const NodeList of_starts = contributions();
    if (!graph_.items(view.seed).empty()) pass_.through_function(value_, graph_.items(view.seed), of_starts);
  }

  /// Gives the input of a sum or an extreme its cotangents, and returns those of the starts, by field.
  NodeList contributions() {
    NodeList of_starts = by_field_;
    for (const Id field : fields_) {
      const Contributions rule(replica_, id_, field);
      const NodeRef shares = rule.shared(by_field_[field]);
      add_cells(CombiningView(node_).input, field, rule.of_element(shares));
      of_starts[field] = rule.of_starts(shares);
    }
    return of_starts;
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
    if (!is_sum()) return RecurrenceReversal(pass_, id_).run(by_field_);
    for (const Id field : fields_)
      pass_.cotangents.add(
          view.input, field,
          scan_along(by_field_[field], node_.attribute, Fieldwise{Primitive::add}, !view.is_from_right));
  }

  /// For each element, the segment that begins there, or -1.
  [[nodiscard]] NodeRef heads() const {
    const SegmentedView view(node_);
    const NodeList range = replica_.element(replica_(view.bounds));
    const NodeRef nowhere = make_index_constant(-1);
    const NodeRef marks = replica_.generate_like(
        replica_(view.bounds), {replica_.index(0), make_cond(range.front() < range.back(), range.front(), nowhere)});
    return make_vector_permute(marks, filled_like(replica_(view.input), {nowhere}), nullptr);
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
    if (!is_sum()) {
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
                make_cond(is_negative(segment), none(field),
                          make_read(by_field_[field], {segment}, read_guarded | read_repeated).front()));
    if (!seed.empty()) pass_.through_function(value_, seed, by_field_);
  }

  void scan_segments() {
    const SegmentedView view(node_);
    if (!is_sum()) return through_equivalent([&](Replica& equivalent) { return segmented_scan(equivalent); });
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
    if (adds_or_takes_extremes(*value_.get(), fields_))
      return pass_.cotangents.add_fields(view.defaults, contributions());
    if (!graph_.items(view.combine).empty())
      return through_equivalent([&](Replica& equivalent) { return permute_by_sorting(equivalent); });
    const NodeRef target = replica_.element(replica_(view.input)).back();
    const auto at_target = [&](const NodeRef& array) {
      return make_read(make_flatten(array), {target}, read_guarded | read_repeated).front();
    };
    for (const Id field : fields_) {
      const NodeRef& cotangents = by_field_[field];
      const NodeRef writers = writers_of_permute(replica_, id_, field);
      add_cells(
          view.input, field,
          make_cond(is_negative(target), none(field),
                    make_cond(equals(at_target(writers), replica_.index(0)), at_target(cotangents), none(field))));
      add_cells(view.defaults, field,
                make_cond(equals(replica_.element(writers).front(), no_writer()), replica_.element(cotangents).front(),
                          none(field)));
    }
  }

  /// The same permute as a scan over the elements in the order of their targets.
  [[nodiscard]] NodeRef permute_by_sorting(Replica& replica) const {
    const PermuteView view(node_);
    const NodeRef sent = replica(view.input);
    const NodeRef targets = select_fields(replica_(view.input), node_.fields.size(), 1);
    const NodeRef order = make_radix_sort(targets, make_columns(targets), false, unknown_location);
    const NodeRef nowhere = make_index_constant(-1);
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
    const NodeRef ends =
        replica.generate_like(order, {replica.index(0), make_cond(differs(1), sorted.front(), nowhere)});
    const NodeRef end = replica.element(make_vector_permute(ends, filled_like(value_, {nowhere}), nullptr)).front();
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
          make_indexed_update(by_field_[field], replica_.generate_like(input, joined({none(field)}, index))));
    }
  }

  void filter() {
    const NodeRef flagged = replica_(only_operand(node_));
    const NodeRef is_kept = replica_.element(flagged).back();
    const NodeRef counts = make_vector_scan(replica_.generate_like(flagged, {make_convert(ScalarType::i64, is_kept)}),
                                            {}, Fieldwise{Primitive::add}, false);
    for (const Id field : fields_) {
      const NodeRef kept = make_read(by_field_[field], {replica_.element(counts).front() + -1}, read_guarded).front();
      add_cells(only_operand(node_), field, make_cond(is_kept, kept, none(field)));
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
    const ContractionRule rule(replica_, pass_.reversal.gaps, id_);
    for (const std::size_t side : {0U, 1U})
      pass_.cotangents.add(rule.operand(side), 0, rule.backward(side, by_field_.front()));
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
    const NodeRef given = from_fields(value_, by_field_);
    NodeRef cotangent = given;
    if (view.kind == FourierKind::from_real) {
      const NodeList parts = replica_.element(cotangent);
      cotangent = replica_.generate_like(value_, {parts.front() / weight, parts.back() / weight});
    }
    constexpr std::array opposites{FourierKind::inverse, FourierKind::forward, FourierKind::to_real,
                                   FourierKind::from_real};
    const NodeRef back = transformed_seeds(
        make_fourier(cotangent, opposites[static_cast<std::size_t>(view.kind)], points, view.axis, unknown_location),
        given, view.axis, pass_.reversal.gaps);
    for (std::uint32_t field = 0; field != back->fields.size(); ++field) {
      if (view.kind != FourierKind::to_real) {
        const NodeRef part = replica_.element(back)[field];
        add_cells(view.input, field,
                  Seed{part}.times(view.kind == FourierKind::inverse ? constant_like(scale, 1) / scale : scale).node);
        continue;
      }
      const NodeRef part = make_read(back, replica_.indices(shape_of(input).size()), read_guarded)[field];
      add_cells(
          view.input, field,
          make_cond(frequency < shape_of(back)[view.axis], Seed{part}.times(weight / scale).node, absent(scale->type)));
    }
  }

  ReversePass& pass_;
  Replica& replica_;
  const Graph& graph_;
  const GraphNode& node_;
  Id id_;
  NodeRef value_;
  NodeList by_field_;  // the cotangents; null where they are absent
  Ids fields_;         // those that are not null
};

}  // namespace weft::inline WEFT_ABI::detail
