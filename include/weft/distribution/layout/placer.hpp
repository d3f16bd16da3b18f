// Gives a value another layout or another shape, by the cheapest way there is.
#pragma once

#include <utility>

#include "weft/core/arithmetic.hpp"
#include "weft/distribution/transport/scheduler.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Placer : public Scheduler {
 public:
  Placer(const Cluster& all, std::int64_t least_split) : Scheduler(all), ranks(all.ranks), least_split_(least_split) {}

  [[nodiscard]] bool is_large(std::int64_t elements) const { return elements >= least_split_; }
  [[nodiscard]] Layout whole(const ArrayExtents& extents) const { return Layout::whole(extents, ranks); }

  /// The layout of an array that nothing else has a claim on.
  [[nodiscard]] Layout natural(const ArrayExtents& extents) const {
    if (extents.empty() || !is_large(size_of_extents(extents))) return whole(extents);
    return Layout::even(extents, first_long_axis(extents), ranks);
  }

  /// `value`, which is whole or split, in the layout `wanted`. `reason` is what `explain` says if that takes messages.
  ValueRef moved(const ValueRef& value, const Layout& wanted, const char* reason) {
    if (value->layout.boxes == wanted.boxes) return value;
    value->versions.erase_if([](const std::weak_ptr<Value>& version) { return version.expired(); });
    for (const std::weak_ptr<Value>& version : value->versions) {
      const ValueRef known = version.lock();
      if (known->layout.boxes != wanted.boxes) continue;
      // Windows may happen to be the shards of a split, but they do not say on which axis.
      const bool is_usable = wanted.kind == Layout::Kind::windows || known->layout.kind == wanted.kind;
      return is_usable ? kept(value, known) : relabelled(kept(value, known), wanted);
    }
    ValueRef made;
    if (value->layout.covers(wanted)) {
      made = view(wanted, value, [](const Part& part) { return part.program.part(part.inputs[0], part.box); });
    } else if (value->is_flexible && !wanted.wraps()) {
      made = value->rebuild(value->sources, wanted);
    } else {
      made = pending(value->fields, wanted, {value}, nullptr);
      made->reason = reason;
    }
    value->versions.push_back(made);
    return kept(value, std::move(made));
  }

  ValueRef gathered(const ValueRef& value, const char* reason) { return moved(value, whole(value->extents()), reason); }

  /// `value`, whole or split on its first axis.
  ValueRef by_rows(const ValueRef& value, const char* reason) {
    if (value->layout.is_whole() || value->layout.axis == 0) return value;
    return moved(value, Layout::even(value->extents(), 0, ranks), reason);
  }

  /// The array of `extents` in its natural layout, from a split vector of its elements.
  ValueRef spread(const ValueRef& flat, const ArrayExtents& extents, const char* reason) {
    const Layout layout = natural(extents);
    return relabelled(
        layout.is_whole() ? gathered(flat, reason) : moved(flat, Layout::vector_of(layout.sizes()), reason), layout);
  }

  ValueRef empty(const Fields& fields, const ArrayExtents& extents) {
    return stored(fields, whole(extents), SmallVector<ArrayRef>(cluster.members.size()));
  }

  /// Gives the host of every rank one field of the element at a row-major position. `explain` takes it to be 1.
  Bits element(ValueRef value, std::size_t field, std::int64_t position) {
    Box cell = Box::all_of(value->extents());
    for (std::size_t axis = cell.spans.size(); axis-- > 0; position /= value->extents()[axis])
      cell.spans[axis] = Span{0, 1}.shifted(position % value->extents()[axis]);
    if (value->is_flexible && value->is_recomputed)
      value = moved(value, Layout::windows(value->extents(), Boxes(cell, ranks)), "");
    realise({value});
    if (cluster.account == nullptr) return cluster.broadcast(*value, field, cell);
    cluster.account->guess();
    return convert_scalar(value->fields[field], ScalarType::boolean, 1);
  }

  /// The same elements in row-major order under other extents.
  ValueRef reshaped(ValueRef value, const ArrayExtents& extents) {
    if (value->extents() == extents) return value;
    if (!value->on_host.empty()) return host_data(value->fields, extents, value->on_host);
    if (extents.empty() || value->layout.is_whole())
      return relabelled(gathered(value, "a reshape makes a scalar of one rank's element"), whole(extents));

    // The split carries over to an axis that has as many elements before it.
    const auto outer_size = [](const ArrayExtents& all, std::size_t axis) {
      return size_of_extents({all.begin(), all.begin() + axis});
    };
    std::size_t axis = extents.size();
    std::int64_t outer = outer_size(value->extents(), value->layout.axis);
    while (axis != 0 && outer_size(extents, axis - 1) > outer) --axis;
    if (outer_size(extents, --axis) != outer) {
      const ArrayExtents& old = value->extents();
      value = moved(value, Layout::even(old, first_long_axis(old), ranks),
                    "a transposed array is reshaped, so its elements return to row-major order");
      outer = 1;
      axis = first_long_axis(extents);
    }
    const std::int64_t length = value->size() / outer;
    const std::int64_t old_step = length / value->extents()[value->layout.axis];
    const std::int64_t step = length / extents[axis];
    Counts old_cuts = value->layout.cuts();
    Counts flat_cuts;
    Counts cuts;
    for (std::int64_t& cut : old_cuts)
      flat_cuts.push_back(cuts.push_back(((cut *= old_step) + step / 2) / step) * step);
    if (old_cuts != flat_cuts) {
      value = moved(relabelled(value, Layout::split({outer, length}, 1, old_cuts)),
                    Layout::split({outer, length}, 1, flat_cuts), "a reshape makes rows that straddle two shards");
    }
    return relabelled(value, Layout::split(extents, axis, cuts));
  }

  /// Each rank's elements as they are, as its part of another array.
  ValueRef relabelled(const ValueRef& value, Layout layout) {
    return view(std::move(layout), value, [](const Part& part) { return part.reshape(part.input()); });
  }

  /// Every rank has all of the host's data, and takes whatever box it needs.
  ValueRef host_data(const Fields& fields, const ArrayExtents& extents, const SmallVector<const std::byte*>& data) {
    const auto rebuild = [this, fields, data](const ValueRefs& /*sources*/, const Layout& layout) {
      ValueRef made = pending(fields, layout, {}, [fields, data, extents = layout.extents](const Part& part) {
        return host_part(part, fields, extents, data);
      });
      made->is_exact = true;
      return made;
    };
    ValueRef value = rebuild({}, natural(extents));
    value->rebuild = rebuild;
    value->is_flexible = true;
    value->on_host = data;
    return value;
  }

  /// While it lives, what a loop's invariants have become in other layouts is kept from one iteration to the next.
  class Loop {
   public:
    explicit Loop(Placer& placer) : placer_(placer), outer_(std::exchange(placer.loop_, this)) {}
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop() { placer_.loop_ = outer_; }

    /// Lets go of whatever the last iteration did not use.
    void next_iteration() { last_iteration_ = std::move(this_iteration_); }

   private:
    friend class Placer;

    Placer& placer_;
    Loop* outer_;
    ValueRefs this_iteration_, last_iteration_;
  };

  const std::size_t ranks;

 private:
  ValueRef kept(const ValueRef& original, ValueRef version) {
    if (loop_ != nullptr && original->is_invariant) loop_->this_iteration_.push_back(version);
    return version;
  }

  static NodeRef host_part(const Part& part, const Fields& fields, const ArrayExtents& extents,
                           const SmallVector<const std::byte*>& data) {
    const Box all = Box::all_of(extents);
    const std::size_t axis = first_long_axis(extents);
    const Box rows = extents.empty() ? all : all.with(axis, part.box.spans[axis]);
    NodeList arrays;
    for (const ScalarType type : fields) {
      const std::byte* const first = data[arrays.size()];
      arrays.push_back(part.program.on_host(
          type, rows.extents(),
          {first != nullptr ? first + all.position_of(rows) * size_of(type) : first, rows.size()}));
    }
    const auto zip = [&](const Frame& frame) {
      NodeList element;
      for (const NodeRef& array : arrays) element.append(frame.element(array));
      return element;
    };
    return part.program.part({arrays.size() == 1 ? arrays.front() : part.program.generate(rows.extents(), zip), rows},
                             part.box);
  }

  std::int64_t least_split_;
  Loop* loop_ = nullptr;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
