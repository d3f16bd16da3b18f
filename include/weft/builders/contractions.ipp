// Reduces `matmul` and `einsum` to contractions of two arrays.
#pragma once

#include "weft/builders/contractions.hpp"
#include "weft/builders/control.hpp"
#include "weft/core/share.hpp"

namespace weft::inline WEFT_ABI::detail {

inline bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// The distinct letters of `labels` for which `keeps` holds, in order.
inline std::string labels_where(std::string_view labels, FunctionRef<bool(char)> keeps) {
  std::string kept;
  for (const char label : labels) {
    if (!has_label(kept, label) && keeps(label)) kept += label;
  }
  return kept;
}

/// For each of `wanted`, the item that has its letter among `labels`.
inline NodeList by_labels(const NodeList& items, std::string_view labels, std::string_view wanted) {
  NodeList picked;
  for (const char label : wanted) picked.push_back(items[labels.find(label)]);
  return picked;
}

inline NodeRef arranged(const Labelled& term, std::string_view labels) {
  SmallVector<std::int64_t> order;
  for (const char label : labels) order.push_back(static_cast<std::int64_t>(term.labels.find(label)));
  return make_transpose(term.array, order);
}

inline NodeRef sum_of_last_axes(const NodeRef& array, std::size_t count) {
  const std::size_t rank = shape_of(array).size();
  return make_fold_of_axes(array, first_axes(rank) & ~first_axes(rank - count), zeros_of(array->fields),
                           Fieldwise{Primitive::add}, unknown_location);
}

WEFT_API NodeRef contract_pair(const Labelled& a, const Labelled& b, const std::string& output, Bits flags) {
  const std::string batch =
      labels_where(output, [&](char c) { return has_label(a.labels, c) && has_label(b.labels, c); });
  const std::string rows = labels_where(output, [&](char c) { return !has_label(b.labels, c); });
  const std::string columns = labels_where(output, [&](char c) { return !has_label(a.labels, c); });
  const std::string summed = labels_where(a.labels, [&](char c) { return !has_label(output, c); });
  const bool is_complex = a.array->fields.size() == 2;
  const bool is_thin = rows.empty() || columns.empty() || summed.empty();
  const NodeList extents = joined(shape_of(a.array), shape_of(b.array));
  // A complex product is four real ones, unless it is so small that each of those would be a fold.
  const bool is_small_complex =
      is_complex && !is_thin && output.size() + summed.size() <= max_rank &&
      fixed_value(*product_of(by_labels(extents, a.labels + b.labels, rows + columns)).get()).value_or(~Bits{0}) < 64;
  if (is_complex && !is_small_complex) {
    const auto part = [&](std::size_t of_a, std::size_t of_b) {
      return contract_pair({select_fields(a.array, of_a, 1), a.labels}, {select_fields(b.array, of_b, 1), b.labels},
                           output, flags);
    };
    const NodeList parts{part(0, 0), part(1, 1), part(0, 1), part(1, 0)};
    return make_map(parts, unknown_location, [&](const Frame& frame) {
      const auto at = [&](std::size_t which) { return frame.element(parts[which]).front(); };
      return NodeList{at(0) - at(1), at(2) + at(3)};
    });
  }
  if (std::max(output.size(), rows.empty() || columns.empty() ? output.size() + summed.size() : 0) > max_rank)
    throw_error<LimitError>("a step of einsum needs more axes than the limit of {}", max_rank);
  if (is_thin || is_small_complex) {
    const std::string all = output + summed;
    const NodeList shape = by_labels(extents, a.labels + b.labels, all);
    const NodeRef products = make_generate(make_list(shape), {}, [&](const Frame& frame) {
      const auto read = [&](const Labelled& term) {
        return term.labels == all ? frame.element(term.array)
                                  : make_read(term.array, by_labels(frame.indices(), all, term.labels));
      };
      const NodeList x = read(a);
      const NodeList y = read(b);
      return is_complex ? NodeList{x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]} : NodeList{x[0] * y[0]};
    });
    const NodeRef sums = sum_of_last_axes(products, summed.size());
    return sums->op == Op::fold && !is_complex
               ? with_origin(sums, share<const Source>(new ProductOrigin(as_contraction)))
               : sums;
  }
  // The operand that has the result's innermost axis gives the columns.
  if (output.find(rows.back()) > output.find(columns.back())) return contract_pair(b, a, output, flags);
  const NodeRef product = make_contraction(arranged(a, batch + rows + summed), arranged(b, batch + columns + summed),
                                           batch.size(), summed.size(), flags);
  return arranged({product, batch + rows + columns}, output);
}

/// Contracts two terms at a time, in the order that takes the fewest multiplications.
class Einsum {
 public:
  /// Every letter of the terms is among `labels`, and has the extent at the same position.
  Einsum(std::string labels, NodeList extents, std::string output)
      : labels_(std::move(labels)), extents_(std::move(extents)), output_(std::move(output)) {}

  /// `given` are the arrays with their letters as they were written. None is read unless `checks` pass.
  NodeRef run(const SmallVector<Labelled>& given, const NodeList& checks) {
    SmallVector<Labelled> terms;
    for (std::size_t k = 0; k != given.size(); ++k) {
      const Labelled& term = given[k];
      const std::string& written = term.labels;
      const std::string needed = needed_beside(given, k, k);
      const std::string kept = labels_where(written, [&](char c) { return has_label(needed, c); });
      const std::string all = kept + labels_where(written, [&](char c) { return !has_label(needed, c); });
      const NodeRef distinct = make_generate(make_list(extents_of(all)), checks, [&](const Frame& frame) {
        return all == term.labels ? frame.element(term.array)
                                  : make_read(term.array, by_labels(frame.indices(), all, term.labels));
      });
      terms.push_back({sum_of_last_axes(distinct, all.size() - kept.size()), kept});
    }
    return contract(terms);
  }

 private:
  struct Choice {
    std::size_t first, second;
    double cost;
  };

  /// Past this many terms, each step is the one that costs least by itself.
  static constexpr std::size_t most_searched = 5;
  /// An extent that is not known until the program runs is taken to be this.
  static constexpr Bits usual_extent = 256;

  [[nodiscard]] NodeList extents_of(std::string_view labels) const { return by_labels(extents_, labels_, labels); }

  /// The letters of the output and of all terms but two.
  [[nodiscard]] std::string needed_beside(const SmallVector<Labelled>& terms, std::size_t first,
                                          std::size_t second) const {
    std::string needed = output_;
    for (std::size_t k = 0; k != terms.size(); ++k) needed += k == first || k == second ? "" : terms[k].labels;
    return needed;
  }

  static std::string all_labels(const Labelled& a, const Labelled& b) {
    return labels_where(a.labels + b.labels, [](char /*label*/) { return true; });
  }

  /// The terms with two replaced by their product, which comes last and has no array yet.
  [[nodiscard]] SmallVector<Labelled> after(SmallVector<Labelled> terms, std::size_t first, std::size_t second) const {
    const std::string needed = needed_beside(terms, first, second);
    const std::string& a = terms[first].labels;
    const std::string& b = terms[second].labels;
    const std::string shared = labels_where(a, [&](char c) { return has_label(b, c); });
    const std::string labels =
        terms.size() == 2 ? output_ : labels_where(shared + a + b, [&](char c) { return has_label(needed, c); });
    terms.erase(second);
    terms.erase(first);
    terms.push_back({{}, labels});
    return terms;
  }

  [[nodiscard]] Choice cheapest(const SmallVector<Labelled>& terms) const {
    Choice best{0, 1, terms.size() == 1 ? 0 : std::numeric_limits<double>::infinity()};
    for (std::size_t second = 1; second < terms.size(); ++second) {
      for (std::size_t first = 0; first != second; ++first) {
        double cost = 1;
        for (const NodeRef& extent : extents_of(all_labels(terms[first], terms[second])))
          cost *= static_cast<double>(fixed_value(*extent.get()).value_or(usual_extent));
        const SmallVector<Labelled> rest = after(terms, first, second);
        if (rest.back().labels.size() > max_rank) continue;
        if (terms.size() <= most_searched) cost += cheapest(rest).cost;
        if (cost < best.cost) best = {first, second, cost};
      }
    }
    return best;
  }

  NodeRef contract_from(const SmallVector<Labelled>& terms, std::size_t first, std::size_t second) {
    SmallVector<Labelled> rest = after(terms, first, second);
    rest.back().array = contract_pair(terms[first], terms[second], rest.back().labels, 0);
    return contract(rest);
  }

  /// The three orders of three terms, of which the host picks one when it knows the extents.
  NodeRef contract_when_known(const SmallVector<Labelled>& terms) {
    const auto multiplications = [this](const Labelled& a, const Labelled& b) {
      NodeRef count = make_convert(ScalarType::f64, make_bool(true));
      for (const NodeRef& extent : extents_of(all_labels(a, b))) count = count * make_convert(ScalarType::f64, extent);
      return count;
    };
    NodeRef best;
    NodeRef least;
    for (const auto& [first, second] : {std::pair(0U, 1U), std::pair(0U, 2U), std::pair(1U, 2U)}) {
      const SmallVector<Labelled> rest = after(terms, first, second);
      const NodeRef cost = multiplications(terms[first], terms[second]) + multiplications(rest.front(), rest.back());
      const NodeRef result = contract_from(terms, first, second);
      best = best ? make_result(make_branch(cost < least, make_list({result}), make_list({best})), 0, result->fields,
                                SmallVector<std::int64_t>(output_.size(), dyn))
                  : result;
      least = least ? minimum_of(least, cost) : cost;
    }
    return make_reshape(best, extents_of(output_));
  }

  NodeRef contract(const SmallVector<Labelled>& terms) {
    if (terms.size() == 1) return arranged(terms.front(), output_);
    const bool are_known = extents_.all([](const NodeRef& extent) { return fixed_value(*extent.get()).has_value(); });
    const bool sums = labels_.size() > output_.size();
    if (terms.size() == 3 && sums && !are_known && labels_.size() <= max_rank) return contract_when_known(terms);
    const Choice choice = terms.size() == 2 ? Choice{0, 1, 0} : cheapest(terms);
    return contract_from(terms, choice.first, choice.second);
  }

  std::string labels_;
  NodeList extents_;
  std::string output_;
};

/// Gives each letter the extent of its first axis. `mismatch` gives the fault for a later one, from its term and axis
/// and the first extent.
inline NodeRef contract_all(const SmallVector<Labelled>& terms, std::string output,
                            FunctionRef<NodeRef(const Labelled&, std::size_t, const NodeRef&)> mismatch) {
  std::string labels;
  NodeList extents;
  NodeList checks;
  for (const Labelled& term : terms) {
    for (std::size_t axis = 0; axis != term.labels.size(); ++axis) {
      const NodeRef& extent = shape_of(term.array)[axis];
      if (const std::size_t known = labels.find(term.labels[axis]); known == std::string::npos) {
        labels += term.labels[axis];
        extents.push_back(extent);
      } else if (extents[known] != extent) {
        checks.push_back(requirement(equals(extents[known], extent), mismatch(term, axis, extents[known])));
      }
    }
  }
  return Einsum(std::move(labels), std::move(extents), std::move(output)).run(terms, checks);
}

WEFT_API NodeRef make_einsum(std::string_view subscripts, std::string_view output, const NodeList& operands,
                             Location where) {
  SmallVector<Labelled> terms;
  for (const NodeRef& operand : operands) {
    terms.push_back({operand, std::string(subscripts.substr(0, shape_of(operand).size()))});
    subscripts.remove_prefix(std::min(subscripts.size(), shape_of(operand).size() + 1));
  }
  return contract_all(terms, std::string(output), [&](const Labelled& term, std::size_t axis, const NodeRef& first) {
    return make_fail(FaultKind::unequal_labels, where,
                     {make_index_constant(term.labels[axis]), first, shape_of(term.array)[axis]});
  });
}

// A leading axis that stretches is dropped, so that it becomes one of the other operand's rows or columns.
WEFT_API NodeRef make_matmul(const Stretchable& left, const Stretchable& right, Location where) {
  const auto leading_axes = [](const Stretchable& operand) {
    return std::max<std::size_t>(shape_of(operand.array).size(), 2) - 2;
  };
  const std::string leading = std::string("ABCDEF").substr(0, std::max(leading_axes(left), leading_axes(right)));
  const auto labelled = [&](const Stretchable& operand, const char* as_matrix) -> Labelled {
    const std::size_t count = leading_axes(operand);
    std::string labels;
    for (std::size_t axis = 0; axis != count; ++axis) {
      if (!has_axis(operand.unit_axes, axis)) labels += leading[leading.size() - count + axis];
    }
    return {drop_unit_axes(operand.array, operand.unit_axes & first_axes(count)),
            labels + (shape_of(operand.array).size() == 1 ? "k" : as_matrix)};
  };
  const SmallVector<Labelled> terms{labelled(left, "mk"), labelled(right, "kn")};
  const std::string given = terms.front().labels + terms.back().labels;
  AxisSet dropped = 0;
  for (std::size_t axis = 0; axis != leading.size(); ++axis)
    dropped |= AxisSet{!has_label(given, leading[axis])} << axis;
  const NodeRef product = contract_all(
      terms, labels_where(leading + "mn", [&](char c) { return has_label(given, c); }),
      [&](const Labelled& term, std::size_t axis, const NodeRef& /*first*/) {
        const auto batches = [&](const Stretchable& one) {
          return select_axes(shape_of(one.array), first_axes(leading_axes(one)));
        };
        return term.labels[axis] == 'k'
                   ? make_fail(FaultKind::product_shapes, where, shape_of(left.array), shape_of(right.array))
                   : make_fail(FaultKind::no_broadcast, where, batches(left), batches(right));
      });
  return add_unit_axes(product, dropped);
}

}  // namespace weft::inline WEFT_ABI::detail
