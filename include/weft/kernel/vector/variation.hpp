// Divergence analysis: how each value in a loop differs between iterations that run side by side, as lanes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Variation {
  enum class Kind : std::uint8_t {
    uniform,
    linear,   // It is an i64 that grows by `stride` from lane to lane.
    strided,  // The same, by a uniform value that is known only when the kernel runs.
    varying,
  };

  Kind kind = Kind::uniform;
  std::int64_t stride = 0;

  static Variation by(Bits stride) {
    return {stride == 0 ? Kind::uniform : Kind::linear, from_bits<std::int64_t>(stride)};
  }

  [[nodiscard]] bool is_uniform() const { return kind == Kind::uniform; }
  [[nodiscard]] bool is_varying() const { return kind == Kind::varying; }
  [[nodiscard]] bool has_fixed_stride() const { return kind <= Kind::linear; }
  bool operator==(const Variation&) const = default;
};

/// A value counts as uniform or linear if it is so among the lanes that are active wherever it is used. So the counter
/// of a loop that lanes leave at different times is uniform, unless it is read afterwards.
class VariationAnalysis {
 public:
  VariationAnalysis(const Kernel& kernel, Id loop) : kernel_(kernel), loop_(loop) {
    find_blocks();
    facts_[0].variation = Variation::by(1);
    for (bool changed = obstacle_ == nullptr; changed;) {
      changed = false;
      for (Id id = loop + 1; id != end(); ++id) changed |= update(id);
    }
    for (Id id = loop + 1; id != end() && obstacle_ == nullptr; ++id) obstacle_ = obstacle_at(id);
  }

  /// Why the loop cannot be widened, or null. Nothing else is known if there is a reason.
  [[nodiscard]] const char* obstacle() const { return obstacle_; }
  [[nodiscard]] bool holds_counted_loop() const { return holds_counted_loop_; }

  [[nodiscard]] Id loop() const { return loop_; }
  /// The instruction that ends the loop.
  [[nodiscard]] Id end() const { return at(loop_).end; }
  [[nodiscard]] Variation of(Id id) const { return id < loop_ ? Variation{} : at(id).variation; }
  /// The instruction that opens the innermost block around `id`.
  [[nodiscard]] Id block_of(Id id) const { return at(id).block; }
  [[nodiscard]] Id test_of(Id side) const { return at(side).test; }
  /// Whether only some of the lanes that reach a block may enter it, or repeat it.
  [[nodiscard]] bool diverges(Id block) const { return at(block).diverges; }

  /// Whether a `set` must leave the inactive lanes as they are, since those read the variable later.
  [[nodiscard]] bool is_partial(Id set) const {
    const Id variable = kernel_.code[set].operands[0];
    if (variable < loop_ || is_shared(variable)) return false;
    bool diverged = false;
    for (Id block = block_of(set); block != block_of(variable); block = block_of(block)) {
      if (diverged && is_loop(kernel_.code[block].code)) return true;
      if (diverges(block) && at(variable).last_get > at(block).end) return true;
      diverged = diverged || diverges(block);
    }
    return false;
  }

 private:
  struct Facts {
    Id block = no_id;
    Id end = no_id;   // of a block
    Id last_get = 0;  // of a variable
    Id test = no_id;  // of either side of a branch
    Variation variation = {};
    bool diverges = false;
  };

  [[nodiscard]] const Facts& at(Id id) const { return facts_[id - loop_]; }
  Facts& at(Id id) { return facts_[id - loop_]; }

  [[nodiscard]] bool is_shared(Id variable) const {
    return static_cast<Sharing>(kernel_.code[variable].bits) == Sharing::among_lanes;
  }

  void find_blocks() {
    facts_.push_back({});
    for (Id id = loop_ + 1, block = loop_; block != no_id; ++id) {
      const Instruction& instruction = kernel_.code[id];
      facts_.push_back({block});
      if (instruction.code == Code::begin_for) holds_counted_loop_ = true;
      if (instruction.code == Code::get && instruction.operands[0] > loop_) at(instruction.operands[0]).last_get = id;
      if (instruction.code == Code::begin_if) at(id).test = instruction.operands[0];
      if (instruction.code == Code::begin_else) at(id).test = at(block).test;
      if (instruction.code == Code::end || instruction.code == Code::begin_else) {
        at(block).end = id;
        at(id).block = block = block_of(block);
      }
      if (opens_block(instruction.code) || instruction.code == Code::begin_else) block = id;
    }
    if (holds_counted_loop_) obstacle_ = "it holds another counted loop";
  }

  /// Returns whether anything more is now known to differ.
  bool update(Id id) {
    const Instruction& instruction = kernel_.code[id];
    const auto diverge = [&](Id block, Id test) {
      return !of(test).is_uniform() && !std::exchange(at(block).diverges, true);
    };
    const auto settle = [&](Id value, Variation found) {
      return !of(value).is_varying() && std::exchange(at(value).variation, found) != found;
    };
    constexpr Variation varying{Variation::Kind::varying};
    switch (instruction.code) {
      case Code::begin_if:
      case Code::begin_else: return diverge(id, at(id).test);
      case Code::leave: return diverge(block_of(id), instruction.operands[0]);
      case Code::variable: {
        const Variation initial = of(instruction.operands[0]);
        return settle(id, initial.has_fixed_stride() ? initial : varying);
      }
      case Code::set: {
        const Id variable = instruction.operands[0];
        return variable > loop_ && (of(variable) != of(instruction.operands[1]) || is_partial(id)) &&
               settle(variable, varying);
      }
      case Code::get: return settle(id, of(instruction.operands[0]));
      default:
        if (instruction.operands.all([&](Id operand) { return of(operand).is_uniform(); })) return false;
        return settle(id, instruction.type == ScalarType::i64 ? linear_variation(instruction) : varying);
    }
  }

  /// Integers wrap, and so do their strides.
  [[nodiscard]] Variation linear_variation(const Instruction& instruction) const {
    constexpr Variation varying{Variation::Kind::varying};
    constexpr Variation strided{Variation::Kind::strided};
    const Ids& operands = instruction.operands;
    if (operands.any([&](Id operand) { return of(operand).is_varying(); })) return varying;
    if (instruction.code == Code::select) return of(operands[1]) == of(operands[2]) ? of(operands[1]) : strided;
    if (instruction.code != Code::primitive) return varying;
    const Variation a = of(operands.front());
    const Variation b = of(operands.back());
    const auto fixed = [&](Bits stride) {
      return a.has_fixed_stride() && b.has_fixed_stride() ? Variation::by(stride) : strided;
    };
    switch (static_cast<Primitive>(instruction.attribute)) {
      case Primitive::add: return fixed(to_bits(a.stride) + to_bits(b.stride));
      case Primitive::subtract: return fixed(to_bits(a.stride) - to_bits(b.stride));
      case Primitive::negate: return fixed(0 - to_bits(a.stride));
      case Primitive::multiply: {
        if (!a.is_uniform() && !b.is_uniform()) return varying;
        const Instruction& factor = kernel_.code[a.is_uniform() ? operands.front() : operands.back()];
        return factor.code == Code::constant ? fixed(to_bits(a.stride + b.stride) * factor.bits) : strided;
      }
      default: return varying;
    }
  }

  [[nodiscard]] const char* obstacle_at(Id id) const {
    const Instruction& instruction = kernel_.code[id];
    switch (instruction.code) {
      case Code::set:
        return instruction.operands[0] > loop_ || is_shared(instruction.operands[0])
                   ? nullptr
                   : "a variable passes from each iteration to the next";
      case Code::leave:
        return kernel_.code[block_of(id)].code == Code::begin_loop ? nullptr : "it leaves a loop from within a branch";
      case Code::load:
        return static_cast<Order>(instruction.bits) == Order::plain || of(id).is_uniform() ? nullptr : "it has atomics";
      case Code::store:
        if (static_cast<Order>(instruction.bits) != Order::plain) return "it has atomics";
        return of(instruction.operands[0]).is_uniform() && kernel_.memories[instruction.attribute].space == Space::local
                   ? "its iterations share a temporary array"
                   : nullptr;
      case Code::variable:
      case Code::get:
      case Code::fault:
      case Code::begin_if:
      case Code::begin_else:
      case Code::begin_loop:
      case Code::end: return nullptr;
      default: return is_pure(instruction.code) ? nullptr : "it has an instruction with no vector form";
    }
  }

  const Kernel& kernel_;
  Id loop_;
  SmallVector<Facts> facts_;  // by instruction, from the loop's own
  const char* obstacle_ = nullptr;
  bool holds_counted_loop_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail
