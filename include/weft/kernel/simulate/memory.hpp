// The memory that a launch sees. Each access is checked for its bounds and alignment; and with a Traffic to count in,
// also for reads of what was never written, and for races.
#pragma once

#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string>

#include "weft/core/arithmetic.hpp"
#include "weft/core/fault.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/kernel/simulate/races.hpp"
#include "weft/kernel/simulate/traffic.hpp"

namespace weft::inline WEFT_ABI::detail::machine {

struct Region {
  SmallVector<std::byte> bytes;
  SmallVector<std::uint8_t> written;  // by byte
  Histories history;                  // during a launch that may write here

  void reset(std::size_t size) {
    bytes.resize(size);
    written.assign(size, 0);
  }
};

/// Where a pointer points. With no region, it is the host's own pointer, and nothing is checked.
struct View {
  Region* region = nullptr;
  std::size_t offset = 0;
  std::uint64_t address = 0;
};

struct Setup {
  FunctionRef<View(std::uint64_t address)> find;
  Traffic* traffic;
  std::uint32_t seed;
  std::size_t resident_blocks = 3;  // If it is 1, they also start in order.
};

struct BlockMemory {
  SmallVector<Region> arrays;  // shared and local, by memory
  BlockOrder order;
};

inline std::string describe_thread(const Kernel& kernel, std::int64_t block, int thread) {
  const auto [x, y, z] = kernel.block_shape;
  return format_text("thread {} of block {}",
                     y * z <= 1 ? std::to_string(thread)
                     : z == 1   ? format_text("({}, {})", thread % x, thread / x)
                                : format_text("({}, {}, {})", thread % x, thread / x % y, thread / x / y),
                     block);
}

[[noreturn]] inline void report(const Kernel& kernel, const std::string& what) {
  throw_error<KernelError>("in kernel \"{}\": {}", kernel.title.value_or(kernel.name), what);
}

class MemoryUnit {
 public:
  MemoryUnit(const Kernel& kernel, std::span<const Bits> values, const Setup& setup)
      : kernel_(kernel), globals_(kernel.memories.size()) {
    if (setup.traffic != nullptr) meter_.emplace(*setup.traffic);
    for (std::size_t k = 0; k != globals_.size(); ++k) {
      const Memory& array = kernel.memories[k];
      if (array.space != Space::global) continue;
      const auto parameter = static_cast<std::size_t>(array.size);
      globals_[k] = setup.find(values[parameter]);
      if (kernel.parameters[parameter].role == Role::faults) faults_ = globals_[k];
      if (Region* region = globals_[k].region; region != nullptr && !kernel.parameters[parameter].read_only)
        region->history.reset(region->bytes.size() / static_cast<std::size_t>(size_of(array.type)));
    }
  }
  MemoryUnit(const MemoryUnit&) = delete;
  MemoryUnit& operator=(const MemoryUnit&) = delete;
  ~MemoryUnit() {
    for (const View& view : globals_) {
      if (view.region != nullptr) view.region->history = {};
    }
  }

  /// Whether order beyond barriers is followed. weft's own kernels must be clean without it.
  [[nodiscard]] bool follows_fences() const { return finds_races() && kernel_.title; }
  [[nodiscard]] bool finds_races() const { return static_cast<bool>(meter_); }

  void start(BlockMemory& block, std::int64_t number) const {
    block.order = BlockOrder(static_cast<std::int32_t>(number));
    block.arrays.resize(kernel_.memories.size());
    for (std::size_t k = 0; k != block.arrays.size(); ++k) {
      const Memory& array = kernel_.memories[k];
      if (array.space == Space::global) continue;
      block.arrays[k].reset(static_cast<std::size_t>(array.size * size_of(array.type) *
                                                     (array.space == Space::local ? kernel_.threads : 1)));
      if (meter_ && array.space == Space::shared) block.arrays[k].history.reset(static_cast<std::size_t>(array.size));
    }
  }

  /// One lane's execution of an instruction that touches memory. Returns whether it changed anything there.
  template <std::invocable<std::size_t> Operand, std::invocable<std::size_t, Bits> Give>
  bool execute(BlockMemory& block, int thread, Id at, Operand operand, Give give) {
    const Instruction& instruction = kernel_.code[at];
    bool changed = false;
    const auto read = [&](Bits position, bool atomic, Bits vector = 1) {
      return load_scalar(instruction.type, element(block, thread, at, position, false, atomic, vector), 0);
    };
    const auto write = [&](Bits position, Bits bits, bool atomic, Bits vector = 1) {
      std::byte* address = element(block, thread, at, position, true, atomic, vector);
      changed = changed || load_scalar(instruction.type, address, 0) != bits;
      store_scalar(instruction.type, address, 0, bits);
    };
    const bool relaxed = instruction.bits == static_cast<Bits>(Order::relaxed);
    switch (instruction.code) {
      case Code::load:
        give(0, instruction.operands.size() == 1 || operand(1) != 0 ? read(operand(0), relaxed) : 0);
        break;
      case Code::store: write(operand(0), operand(1), relaxed); break;
      case Code::load_vector:
        for (Bits k = 0; k != instruction.bits; ++k)
          give(k, read(operand(0) + k, false, k == 0 ? instruction.bits : 1));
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
      case Code::atomic: {
        const Bits old = read(operand(0), true);
        write(operand(0), updated(instruction, old, operand(1), operand(instruction.operands.size() - 1)), true);
        give(0, old);
        break;
      }
      case Code::bind: globals_[instruction.attribute] = {nullptr, 0, operand(0)}; break;
      case Code::address:
      case Code::load_matrices:
      case Code::start_copy: {
        // A copy is made at once, since any other thread's access there before a barrier is a race.
        const Bits count = instruction.code == Code::address ? std::max<Bits>(instruction.bits, 1)
                                                             : to_bits(16 / size_of(instruction.type));
        const bool writes = instruction.code == Code::start_copy;
        std::byte* const first = element(block, thread, at, operand(0), writes, false, count);
        for (Bits k = 1; k != count; ++k) element(block, thread, at, operand(0) + k, writes, false, 1);
        if (writes) std::memcpy(first, std::bit_cast<std::byte*>(operand(1)), 16);
        if (!writes) give(0, std::bit_cast<Bits>(first));
        break;
      }
      case Code::stream:
        for (Bits k = 0; k != operand(2); ++k)
          write(operand(0) + k,
                load_scalar(instruction.type, std::bit_cast<std::byte*>(operand(1)), from_bits<std::int64_t>(k)),
                false);
        break;
      case Code::multiply_panels:
        for (Bits cell = 0, columns = operand(1) * operand(2); cell != operand(0) * columns; ++cell) {
          const Bits place = operand(7) + cell / columns * operand(8) + cell % columns;
          Bits sum = 0;
          for (Bits word = 0; word != operand(9); ++word) {
            sum = add_products(instruction, sum,
                               read(operand(5) + cell / columns * operand(3) + word * operand(4), false),
                               read(operand(6) + word * columns + cell % columns, false));
          }
          write(place,
                operand(10) != 0 ? apply_primitive(Primitive::add, instruction.type, read(place, false), sum) : sum,
                false);
        }
        break;
      default: break;
    }
    return changed;
  }

  /// After the last lane of a warp.
  void finish_instruction(const Instruction& instruction) {
    if (meter_) meter_->finish_instruction(kernel_.memories[instruction.attribute].space, has_effect(instruction.code));
  }

 private:
  static Bits add_products(const Instruction& instruction, Bits sum, Bits left, Bits right) {
    const ScalarType type = instruction.type;
    const auto packing = static_cast<Packing>(instruction.bits);
    const ScalarType part = packing == Packing::none    ? type
                            : packing == Packing::pairs ? ScalarType::i16
                                                        : ScalarType::i8;
    for (int k = 0; k != terms_per_word(packing); ++k) {
      const Bits a = normalize(part == ScalarType::i8 ? ScalarType::u8 : part, left >> k * width_of(part));
      const Bits product = apply_primitive(Primitive::multiply, type, a - (packing == Packing::biased_quads ? 128 : 0),
                                           normalize(part, right >> k * width_of(part)));
      sum = apply_primitive(Primitive::add, type, sum, product);
    }
    return sum;
  }

  static Bits updated(const Instruction& instruction, Bits old, Bits value, Bits last) {
    switch (static_cast<Atomic>(instruction.bits)) {
      case Atomic::exchange: return value;
      case Atomic::compare_exchange: return old == value ? last : old;
      case Atomic::increment: return old >= value ? 0 : old + 1;
      case Atomic::decrement: return old == 0 || old > value ? value : old - 1;
      default: return apply_primitive(atomic_primitives[instruction.bits], instruction.type, old, value);
    }
  }

  /// The checked address of one element. `vector` elements from it must be aligned as a whole.
  std::byte* element(BlockMemory& block, int thread, Id at, Bits position, bool writes, bool atomic, Bits vector) {
    const Instruction& instruction = kernel_.code[at];
    const Memory& array = kernel_.memories[instruction.attribute];
    const auto size = static_cast<std::size_t>(size_of(instruction.type));
    const bool global = array.space == Space::global || array.space == Space::bound;
    const auto own = array.space == Space::local ? static_cast<std::size_t>(thread * array.size) * size : 0;
    const View view = global ? globals_[instruction.attribute] : View{&block.arrays[instruction.attribute], own, 0};
    const std::uint64_t address = view.address + position * size;
    if (view.region == nullptr) return std::bit_cast<std::byte*>(address);

    Region& region = *view.region;
    const std::size_t offset = view.offset + position * size;
    const Access now = block.order.now(thread, at);
    const auto fail = [&](const char* kind, const std::string& detail) {
      report(kernel_, format_text("{}: {} {} element {} of {}{}{}", kind, describe_thread(kernel_, now.block, thread),
                                  writes ? "writes" : "reads", static_cast<std::int64_t>(position),
                                  array.label.empty() ? format_text("memory {}", instruction.attribute) : array.label,
                                  site_suffix(instruction.site), detail));
    };
    const std::size_t count =
        global ? (region.bytes.size() - view.offset) / size : static_cast<std::size_t>(array.size);
    if (position >= count) fail("a stray access", format_text(", which has {} elements", count));
    if (address % (size * vector) != 0)
      fail("a misaligned access", format_text(", as the first of a vector of {}", vector));
    if (!meter_) return region.bytes.data() + offset;

    if (region.history.size() != 0) {
      const auto [earlier, wrote] = region.history.record(offset / (region.bytes.size() / region.history.size()), now,
                                                          writes, atomic, block.order);
      if (earlier != nullptr && !has_given_up())
        fail("a data race",
             format_text(", which {} {}{} with nothing to order the two",
                         describe_thread(kernel_, earlier->block, earlier->thread), wrote ? "wrote" : "read",
                         site_suffix(kernel_.code[earlier->instruction].site)));
    }
    if (!writes && region.written[offset] == 0) fail("an uninitialised read", ", which nothing has written yet");
    if (writes) std::fill_n(region.written.data() + offset, size, 1);
    if (atomic && follows_fences()) pass_messages(block.order, thread, region.bytes.data() + offset, writes);
    if (!writes || instruction.code != Code::atomic) meter_->touch(array.space, address, size);
    return region.bytes.data() + offset;
  }

  /// After a fault, the scalar loops of a generated kernel stop early, and so its threads may disagree on which element
  /// is whose. Its results are discarded, and it is the fault that must be reported.
  [[nodiscard]] bool has_given_up() const {
    return !kernel_.title && faults_.region != nullptr &&
           load_scalar(ScalarType::i64, faults_.region->bytes.data() + faults_.offset, 0) != 0;
  }

  void pass_messages(BlockOrder& order, int thread, const std::byte* place, bool writes) {
    if (writes && order.has_fenced()) order.send(thread, mailboxes_[place]);
    if (const BlockOrder::Mailbox* const box = writes ? nullptr : mailboxes_.find(place)) order.receive(thread, *box);
  }

  const Kernel& kernel_;
  SmallVector<View> globals_;  // by memory
  View faults_{};
  std::optional<TrafficMeter> meter_;
  KeyMap<BlockOrder::Mailbox> mailboxes_;
};

}  // namespace weft::inline WEFT_ABI::detail::machine
