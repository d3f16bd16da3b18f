// A schedule is one way to run a pattern on one kind of target. A nest lists several as candidates, and each launch
// takes the first that applies to it.
#pragma once

#include <concepts>
#include <cstdint>

#include "weft/kernel/kernel.hpp"
#include "weft/schedules/traits.hpp"

namespace weft::inline WEFT_ABI::detail {

/// One launch of a nest, after the analysis of its indices.
struct Problem {
  const NestTraits& traits;
  const Tunings& tunings;
  const Call& call;
  const Sizes& sizes;
  const Findings& findings;
};

/// `Config` is a struct of the numbers that the kernel's text depends on: each distinct value costs a compile. `plan`
/// chooses it, and fills in the rest of the launch. `build` makes the kernel.
///
/// A schedule may also have `static bool applies(const Problem&)`, and without that applies to every launch.
///
/// The last schedule of a list also plans the general variants. It must then give one Config for any sizes, or else
/// have `static constexpr Sizes general_sizes[]`, for which it gives all those that it can.
template <class S>
concept Schedule = requires(const Problem& problem, Launch& launch, const NestTraits& traits,
                            const Findings& findings) {
  { S::plan(problem, launch) } -> std::same_as<typename S::Config>;
  { S::build(traits, findings, typename S::Config{}) } -> std::same_as<Kernel>;
};

/// For a general variant with a Config for each of these lengths of a row: the first that is no less than `columns`, or
/// else the last.
inline constexpr Sizes by_row_length[]{{1, 16, 1, 1}, {1, 512, 1, 1}, {1, 1 << 16, 1, 1}};
inline std::int64_t general_row_length(std::int64_t columns) {
  return by_row_length[(columns > by_row_length[0].columns) + (columns > by_row_length[1].columns)].columns;
}

/// The Config of a schedule whose text depends on nothing but the nest and the findings.
struct NoConfig {};

/// A Schedule without its type.
struct Candidate {
  bool (*applies)(const Problem&);  // or null
  ErasedNumbers (*plan)(const Problem&, Launch&);
  Kernel (*build)(const NestTraits&, const Findings&, const ErasedNumbers&);
  std::span<const Sizes> general_sizes = {};
};

template <Schedule S>
consteval Candidate erase_schedule() {
  Candidate erased{nullptr,
                   [](const Problem& problem, Launch& launch) { return ErasedNumbers::from(S::plan(problem, launch)); },
                   [](const NestTraits& traits, const Findings& findings, const ErasedNumbers& config) {
                     return S::build(traits, findings, config.as<typename S::Config>());
                   }};
  if constexpr (requires { S::applies; }) erased.applies = S::applies;
  if constexpr (requires { S::general_sizes; }) erased.general_sizes = S::general_sizes;
  return erased;
}

template <Schedule S>
inline constexpr Candidate candidate = erase_schedule<S>();

/// The candidates for one pattern, best first. The last for each target must apply to every launch.
struct Schedules {
  std::span<const Candidate> on_gpu, on_cpu;
  /// Adds to the findings, from the bounds of the `indices` in one launch. It may be null.
  void (*analyse_further)(const NestTraits&, const Ids& indices, FunctionRef<Interval(Id)> range, const Sizes&,
                          Findings&) = nullptr;
};

}  // namespace weft::inline WEFT_ABI::detail
