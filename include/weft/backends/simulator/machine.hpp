// Runs kernel IR as a GPU may: a few blocks at a time, their warps in a seeded random order. The lanes of a warp that
// are at one instruction run it together, and each group of lanes has its own place in the code.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "weft/backends/simulator/memory.hpp"
#include "weft/core/arithmetic.hpp"
#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail::simulator {

/// A kernel with its jumps and registers worked out.
struct Image {
  explicit Image(Kernel source) : kernel(std::move(source)), partner(kernel.code.size()) {
    Ids open;
    for (Id id = 0; id != kernel.code.size(); ++id) {
      const Code code = kernel.code[id].code;
      first_register.push_back(registers);
      registers += code == Code::load_vector ? kernel.code[id].bits : 1;
      if (code == Code::leave)
        partner[id] = *std::find_if(open.rbegin(), open.rend(),
                                    [&](Id block) { return kernel.code[block].code == Code::begin_loop; });
      if (code == Code::begin_else || code == Code::end) {
        partner[id] = open.back();
        partner[open.back()] = id;
        open.pop_back();
      }
      if (opens_block(code) || code == Code::begin_else) open.push_back(id);
    }
  }

  Kernel kernel;
  Ids partner;  // of a block's start, its else or end; of an end, the start; of a leave, its loop
  std::vector<std::size_t> first_register;
  std::size_t registers = 0;
};

class Machine {
 public:
  static constexpr std::size_t resident_blocks = 3;

  Machine(const Image& image, GlobalMemory& memory, std::span<const Bits> values, std::int64_t blocks,
          std::mt19937& random)
      : image_(image),
        kernel_(image.kernel),
        values_(values),
        blocks_(blocks),
        random_(random),
        globals_(kernel_.memories.size()) {
    for (std::size_t k = 0; k != globals_.size(); ++k) {
      const Memory& array = kernel_.memories[k];
      if (array.space != Space::global) continue;
      const auto parameter = static_cast<std::size_t>(array.size);
      globals_[k] = memory.find(values[parameter], 0);
      if (!kernel_.parameters[parameter].read_only)
        globals_[k].first->history.assign(
            globals_[k].first->bytes.size() / static_cast<std::size_t>(size_of(array.type)), {});
    }
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() {
    for (const auto& [region, offset] : globals_) {
      if (region != nullptr) region->history = {};
    }
  }

  void run() {
    std::vector<Block> resident(std::min(resident_blocks, static_cast<std::size_t>(blocks_)));
    // Nothing says that blocks start in order, so half the time they start from the end.
    const bool backwards = random_() % 2 == 0;
    std::int64_t started = 0;
    const auto start_next = [&](Block& block) { start(block, backwards ? blocks_ - ++started : started++); };
    for (Block& block : resident) start_next(block);
    while (!resident.empty()) {
      block_ = &resident[random_() % resident.size()];
      if (advance()) continue;
      if (started != blocks_) {
        start_next(*block_);
      } else {
        resident.erase(resident.begin() + (block_ - resident.data()));
      }
    }
  }

 private:
  using Mask = std::uint32_t;
  using Lanes = std::array<Bits, warp_size>;
  static constexpr int max_idle_pauses = 1'000'000;

  struct Group {
    Id at;
    Mask lanes;
    bool waiting = false;  // at a barrier, or for the other lanes of a shuffle
  };

  struct Warp {
    std::unique_ptr<Lanes[]> registers;  // left uninitialised
    std::vector<Group> groups;
    int first_thread = 0;
  };

  struct Block {
    std::int64_t number = 0;
    std::uint32_t phase = 0;
    std::vector<Warp> warps;
    std::vector<Region> shared;  // by memory
  };

  void start(Block& block, std::int64_t number) {
    block.number = number;
    block.warps.resize(static_cast<std::size_t>(ceil_div(kernel_.threads, warp_size)));
    int thread = 0;
    for (Warp& warp : block.warps) {
      if (!warp.registers) warp.registers = std::make_unique_for_overwrite<Lanes[]>(image_.registers);
      warp.first_thread = std::exchange(thread, thread + warp_size);
      warp.groups = {{0, ~Mask{0} >> std::max(0, thread - kernel_.threads)}};
    }
    block.shared.resize(kernel_.memories.size());
    for (std::size_t k = 0; k != block.shared.size(); ++k) {
      const Memory& array = kernel_.memories[k];
      if (array.space == Space::global) continue;
      block.shared[k].reset(static_cast<std::size_t>(array.size * size_of(array.type)));
      block.shared[k].history.assign(static_cast<std::size_t>(array.size), {});
    }
  }

  [[noreturn]] void report(const std::string& what) const {
    throw InternalError(fmt::format("the simulator found, in block {} of {}: {}", block_->number, kernel_.name, what));
  }

  /// Runs one warp for a while, or passes a barrier. Returns false once the block has ended.
  bool advance() {
    const std::size_t first = random_();
    for (std::size_t k = 0; k != block_->warps.size(); ++k) {
      warp_ = &block_->warps[(first + k) % block_->warps.size()];
      if (!step_warp(random_() % 16 == 0)) continue;
      for (auto steps = random_() % 32; steps-- != 0 && step_warp(false);) {
      }
      return true;
    }
    int arrived = 0;
    Id barrier = no_id;
    for (Warp& warp : block_->warps) {
      for (Group& group : warp.groups) {
        if (kernel_.code[group.at].code != Code::barrier)
          report("lanes wait at a shuffle or a vote that the rest of their mask never reaches");
        if (arrived != 0 && group.at != barrier) report("threads wait at different barriers");
        barrier = group.at;
        arrived += std::popcount(group.lanes);
        group = {group.at + 1, group.lanes};
      }
    }
    if (arrived != 0 && arrived != kernel_.threads)
      report(fmt::format("only {} of {} threads reach a barrier", arrived, kernel_.threads));
    ++block_->phase;
    return arrived != 0;
  }

  /// Runs one group up to its next jump. The earliest goes first, so that lanes meet again; but `any` may go.
  bool step_warp(bool any) {
    std::vector<Group>& groups = warp_->groups;
    auto chosen = std::find_if(groups.begin(), groups.end(), [](const Group& group) { return !group.waiting; });
    if (chosen == groups.end()) return false;
    if (const auto other = groups.begin() + static_cast<std::ptrdiff_t>(any ? random_() % groups.size() : 0);
        !other->waiting)
      chosen = other;
    const Group group = *chosen;
    groups.erase(chosen);
    lanes_ = group.lanes;
    for (Id at = group.at; at != kernel_.code.size() && execute(at, kernel_.code[at]);) ++at;
    return true;
  }

  void resume(Id at, Mask lanes, bool waiting = false) {
    if (lanes == 0) return;
    std::vector<Group>& groups = warp_->groups;
    const auto place = std::find_if(groups.begin(), groups.end(), [&](const Group& group) { return group.at >= at; });
    // Lanes that join waiting ones wake them, to see whether all are there now.
    if (place == groups.end() || place->at != at) {
      groups.insert(place, {at, lanes, waiting});
    } else {
      *place = {at, place->lanes | lanes, false};
    }
  }

  template <class F>
  void each(F f) const {
    for (Mask rest = lanes_; rest != 0; rest &= rest - 1) f(static_cast<std::size_t>(std::countr_zero(rest)));
  }

  template <class F>
  [[nodiscard]] Mask where(F test) const {
    Mask mask = 0;
    each([&](std::size_t lane) { mask |= static_cast<Mask>(test(lane) ? 1 : 0) << lane; });
    return mask;
  }

  [[nodiscard]] Lanes& value(Id id, std::size_t element = 0) const {
    return warp_->registers[image_.first_register[id] + element];
  }

  /// Returns whether the group goes on to the next instruction.
  bool execute(Id at, const Instruction& instruction) {
    if (instruction.code >= Code::begin_if) return jump(at, instruction);
    if (touches_memory(instruction.code)) {
      each([&](std::size_t lane) { access_memory(at, instruction, lane); });
      return true;
    }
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
      case Code::shuffle:
      case Code::ballot:
        if (!gather_lanes(at, a)) return false;
        if (instruction.code == Code::shuffle) {
          assign(
              [&](std::size_t lane) { return b[source_lane(static_cast<Shuffle>(instruction.bits), lane, c[lane])]; });
        } else {
          assign([votes = where([&](std::size_t lane) { return b[lane] != 0; })](std::size_t) { return votes; });
        }
        break;
      case Code::barrier: resume(at, lanes_, true); return false;
      case Code::pause:
        if (++idle_pauses_ > max_idle_pauses) report("a deadlock: threads keep waiting, and nothing changes");
        break;
      default: break;
    }
    return true;
  }

  bool gather_lanes(Id at, const Lanes& masks) {
    const auto mask = static_cast<Mask>(masks[static_cast<std::size_t>(std::countr_zero(lanes_))]);
    if ((lanes_ & ~mask) != 0) report("a lane at a shuffle or a vote is not in its mask");
    if (lanes_ != mask) resume(at, lanes_, true);
    return lanes_ == mask;
  }

  static std::size_t source_lane(Shuffle kind, std::size_t lane, Bits operand) {
    const std::size_t source = kind == Shuffle::from ? operand % warp_size
                               : kind == Shuffle::up ? lane - operand
                                                     : lane + operand;
    return source < warp_size ? source : lane;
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
      default:
        if (kernel_.code[partner].code == Code::begin_for) {
          count(partner, false);
        } else {
          resume(kernel_.code[partner].code == Code::begin_loop ? partner + 1 : at + 1, lanes_);
        }
    }
    return false;
  }

  [[nodiscard]] int thread(std::size_t lane) const { return warp_->first_thread + static_cast<int>(lane); }

  /// The checked address of one element. `vector` elements from it must be aligned as a whole.
  std::byte* element(const Instruction& instruction, std::size_t lane, Bits position, bool reads, bool writes,
                     bool atomic, Bits vector = 1) {
    const auto [region, base] = kernel_.memories[instruction.attribute].space == Space::global
                                    ? globals_[instruction.attribute]
                                    : std::pair<Region*, std::size_t>(&block_->shared[instruction.attribute], 0);
    const auto size = static_cast<std::size_t>(size_of(instruction.type));
    const std::size_t offset = base + position * size;
    const auto fail = [&](const std::string& what) {
      report(fmt::format("thread {} {} element {} of memory {}, {}", thread(lane), writes ? "writes" : "reads",
                         static_cast<std::int64_t>(position), instruction.attribute, what));
    };
    if (position >= (region->bytes.size() - base) / size) fail("which is outside it");
    if (offset % (size * vector) != 0) fail("which is misaligned");
    if (reads && region->written[offset] == 0) fail("which was never written");
    if (writes) std::fill_n(region->written.data() + offset, size, 1);
    if (!region->history.empty()) {
      const Access now{static_cast<std::int32_t>(block_->number), thread(lane), block_->phase, atomic};
      History& history = region->history[offset / (region->bytes.size() / region->history.size())];
      if (history.writes.races_with(now)) fail("in a race with a write by " + history.writes.describe());
      if (writes && history.reads.races_with(now)) fail("in a race with a read by " + history.reads.describe());
      (writes ? history.writes : history.reads).add(now);
    }
    return region->bytes.data() + offset;
  }

  void access_memory(Id at, const Instruction& instruction, std::size_t lane) {
    const ScalarType type = instruction.type;
    const auto operand = [&](std::size_t k) { return value(instruction.operands[k])[lane]; };
    const auto read = [&](Bits position, bool atomic, Bits vector = 1) {
      return load_scalar(type, element(instruction, lane, position, true, false, atomic, vector), 0);
    };
    const auto write = [&](Bits position, Bits bits, bool atomic, Bits vector = 1) {
      std::byte* address = element(instruction, lane, position, false, true, atomic, vector);
      if (load_scalar(type, address, 0) != bits) idle_pauses_ = 0;
      store_scalar(type, address, 0, bits);
    };
    const bool relaxed = instruction.bits == static_cast<Bits>(Order::relaxed);
    switch (instruction.code) {
      case Code::load:
        value(at)[lane] = instruction.operands.size() == 1 || operand(1) != 0 ? read(operand(0), relaxed) : 0;
        break;
      case Code::store: write(operand(0), operand(1), relaxed); break;
      case Code::load_vector:
        for (Bits k = 0; k != instruction.bits; ++k)
          value(at, k)[lane] = read(operand(0) + k, false, k == 0 ? instruction.bits : 1);
        break;
      case Code::store_vector:
        for (Bits k = 0; k != instruction.bits; ++k)
          write(operand(0) + k, operand(k + 1), false, k == 0 ? instruction.bits : 1);
        break;
      case Code::fault:
        if (read(0, true) != 0) break;
        write(0, instruction.bits, true);
        for (std::size_t k = 0; k != instruction.operands.size(); ++k) write(k + 1, operand(k), false);
        break;
      default: {
        constexpr std::array operations{Primitive::add,      Primitive::min,     Primitive::max,
                                        Primitive::and_bits, Primitive::or_bits, Primitive::xor_bits};
        const auto kind = static_cast<Atomic>(instruction.bits);
        const Bits old = value(at)[lane] = read(operand(0), true);
        write(operand(0),
              kind == Atomic::exchange           ? operand(1)
              : kind == Atomic::compare_exchange ? (old == operand(1) ? operand(2) : old)
                                                 : apply_primitive(operations[instruction.bits], type, old, operand(1)),
              true);
      }
    }
  }

  const Image& image_;
  const Kernel& kernel_;
  std::span<const Bits> values_;
  std::int64_t blocks_;
  std::mt19937& random_;
  std::vector<std::pair<Region*, std::size_t>> globals_;  // by memory
  Block* block_ = nullptr;
  Warp* warp_ = nullptr;
  Mask lanes_ = 0;
  int idle_pauses_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail::simulator
