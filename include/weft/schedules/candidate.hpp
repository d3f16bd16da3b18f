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
template <class S>
concept Schedule = requires(const Problem& problem, Launch& launch, const NestTraits& traits,
                            const Findings& findings) {
  { S::plan(problem, launch) } -> std::same_as<typename S::Config>;
  { S::build(traits, findings, typename S::Config{}) } -> std::same_as<Kernel>;
};

/// The Config of a schedule whose text depends on nothing but the nest and the findings.
struct NoConfig {};

/// A Schedule without its type.
struct Candidate {
  bool (*applies)(const Problem&);  // or null
  ErasedNumbers (*plan)(const Problem&, Launch&);
  Kernel (*build)(const NestTraits&, const Findings&, const ErasedNumbers&);
};

template <Schedule S>
consteval Candidate erase_schedule() {
  Candidate erased{nullptr,
                   [](const Problem& problem, Launch& launch) { return ErasedNumbers::from(S::plan(problem, launch)); },
                   [](const NestTraits& traits, const Findings& findings, const ErasedNumbers& config) {
                     return S::build(traits, findings, config.as<typename S::Config>());
                   }};
  if constexpr (requires { S::applies; }) erased.applies = S::applies;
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
