// How far apart two stages are. It only steers which launches run together, and no result relies on it.
#pragma once

#include "weft/exec/stages/wavefront.hpp"

namespace weft::inline WEFT_ABI::detail {

/// How far from its own place a unit of `later` may conflict with one of `earlier`. Where either is one unit, it is 0
/// if that meets only a narrow part of the other, and a later one then takes its place from that.
inline double distance(const Stage& earlier, const StageFootprint& old, Stage& later, const StageFootprint& own,
                       double limit) {
  const auto part = [](std::int64_t units, const Stage& of) {
    return static_cast<double>(units) / static_cast<double>(of.units());
  };
  const auto met = [](const Stage& stage, const StageFootprint& its, const Span& bytes) {
    return its.units_at(bytes).within({0, stage.units()});
  };
  if (later.cut.way == Cut::Way::none) {
    const Span units = met(earlier, old, own.bytes_of({0, 1}));
    if (earlier.cut.way == Cut::Way::none || units.empty())
      return later.place = units.empty() ? later.place : earlier.place, 0;
    later.place = part(units.begin, earlier);
    return part(units.size() - 1, earlier) <= limit ? 0 : 1;
  }
  if (earlier.cut.way == Cut::Way::none)
    return part(met(later, own, old.bytes_of({0, 1})).size() - 1, later) <= limit ? 0 : 1;
  const Span all = met(later, own, old.bytes_of({0, earlier.units()}));
  double furthest = 0;
  for (const std::int64_t probe : {all.begin, (all.begin + all.end) / 2, all.end - 1}) {
    const Span units = all.empty() ? Span() : met(earlier, old, own.bytes_of({probe, probe + 1}));
    if (units.empty()) continue;
    const auto around = [](double apart) { return std::abs(apart - std::round(apart)); };
    furthest = std::max({furthest, part(units.size() - 1, earlier) / 2,
                         around(part(units.begin, earlier) - part(probe, later)),
                         around(part(units.end, earlier) - part(probe + 1, later))});
  }
  // Units that are merely of other sizes add no lag.
  const double coarsest = part(1, earlier.units() < later.units() ? earlier : later);
  return furthest <= coarsest * 0.99 ? 0 : furthest;
}

}  // namespace weft::inline WEFT_ABI::detail
