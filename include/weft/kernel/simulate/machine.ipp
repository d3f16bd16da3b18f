// Runs kernel IR as a GPU may: a few blocks at a time, their warps in a seeded random order. The lanes of a warp that
// are at one instruction run it together, and each group of lanes has its own place in the code.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <span>

#include "weft/core/float_mode.hpp"
#include "weft/kernel/simulate/machine.hpp"
#include "weft/kernel/warp_collectives.hpp"

namespace weft::inline WEFT_ABI::detail::machine {

class Machine {
 public:
  Machine(const Image& image, std::span<const Bits> values, std::int64_t blocks, const Setup& setup)
      : image_(image),
        kernel_(image.kernel),
        values_(values),
        blocks_(blocks),
        resident_blocks_(setup.resident_blocks),
        random_state_(setup.seed * 1'000'003 + kernel_.code.size() + static_cast<std::size_t>(blocks)),
        memory_(kernel_, values, setup) {}

  /// Throws a KernelError at the first bug.
  void run() {
    const DefaultFloatMode mode;
    SmallVector<Block> resident(std::min(resident_blocks_, static_cast<std::size_t>(blocks_)));
    // Nothing says that blocks start in order, so half the time they start from the end.
    const bool backwards = next_random() % 2 == 0 && resident_blocks_ != 1;
    std::int64_t started = 0;
    const auto start_next = [&](Block& block) { start(block, backwards ? blocks_ - ++started : started++); };
    for (Block& block : resident) start_next(block);
    while (!resident.empty()) {
      block_ = &resident[next_random() % resident.size()];
      if (advance()) continue;
      idle_pauses_ = 0;
      if (started != blocks_) {
        start_next(*block_);
      } else {
        resident.erase(static_cast<std::size_t>(block_ - resident.data()));
      }
    }
  }

 private:
  using Mask = LaneMask;
  using Lanes = std::array<Bits, warp_size>;
  static constexpr int max_idle_pauses = 1'000'000;

  struct UninitialisedLanes : Lanes {
    UninitialisedLanes() {}  // NOLINT(modernize-use-equals-default): that would zero them, which takes time
  };

  struct Group {
    Id at;
    Mask lanes;
  };

  /// Each lane that is alive is in a group, waits at a warp collective, or is parked at a barrier.
  struct Warp {
    SmallVector<UninitialisedLanes> registers;
    SmallVector<Group> groups;
    int first_thread = 0;
    Mask alive = 0, waiting = 0;
    std::array<Id, warp_size> parked{};
    std::array<Request, warp_size> requests{};
  };

  struct Block {
    std::int64_t number = 0;
    SmallVector<Warp> warps;
    BlockMemory memory;
  };

  /// SplitMix64, of Steele, Lea and Flood (2014). <random> would add to every program's build time.
  std::uint64_t next_random() {
    std::uint64_t bits = random_state_ += 0x9e37'79b9'7f4a'7c15;
    bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
    bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
    return bits ^ bits >> 31;
  }

  void start(Block& block, std::int64_t number) {
    block.number = number;
    block.warps.resize(static_cast<std::size_t>(ceil_div(kernel_.threads, warp_size)));
    int thread = 0;
    for (Warp& warp : block.warps) {
      warp.registers.resize(image_.registers);
      warp.first_thread = std::exchange(thread, thread + warp_size);
      warp.alive = ~Mask{0} >> std::max(0, thread - kernel_.threads);
      warp.groups = {{0, warp.alive}};
    }
    memory_.start(block.memory, number);
  }

  [[nodiscard]] int thread(std::size_t lane) const { return warp_->first_thread + static_cast<int>(lane); }
  static std::size_t first_of(Mask lanes) { return static_cast<std::size_t>(std::countr_zero(lanes)); }
  [[nodiscard]] std::string who(std::size_t lane) const {
    return describe_thread(kernel_, block_->number, thread(lane));
  }
  [[nodiscard]] std::string site(Id at) const { return site_suffix(kernel_.code[at].site); }

  /// Runs one warp for a while, or passes a barrier. Returns false once the block has ended.
  bool advance() {
    const std::size_t first = next_random();
    for (std::size_t k = 0; k != block_->warps.size(); ++k) {
      warp_ = &block_->warps[(first + k) % block_->warps.size()];
      if (!step_warp(next_random() % 16 == 0)) continue;
      for (auto steps = next_random() % 32; steps-- != 0 && step_warp(false);) {
      }
      return true;
    }
    return pass_barrier();
  }

  /// No thread can run, so all must be at one barrier, or have ended.
  bool pass_barrier() {
    for (Warp& warp : block_->warps) {
      if ((warp_ = &warp)->waiting == 0) continue;
      const std::size_t lane = first_of(warp.waiting);
      report(kernel_, format_text("a bad mask: {} waits{} for the lanes {:#x}, which do not all arrive with that mask",
                                  who(lane), site(warp.parked[lane]), warp.requests[lane].mask));
    }
    const Warp* const stopped = block_->warps.find_if([](const Warp& warp) { return warp.alive != 0; });
    if (stopped == nullptr) return false;
    const Id barrier = stopped->parked[first_of(stopped->alive)];
    const Ids& tests = kernel_.code[barrier].operands;
    Bits count = 0;
    for (int number = 0; number != kernel_.threads; ++number) {
      warp_ = &block_->warps[static_cast<std::size_t>(number / warp_size)];
      const auto lane = static_cast<std::size_t>(number % warp_size);
      const bool alive = (warp_->alive >> lane & 1) != 0;
      if (!alive || warp_->parked[lane] != barrier) {
        report(kernel_,
               format_text(
                   "a divergent barrier: {} waits at a barrier{}, but {} {}",
                   describe_thread(kernel_, block_->number, stopped->first_thread + std::countr_zero(stopped->alive)),
                   site(barrier), who(lane), alive ? "waits at another" + site(warp_->parked[lane]) : "has ended"));
      }
      count += tests.empty() ? 0 : value(tests[0])[lane];
    }
    for (Warp& warp : block_->warps) {
      warp_ = &warp;
      value(barrier).fill(count);
      resume(barrier + 1, warp.alive);
    }
    block_->memory.order.pass_barrier();
    return true;
  }

  /// Runs one group up to its next jump. The earliest goes first, so that lanes meet again; but `any` may go.
  bool step_warp(bool any) {
    SmallVector<Group>& groups = warp_->groups;
    if (groups.empty()) return false;
    const std::size_t chosen = any ? next_random() % groups.size() : 0;
    Id at = groups[chosen].at;
    lanes_ = groups[chosen].lanes;
    groups.erase(chosen);
    for (; at != kernel_.code.size(); ++at, ++clock_) {
      if (!execute(at, kernel_.code[at])) return true;
    }
    warp_->alive &= ~lanes_;
    complete_collectives();
    return true;
  }

  void resume(Id at, Mask lanes) {
    if (lanes == 0) return;
    SmallVector<Group>& groups = warp_->groups;
    std::size_t place = 0;
    while (place != groups.size() && groups[place].at < at) ++place;
    if (place == groups.size() || groups[place].at != at) {
      groups.insert(place, {at, lanes});
    } else {
      groups[place].lanes |= lanes;
    }
  }

  void complete_collectives() {
    Warp& warp = *warp_;
    Mask answered = 0;
    try {
      answered = WarpCollectives(warp.requests.data()).complete(warp.waiting, warp.alive);
    } catch (const WarpCollectives::Misuse& misuse) {
      report(kernel_,
             format_text("a bad mask: {} {}{}", who(misuse.lane), misuse.what, site(warp.parked[misuse.lane])));
    }
    warp.waiting &= ~answered;
    for_each_lane(answered, [&](std::size_t lane) {
      const Request& request = warp.requests[lane];
      value(warp.parked[lane])[lane] = request.value;
      resume(warp.parked[lane] + 1, Mask{1} << lane);
      if (request.code == Code::sync_warp && lane == first_of(request.mask & answered) && memory_.finds_races())
        block_->memory.order.join_lanes(warp.first_thread, request.mask & answered);
    });
  }

  template <std::invocable<std::size_t> F>
  void each(F f) const {
    for_each_lane(lanes_, f);
  }

  template <std::predicate<std::size_t> F>
  [[nodiscard]] Mask where(F test) const {
    Mask mask = 0;
    each([&](std::size_t lane) { mask |= static_cast<Mask>(test(lane) ? 1 : 0) << lane; });
    return mask;
  }

  [[nodiscard]] Lanes& value(Id id, std::size_t element = 0) const {
    return warp_->registers[image_.first_register[id] + element];
  }

  void access_memory(Id at, const Instruction& instruction) {
    each([&](std::size_t lane) {
      const auto operand = [&](std::size_t k) { return value(instruction.operands[k])[lane]; };
      const auto give = [&](std::size_t k, Bits bits) { value(at, k)[lane] = bits; };
      if (memory_.execute(block_->memory, thread(lane), at, operand, give)) idle_pauses_ = 0;
    });
    memory_.finish_instruction(instruction);
  }

  void park(Id at, const Instruction& instruction) {
    each([&](std::size_t lane) { warp_->parked[lane] = at; });
    if (instruction.code == Code::barrier) return;
    each([&](std::size_t lane) {
      const auto operand = [&](std::size_t k) {
        return k < instruction.operands.size() ? value(instruction.operands[k])[lane] : 0;
      };
      warp_->requests[lane] = {instruction.code, static_cast<std::uint8_t>(instruction.bits),
                               instruction.type, static_cast<Mask>(operand(0)),
                               operand(1),       operand(2)};
    });
    warp_->waiting |= lanes_;
    complete_collectives();
  }

  /// Lanes that come early wait for the rest of their warp, as they do at a collective.
  bool use_matrices(Id at, const Instruction& instruction) {
    Mask here = lanes_;
    for (std::size_t lane = 0; lane != warp_size; ++lane) {
      if ((lanes_ >> lane & 1) != 0)
        warp_->parked[lane] = at, warp_->requests[lane] = {instruction.code, 0, {}, ~Mask{0}, 0, 0};
      if (warp_->parked[lane] == at) here |= warp_->waiting & Mask{1} << lane;
    }
    if (here != ~Mask{0}) return warp_->waiting |= lanes_, false;
    warp_->waiting = 0;
    lanes_ = here;
    if (instruction.code == Code::load_matrices) access_memory(at, instruction);
    Bits* registers[14]{};
    for (std::size_t k = 0; k != 4 + instruction.operands.size(); ++k)
      registers[k] = (k < 4 ? value(at, k) : value(instruction.operands[k - 4])).data();
    kernel_.on_matrices(instruction, registers);
    return true;
  }

  /// Returns whether the group goes on to the next instruction.
  bool execute(Id at, const Instruction& instruction) {
    if (instruction.code >= Code::begin_if) return jump(at, instruction);
    if (is_on_matrices(instruction.code)) return use_matrices(at, instruction);
    if (touches_memory(instruction.code)) return access_memory(at, instruction), true;
    if (is_warp_collective(instruction.code) || instruction.code == Code::barrier) return park(at, instruction), false;
    Lanes& out = value(at);
    const Ids& in = instruction.operands;
    const auto operand = [&](std::size_t k) -> Lanes& { return k < in.size() ? value(in[k]) : out; };
    const Lanes& a = operand(0);
    const Lanes& b = operand(1);
    const Lanes& c = operand(2);
    const ScalarType from = in.empty() ? instruction.type : kernel_.code[in[0]].type;
    const auto assign = [&](auto f) { each([&](std::size_t lane) { out[lane] = f(lane); }); };
    switch (instruction.code) {
      case Code::constant: out.fill(instruction.bits); break;
      case Code::parameter: out.fill(values_[instruction.attribute]); break;
      case Code::special:
        assign([&](std::size_t lane) {
          return to_bits(std::array<std::int64_t, 3>{thread(lane), block_->number, blocks_}[instruction.attribute]);
        });
        break;
      case Code::primitive:
        assign([&](std::size_t lane) {
          return apply_primitive(static_cast<Primitive>(instruction.attribute), from, a[lane], b[lane], c[lane]);
        });
        break;
      case Code::convert:
        assign([&](std::size_t lane) { return convert_scalar(instruction.type, from, a[lane]); });
        break;
      case Code::reinterpret: assign([&](std::size_t lane) { return normalize(instruction.type, a[lane]); }); break;
      case Code::select: assign([&](std::size_t lane) { return a[lane] != 0 ? b[lane] : c[lane]; }); break;
      case Code::lane: assign([&](std::size_t lane) { return value(in[0], instruction.attribute)[lane]; }); break;
      case Code::variable:
      case Code::get: assign([&](std::size_t lane) { return a[lane]; }); break;
      case Code::set: each([&](std::size_t lane) { operand(0)[lane] = b[lane]; }); break;
      case Code::active_lanes: assign([&](std::size_t) { return lanes_; }); break;
      case Code::call_host:
        assign([&](std::size_t lane) { return std::bit_cast<Bits (*)(Bits, Bits)>(a[lane])(b[lane], c[lane]); });
        break;
      case Code::clock: assign([&](std::size_t) { return clock_; }); break;
      case Code::fence:
        if (memory_.follows_fences())
          each([&](std::size_t lane) {
            block_->memory.order.fence(thread(lane), static_cast<Reach>(instruction.bits));
          });
        break;
      case Code::pause:
        if (++idle_pauses_ > max_idle_pauses)
          report(kernel_, format_text("a deadlock: {} keeps waiting{}, and no memory changes; {} blocks run at a time",
                                      who(first_of(lanes_)), site(at), resident_blocks_));
        break;
      default: break;
    }
    return true;
  }

  bool jump(Id at, const Instruction& instruction) {
    const Id partner = image_.partner[at];
    const auto split = [&](Mask taken, Id if_taken, Id otherwise) {
      resume(if_taken, taken);
      resume(otherwise, lanes_ & ~taken);
    };
    const auto test = [&] {
      return where([&](std::size_t lane) { return value(instruction.operands[0])[lane] != 0; });
    };
    const auto count = [&](Id loop, bool first) {
      const Ids& range = kernel_.code[loop].operands;
      const Mask going = where([&](std::size_t lane) {
        Bits& counter = value(loop)[lane];
        counter = first ? value(range[0])[lane] : counter + value(range[2])[lane];
        return static_cast<std::int64_t>(counter) < static_cast<std::int64_t>(value(range[1])[lane]);
      });
      split(going, loop + 1, image_.partner[loop] + 1);
    };
    switch (instruction.code) {
      case Code::begin_if: split(test(), at + 1, partner + 1); break;
      case Code::begin_else: resume(partner + 1, lanes_); break;
      case Code::begin_for: count(at, true); break;
      case Code::begin_loop: return true;
      case Code::leave: split(test(), image_.partner[partner] + 1, at + 1); break;
      case Code::exit:
        warp_->alive &= ~test();
        resume(at + 1, lanes_ & warp_->alive);
        complete_collectives();
        break;
      default:
        if (kernel_.code[partner].code == Code::begin_for) {
          count(partner, false);
        } else {
          resume(kernel_.code[partner].code == Code::begin_loop ? partner + 1 : at + 1, lanes_);
        }
    }
    return false;
  }

  const Image& image_;
  const Kernel& kernel_;
  std::span<const Bits> values_;
  std::int64_t blocks_;
  std::size_t resident_blocks_;
  std::uint64_t random_state_;
  MemoryUnit memory_;
  Block* block_ = nullptr;
  Warp* warp_ = nullptr;
  Mask lanes_ = 0;
  Bits clock_ = 0;
  int idle_pauses_ = 0;
};

WEFT_API void run(const Image& image, std::span<const Bits> values, std::int64_t blocks, const Setup& setup) {
  Machine(image, values, blocks, setup).run();
}

}  // namespace weft::inline WEFT_ABI::detail::machine
