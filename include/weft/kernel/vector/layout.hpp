// Chooses how many lanes a widened loop has, and how they lie in registers.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "weft/core/tunings.hpp"
#include "weft/kernel/vector/variation.hpp"

namespace weft::inline WEFT_ABI::detail {

struct LoopLayout {
  enum class Tail : std::uint8_t {
    none,     // The count is a constant, and a multiple of the lanes.
    scalar,   // The count is a constant that leaves a few iterations, or the stores have gaps, which no mask suits.
    copy,     // A second, masked copy of the body takes what is left.
    overlap,  // The body may be repeated, so a last whole vector ends with the loop. Only a shorter loop is masked.
    merged,   // The body is long, so its only copy is masked.
  };

  VectorShape shape = {};
  Tail tail = Tail::none;
  const char* obstacle = nullptr;  // why the loop stays scalar, if it does
};

class LayoutChooser {
 public:
  LayoutChooser(const Kernel& kernel, const VariationAnalysis& variation) : kernel_(kernel), variation_(variation) {
    for (Id id = variation.loop() + 1; id != variation.end() && variation.obstacle() == nullptr; ++id) survey(id);
  }

  [[nodiscard]] LoopLayout choose(int vector_bytes) const {
    if (variation_.obstacle() != nullptr) return {.obstacle = variation_.obstacle()};
    // Values of 8 bytes take two registers if there are any narrower ones.
    // A gather takes lanes of at least 4 bytes, and in a short loop as many of those as there are.
    const unsigned sizes =
        sizes_ | (has_gathers_ && (sizes_ != 8 || instructions_ <= Tunings::cpu_long_body) ? 4U : 0U);
    const int lane_bytes = sizes == 8 ? 8 : std::min(4, static_cast<int>(std::bit_floor(std::max(sizes, 1U))));
    const std::optional<std::int64_t> count = constant_count();
    // Only the widest form of a math function is ever called, so that its result does not depend on the loop.
    int bytes = vector_bytes;
    while (count && !calls_math_ && bytes > narrowest_vector && *count * lane_bytes < bytes) bytes /= 2;
    const int lanes = bytes / lane_bytes;
    if (count && *count < std::min(lanes, 4)) return {.obstacle = "it is shorter than a vector"};
    if (!repays(lanes, lane_bytes)) return {.obstacle = "most of it would go lane by lane"};

    // An inner loop waits for its own results, and so does a fold's table of totals, unless several registers take
    // turns.
    int registers = (has_loops_ && !has_strided_stores_) || count ? Tunings::cpu_value_registers : 1;
    const auto divides = [&] { return !count || *count % (registers * lanes) == 0; };
    while (registers > 1 && (registers * instructions_ > Tunings::cpu_unrolled_instructions ||
                             registers * variables_ > Tunings::cpu_live_registers || !divides()))
      registers /= 2;
    const VectorShape shape{static_cast<std::uint8_t>(bytes), static_cast<std::uint8_t>(lane_bytes),
                            static_cast<std::uint8_t>(registers)};
    if (count && divides()) return {shape, LoopLayout::Tail::none};
    if (has_strided_stores_ || (count && *count % lanes < 4 && registers == 1))
      return {shape, LoopLayout::Tail::scalar};
    const bool is_long = instructions_ > Tunings::cpu_long_body && registers == 1;
    return {shape, is_long                             ? LoopLayout::Tail::merged
                   : registers == 1 && is_repeatable() ? LoopLayout::Tail::overlap
                                                       : LoopLayout::Tail::copy};
  }

 private:
  static constexpr int narrowest_vector = 16;

  [[nodiscard]] std::optional<std::int64_t> constant_count() const {
    const Ids& bounds = kernel_.code[variation_.loop()].operands;
    const Instruction& begin = kernel_.code[bounds[0]];
    const Instruction& end = kernel_.code[bounds[1]];
    if (begin.code != Code::constant || end.code != Code::constant) return std::nullopt;
    return from_bits<std::int64_t>(end.bits - begin.bits);
  }

  /// Whether no iteration reads what it writes.
  [[nodiscard]] bool is_repeatable() const {
    const Instruction* const first = &kernel_.code[variation_.loop()];
    const Instruction* const last = &kernel_.code[variation_.end()];
    return std::none_of(first, last, [&](const Instruction& load) {
      if (load.code != Code::load) return false;
      const Memory& memory = kernel_.memories[load.attribute];
      if (memory.exclusive) return false;
      return std::any_of(first, last, [&](const Instruction& store) {
        return store.code == Code::store &&
               (store.attribute == load.attribute ||
                (memory.space != Space::local && kernel_.memories[store.attribute].space != Space::local));
      });
    });
  }

  void note(ScalarType type) { sizes_ |= type == ScalarType::boolean ? 0U : static_cast<unsigned>(size_of(type)); }

  void survey(Id id) {
    const Instruction& instruction = kernel_.code[id];
    has_loops_ = has_loops_ || instruction.code == Code::begin_loop;
    const bool is_access = instruction.code == Code::load || instruction.code == Code::store;
    const bool is_vector = instruction.code == Code::store || variation_.of(id).is_varying();
    const int cost = instruction.code == Code::primitive ? primitive_rows[instruction.attribute].cost : 1;
    price(id, is_vector);
    if (instruction.code == Code::fault && variation_.of(id).is_varying()) note(ScalarType::i64);
    if (!is_vector || instruction.code == Code::fault) return;

    ++instructions_;
    variables_ += instruction.code == Code::variable ? 1 : 0;
    note(instruction.type);
    const Variation position = is_access ? variation_.of(instruction.operands[0]) : Variation{};
    if (is_access) sizes_ |= static_cast<unsigned>(size_of(instruction.type));
    if (position.is_varying()) note(kernel_.code[instruction.operands[0]].type), has_gathers_ = true;
    // The counter of a loop over narrow values need not make them wait for 64-bit arithmetic.
    const bool narrows = instruction.code == Code::convert && is_integer(instruction.type) &&
                         !variation_.of(instruction.operands[0]).is_varying();
    for (const Id operand : instruction.operands) {
      if (!is_access && !narrows) note(kernel_.code[operand].type);
    }
    // No vector unit has these for narrow integers.
    const bool is_by_product = (instruction.is(Primitive::divide) || instruction.is(Primitive::modulo)) &&
                               size_of(instruction.type) == 2 && variation_.of(instruction.operands[1]).is_uniform();
    if (cost > 1 && size_of(instruction.type) < 4 && !is_by_product) note(ScalarType::i32);
    calls_math_ =
        calls_math_ || (instruction.code == Code::primitive && primitive_rows[instruction.attribute].is_math());
    has_strided_stores_ = has_strided_stores_ || (instruction.code == Code::store && position.stride > 1);
  }

  /// The counts are of instructions, and one in an inner loop counts many times.
  void price(Id id, bool is_vector) {
    const Instruction& instruction = kernel_.code[id];
    const bool is_access = instruction.code == Code::load || instruction.code == Code::store;
    const bool is_primitive = instruction.code == Code::primitive;
    if (!is_access && !is_primitive && instruction.code != Code::select && instruction.code != Code::convert) return;
    const int weight = is_in_inner_loop(id) ? 16 : 1;
    const bool is_high = instruction.is(Primitive::multiply_high);
    const int cost = is_primitive && !is_high ? weight * primitive_rows[instruction.attribute].cost : weight;
    if (!is_vector && !is_access && weight == 1) return;  // The compiler would move it out, or reduce its strength.
    scalar_cost_ += cost;
    const Variation position = is_access ? variation_.of(instruction.operands[0]) : Variation{};
    if (position.is_varying() || is_high) {
      cost_by_lane_ += 3 * weight;
    } else if (!position.has_fixed_stride() || position.stride > widest_shuffled ||
               position.stride < -widest_shuffled) {
      cost_by_lane_ += weight == 1 ? 0 : 2 * weight;
      far_fields_ += position.has_fixed_stride() ? weight : 0;
    } else if (is_vector && instruction.type == ScalarType::i64) {
      // AVX2 makes a product of 64 bits from three of 32.
      wide_cost_ += instruction.is(Primitive::multiply) ? 6 * cost : cost;
    } else {
      vector_cost_ += cost;
    }
  }

  [[nodiscard]] bool is_in_inner_loop(Id id) const {
    for (Id block = variation_.block_of(id); block != variation_.loop(); block = variation_.block_of(block)) {
      if (is_loop(kernel_.code[block].code)) return true;
    }
    return false;
  }

  /// A processor issues fewer vector instructions than scalar ones, and lanes that have left a loop still take their
  /// share.
  [[nodiscard]] bool repays(int lanes, int lane_bytes) const {
    if (far_fields_ > widest_shuffled && far_fields_ > vector_cost_ + wide_cost_) return false;
    const int in_vectors = vector_cost_ + wide_cost_ * 8 / lane_bytes + cost_by_lane_ * lanes;
    return cost_by_lane_ == 0 || in_vectors * (has_loops_ ? 4 : 3) <= 2 * scalar_cost_ * lanes;
  }

  const Kernel& kernel_;
  const VariationAnalysis& variation_;
  unsigned sizes_ = 0;  // the sizes of the types that are held in vectors, each of which is a bit
  int instructions_ = 0, variables_ = 0;
  int scalar_cost_ = 0, vector_cost_ = 0, wide_cost_ = 0, cost_by_lane_ = 0;
  int far_fields_ = 0;  // the accesses to elements that are too long to be shuffled into vectors
  bool has_loops_ = false, calls_math_ = false, has_strided_stores_ = false, has_gathers_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail
