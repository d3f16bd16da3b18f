// What an instruction can see and change while it executes.
#pragma once

#include <cstring>
#include <type_traits>

#include "machine_code/execute.hpp"
#include "machine_code/warp.hpp"

namespace machine_code {

/// The high halves of the generic addresses that stand for shared and for local memory. No pointer of the host has
/// them.
inline constexpr std::uint32_t shared_window = 0xfffe, local_window = 0xfffd;

/// The state of the launch and of the block that is running.
struct Block {
  /// What the threads gave to a BAR.RED.
  struct Tally {
    std::uint32_t counted = 0;
    bool gives_any = false;  // rather than the count
  };
  /// An mbarrier. Bulk copies finish at once here, so only arrivals hold its phase open.
  struct TransactionBarrier {
    std::uint32_t expected, arrivals = 0;
  };

  const Kernel& kernel;
  const Launch& launch;
  std::map<unsigned, Bytes> constant_banks;
  Bytes shared;
  std::array<unsigned, 3> index = {};
  Tally open_tally = {}, closed_tally = {};
  std::map<std::uint64_t, TransactionBarrier> transaction_barriers = {};  // by address
  std::span<std::byte> last_allocation = {};
  Counts counts = {};
  /// Yields since memory was last written. It tells a deadlock from a long wait.
  std::uint64_t idle_yields = 0;
};

template <class T>
concept RegisterValue = std::is_arithmetic_v<T> &&(sizeof(T) == 4 || sizeof(T) == 8);

class Step {
 public:
  const Instruction& instruction;
  Warp& warp;
  Block& block;
  /// The running lanes whose guard holds. Only their results are written.
  LaneMask lanes;
  /// Set by an instruction after which the block's other warps should have a turn.
  bool ends_turn = false;

  [[nodiscard]] bool has(Modifier modifier) const { return instruction.has(modifier); }
  [[nodiscard]] const Operand& operand(std::size_t k) const { return instruction.operands.at(k); }

  /// A register, or the one `offset` after it in a pair or a quadruple. All that follow RZ are zero too.
  [[nodiscard]] const PerLane<std::uint32_t>& read_register(unsigned reg, unsigned offset = 0) const {
    return warp.registers.at(reg == zero_register ? reg : reg + offset);
  }

  [[nodiscard]] PerLane<std::uint64_t> read_pair(unsigned reg) const {
    const auto &low = read_register(reg), &high = read_register(reg, 1);
    return tabulate([&](unsigned lane) { return std::uint64_t{high[lane]} << 32 | low[lane]; });
  }

  /// The operand before any negation or inversion.
  template <std::unsigned_integral Bits>
  [[nodiscard]] PerLane<Bits> read_raw(std::size_t k) const {
    const Operand& source = operand(k);
    if (source.kind == Operand::Kind::reg) {
      if constexpr (sizeof(Bits) == 8) return read_pair(source.reg);
      if constexpr (sizeof(Bits) == 4) return read_register(source.reg);
    }
    auto value = static_cast<Bits>(source.value);
    if (source.kind == Operand::Kind::floating) {
      value <<= 8 * sizeof(Bits) - 32;  // a double's immediate is its high half
    } else if (source.kind == Operand::Kind::constant && source.reg == zero_register) {
      std::memcpy(&value, constant(source.bank, static_cast<std::uint64_t>(source.value), sizeof value), sizeof value);
    } else if (source.kind != Operand::Kind::immediate) {
      throw Fault("an operand is of a kind that the instruction is not known to take");
    }
    return tabulate([&](unsigned) { return value; });
  }

  template <RegisterValue T>
  [[nodiscard]] PerLane<T> read(std::size_t k) const {
    using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
    const Operand& source = operand(k);
    if (!source.name.empty()) throw Fault("the instruction is not known to take the selector " + source.name);
    PerLane<Bits> bits = read_raw<Bits>(k);
    if (source.negated || source.inverted || source.absolute) {
      constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
      for (Bits& value : bits) {
        if constexpr (std::floating_point<T>) {
          value = (value & ~(source.absolute ? sign : 0)) ^ (source.negated ? sign : 0);
        } else {
          value = ~value + Bits{source.negated};
        }
      }
    }
    return std::bit_cast<PerLane<T>>(bits);
  }

  /// A uniform register takes the value of the first lane that runs.
  void write_register(unsigned reg, unsigned offset, const PerLane<std::uint32_t>& values) {
    if (reg == zero_register) return;
    PerLane<std::uint32_t>& target = warp.registers.at(reg + offset);
    if (reg >= first_uniform_register) {
      target.fill(values[first_lane(lanes)]);
    } else if (lanes == all_lanes) {
      target = values;
    } else {
      target = tabulate([&](unsigned lane) { return contains(lanes, lane) ? values[lane] : target[lane]; });
    }
  }

  /// Writes the first operand.
  template <RegisterValue T>
  void write(const PerLane<T>& values) {
    if constexpr (sizeof(T) == 4) {
      write_register(operand(0).reg, 0, std::bit_cast<PerLane<std::uint32_t>>(values));
    } else {
      for (const unsigned half : {0U, 1U}) {
        write_register(operand(0).reg, half, tabulate([&](unsigned lane) {
                         return static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(values[lane]) >> 32 * half);
                       }));
      }
    }
  }

  /// Writes `f` of the operands after the first, which are read as `Sources`.
  template <RegisterValue... Sources, std::invocable<Sources...> F>
  void compute(F f) {
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      const std::tuple sources{read<Sources>(K + 1)...};
      write(tabulate([&](unsigned lane) { return f(std::get<K>(sources)[lane]...); }));
    }
    (std::index_sequence_for<Sources...>{});
  }

  [[nodiscard]] LaneMask holds(Predicate predicate) const {
    return warp.predicates[predicate.number] ^ (predicate.negated ? all_lanes : 0);
  }
  [[nodiscard]] LaneMask predicate(std::size_t k) const { return holds(instruction.predicates.at(k)); }
  /// The `k`th of the predicates that an arithmetic instruction reads.
  [[nodiscard]] LaneMask condition(std::size_t k) const { return predicate(instruction.leading_predicates + k); }

  void write_predicate(Predicate target, LaneMask values) {
    if (target.number == true_predicate) return;
    LaneMask& held = warp.predicates[target.number];
    if (target.number >= first_uniform_predicate) {
      held = contains(values, first_lane(lanes)) ? all_lanes : 0;
    } else {
      held = (held & ~lanes) | (values & lanes);
    }
  }
  void write_predicate(std::size_t k, LaneMask values) { write_predicate(instruction.predicates.at(k), values); }

  /// Joins the outcome of a comparison with the instruction's first condition, as its suffix says.
  [[nodiscard]] LaneMask joined(LaneMask outcome) const {
    return has("OR") ? outcome | condition(0) : has("XOR") ? outcome ^ condition(0) : outcome & condition(0);
  }
  /// Writes the two results of a SETP: the outcome, and its opposite.
  void write_comparison(LaneMask outcome) {
    const LaneMask opposite = joined(~outcome);
    write_predicate(0, joined(outcome));
    write_predicate(1, opposite);
  }

  /// The lanes in which `a` and `b` compare as the instruction's suffix asks.
  template <RegisterValue T>
  [[nodiscard]] LaneMask compare(const PerLane<T>& a, const PerLane<T>& b) const {
    const LaneMask less = lanes_where([&](unsigned lane) { return a[lane] < b[lane]; });
    const LaneMask equal = lanes_where([&](unsigned lane) { return a[lane] == b[lane]; });
    const LaneMask greater = lanes_where([&](unsigned lane) { return a[lane] > b[lane]; });
    const Comparison wanted = instruction.comparison;
    return (wanted.less ? less : 0) | (wanted.equal ? equal : 0) | (wanted.greater ? greater : 0) |
           (wanted.unordered ? ~(less | equal | greater) : 0);
  }

  [[nodiscard]] const std::byte* constant(unsigned bank, std::uint64_t offset, std::size_t bytes) const {
    const auto found = block.constant_banks.find(bank);
    if (found == block.constant_banks.end() || offset + bytes > found->second.size())
      throw Fault("a constant is outside its bank");
    return &found->second[offset];
  }

  /// The running lanes wait for another thread.
  void yield() {
    constexpr std::uint64_t deadlock = 1 << 22;
    if (++block.idle_yields == deadlock) throw Fault("a deadlock: threads keep waiting, and no memory changes");
    if (warp.yield()) ++block.counts.broken_convergences;
    ends_turn = true;
  }
};

/// For a matrix of 8 x 8 elements of 16 bits, each of whose rows is in the words of four lanes.
PerLane<std::uint32_t> transposed_matrix(const PerLane<std::uint32_t>& words);

}  // namespace machine_code
