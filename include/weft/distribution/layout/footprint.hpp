// The boxes of its arrays that a function reads on each rank, as far as its indices alone can tell.
#pragma once

#include <optional>
#include <utility>

#include "weft/distribution/layout/placer.hpp"
#include "weft/distribution/rules/reads.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Footprint {
 public:
  /// All that a footprint depends on. To find one takes time for each rank, so a loop keeps it while this is the same.
  struct Question {
    Question(const Function& function, const ValueRefs& sources, const Layout& of_cells) : layouts{of_cells.boxes} {
      for (std::size_t site = 0; site != sources.size(); ++site) {
        const Value& source = *sources[site];
        layouts.push_back(source.layout.boxes);
        sites.push_back(static_cast<Bits>(function.sites[site].op));
        sites.push_back(function.sites[site].array);
        for (const Id index : function.sites[site].indices) sites.push_back(index);
        numbers.push_back(sources.index_of(sources[site]));
        numbers.push_back(source.cost_of_copy() == source.size() ? 1 : 0);
        numbers.push_back(source.layout.axis);
        if (!source.layout.is_whole()) indices.append(function.sites[site].indices);
      }
      for (const Id id : function.nodes_under(indices)) {
        if (const Bits* const bits = function.number(id)) numbers.push_back(*bits);
      }
    }

    bool operator==(const Question&) const = default;

    Key sites, numbers;
    Ids indices;                 // into the arrays that are split
    SmallVector<Boxes> layouts;  // of the cells, and then of each site's array
  };

  /// A part of one array, which serves one or more sites.
  struct Window {
    std::size_t site;              // the first of them
    std::optional<Layout> layout;  // unless each rank holds it already
    const char* reason = "";
  };

  /// `sources` are the arrays of the function's sites.
  Footprint(Question asked, const Placer& placer, const Function& function, const ValueRefs& sources,
            const Layout& cells)
      : question(std::move(asked)), bindings(sources.size()) {
    Ranges ranges;
    SmallVector<Need> shared;
    for (std::size_t site = 0; site != sources.size(); ++site) {
      const Value& source = *sources[site];
      const Function::Site& access = function.sites[site];
      const bool is_held = source.layout.is_whole() || (access.op != Op::read && source.layout.boxes == cells.boxes);
      if (!is_held && ranges.empty()) ranges = ranges_on_ranks(function, cells);
      const Need need =
          is_held ? Need{site, source.layout.boxes} : need_of(site, access, source, cells, ranges, placer);
      if (need.wants_inspection) {
        inspected.push_back(site);
        continue;
      }
      const Need* const near = shared.find_if(
          [&](const Need& other) { return sources[other.site] == sources[site] && other.can_take(need); });
      const auto number = static_cast<std::size_t>((near != nullptr ? near : shared.end()) - shared.begin());
      near != nullptr ? shared[number].take(need) : void(shared.push_back(need));
      bindings[site] = {Binding::Kind::box, number, need.cyclic_axis};
    }
    for (const Need& need : shared) windows.push_back(window_for(need, sources[need.site]->layout));
  }

  Question question;
  SmallVector<Binding> bindings;  // by site; their inputs are the windows
  SmallVector<Window> windows;
  SmallVector<std::size_t> inspected;  // the sites for which a box would be far more than they read

 private:
  using Ranges = SmallVector<std::optional<IndexRanges>>;  // by rank; nothing for one that has no cells

  /// The box of an array that each rank reads.
  struct Need {
    std::size_t site;
    Boxes boxes;
    std::optional<std::size_t> cyclic_axis = {};
    bool wants_inspection = false;

    /// Reads share a box unless that would be larger than theirs together.
    [[nodiscard]] bool can_take(const Need& other) const {
      if (boxes == other.boxes) return true;
      for (Rank rank = 0; rank != boxes.size(); ++rank) {
        if (boxes[rank].hull(other.boxes[rank]).size() > boxes.size_of(rank) + other.boxes.size_of(rank)) return false;
      }
      return true;
    }

    void take(const Need& other) {
      if (boxes == other.boxes) return;
      SmallVector<Box> hulls;
      for (Rank rank = 0; rank != boxes.size(); ++rank) hulls.push_back(boxes[rank].hull(other.boxes[rank]));
      boxes = Boxes(hulls);
    }
  };

  [[nodiscard]] Ranges ranges_on_ranks(const Function& function, const Layout& cells) const {
    Ranges ranges(cells.ranks());
    for (Rank rank = 0; rank != cells.ranks(); ++rank) {
      if (cells.boxes.size_of(rank) != 0) ranges[rank].emplace(function, question.indices, cells.boxes[rank]);
    }
    return ranges;
  }

  static Need need_of(std::size_t number, const Function::Site& site, const Value& source, const Layout& cells,
                      const Ranges& ranges, const Placer& placer) {
    const Layout& held = source.layout;
    const std::int64_t extent = held.extents[held.axis];
    const bool is_cyclic = ranges.all([&](const std::optional<IndexRanges>& own) {
      const std::optional<IndexRange::Cyclic> cyclic = own ? own->at(site, held.axis).cyclic : std::nullopt;
      return !own || (cyclic && cyclic->period == extent);
    });
    SmallVector<Box> boxes;
    bool is_regular = true;
    bool can_inspect = site.op == Op::read && source.cost_of_copy() == source.size();
    std::int64_t missing = 0;
    for (Rank rank = 0; rank != held.ranks(); ++rank) {
      const std::optional<IndexRanges>& own = ranges[rank];
      Box& box = boxes.push_back(Box::all_of(own ? held.extents : ArrayExtents(held.extents.size())));
      for (std::size_t axis = 0; own && axis != box.spans.size(); ++axis) {
        const IndexRange range = own->at(site, axis);
        if (is_cyclic && axis == held.axis) {
          box.spans[axis] = cells.boxes.span(rank, range.cyclic->axis).shifted(range.cyclic->offset);
        } else if (range.span) {
          box.spans[axis] = box.spans[axis].within(*range.span);
        }
        is_regular = is_regular && (range.span || axis != held.axis);
        can_inspect = can_inspect && !range.needs_function;
      }
      missing += box.size() - box.within(held.boxes[rank]).size();
    }
    // An inspection is a pass over the cells, and a request is larger than an element.
    const std::int64_t all_cells = Layout::cuts_after(cells.sizes()).back();
    return {number, Boxes(boxes), is_cyclic ? std::optional(held.axis) : std::nullopt,
            can_inspect && placer.is_large(missing) && missing > (is_regular ? 4 * all_cells : all_cells / 8)};
  }

  static Window window_for(const Need& need, const Layout& held) {
    if (held.covers({Layout::Kind::windows, held.extents, need.boxes})) return {need.site, std::nullopt};
    // A box that has most of each row takes all of it, which needs no packing.
    SmallVector<Box> boxes;
    std::int64_t kept = 0;
    std::int64_t needed = 0;
    for (Rank rank = 0; rank != held.ranks(); ++rank) {
      Box& box = boxes.push_back(need.boxes[rank]);
      for (std::size_t axis = held.axis + 1; axis != held.extents.size() && !box.is_empty(); ++axis) {
        if (8 * box.spans[axis].size() >= 7 * held.extents[axis]) box.spans[axis] = {0, held.extents[axis]};
      }
      kept += box.within(held.boxes[rank]).size();
      needed += box.size();
    }
    const Layout wanted = Layout::windows(held.extents, std::move(boxes));
    return {need.site, wanted,
            wanted.is_whole()       ? "gathers a whole array, since each rank may read any of it"
            : 4 * kept > 3 * needed ? "a halo of the rows next to each shard"
                                    : "each rank is sent the part of an array that it reads"};
  }
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
