// The adjoint of the windows that a product reads. Their cotangents are a product too, and their sum over the taps is
// then one product with more terms, so nothing as large as the windows is stored.
//
// Under a stride, each element meets only the taps of its own phase. The phases become lines of the product (Shi and
// others, "Is the deconvolution layer the same as a convolutional layer?", 2016).
#pragma once

#include "weft/transforms/autodiff/masked_product.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An index that is `base` + `stride` × a generate's index on the axis `place` + `dilation` × that on `tap`. A stride
/// above 1 has a tap with a dilation of 1. A null base is 0.
struct SlidingIndex {
  std::size_t place;
  NodeRef base;
  std::int64_t stride;
  std::optional<std::size_t> tap = {};
  NodeRef dilation = {};

  /// How many of a window's taps one element can meet.
  [[nodiscard]] NodeRef taps_met(const NodeRef& taps) const {
    return stride == 1 ? taps : (taps + make_index_constant(stride - 1)) / make_index_constant(stride);
  }

  /// Under a stride, an element lies at a phase of a period. It is before the first if `exists` does not hold.
  struct Position {
    NodeRef period, phase, exists;
  };

  [[nodiscard]] Position position_of(const NodeRef& index) const {
    const NodeRef distance = base ? index - base : index;
    const NodeRef natural = base ? maximum_of(distance, make_index_constant(0)) : index;
    const NodeRef period = natural / make_index_constant(stride);
    return {period, natural - period * make_index_constant(stride), base ? ~is_negative(distance) : NodeRef()};
  }

  /// Under a stride, finds the cell that reads the element at `index`. `cell` comes with the number of the tap among
  /// those that the element meets. The result is whether there is such a cell.
  [[nodiscard]] NodeRef solve(const NodeRef& index, const NodeList& shape, NodeList& cell) const {
    const Position at = position_of(index);
    cell[place] = at.period - cell[*tap];
    cell[*tap] = cell[*tap] * make_index_constant(stride) + at.phase;
    return both(at.exists, is_inside(cell[place], shape[place]) & is_inside(cell[*tap], shape[*tap]));
  }
};

/// The new product keeps the labels of the cotangents. That of a place stands for the element's index or its period,
/// and that of a tap for its number among those that are met. The phases have digits.
class TransposedConvolution {
 public:
  /// There is an index for each axis of `target`.
  TransposedConvolution(const MaskedProduct& product, const SmallVector<SlidingIndex>& indices, NodeRef cotangents,
                        NodeRef target)
      : product_(product), indices_(indices), cotangents_(std::move(cotangents)), target_(std::move(target)) {
    const NodeList& shape = shape_of(cotangents_);
    for (std::size_t k = 0; k != indices.size(); ++k) {
      const SlidingIndex& index = indices[k];
      const NodeRef met = index.tap ? index.taps_met(shape[*index.tap]) : NodeRef();
      if (index.tap) taps_ += add_label(label_of(*index.tap), met);
      lines_ += add_label(
          label_of(index.place),
          index.stride == 1 ? shape_of(target_)[k] : maximum_of(shape[index.place] + met + -1, make_index_constant(0)));
      // A phase is never the innermost axis, which must be long enough for vectors.
      if (index.stride != 1)
        lines_.insert(k + 1 == indices.size() ? 0 : lines_.size(), 1,
                      add_label(phase_of(k), make_index_constant(index.stride)));
    }
    const Labelled& left = product.factors.front();
    for (const char label : product.summed) add_label(label, shape_of(left.array)[left.labels.find(label)]);
  }

  /// It is null if the axes are too many, if a mask follows both factors, or if the windows cost less.
  [[nodiscard]] NodeRef run() const {
    std::array<SmallVector<Labelled>, 2> parts{{{product_.factors.front()}, {product_.factors.back()}}};
    for (const Labelled& mask : product_.masks) {
      const auto serves = [&](const SmallVector<Labelled>& side) {
        return std::ranges::all_of(mask.labels, [&](char c) { return has(taps_, c) || has(side.front().labels, c); });
      };
      if (!serves(parts.front()) && !serves(parts.back())) return {};
      parts.at(serves(parts.front()) ? 0 : 1).push_back(mask);
    }
    const std::array lines{lines_of(parts.front()), lines_of(parts.back())};
    const std::string terms = product_.summed + taps_;
    if (std::max(lines.front().size(), lines.back().size()) + terms.size() > max_rank ||
        std::max(lines_.size(), guarded_lines().size() + taps_.size()) > max_rank ||
        is_thin(lines.front(), lines.back()) || is_thin(lines.back(), lines.front()))
      return {};
    return at_targets(contract_pair(factor(parts.front(), lines.front() + terms),
                                    factor(parts.back(), lines.back() + terms), lines_, product_.flags));
  }

 private:
  static char label_of(std::size_t axis) { return static_cast<char>('a' + axis); }
  static char phase_of(std::size_t index) { return static_cast<char>('0' + index); }
  static bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

  char add_label(char label, NodeRef extent) {
    labels_ += label;
    extents_.push_back(std::move(extent));
    return label;
  }

  [[nodiscard]] NodeList extents_of(std::string_view labels) const {
    NodeList found;
    for (const char label : labels) found.push_back(extents_[labels_.find(label)]);
    return found;
  }

  /// The lines that some arrays follow, in the product's order.
  [[nodiscard]] std::string lines_of(const SmallVector<Labelled>& arrays) const {
    std::string wanted;
    for (const Labelled& array : arrays) wanted += array.labels;
    for (std::size_t k = 0; k != indices_.size(); ++k) {
      if (indices_[k].tap && has(wanted, label_of(*indices_[k].tap))) wanted += phase_of(k);
    }
    std::string lines = lines_;
    std::erase_if(lines, [&](char label) { return !has(wanted, label); });
    return lines;
  }

  /// The labels of the axes that decide whether a cell exists, and whether its cotangent is absent.
  [[nodiscard]] std::string guarded_axes() const {
    std::string labels;
    for (std::size_t k = 0; k != indices_.size(); ++k) {
      const SlidingIndex& index = indices_[k];
      if (!is_plain(k, shape_of(cotangents_)[index.place])) labels += label_of(index.place);
      if (index.tap) labels += label_of(*index.tap);
    }
    return labels;
  }

  [[nodiscard]] std::string guarded_lines() const {
    SmallVector<Labelled> arrays = product_.masks;
    arrays.push_back({{}, guarded_axes()});
    return lines_of(arrays);
  }

  /// Each element of the other factor is evaluated once for each tap, which very few lines do not repay.
  [[nodiscard]] bool is_thin(std::string own, std::string_view other) const {
    std::erase_if(own, [&](char label) { return has(other, label); });
    const std::optional<std::int64_t> count = known_index(product_of(extents_of(own)));
    return count && *count < known_index(product_of(extents_of(product_.summed))).value_or(0) / 4;
  }

  /// Whether each element's index is its cell's, on an axis of this extent.
  [[nodiscard]] bool is_plain(std::size_t which, const NodeRef& extent) const {
    return !indices_[which].tap && !indices_[which].base && are_known_equal(extent, shape_of(target_)[which]);
  }

  /// An index of the cotangents or of the sum, at a cell of a new array that has `labels`. It adds to `exists` that the
  /// index is below `extent`.
  [[nodiscard]] NodeRef old_index(char label, const NodeRef& extent, const Frame& frame, std::string_view labels,
                                  NodeRef& exists) const {
    const auto own = [&](char wanted) { return frame.index(labels.find(wanted)); };
    NodeRef found = own(label);
    for (std::size_t k = 0; k != indices_.size(); ++k) {
      const SlidingIndex& index = indices_[k];
      if (index.tap && label == label_of(*index.tap)) {
        if (index.stride != 1) found = found * make_index_constant(index.stride) + own(phase_of(k));
        if (index.stride == 1 && are_known_equal(extent, extents_[labels_.find(label)])) break;
      } else if (label == label_of(index.place) && !is_plain(k, extent)) {
        if (index.base && index.stride == 1) found = found - index.base;
        if (index.tap) found = found - own(label_of(*index.tap)) * index.dilation;
      } else {
        continue;
      }
      exists = both(exists, is_inside(found, extent));
    }
    return found;
  }

  /// The element of an old array as a `type`, or zero past its edge.
  [[nodiscard]] NodeRef read(const Labelled& old, const Frame& frame, std::string_view labels, ScalarType type) const {
    NodeList cell;
    NodeRef exists;
    for (const char label : old.labels)
      cell.push_back(old_index(label, shape_of(old.array)[cell.size()], frame, labels, exists));
    const NodeRef value = make_convert(type, make_read(old.array, cell, read_guarded | read_repeated).front());
    return exists ? make_cond(exists, value, make_constant(type, 0)) : value;
  }

  /// The 16-bit type that a factor has been widened from, or else its own.
  static ScalarType narrowest_type(const NodeRef& array) {
    const Node* node = array.get();
    while ((node->op == Op::generate && node->fields.size() == 1) || is_array_access(node->op) ||
           (node->op == Op::convert && is_floating(node->operands.front()->type))) {
      if (node->op != Op::generate && is_short_float(node->type)) return node->type;
      node = (node->op == Op::generate ? node->operands.back() : node->operands.front()).get();
    }
    return array->fields.front();
  }

  /// `parts` are an old factor and its masks. The zeros go in before any widening, which tensor cores do themselves.
  [[nodiscard]] Labelled factor(const SmallVector<Labelled>& parts, const std::string& labels) const {
    const ScalarType type = narrowest_type(parts.front().array);
    return {make_generate(make_list(extents_of(labels)), {},
                          [&](const Frame& frame) {
                            NodeRef value = read(parts.front(), frame, labels, type);
                            for (std::size_t k = 1; k != parts.size(); ++k)
                              value = make_cond(read(parts[k], frame, labels, ScalarType::boolean), value,
                                                make_constant(type, 0));
                            return NodeList{make_convert(parts.front().array->fields.front(), value)};
                          }),
            labels};
  }

  /// For each of the guarded lines, a seed that is absent unless some cell passes a cotangent to it.
  [[nodiscard]] NodeRef presence() const {
    const std::string lines = guarded_lines();
    const std::string labels = lines + taps_;
    const ScalarType type = cotangents_->fields.front();
    const NodeRef by_tap = make_generate(make_list(extents_of(labels)), {}, [&](const Frame& frame) {
      NodeRef exists;
      for (const char label : guarded_axes()) {
        const auto axis = static_cast<std::size_t>(label - 'a');
        static_cast<void>(old_index(label, shape_of(cotangents_)[axis], frame, labels, exists));
      }
      for (const Labelled& mask : product_.masks) exists = both(exists, read(mask, frame, labels, ScalarType::boolean));
      return NodeList{make_cond(exists, make_constant(type, 0), absent(type))};
    });
    return sum_over(by_tap, first_axes(labels.size()) & ~first_axes(lines.size()));
  }

  [[nodiscard]] NodeRef at_targets(const NodeRef& sums) const {
    const NodeRef is_reached = presence();
    return make_generate(shape_node(target_), {validity_of(cotangents_)}, [&](const Frame& frame) {
      NodeList by_label(labels_.size());
      NodeRef exists;
      for (std::size_t k = 0; k != indices_.size(); ++k) {
        const std::size_t place = labels_.find(label_of(indices_[k].place));
        by_label[place] = frame.index(k);
        if (indices_[k].stride == 1) continue;
        const SlidingIndex::Position at = indices_[k].position_of(frame.index(k));
        by_label[place] = at.period;
        by_label[labels_.find(phase_of(k))] = at.phase;
        exists = both(exists, both(at.exists, at.period < extents_[place]));
      }
      const auto element = [&](const NodeRef& array, std::string_view labels, Bits flags) {
        NodeList cell;
        for (const char label : labels) cell.push_back(by_label[labels_.find(label)]);
        return cell == frame.indices() ? frame.element(array).front()
                                       : make_read(array, cell, flags | (exists ? read_guarded : Bits{0})).front();
      };
      const NodeRef seed =
          Seed{element(is_reached, guarded_lines(), read_repeated)}.giving(element(sums, lines_, 0)).node;
      return NodeList{exists ? make_cond(exists, seed, absent(seed->type)) : seed};
    });
  }

  const MaskedProduct& product_;
  const SmallVector<SlidingIndex>& indices_;
  NodeRef cotangents_, target_;
  std::string labels_;  // all those of the new product,
  NodeList extents_;    // and the extent of each
  std::string lines_, taps_;
};

}  // namespace weft::inline WEFT_ABI::detail
