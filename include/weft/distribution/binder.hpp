// Finds what each rank must be sent before it can evaluate a function on its cells.
#pragma once

#include <utility>

#include "weft/distribution/inspection.hpp"
#include "weft/distribution/layout/footprint.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// What a run has found out about its reads, for the later iterations of its loops.
struct KnownReads {
  KeyMap<std::shared_ptr<const Footprint>> footprints;  // by their sites
  KeyMap<Inspection> inspections;                       // by the indices of their site
};

class ReadBinder {
 public:
  /// `sources` are the arrays of the function's sites.
  ReadBinder(Placer& placer, KnownReads& known, FunctionPointer function, const ValueRefs& sources, const Layout& cells)
      : reads{std::move(function), {}}, placer_(placer), cells_(cells) {
    if (sources.empty()) return;
    Footprint::Question question(*reads.function, sources, cells);
    std::shared_ptr<const Footprint>& kept = known.footprints[question.sites];
    if (!kept || kept->question != question)
      kept = share<const Footprint>(new Footprint(std::move(question), placer, *reads.function, sources, cells));
    const std::shared_ptr<const Footprint> footprint = kept;  // To move an array may bind other functions.
    reads.bindings = footprint->bindings;
    for (const auto& [site, layout, reason] : footprint->windows)
      inputs.push_back(layout ? placer.moved(sources[site], *layout, reason) : sources[site]);
    for (const std::size_t site : footprint->inspected) inspect(site, sources[site], known.inspections);
  }

  Reads reads;
  ValueRefs inputs;
  bool has_inspected = false;

 private:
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
