// What the collectives that combine elements under an operator share.
#pragma once

#include <utility>

#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/combiner.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether a fold or a scan has `count` operands, of which those of a SeededView fit its fields and an input of `rank`.
inline bool is_well_seeded(const Verifier& verifier, const GraphNode& node, std::size_t count, std::size_t rank) {
  if (node.operands.size() != count) return false;
  const SeededView view(node);
  return verifier.is_array_of(view.input, node.fields) && verifier.graph.rank(view.input) == rank &&
         verifier.is_list_of(view.combine, node.fields) && verifier.is_list_of(view.seed, node.fields, true) &&
         !verifier.graph[view.seed].open;
}

inline KernelNeeds seeded_needs(const GraphNode& node, KernelNeeds::Sharing sharing) {
  const SeededView view(node);
  return {view.input, sharing, {view.combine, view.seed}};
}

/// A total that takes one element after another, at its left end for a scan from the right.
///
/// A plain running total of floats would drift, and then stop growing. So those go in short runs, and the runs in runs
/// of their own, as the digits of a counter carry. A total joins the digits from the lowest, as a carry would, which
/// keeps a running sum from falling at a positive term.
class RunningTotal {
 public:
  using Element = Interpreter::Element;

  RunningTotal(Interpreter& run, const SeededView& view)
      : run_(run), view_(view), is_exact_(!run.graph()[view.input].fields.any(is_floating)) {
    digits_.push_back(run.evaluate(view.seed));
  }

  [[gnu::noinline]] void add(const Element& element) {
    digits_.front() = combine(digits_.front(), element);
    if (is_exact_) return;
    std::size_t digit = 0;
    for (std::int64_t count = ++count_; count % radix == 0; count /= radix, ++digit) {
      if (digit + 1 == digits_.size()) digits_.push_back({});
      digits_[digit + 1] = combine(digits_[digit + 1], std::exchange(digits_[digit], {}));
    }
  }

  [[gnu::noinline]] Element total() {
    Element all;
    for (const Element& digit : digits_) all = combine(digit, all);
    return all;
  }

 private:
  static constexpr std::int64_t radix = 32;

  Element combine(const Element& earlier, const Element& later) {
    return view_.is_from_right ? run_.combine(view_.combine, later, earlier)
                               : run_.combine(view_.combine, earlier, later);
  }

  Interpreter& run_;
  const SeededView& view_;
  bool is_exact_;
  SmallVector<Element> digits_;
  std::int64_t count_ = 0;
};

/// The total of the seed and the input's elements from `begin` up to `end`.
inline Interpreter::Element interpret_fold(Interpreter& run, const SeededView& fold, std::int64_t begin,
                                           std::int64_t end) {
  RunningTotal running(run, fold);
  for (std::int64_t i = begin; i != end; ++i) running.add(run.element(fold.input, i));
  return running.total();
}

/// Stores the running totals of the input's elements from `begin` up to `end`. A seed is one more of them.
inline void interpret_scan(Interpreter& run, const SeededView& scan, std::int64_t begin, std::int64_t end,
                           const DeviceArray& result) {
  RunningTotal running(run, scan);
  const bool is_seeded = !running.total().empty();
  if (is_seeded) Interpreter::put(result, scan.is_from_right ? end : begin, running.total());
  for (std::int64_t done = 0; done != end - begin; ++done) {
    const std::int64_t i = scan.is_from_right ? end - 1 - done : begin + done;
    running.add(run.element(scan.input, i));
    Interpreter::put(result, is_seeded && !scan.is_from_right ? i + 1 : i, running.total());
  }
}

/// Lowers the collectives of one group, which all have an operator, as one collective over all their fields.
///
/// A scan from the right becomes a scan from the left of the mirrored vector, with the operands swapped.
class CombiningLowering {
 public:
  /// Sets the nest's element, and makes `op`. Unless it is given the `cell` of the input, it adds the axes too.
  [[gnu::noinline]] CombiningLowering(Fusion& fusion, const GraphNode& first, Fusion::Context cell = no_id)
      : fusion_(fusion),
        program_(fusion.program),
        kernel_(fusion.nest.graph),
        collectives_(fusion.group.collectives),
        is_from_right_((first.bits & combine_from_right) != 0) {
    const Id input = CombiningView(first).input;
    fusion.nest.results = fusion.size_of_array(collectives_.front());
    if (cell == no_id) cell = fusion.enter_cells(input);
    cell_ = is_from_right_ && program_.rank(input) == 1
                ? fusion.cell_of(input, {oriented(fusion.inliner.position(cell), input)})
                : cell;

    for (const Id id : collectives_) width_ += static_cast<Id>(program_[id].fields.size());
    if (width_ > max_combined_fields) {
      throw_error<LimitError>("an element of {} scalars is past the limit of {} for a fold, a scan or a permute",
                              width_, max_combined_fields);
    }
    Ids unproven;  // the operator's fields that are not promised to commute
    for (const Id id : collectives_) {
      const auto first_field = static_cast<Id>(op.combine.size());
      const Ids left = operands(id, first_field);
      const Ids combined = apply_operator(id, left, operands(id, width_ + first_field));
      op.combine.append(combined);
      if ((program_[id].bits & combine_commutes) == 0) unproven.append(combined);
      fusion.nest.element.append(fusion.all_fields(CombiningView(program_[id]).input, cell_));
    }
    op.commutes = is_symmetric(unproven);
  }

  /// For folds and scans: adds the outputs, and gives their values for a total. The seed enters here, once.
  [[gnu::noinline]] Epilogue epilogue() {
    const Id any = kernel_.add({Op::operand, ScalarType::boolean, width_});
    Id first_field = 0;
    for (const Id id : collectives_) {
      Ids total = operands(id, first_field);
      first_field += static_cast<Id>(total.size());
      if (const Ids seed = inline_list(SeededView(program_[id]).seed, {}); !seed.empty()) {
        total = apply_operator(id, seed, total);
        for (std::size_t k = 0; k != total.size(); ++k)
          total[k] = kernel_.add({Op::cond, kernel_[seed[k]].type}, {any, total[k], seed[k]});
      }
      fusion_.inliner.provide(id, std::move(total));
    }
    const Id first = collectives_.front();
    if (program_[first].op != Op::fold)
      return fusion_.epilogue_at(oriented(fusion_.add_axes(at_result, program_.shape(first)).front(), first));
    Ids row = fusion_.inliner.index(cell_);
    row.pop_back();
    return fusion_.epilogue_in(fusion_.cell_of(first, row), first);
  }

  Operator op;

 private:
  /// `operand` nodes for the fields of one collective, numbered from `first`.
  Ids operands(Id collective, Id first) {
    Ids values;
    for (const ScalarType type : program_[collective].fields)
      values.push_back(kernel_.add({Op::operand, type, first++}));
    return values;
  }

  Ids inline_list(Id list, Ids with_operands) {
    const Fusion::Context context = fusion_.inliner.with_operands(std::move(with_operands));
    Ids values = program_.items(list);
    for (Id& value : values) value = fusion_.inliner.scalar(value, context);
    return values;
  }

  Ids apply_operator(Id collective, const Ids& earlier, const Ids& later) {
    Ids both = is_from_right_ ? later : earlier;
    both.append(is_from_right_ ? earlier : later);
    return inline_list(CombiningView(program_[collective]).combine, std::move(both));
  }

  /// The index into the vector `array` that is reached after `done` elements.
  Id oriented(Id done, Id array) {
    if (!is_from_right_) return done;
    const Id length = program_.shape(array).back();
    const Id last = add_primitive(program_, Primitive::add, {length, add_index_constant(program_, -1)});
    return add_primitive(kernel_, Primitive::subtract, {fusion_.inliner.host(last), done});
  }

  /// Whether an operator gives the very same graph with its operands swapped.
  bool is_symmetric(const Ids& combine) {
    return combine == rewrite(kernel_, combine, [&](Rewritten& node) {
             if (node.operation.op == Op::operand)
               node.operation.attribute = (node.operation.attribute + width_) % (2 * width_);
             return node.add_to(kernel_);
           });
  }

  Fusion& fusion_;
  Graph& program_;
  Graph& kernel_;
  const Ids& collectives_;
  bool is_from_right_;
  Fusion::Context cell_;
  Id width_ = 0;  // the fields of all the collectives together
};

}  // namespace weft::inline WEFT_ABI::detail
