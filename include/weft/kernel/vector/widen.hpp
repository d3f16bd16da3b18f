// Widens each innermost independent loop of a kernel, so that its iterations run as the lanes of vectors.
//
// Uniform values stay scalar, and a linear one is the scalar of its first lane until a vector of it is needed. A branch
// or a loop that diverges narrows a mask, and is skipped or left once no lane is in that. So some lane is active
// wherever code runs, and a uniform load is as safe as it was.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "weft/core/arithmetic.hpp"
#include "weft/kernel/prune.hpp"
#include "weft/kernel/vector/layout.hpp"
#include "weft/kernel/vector/narrow.hpp"

namespace weft::inline WEFT_ABI::detail {

struct WidenedKernel {
  Kernel kernel;
  SmallVector<LoopLayout> loops;  // the innermost independent ones, in order
};

class Widener {
 public:
  explicit Widener(const Kernel& kernel) : from_(kernel), to_(kernel), values_(kernel.code.size()) { to_.code.clear(); }

  WidenedKernel run(int vector_bytes) && {
    SmallVector<LoopLayout> loops;
    for (Id id = 0; id != from_.code.size(); ++id) {
      if (from_.code[id].is_independent_loop()) {
        const VariationAnalysis variation(from_, id);
        const LoopLayout layout = LayoutChooser(from_, variation).choose(vector_bytes);
        if (!variation.holds_counted_loop()) loops.push_back(layout);
        if (layout.obstacle == nullptr) {
          variation_ = &variation;
          const bool is_guarded = hoist_loads();
          widen_loop(variation, layout);
          if (is_guarded) control(Code::end);
          id = variation.end();
          continue;
        }
      }
      copy(id);
    }
    return {prune(to_), loops};
  }

 private:
  /// What an instruction has become.
  struct Forms {
    Id scalar = no_id;  // its value in the first lane, unless it is varying
    Id stride = no_id;  // if it is linear or strided
    Id lanes = no_id;   // a vector, or the scalar if it is uniform
    bool is_hoisted = false;
  };

  /// A block that is open.
  struct Frame {
    Id outer_mask;
    Id active = no_id;  // the variable that has the lanes which are still in a divergent loop
  };

  /// A position, as a value and a constant that is added to it.
  struct Place {
    Id root;
    std::int64_t offset;
  };

  [[gnu::noinline]] Id emit(Code code, ScalarType type, const Ids& operands, VectorShape shape = {}, Id attribute = 0,
                            Bits bits = 0) {
    to_.code.push_back({code, type, attribute, bits, operands, 0, shape});
    return static_cast<Id>(to_.code.size() - 1);
  }
  Id constant(ScalarType type, Bits bits) { return emit(Code::constant, type, {}, {}, 0, bits); }
  Id number(std::int64_t value) { return constant(ScalarType::i64, to_bits(value)); }
  [[nodiscard]] bool is_vector(Id value) const { return to_.code[value].is_vector(); }

  /// The result is a vector if an operand is.
  [[gnu::noinline]] Id apply(Primitive primitive, const Ids& operands) {
    return emit(Code::primitive, row_of(primitive).result_for(to_.code[operands[0]].type), operands,
                is_vector(operands.front()) || is_vector(operands.back()) ? shape_ : VectorShape{},
                static_cast<Id>(primitive));
  }
  Id select(Id test, Id a, Id b) { return emit(Code::select, to_.code[a].type, {test, a, b}, shape_); }
  Id both(Id mask, Id test) {
    return mask == all_ ? test : test == all_ ? mask : apply(Primitive::and_bits, {mask, test});
  }
  Id any(Id mask) { return is_vector(mask) ? emit(Code::any_lane, ScalarType::boolean, {mask}) : mask; }
  void control(Code code, const Ids& operands = {}, VectorShape shape = {}) {
    emit(code, ScalarType::boolean, operands, shape);
  }

  /// Emits an instruction as it is, on one form of its operands.
  Id repeat(Id id, Id Forms::*form, VectorShape shape) {
    Instruction instruction = from_.code[id];
    for (Id& operand : instruction.operands) operand = values_[operand].*form;
    instruction.shape = shape;
    to_.code.push_back(std::move(instruction));
    return static_cast<Id>(to_.code.size() - 1);
  }

  void copy(Id id) {
    const Id value = repeat(id, &Forms::scalar, {});
    values_[id] = {value, no_id, value};
  }

  [[nodiscard]] Variation variation(Id id) const { return variation_->of(id); }
  [[nodiscard]] Id lanes_of(const Instruction& instruction, std::size_t k) const {
    return values_[instruction.operands[k]].lanes;
  }

  /// A compiler must assume that a store in place changes any element, but no iteration writes what all of them read.
  /// So such loads, and what follows from them, go before the loop. Returns whether that has opened a block, which is
  /// entered if there is an iteration.
  bool hoist_loads() {
    const Id loop = variation_->loop();
    const auto is_unwritten = [&](Id memory) {
      return from_.memories[memory].space != Space::local &&
             std::none_of(&from_.code[loop], &from_.code[variation_->end()],
                          [&](const Instruction& one) { return one.code == Code::store && one.attribute == memory; });
    };
    Ids movable;
    bool gains = false;
    for (Id id = loop + 1; id != variation_->end(); ++id) {
      const Instruction& own = from_.code[id];
      const bool is_load = own.code == Code::load && static_cast<Order>(own.bits) == Order::plain;
      if (variation_->block_of(id) != loop ||
          !own.operands.all([&](Id operand) { return operand < loop || values_[operand].is_hoisted; }) ||
          !(is_load ? is_unwritten(own.attribute) : is_pure(own.code)))
        continue;
      values_[movable.push_back(id)].is_hoisted = true;
      gains = gains || (is_load && !from_.memories[own.attribute].exclusive);
    }
    const Ids& bounds = from_.code[loop].operands;
    if (gains)
      control(Code::begin_if, {apply(Primitive::less, {values_[bounds[0]].scalar, values_[bounds[1]].scalar})});
    for (const Id id : movable) {
      if (gains) copy(id);
      values_[id].is_hoisted = gains;
    }
    return gains;
  }

  void widen_loop(const VariationAnalysis& analysis, const LoopLayout& layout) {
    all_ = constant(ScalarType::boolean, 1);
    const Ids& bounds = from_.code[analysis.loop()].operands;
    const Id begin = values_[bounds[0]].scalar;
    const Id end = values_[bounds[1]].scalar;
    const auto loop = [&](Id from, Id to) {
      return emit(Code::begin_for, ScalarType::i64, {from, to, number(shape_.lanes())}, shape_);
    };
    shape_ = layout.shape;
    if (layout.tail == LoopLayout::Tail::none) return widen_body(loop(begin, end), all_);
    Id rest = begin;
    if (layout.tail != LoopLayout::Tail::merged) {
      const Id count = apply(Primitive::max, {apply(Primitive::subtract, {end, begin}), number(0)});
      rest = apply(Primitive::add, {begin, apply(Primitive::and_bits, {count, number(-shape_.lanes())})});
      if (layout.tail != LoopLayout::Tail::overlap) {
        widen_body(loop(begin, rest), all_);
      } else {
        // One copy of the loop takes the whole vectors, and then the last one.
        const Id from = emit(Code::variable, ScalarType::i64, {begin});
        const Id to = emit(Code::variable, ScalarType::i64, {rest});
        control(Code::begin_loop);
        const Id reached = emit(Code::get, ScalarType::i64, {to});
        widen_body(loop(emit(Code::get, ScalarType::i64, {from}), reached), all_);
        control(Code::leave, {apply(Primitive::or_bits, {apply(Primitive::equal, {reached, end}),
                                                         apply(Primitive::equal, {reached, begin})})});
        emit(Code::set, ScalarType::i64, {from, apply(Primitive::subtract, {end, number(shape_.lanes())})});
        emit(Code::set, ScalarType::i64, {to, end});
        control(Code::end);
        rest = emit(Code::get, ScalarType::i64, {to});
      }
    }
    if (layout.tail == LoopLayout::Tail::scalar) {
      copy(analysis.loop());
      to_.code.back().operands[0] = rest;
      to_.code.back().bits = static_cast<Bits>(LoopHint::unrollable);
      for (Id id = analysis.loop() + 1; id <= analysis.end(); ++id) copy(id);
      return;
    }
    const bool is_once = layout.tail != LoopLayout::Tail::merged && shape_.registers == 1;
    shape_.registers = 1;
    if (is_once) control(Code::begin_if, {apply(Primitive::less, {rest, end})}, shape_);
    const Id counter = is_once ? rest : loop(rest, end);
    const ScalarType type = integer_type(shape_.lane_bytes, true);
    const Id left = apply(Primitive::min, {apply(Primitive::subtract, {end, counter}), number(shape_.lanes())});
    const Id numbers = emit(Code::ramp, type, {constant(type, 0), constant(type, 1)}, shape_);
    widen_body(counter, apply(Primitive::less, {numbers, emit(Code::convert, type, {left})}));
  }

  /// Emits the loop's body and its end. `counter` is that of the first lane.
  void widen_body(Id counter, Id mask) {
    mask_ = mask;
    set_linear(variation_->loop(), counter, number(1));
    for (Id id = variation_->loop() + 1; id != variation_->end(); ++id) {
      if (!values_[id].is_hoisted) widen(id);
    }
    control(Code::end);
  }

  void set_linear(Id id, Id first, Id stride) {
    values_[id] = {first, stride, emit(Code::ramp, ScalarType::i64, {first, stride}, shape_)};
  }

  void widen(Id id) {
    const Instruction& instruction = from_.code[id];
    switch (instruction.code) {
      case Code::begin_if:
      case Code::begin_else:
      case Code::begin_loop:
      case Code::leave:
      case Code::end: return widen_control(id);
      case Code::store: return widen_store(id);
      case Code::fault: {
        Instruction fault = instruction;
        for (Id& operand : fault.operands) {
          operand = values_[operand].lanes;
          if (is_vector(operand)) operand = emit(Code::first_lane, to_.code[operand].type, {operand, mask_});
        }
        return static_cast<void>(to_.code.push_back(std::move(fault)));
      }
      case Code::set: {
        if (!variation(instruction.operands[0]).is_varying()) return copy(id);
        const Id variable = lanes_of(instruction, 0);
        Id value = lanes_of(instruction, 1);
        if (variation_->is_partial(id))
          value = select(mask_, value, emit(Code::get, instruction.type, {variable}, shape_));
        return static_cast<void>(emit(Code::set, instruction.type, {variable, value}, shape_));
      }
      default: break;
    }
    if (variation(id).is_varying()) {
      values_[id] = {no_id, no_id, instruction.code == Code::load ? widen_load(id) : widen_value(id)};
      return;
    }
    copy(id);
    if (!variation(id).is_uniform() && instruction.code != Code::variable)
      set_linear(id, values_[id].scalar, stride_of(id));
  }

  /// For a value that is linear or strided.
  Id stride_of(Id id) {
    if (variation(id).has_fixed_stride()) return number(variation(id).stride);
    Instruction instruction = from_.code[id];
    const bool is_product = instruction.is(Primitive::multiply);
    for (Id& operand : instruction.operands) {
      const bool stays = is_product || from_.code[operand].type == ScalarType::boolean;
      operand = !variation(operand).is_uniform() ? values_[operand].stride
                : stays                          ? values_[operand].scalar
                                                 : number(0);
    }
    return emit(instruction.code, instruction.type, instruction.operands, {}, instruction.attribute);
  }

  Id widen_value(Id id) {
    const Instruction& instruction = from_.code[id];
    const ScalarType type = instruction.type;
    if (instruction.code == Code::convert && is_integer(type) && !variation(instruction.operands[0]).is_varying()) {
      const Forms& wide = values_[instruction.operands[0]];
      return emit(Code::ramp, type,
                  {emit(Code::convert, type, {wide.scalar}), emit(Code::convert, type, {wide.stride})}, shape_);
    }
    if (instruction.code != Code::primitive || !primitive_rows[instruction.attribute].is_math() || mask_ == all_)
      return repeat(id, &Forms::lanes, shape_);
    // The C library takes a special value through a slow path, so the idle lanes get an ordinary one.
    Ids operands;
    for (const Id operand : instruction.operands)
      operands.push_back(select(mask_, values_[operand].lanes, constant(type, to_floating(type, 0.5))));
    return apply(static_cast<Primitive>(instruction.attribute), operands);
  }

  void widen_control(Id id) {
    const Instruction& instruction = from_.code[id];
    if (instruction.code == Code::end) {
      mask_ = frames_.back().outer_mask;
      frames_.pop_back();
      return control(Code::end);
    }
    if (opens_block(instruction.code)) frames_.push_back({mask_});
    if (!variation_->diverges(instruction.code == Code::leave ? variation_->block_of(id) : id)) return copy(id);
    Frame& frame = frames_.back();
    if (instruction.code == Code::begin_loop) {
      frame.active = emit(Code::variable, ScalarType::boolean, {mask_}, shape_);
      control(Code::begin_loop);
      mask_ = emit(Code::get, ScalarType::boolean, {frame.active}, shape_);
    } else if (instruction.code == Code::leave) {
      mask_ = both(mask_, apply(Primitive::not_bits, {lanes_of(instruction, 0)}));
      emit(Code::set, ScalarType::boolean, {frame.active, mask_}, shape_);
      control(Code::leave, {apply(Primitive::not_bits, {any(mask_)})});
    } else {
      const bool is_else = instruction.code == Code::begin_else;
      if (is_else) control(Code::end);
      const Id test =
          is_else ? apply(Primitive::not_bits, {values_[variation_->test_of(id)].lanes}) : lanes_of(instruction, 0);
      mask_ = both(frame.outer_mask, test);
      control(Code::begin_if, {any(mask_)});
    }
  }

  [[nodiscard]] Place place_of(Id access) const {
    const Id position = from_.code[access].operands[0];
    const std::pair<Id, Id> terms = split_sum(from_, position);
    const std::int64_t offset = terms.first == no_id ? 0 : from_bits<std::int64_t>(from_.code[terms.first].bits);
    return offset != 0 && std::in_range<std::int32_t>(offset) ? Place{terms.second, offset} : Place{position, 0};
  }

  /// The accesses of the same kind that the same lanes make, to the same memory, at a constant distance from this one.
  /// None of the other kind to that memory lies between them.
  [[nodiscard]] Ids siblings_of(Id id) const {
    const Instruction& own = from_.code[id];
    const auto guard_of = [](const Instruction& one) {
      return one.code == Code::load && one.operands.size() == 2 ? one.operands[1] : no_id;
    };
    Ids siblings;
    for (Id other = variation_->block_of(id) + 1; other != variation_->end(); ++other) {
      const Instruction& one = from_.code[other];
      const bool shares_memory = touches_memory(one.code) && one.attribute == own.attribute;
      if (one.code == Code::leave || (shares_memory && one.code != own.code)) {
        if (other > id) break;
        siblings.clear();
      } else if (shares_memory && variation_->block_of(other) == variation_->block_of(id) &&
                 guard_of(one) == guard_of(own) && place_of(other).root == place_of(id).root) {
        siblings.push_back(other);
      }
    }
    return siblings;
  }

  Id widen_load(Id id) {
    const Instruction& load = from_.code[id];
    const Forms position = values_[load.operands[0]];
    const Variation how = variation(load.operands[0]);
    const Id guard = load.operands.size() == 2 ? lanes_of(load, 1) : all_;
    const Id mask = both(mask_, guard);
    if (how.is_uniform() || how.is_varying()) {
      // If any lane reads the array then it has a first element, which the idle lanes of a gather read.
      const Id value =
          how.is_uniform()
              ? emit(Code::load, load.type, {position.scalar, any(mask)}, {}, load.attribute)
              : emit(Code::gather, load.type,
                     {is_vector(mask) ? select(mask, position.lanes, constant(to_.code[position.lanes].type, 0))
                                      : position.lanes,
                      is_vector(guard) ? any(mask) : guard},
                     shape_, load.attribute);
      return is_vector(guard) ? select(guard, value, constant(load.type, 0)) : value;
    }
    // The loads of interleaved fields share whole vectors, if each knows how far the others reach.
    std::int64_t before = 0;
    std::int64_t after = 0;
    if (how.has_fixed_stride() && how.stride > 1) {
      for (const Id sibling : siblings_of(id)) {
        before = std::max(before, place_of(id).offset - place_of(sibling).offset);
        after = std::max(after, place_of(sibling).offset - place_of(id).offset);
      }
      before %= how.stride;
      after = std::min(after, how.stride - 1 - before);
    }
    return emit(Code::load_lanes, load.type, {position.scalar, position.stride, mask, number(before), number(after)},
                shape_, load.attribute);
  }

  void widen_store(Id id) {
    const Instruction& store = from_.code[id];
    const Variation how = variation(store.operands[0]);
    if (how.is_varying()) {
      emit(Code::scatter, store.type, {lanes_of(store, 0), mask_, lanes_of(store, 1)}, shape_, store.attribute);
      return;
    }
    // Stores that fill the gaps between one another wait for the last of them, and are interleaved.
    Ids group{id};
    if (how.has_fixed_stride() && how.stride > 1 && how.stride <= most_interleaved && mask_ == all_) {
      const Ids siblings = siblings_of(id);
      bool is_dense = std::cmp_equal(siblings.size(), how.stride);
      for (Id k = 0; is_dense && k != siblings.size(); ++k)
        is_dense = place_of(siblings[k]).offset == place_of(siblings[0]).offset + k;
      if (is_dense && id != siblings.back()) return;
      if (is_dense) group = siblings;
    }
    const Forms first = values_[from_.code[group.front()].operands[0]];
    Ids operands{first.scalar, how.is_uniform() ? number(0) : first.stride, mask_};
    for (const Id member : group) operands.push_back(lanes_of(from_.code[member], 1));
    emit(Code::store_lanes, store.type, operands, shape_, store.attribute);
  }

  static constexpr int most_interleaved = 32;

  const Kernel& from_;
  Kernel to_;
  SmallVector<Forms> values_;  // by instruction of `from_`
  const VariationAnalysis* variation_ = nullptr;
  VectorShape shape_;
  Id all_ = no_id;   // the constant `true`, which is the mask of every lane
  Id mask_ = no_id;  // of the lanes that are active
  SmallVector<Frame> frames_;
};

/// `vector_bytes` is the size of the processor's widest vectors.
inline WidenedKernel widen(const Kernel& kernel, int vector_bytes) {
  return Widener(narrow_integers(kernel)).run(vector_bytes);
}

}  // namespace weft::inline WEFT_ABI::detail
