// Computes the varying integers of each innermost independent loop in fewer bits, where their ranges allow, so that a
// register holds more lanes of them: indices in 32 bits, and arithmetic on bytes in 16.
//
// Each such value gets its low bits beside it. Sums, products and bitwise operations have those from their operands'
// low bits alone, and the others if their operands fit. Whichever of the two forms is not needed is then pruned.
#pragma once

#include <optional>
#include <utility>

#include "weft/kernel/prune.hpp"
#include "weft/kernel/vector/variation.hpp"

namespace weft::inline WEFT_ABI::detail {

class Narrower {
 public:
  /// Values of twice the size of `low`, which is signed, are narrowed to it.
  Narrower(const Kernel& kernel, ScalarType low)
      : from_(kernel), to_(kernel), low_(low), wholes_(kernel.code.size()), lows_(kernel.code.size(), no_id) {
    to_.code.clear();
  }

  Kernel run() && {
    std::optional<VariationAnalysis> variation;
    for (Id id = 0; id != from_.code.size(); ++id) {
      if (variation && id == variation->end()) variation.reset();
      const bool is_varying = variation && variation->of(id).is_varying();
      wholes_[id] = is_varying ? narrow(id, *variation) : copy(id);
      if (variation || !from_.code[id].is_independent_loop()) continue;
      if (variation.emplace(from_, id).obstacle() != nullptr || is_better_wide(*variation)) variation.reset();
    }
    return prune(to_);
  }

 private:
  /// Whether a long loop works mostly on doubles, and on nothing narrower. Narrow integers would then cost a conversion
  /// of each mask, and a second register for each double.
  [[nodiscard]] bool is_better_wide(const VariationAnalysis& variation) const {
    int doubles = 0, integers = 0;
    for (Id id = variation.loop() + 1; id != variation.end(); ++id) {
      const Instruction& own = from_.code[id];
      if (!variation.of(id).is_varying() || own.type == ScalarType::boolean) continue;
      if (size_of(own.type) != 8 || own.code == Code::convert) return false;
      ++(is_integer(own.type) ? integers : doubles);
    }
    return doubles + integers > Tunings::cpu_long_body && doubles > 2 * integers;
  }

  [[gnu::noinline]] Id emit(Instruction instruction) {
    to_.code.push_back(std::move(instruction));
    return static_cast<Id>(to_.code.size() - 1);
  }

  Id copy(Id id) {
    Instruction instruction = from_.code[id];
    for (Id& operand : instruction.operands) operand = wholes_[operand];
    return emit(std::move(instruction));
  }

  [[gnu::noinline]] Id convert(ScalarType type, Id value) {
    const Instruction& own = to_.code[value];
    if (own.type == type) return value;
    return emit(own.code == Code::constant
                    ? Instruction{Code::constant, type, 0, convert_scalar(type, own.type, own.bits)}
                    : Instruction{Code::convert, type, 0, 0, {value}});
  }

  [[nodiscard]] bool is_wide(ScalarType type) const {
    return is_integer(type) && type != ScalarType::u64 && size_of(type) == 2 * size_of(low_);
  }
  Id low_of(Id id, ScalarType type) { return convert(type, lows_[id] != no_id ? lows_[id] : wholes_[id]); }

  /// Whether `type` holds every value of an instruction.
  [[nodiscard, gnu::noinline]] bool fits(Id id, ScalarType type) const {
    const Instruction& own = from_.code[id];
    if (own.code == Code::constant) return convert_scalar(own.type, type, normalize(type, own.bits)) == own.bits;
    return (own.fits & fit_for(type)) != 0 && (is_signed(own.type) || !is_signed(type));
  }

  /// The narrow type that holds the values of all of `ids`, if there is one.
  [[nodiscard]] std::optional<ScalarType> holder_of(const Ids& ids) const {
    for (const ScalarType type : {low_, unsigned_like(low_)}) {
      const bool is_tracked = fit_for(type) != 0;
      if (is_tracked && ids.all([&](Id id) { return fits(id, type); })) return type;
    }
    return std::nullopt;
  }

  /// The type in which an instruction can be repeated on the low bits of its operands, if there is one.
  [[nodiscard]] std::optional<ScalarType> operand_type(Id id) const {
    const Instruction& own = from_.code[id];
    if (own.code == Code::select) return low_;
    Ids all = own.operands;
    switch (static_cast<Primitive>(own.attribute)) {
      case Primitive::add:
      case Primitive::subtract:
      case Primitive::multiply:
      case Primitive::negate:
      case Primitive::and_bits:
      case Primitive::or_bits:
      case Primitive::xor_bits:
      case Primitive::not_bits: return low_;
      case Primitive::shift_left: return holder_of({all.back()});
      case Primitive::abs:
      case Primitive::divide:
      case Primitive::modulo: all.push_back(id); [[fallthrough]];
      case Primitive::min:
      case Primitive::max:
      case Primitive::equal:
      case Primitive::not_equal:
      case Primitive::less:
      case Primitive::less_equal:
      case Primitive::shift_right: return holder_of(all);
      case Primitive::inside: return low_ == ScalarType::i32 ? holder_of(all) : std::nullopt;
      default: return std::nullopt;
    }
  }

  /// Gives the instruction's whole value.
  Id narrow(Id id, const VariationAnalysis& variation) {
    Instruction own = from_.code[id];
    const Id first = own.operands.empty() ? id : own.operands.front();
    if (own.code == Code::load) {
      // A guarded position matters only where it is below the length of its array.
      const Instruction& guard = from_.code[own.operands.back()];
      const Id bound = guard.is(Primitive::inside) && guard.operands.front() == first ? guard.operands.back() : first;
      if (low_ != ScalarType::i32 || !variation.of(first).is_varying() || !fits(bound, low_)) return copy(id);
      const Id position = low_of(first, low_);
      Ids operands{position};
      if (own.operands.size() == 2) operands.push_back(wholes_[own.operands.back()]);
      // Such a guard only keeps the load within its array, for which the low bits serve: what a position past them
      // would load is never used.
      if (bound != first && lows_[first] != no_id)
        operands.back() = emit({guard.code, guard.type, guard.attribute, 0, {position, low_of(bound, low_)}});
      own.operands = operands;
      return emit(std::move(own));
    }
    if (own.code == Code::convert && is_wide(from_.code[first].type)) {
      const bool truncates = is_integer(own.type) && size_of(own.type) <= size_of(low_);
      const std::optional<ScalarType> type = truncates ? low_ : holder_of({first});
      if (type && (lows_[first] != no_id || !truncates)) lows_[id] = low_of(first, *type);
      return lows_[id] != no_id ? convert(own.type, lows_[id]) : copy(id);
    }
    if (own.code == Code::convert && is_wide(own.type)) {
      const std::optional<ScalarType> type = is_floating(from_.code[first].type) ? holder_of({id}) : low_;
      if (type) lows_[id] = convert(*type, wholes_[first]);
    } else if ((own.code == Code::primitive || own.code == Code::select) &&
               is_wide(from_.code[own.operands.back()].type)) {
      const std::optional<ScalarType> type = operand_type(id);
      if (!type) return copy(id);
      for (Id& operand : own.operands)
        operand = is_wide(from_.code[operand].type) ? low_of(operand, *type) : wholes_[operand];
      if (!is_wide(own.type)) return emit(std::move(own));
      lows_[id] = emit({own.code, *type, own.attribute, 0, own.operands});
    }
    const std::optional<ScalarType> holder = lows_[id] != no_id ? holder_of({id}) : std::nullopt;
    if (!holder) return copy(id);
    const Id whole = convert(own.type, low_of(id, *holder));
    to_.code[whole].fits = own.fits;
    return whole;
  }

  const Kernel& from_;
  Kernel to_;
  ScalarType low_;
  Ids wholes_, lows_;  // by instruction of `from_`; no_id where the low bits are no cheaper than the whole
};

inline Kernel narrow_integers(Kernel kernel) {
  for (const ScalarType low : {ScalarType::i32, ScalarType::i16}) {
    const int fit = fit_for(low) | fit_for(unsigned_like(low));
    if (kernel.code.any([fit](const Instruction& one) { return (one.fits & fit) != 0; }))
      kernel = Narrower(kernel, low).run();
  }
  return kernel;
}

}  // namespace weft::inline WEFT_ABI::detail
