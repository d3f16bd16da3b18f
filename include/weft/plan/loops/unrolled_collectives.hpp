// The elements of a short fold, a small product and a small update, as scalars.
#pragma once

#include "weft/plan/loops/scalar_walk.hpp"

namespace weft::inline WEFT_ABI::detail {

class UnrolledCollectives : public ScalarWalk {
 public:
  using ScalarWalk::ScalarWalk;

  /// The longest fold that is unrolled.
  int most_terms = p_.tunings.unrolled_terms;

 protected:
  /// An element of a fold that is too long to unroll.
  virtual Id long_fold(Id /*fold*/, std::size_t /*field*/, const Ids& /*index*/, Frame /*frame*/) { refuse(); }

  Id try_other_element(Task task, const GraphNode& node, const Place& place, Need need) override {
    const auto of = [&](Id array) { return need(element_task(array, task.field, place.index, place.frame)); };
    switch (node.op) {
      case Op::store: return of(StoreView(node).input);
      case Op::fold: return try_fold(task, node, place, need);
      case Op::contraction: return try_product(node, place, need);
      case Op::update: {
        const Id old_value = of(UpdateView(node).old_array);
        return old_value == no_id ? no_id : updated(task.field, node, place, old_value);
      }
      default: refuse();
    }
  }

 private:
  Id try_fold(Task task, const GraphNode& node, const Place& place, Need need) {
    const SeededView fold(node);
    const std::optional<std::int64_t> length = p_.small(shape_of(fold.input, place.frame).back(), most_terms);
    if (!length) return long_fold(task.node, task.field, place.index, place.frame);
    Ids terms;
    for (std::int64_t k = 0; k != *length; ++k) {
      Ids index = place.index;
      index.push_back(p_.number(k));
      for (std::size_t field = 0; field != node.fields.size(); ++field)
        terms.push_back(need(element_task(fold.input, field, index, place.frame)));
    }
    if (terms.contains(no_id)) return no_id;
    const auto call = [&](Id function, Ids operands) {
      const Id at = intern({.frame = place.frame, .operands = std::move(operands)});
      Ids values = graph_.items(function);
      for (Id& value : values) value = run(scalar_task(value, at));
      return values;
    };
    Ids total = call(fold.seed, {});
    for (const Id* term = terms.begin(); term != terms.end(); term += node.fields.size()) {
      total.append(term, node.fields.size());
      if (total.size() != node.fields.size()) total = call(fold.combine, total);
    }
    refuse_unless(!total.empty());
    return total[task.field];
  }

  Id try_product(const GraphNode& node, const Place& place, Need need) {
    const ContractionView product(node);
    const Ids shape = shape_of(product.left, place.frame);
    const std::size_t own = shape.size() - product.summed_axes;
    const Cells summed = Rows(p_, {}).layout({shape.begin() + own, shape.end()}, {});
    refuse_unless(std::cmp_less_equal(summed.count(), p_.tunings.unrolled_terms));
    Ids factors;
    for (std::size_t term = 0; term != summed.count(); ++term) {
      Ids left(place.index.begin(), place.index.begin() + own);
      Ids right(place.index.begin(), place.index.begin() + product.batch_axes);
      right.append(place.index.begin() + own, place.index.size() - own);
      for (Ids* const index : {&left, &right}) index->append(rows.index_of(summed, term));
      factors.push_back(need(element_task(product.left, 0, left, place.frame)));
      factors.push_back(need(element_task(product.right, 0, right, place.frame)));
    }
    if (factors.contains(no_id)) return no_id;
    Id total = add_constant(graph_, node.fields.front(), 0);
    for (std::size_t k = 0; k != factors.size(); k += 2) total = p_.plus(total, p_.times(factors[k], factors[k + 1]));
    return total;
  }

  Id updated(std::size_t field, const GraphNode& node, const Place& place, Id value) {
    const Cells input = cells_of(UpdateView(node).input, place.frame);
    for (std::size_t cell = 0; cell != input.count(); ++cell) {
      const Id* const given = input.values.begin() + cell * input.fields.size();
      Id is_here = p_.truth(true);
      std::size_t row_axes = 0;
      for (std::size_t k = 0; k != place.index.size(); ++k) {
        const Id target = given[node.fields.size() + k];
        if (input.has_rows() && row_axes != rows.shape.size() && p_.is_axis(target, row_axes)) {
          refuse_unless(p_.is_axis(place.index[k], row_axes++));
        } else {
          // Each cell asks whether it is the one, which along a long axis is far more work than the update.
          refuse_unless(p_.small(size(graph_.items(ArrayView(node).shape)[k], place.frame), p_.tunings.unrolled_extent)
                            .has_value());
          is_here = p_.both(is_here, p_.pinned(p_.equal(target, place.index[k])));
        }
      }
      // Otherwise another row's cell might land here.
      refuse_unless(!input.has_rows() || row_axes == rows.shape.size());
      value = p_.choose(is_here, given[field], value);
    }
    return value;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
