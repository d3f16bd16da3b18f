// Names for the operands of the collectives that other code takes apart too.
#pragma once

#include "weft/ir/views.hpp"

namespace weft::inline WEFT_ABI::detail {

/// `combine` is a list, with the operator's value for each field.
struct CombiningView : ArrayView {
  explicit CombiningView(const GraphNode& node) : CombiningView(Operands(node).of(is_collective(node.op))) {}
  explicit CombiningView(Operands& in) : ArrayView(in), input(in.next()), combine(in.next()) {}
  Id input, combine;
};

/// A fold or a scan of any kind. `seed` is a list, which is empty if there is none.
struct SeededView : CombiningView {
  explicit SeededView(const GraphNode& node) : SeededView(Operands(node).of(is_collective(node.op))) {}
  explicit SeededView(Operands& in)
      : CombiningView(in), seed(in.next()), is_from_right((in.operation.bits & combine_from_right) != 0) {}
  Id seed;
  bool is_from_right;
};

/// `bounds` is a vector with the begin and the end of each segment.
struct SegmentedView : SeededView {
  explicit SegmentedView(Operands in)
      : SeededView(in.of(in.operation.op == Op::fold_segments || in.operation.op == Op::scan_segments)),
        bounds(in.next()) {}
  Id bounds;
};

/// The last field of the input is the target's position, or -1 for none. An empty operator overwrites.
struct PermuteView : CombiningView {
  explicit PermuteView(Operands in) : CombiningView(in.of(Op::permute)), defaults(in.next()) {}
  Id defaults;
};

/// Each element of `input` is followed by its index in the result, which is in range.
struct UpdateView : ArrayView {
  explicit UpdateView(Operands in) : ArrayView(in.of(Op::update)), input(in.next()), old_array(in.next()) {}

  Id input, old_array;
};

/// `step` is a list, whose operands are the fields of the state and then those of an element.
struct SweepView : ArrayView {
  explicit SweepView(Operands in)
      : ArrayView(in.of(Op::sweep)),
        input(in.next()),
        step(in.next()),
        first_states(in.next()),
        axis(in.operation.attribute),
        is_from_right((in.operation.bits & combine_from_right) != 0) {}

  Id input, step, first_states;
  std::size_t axis;
  bool is_from_right;
};

/// The axes of a contraction come in groups, of any number each. `left` has the batch's, its own and the summed ones,
/// and so has `right`. The result has the batch's, then those of `left`, then those of `right`.
struct ContractionView : ArrayView {
  explicit ContractionView(Operands in)
      : ArrayView(in.of(Op::contraction)),
        left(in.next()),
        right(in.next()),
        batch_axes(in.operation.attribute & 0xff),
        summed_axes(in.operation.attribute >> 8) {}

  static std::uint32_t attribute_for(std::size_t batch_axes, std::size_t summed_axes) {
    return static_cast<std::uint32_t>(batch_axes | summed_axes << 8);
  }

  Id left, right;
  std::size_t batch_axes, summed_axes;
};

struct FourierView : ArrayView {
  explicit FourierView(Operands in)
      : ArrayView(in.of(Op::fourier)),
        input(in.next()),
        axis(in.operation.attribute),
        kind(static_cast<FourierKind>(in.operation.bits)) {}

  Id input;
  std::size_t axis;
  FourierKind kind;
};

struct OrderRowsView : ArrayView {
  explicit OrderRowsView(Operands in) : ArrayView(in.of(Op::order_rows)), keys(in.next()) {}

  Id keys;
};

struct LeastOfRowsView : ArrayView {
  explicit LeastOfRowsView(Operands in) : ArrayView(in.of(Op::least_of_rows)), keys(in.next()) {}

  Id keys;
};

}  // namespace weft::inline WEFT_ABI::detail
