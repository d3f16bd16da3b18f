// Decides whether a kernel may read an array while it overwrites a slice of it.
//
// Host numbers are not known to a plan, so the answer is a test that the host evaluates at each launch.
#pragma once

#include <optional>

#include "weft/ir/simplify.hpp"
#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

class OverlapTest {
 public:
  /// The kernel visits the cells of `shape`, which are at `cell`, and stores each at the index `written`.
  OverlapTest(Fusion& fusion, Ids shape, Ids cell, Ids written)
      : program_(fusion.program),
        kernel_(fusion.nest.graph),
        shape_(std::move(shape)),
        cell_(std::move(cell)),
        written_(std::move(written)) {}

  /// A host scalar that holds if each cell finds at the index `read` its own target, or else the target of no cell.
  Id is_safe(const Ids& read) {
    Id is_own = add_constant(program_, ScalarType::boolean, 1);
    Id is_apart = add_constant(program_, ScalarType::boolean, 0);
    for (std::size_t axis = 0; axis != read.size(); ++axis) {
      if (read[axis] == written_[axis]) continue;
      const std::optional<Affine> from = affine(read[axis]);
      const std::optional<Affine> to = affine(written_[axis]);
      const bool may_be_own = from && to && from->axis == to->axis;
      is_own = both(is_own, may_be_own ? both(equal(from->base, to->base), equal(from->scale, to->scale))
                                       : add_constant(program_, ScalarType::boolean, 0));
      if (from && to) is_apart = either(is_apart, are_disjoint(*from, *to));
    }
    return either(is_own, is_apart);
  }

  Id both(Id a, Id b) { return apply(Primitive::and_bits, a, b); }

 private:
  /// No extent times a scale below this can wrap.
  static constexpr std::int64_t max_scale = 64;

  /// `base + scale * i`, where `i` is the cell's index on `axis`, and the others are host scalars. `axis` is no_id if
  /// the scale is 0.
  struct Affine {
    Id base, scale, axis;
  };

  Id apply(Primitive primitive, Id a, Id b) { return add_primitive(program_, primitive, {a, b}); }
  Id either(Id a, Id b) { return apply(Primitive::or_bits, a, b); }
  Id equal(Id a, Id b) { return apply(Primitive::equal, a, b); }
  Id number(std::int64_t value) { return add_index_constant(program_, value); }

  std::optional<Affine> affine(Id index) {
    const LinearForm form(kernel_, index);
    const Ids atoms = form.atoms();
    if (atoms.size() > 1 || !atoms.all([this](Id atom) { return cell_.contains(atom); })) return std::nullopt;
    Affine found{Indexer(program_, kernel_).scalar_of(form.base()), number(0), no_id};
    if (!atoms.empty()) {
      found.scale = Indexer(program_, kernel_).scalar_of(form.stride(atoms.front()));
      found.axis = static_cast<Id>(cell_.index_of(atoms.front()));
    }
    return found.base != no_id && found.scale != no_id ? std::optional(found) : std::nullopt;
  }

  Id last_of(const Affine& index) {
    if (index.axis == no_id) return index.base;
    return apply(Primitive::add, index.base,
                 apply(Primitive::multiply, index.scale, apply(Primitive::subtract, shape_[index.axis], number(1))));
  }

  /// Either one range lies below the other, or the read falls between the strides of the write.
  Id are_disjoint(const Affine& read, const Affine& written) {
    const auto is_below = [&](const Affine& low, const Affine& high) {
      return apply(Primitive::less, apply(Primitive::max, low.base, last_of(low)),
                   apply(Primitive::min, high.base, last_of(high)));
    };
    const Id gap = apply(Primitive::modulo, apply(Primitive::subtract, read.base, written.base), written.scale);
    const Id interleaves = both(apply(Primitive::not_equal, gap, number(0)),
                                equal(apply(Primitive::modulo, read.scale, written.scale), number(0)));
    const auto is_small = [&](Id value, std::int64_t limit) {
      return apply(Primitive::inside, add_primitive(program_, Primitive::abs, {value}), number(limit));
    };
    return both(both(is_small(read.scale, max_scale), is_small(read.base, max_elements)),
                either(interleaves, either(is_below(read, written), is_below(written, read))));
  }

  Graph& program_;
  Graph& kernel_;
  Ids shape_, cell_, written_;
};

}  // namespace weft::inline WEFT_ABI::detail
