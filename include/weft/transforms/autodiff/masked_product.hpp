// Sees a contraction behind an array of cotangents, through the transposes and the masks that adjoints put around it.
#pragma once

#include "weft/builders/contractions.hpp"
#include "weft/builders/factoring.hpp"
#include "weft/transforms/autodiff/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Each cotangent is the product's element where all the masks hold, and is absent elsewhere. The cotangents' axes have
/// the labels from 'a' on, and the summed ones those from 'A' on. A factor or a mask may be shorter than they are.
class MaskedProduct {
 public:
  static std::optional<MaskedProduct> behind(NodeRef array) {
    MaskedProduct found;
    std::string labels = std::string("abcdefgh").substr(0, shape_of(array).size());
    for (int depth = 0; depth != most_generates && array->op == Op::generate && array->fields.size() == 1; ++depth) {
      const NodeRef access = found.unmask({array, labels});
      if (access->op == Op::read) {
        std::string inner;
        for (const Id position : positions_in<AccessView>(*access.get()).indices) {
          const NodeRef& index = access->operands[position];
          if (index->op != Op::index || inner.find(labels[index->attribute]) != std::string::npos) return std::nullopt;
          inner += labels[index->attribute];
        }
        if (inner.size() != labels.size()) return std::nullopt;
        labels = inner;
      } else if (access->op != Op::element) {
        return std::nullopt;
      }
      array = access->operands.front();
    }
    if (array->op != Op::contraction) return std::nullopt;
    const auto view = positions_in<ContractionView>(*array.get());
    const std::size_t left_axes = shape_of(array->operands[view.left]).size() - view.summed_axes;
    found.summed = std::string("ABCDEFGH").substr(0, view.summed_axes);
    found.factors = {Labelled{array->operands[view.left], labels.substr(0, left_axes) + found.summed},
                     Labelled{array->operands[view.right],
                              labels.substr(0, view.batch_axes) + labels.substr(left_axes) + found.summed}};
    found.flags = array->bits;
    return found;
  }

  std::array<Labelled, 2> factors;
  SmallVector<Labelled> masks;
  std::string summed;
  Bits flags = 0;  // of the contraction

 private:
  static constexpr int most_generates = 24;

  static bool is_absent_seed(const NodeRef& value) {
    return value->op == Op::constant && value->bits == absent(value->type)->bits;
  }

  /// Notes the mask of one generate, and gives what is left of its function. Roundings are dropped, and so are the
  /// checks of reads, since an adjoint takes only the cells that are in range.
  NodeRef unmask(const Labelled& generate) {
    NodeRef value = generate.array->operands.back();
    NodeRef test;
    for (;;) {
      const NodeList operands = value->operands;
      const bool is_rounding = value->op == Op::convert && is_floating(operands.front()->type);
      if (is_rounding || (value->is(Primitive::add) && fixed_value(*operands.back().get()) == 0)) {
        value = operands.front();
      } else if (value->op == Op::cond) {
        const auto choice = positions_in<ChoiceView>(*value.get());
        const NodeRef& otherwise = operands[choice.if_false];
        const bool is_check = otherwise->op == Op::convert && otherwise->operands.front()->op == Op::fail;
        const bool holds = is_check || is_absent_seed(otherwise);
        if (!holds && !is_absent_seed(operands[choice.if_true])) break;
        value = operands[holds ? choice.if_true : choice.if_false];
        const NodeRef own = holds ? operands[choice.test] : ~operands[choice.test];
        if (!is_check) test = test ? make_cond(test, own, make_bool(false)) : own;
      } else {
        break;
      }
    }
    if (test) {
      Factoring factoring;
      const AxisSet axes = factoring.axes_of(test) & first_axes(generate.labels.size());
      Labelled& mask = masks.push_back({factoring.as_array(test, shape_of(generate.array), axes, make_bool(true)), ""});
      for (std::size_t axis = 0; axis != generate.labels.size(); ++axis) {
        if (has_axis(axes, axis)) mask.labels += generate.labels[axis];
      }
    }
    return value;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
