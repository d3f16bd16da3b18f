// Finds what each rank must be sent before it can evaluate a function on its cells.
#pragma once

#include <utility>

#include "weft/distribution/inspection.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class ReadBinder {
 public:
  /// `sources` are the arrays of the function's sites. `inspections` are kept by the first index of their site.
  ReadBinder(Placer& placer, KeyMap<Inspection>& inspections, FunctionPointer function, const ValueRefs& sources,
             const Layout& cells)
      : reads{std::move(function), SmallVector<Binding>(sources.size())}, placer_(placer), cells_(cells) {
    const SmallVector<Need> needs = analyse(sources);
    SmallVector<Need> windows;
    for (std::size_t site = 0; site != sources.size(); ++site) {
      if (needs[site].wants_inspection) continue;
      const Need& need = needs[site];
      const Need* const near = windows.find_if([&](const Need& other) { return other.can_take(need); });
      const auto number = static_cast<std::size_t>((near != nullptr ? near : windows.end()) - windows.begin());
      near != nullptr ? windows[number].take(need) : void(windows.push_back(need));
      reads.bindings[site] = {Binding::Kind::box, number, need.cyclic_axis};
    }
    for (const Need& window : windows) inputs.push_back(fetch(window));
    for (std::size_t site = 0; site != sources.size(); ++site) {
      if (needs[site].wants_inspection) inspect(site, sources[site], inspections);
    }
  }

  Reads reads;
  ValueRefs inputs;
  bool has_inspected = false;

 private:
  /// The box of an array that each rank reads.
  struct Need {
    const ValueRef* source;
    SmallVector<Box> boxes;
    std::optional<std::size_t> cyclic_axis = {};
    bool wants_inspection = false;

    /// Reads share a box unless that would be larger than theirs together.
    [[nodiscard]] bool can_take(const Need& other) const {
      if (*source != *other.source) return false;
      for (Rank rank = 0; rank != boxes.size(); ++rank) {
        if (boxes[rank].hull(other.boxes[rank]).size() > boxes[rank].size() + other.boxes[rank].size()) return false;
      }
      return true;
    }

    void take(const Need& other) {
      for (Rank rank = 0; rank != boxes.size(); ++rank) boxes[rank] = boxes[rank].hull(other.boxes[rank]);
    }
  };

  [[nodiscard]] SmallVector<Need> analyse(const ValueRefs& sources) const {
    const Function& function = *reads.function;
    Ids indices;
    for (std::size_t site = 0; site != sources.size(); ++site) {
      if (!sources[site]->layout.is_whole()) indices.append(function.sites[site].indices);
    }
    SmallVector<std::optional<IndexRanges>> ranges(cells_.ranks());
    for (Rank rank = 0; rank != cells_.ranks(); ++rank) {
      if (!cells_.boxes[rank].is_empty()) ranges[rank].emplace(function, indices, cells_.boxes[rank]);
    }
    SmallVector<Need> needs;
    for (const ValueRef& source : sources) {
      needs.push_back(source->layout.is_whole() ? Need{&source, source->layout.boxes}
                                                : need_of(function.sites[needs.size()], source, ranges));
    }
    return needs;
  }

  [[nodiscard]] Need need_of(const Function::Site& site, const ValueRef& source,
                             const SmallVector<std::optional<IndexRanges>>& ranges) const {
    const Layout& held = source->layout;
    const std::int64_t extent = held.extents[held.axis];
    const bool is_cyclic = ranges.all([&](const std::optional<IndexRanges>& own) {
      const std::optional<IndexRange::Cyclic> cyclic = own ? own->at(site, held.axis).cyclic : std::nullopt;
      return !own || (cyclic && cyclic->period == extent);
    });
    Need need{&source, {}, is_cyclic ? std::optional(held.axis) : std::nullopt};
    bool is_regular = true;
    bool can_inspect = site.op == Op::read && source->cost_of_copy() == source->size();
    std::int64_t missing = 0;
    for (Rank rank = 0; rank != held.ranks(); ++rank) {
      Box& box = need.boxes.push_back(Box::all_of(ranges[rank] ? held.extents : ArrayExtents(held.extents.size())));
      for (std::size_t axis = 0; ranges[rank] && axis != box.spans.size(); ++axis) {
        const IndexRange range = ranges[rank]->at(site, axis);
        if (need.cyclic_axis == axis) {
          box.spans[axis] = cells_.boxes[rank].spans[range.cyclic->axis].shifted(range.cyclic->offset);
        } else if (range.span) {
          box.spans[axis] = box.spans[axis].within(*range.span);
        }
        is_regular = is_regular && (range.span || axis != held.axis);
        can_inspect = can_inspect && !range.needs_function;
      }
      missing += box.size() - box.within(held.boxes[rank]).size();
    }
    // An inspection is a pass over the cells, and a request is larger than an element.
    const std::int64_t cells = Layout::cuts_after(cells_.sizes()).back();
    need.wants_inspection = can_inspect && placer_.is_large(missing) && missing > (is_regular ? 4 * cells : cells / 8);
    return need;
  }

  [[nodiscard]] ValueRef fetch(const Need& need) const {
    const ValueRef& source = *need.source;
    const Layout& held = source->layout;
    SmallVector<Box> boxes = need.boxes;
    if (held.covers(Layout::windows(held.extents, boxes))) return source;
    // A box that has most of each row takes all of it, which needs no packing.
    std::int64_t kept = 0;
    std::int64_t needed = 0;
    for (Rank rank = 0; rank != boxes.size(); ++rank) {
      for (std::size_t axis = held.axis + 1; axis != held.extents.size() && !boxes[rank].is_empty(); ++axis) {
        if (8 * boxes[rank].spans[axis].size() >= 7 * held.extents[axis])
          boxes[rank].spans[axis] = {0, held.extents[axis]};
      }
      kept += boxes[rank].within(held.boxes[rank]).size();
      needed += boxes[rank].size();
    }
    const Layout wanted = Layout::windows(held.extents, std::move(boxes));
    const char* const reason = wanted.is_whole()       ? "gathers a whole array, since each rank may read any of it"
                               : 4 * kept > 3 * needed ? "a halo of the rows next to each shard"
                                                       : "each rank is sent the part of an array that it reads";
    return placer_.moved(source, wanted, reason);
  }

  void inspect(std::size_t site, const ValueRef& original, KeyMap<Inspection>& inspections) {
    has_inspected = true;
    const Function& function = *reads.function;
    const Ids& indices = function.sites[site].indices;
    const ValueRef source = placer_.by_rows(original, "a gather needs its source split by rows");
    const Inspector inspector(placer_, reads, inputs, site, cells_, source);
    const bool is_steady = indices.all([&](Id index) { return function.graph[index].loops.empty(); });
    Key key;
    for (const Id index : indices) key.push_back(index);
    const Inspection* known = is_steady ? inspections.find(key) : nullptr;
    if (known == nullptr || known->cells != cells_.boxes || known->held != source->layout.boxes)
      known = &(inspections[key] = inspector.inspect());
    const std::optional<Layout> band = known->band;
    reads.bindings[site] = {band ? Binding::Kind::inspected_box : Binding::Kind::replies, inputs.size()};
    inputs.push_back(!band ? inspector.replies()
                     : source->layout.covers(*band)
                         ? source
                         : placer_.moved(source, *band, "the band of rows that a gather reads"));
  }

  Placer& placer_;
  const Layout& cells_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
