// What shuffles, votes, matches and reductions mean: for the simulator, and for threads that the host runs.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "weft/core/arithmetic.hpp"
#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail {

using LaneMask = std::uint32_t;

/// What one thread waits for. Code that is printed for the host declares the same layout.
struct Request {
  Code code;
  std::uint8_t kind;  // the instruction's bits
  ScalarType type;    // of the value
  LaneMask mask;
  Bits value;  // and afterwards, the result
  Bits operand;
};

template <std::invocable<std::size_t> F>
void for_each_lane(LaneMask lanes, F f) {
  for (; lanes != 0; lanes &= lanes - 1) f(static_cast<std::size_t>(std::countr_zero(lanes)));
}

/// The requests of one warp.
class WarpCollectives {
 public:
  /// A misuse of a mask, by a lane.
  struct Misuse {
    std::size_t lane;
    std::string what;
  };

  explicit WarpCollectives(Request* lanes) : lanes_(lanes) {}

  /// Answers each collective at which every lane of its mask that is `alive` is `waiting`. Returns the lanes that go
  /// on.
  [[nodiscard]] LaneMask complete(LaneMask waiting, LaneMask alive) const {
    LaneMask answered = 0;
    while (waiting != 0) {
      const auto first = static_cast<std::size_t>(std::countr_zero(waiting));
      const Request& asked = lanes_[first];
      LaneMask present = 0;
      for_each_lane(waiting, [&](std::size_t lane) {
        const Request& other = lanes_[lane];
        if (other.code == asked.code && other.kind == asked.kind && other.mask == asked.mask) present |= 1U << lane;
      });
      if (const LaneMask strays = present & ~asked.mask; strays != 0)
        throw Misuse{static_cast<std::size_t>(std::countr_zero(strays)),
                     format_text("is not in its own mask {:#x}", asked.mask)};
      waiting &= ~present;
      if (present != (asked.mask & alive) || is_on_matrices(asked.code)) continue;
      answer(present);
      answered |= present;
    }
    return answered;
  }

 private:
  using Lanes = std::array<Bits, warp_size>;

  void answer(LaneMask present) const {
    Lanes given{};
    for_each_lane(present, [&](std::size_t lane) { given[lane] = lanes_[lane].value; });
    const Request asked = lanes_[std::countr_zero(present)];
    const auto holding = [&](Bits bits) {
      LaneMask found = 0;
      for_each_lane(present, [&](std::size_t lane) { found |= given[lane] == bits ? 1U << lane : 0; });
      return found;
    };
    const Bits common = asked.code == Code::ballot   ? holding(1)
                        : asked.code == Code::reduce ? total(asked, given, present)
                                                     : 0;
    for_each_lane(present, [&](std::size_t lane) {
      lanes_[lane].value = asked.code == Code::shuffle ? given[source_of(lane, present)]
                           : asked.code == Code::match ? holding(given[lane])
                                                       : common;
    });
  }

  [[nodiscard]] std::size_t source_of(std::size_t lane, LaneMask present) const {
    const std::size_t amount = lanes_[lane].operand % warp_size;
    const std::array sources{amount, lane - amount, lane + amount, lane ^ amount};
    const std::size_t source = sources[lanes_[lane].kind] < warp_size ? sources[lanes_[lane].kind] : lane;
    if ((present >> source & 1) == 0)
      throw Misuse{lane, format_text("shuffles from lane {}, which is not among the lanes {:#x} that take part", source,
                                     present)};
    return source;
  }

  /// In the order in which weft_reduce combines: a whole warp as a tree, and fewer lanes one by one.
  static Bits total(const Request& asked, Lanes given, LaneMask present) {
    const auto combine = [&](Bits a, Bits b) {
      return apply_primitive(atomic_primitives[asked.kind], asked.type, normalize(asked.type, a),
                             normalize(asked.type, b));
    };
    if (present == ~LaneMask{0}) {
      for (std::size_t distance = 1; distance != warp_size; distance *= 2) {
        for (std::size_t lane = 0; lane != warp_size; lane += 2 * distance)
          given[lane] = combine(given[lane], given[lane + distance]);
      }
      return given[0];
    }
    Bits result = given[static_cast<std::size_t>(std::countr_zero(present))];
    for_each_lane(present & (present - 1), [&](std::size_t lane) { result = combine(result, given[lane]); });
    return result;
  }

  Request* lanes_;
};

}  // namespace weft::inline WEFT_ABI::detail
