// Builds kernel IR from C++ that reads like the kernel. It checks types, folds constants and reuses equal values.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/kernel/prune.hpp"

namespace weft::inline WEFT_ABI::detail {

class Builder;

/// An immutable value of a kernel. A host integer converts to one, and takes the type of whatever it is used with.
struct Value {
  Builder* builder = nullptr;
  Id id = no_id;
  std::int64_t number = 0;

  Value() = default;
  Value(std::int64_t host_number) : number(host_number) {}
  Value(Builder* owner, Id instruction) : builder(owner), id(instruction) {}

  // As friends, these do not hide the language's own `min` and `max`.
  friend Value min(Value a, Value b) { return extreme(Primitive::min, a, b); }
  friend Value max(Value a, Value b) { return extreme(Primitive::max, a, b); }

 private:
  static Value extreme(Primitive primitive, Value a, Value b);
};

/// The mask of all the lanes of a warp.
inline constexpr std::int64_t whole_warp = 0xffffffff;

using Values = SmallVector<Value>;
using Body = FunctionRef<void()>;

struct Variable {
  Value declaration;
};

/// An array in global, shared or local memory.
struct Pointer {
  Id memory = no_id;
};

/// Schedules call the builder in hundreds of places, so its members are not inlined, which keeps builds short.
class Builder {
 public:
  Builder(std::string name, int threads) : Builder(Kernel{std::move(name), threads, {}, {}, {}}) {}
  explicit Builder(Kernel empty) : kernel_(std::move(empty)), scopes_(1) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  [[gnu::noinline]] ~Builder() = default;

  [[nodiscard, gnu::noinline]] Kernel finish() const { return prune(kernel_); }
  [[nodiscard]] int threads() const { return kernel_.threads; }
  void forbid_spills() { kernel_.may_spill = false; }
  void allow_matrices(decltype(Kernel::on_matrices) meaning) { kernel_.on_matrices = meaning; }

  [[nodiscard]] ScalarType type(Value value) const { return at(value).type; }
  [[nodiscard]] ScalarType type(Pointer array) const { return kernel_.memories[array.memory].type; }
  [[nodiscard]] Space space(Pointer array) const { return kernel_.memories[array.memory].space; }
  [[nodiscard]] bool is_constant(Value value, Bits bits) const {
    return at(value).code == Code::constant && at(value).bits == bits;
  }

  [[nodiscard]] std::optional<Bits> constant_bits(Value value) const {
    return at(value).code == Code::constant ? std::optional(at(value).bits) : std::nullopt;
  }

  /// The source line of the instructions that follow.
  void set_site(std::uint32_t site) { site_ = site; }
  /// Notes a set of Holders. A loop's counter is also read before its test, where no range is known.
  void note_fits(Value value, std::uint8_t fits) {
    if (at(value).code != Code::get) kernel_.code[value.id].fits |= fits;
  }
  void label(Pointer array, std::string text) { kernel_.memories[array.memory].label = std::move(text); }

  [[gnu::noinline]] Value constant(ScalarType type, Bits bits) {
    return pure({Code::constant, type, 0, normalize(type, bits)});
  }
  Value truth(bool value) { return constant(ScalarType::boolean, to_bits(value)); }
  [[gnu::noinline]] Value typed(Value value, ScalarType type) {
    return value.builder != nullptr ? value : constant(type, to_bits(value.number));
  }
  [[gnu::noinline]] Value index(Value value) { return convert(ScalarType::i64, typed(value, ScalarType::i64)); }
  [[gnu::noinline]] Value special(Special which) {
    return pure({Code::special, which == Special::thread ? ScalarType::i32 : ScalarType::i64, static_cast<Id>(which)});
  }

  [[gnu::noinline]] Value scalar_parameter(Role role, std::size_t index, ScalarType type) {
    kernel_.parameters.push_back({role, static_cast<Id>(index), type});
    return pure({Code::parameter, type, static_cast<Id>(kernel_.parameters.size() - 1)});
  }
  [[gnu::noinline]] Pointer pointer_parameter(Parameter parameter) {
    kernel_.parameters.push_back(parameter);
    const Pointer memory =
        array(Space::global, parameter.type, static_cast<std::int64_t>(kernel_.parameters.size() - 1));
    kernel_.memories.back().exclusive = parameter.exclusive;
    return memory;
  }
  [[gnu::noinline]] Pointer array(Space space, ScalarType type, std::int64_t size) {
    kernel_.memories.push_back({space, type, size});
    return {static_cast<Id>(kernel_.memories.size() - 1)};
  }

  [[gnu::noinline]] Value apply(Primitive primitive, Values operands) {
    const ScalarType type = this->type(operands[0].builder != nullptr ? operands[0] : operands[1]);
    const PrimitiveRow& row = row_of(primitive);
    Instruction instruction{Code::primitive, row.result_for(type), static_cast<Id>(primitive)};
    for (Value& operand : operands) {
      operand = typed(operand, type);
      ensure(this->type(operand) == type || row.traits == PrimitiveRow::Traits::scales, "a kernel mixes two types");
      instruction.operands.push_back(operand.id);
    }
    if (!is_floating(type)) {
      if (const Value simpler = simplify(primitive, operands.front(), operands.back()); simpler.builder != nullptr)
        return simpler;
    }
    Ids& ids = instruction.operands;
    if (row.commutes() && ids.front() > ids.back()) std::swap(ids.front(), ids.back());
    return pure(std::move(instruction));
  }

  [[gnu::noinline]] Value convert(ScalarType type, Value value) {
    if (this->type(value) == type) return value;
    if (at(value).code == Code::constant)
      return constant(type, convert_scalar(type, this->type(value), at(value).bits));
    // An integer that is widened and then cut need not be widened so far.
    if (at(value).code == Code::convert && is_integer(type) && is_integer(this->type(value)) &&
        size_of(type) < size_of(this->type(value))) {
      const Value source(this, at(value).operands.front());
      if (is_integer(this->type(source)) && size_of(this->type(source)) <= size_of(type)) return convert(type, source);
    }
    return pure({Code::convert, type, 0, 0, {value.id}});
  }
  [[gnu::noinline]] Value reinterpret(ScalarType type, Value value) {
    if (this->type(value) == type) return value;
    if (!is_floating(type) && !is_floating(this->type(value))) return convert(type, value);
    return pure({Code::reinterpret, type, 0, 0, {value.id}});
  }

  [[gnu::noinline]] Value select(Value test, Value a, Value b) {
    const ScalarType type = this->type(a.builder != nullptr ? a : b);
    a = typed(a, type);
    b = typed(b, type);
    ensure(this->type(a) == this->type(b), "a kernel selects between two types");
    if (at(test).code == Code::constant || a.id == b.id) return is_constant(test, 0) ? b : a;
    if (type == ScalarType::boolean && is_constant(b, 0)) return apply(Primitive::and_bits, {test, a});
    if (type == ScalarType::boolean && is_constant(a, 1)) return apply(Primitive::or_bits, {test, b});
    return pure({Code::select, type, 0, 0, {test.id, a.id, b.id}});
  }

  [[gnu::noinline]] Variable variable(Value initial, Sharing sharing = Sharing::none) {
    return {emit({Code::variable, type(initial), 0, static_cast<Bits>(sharing), {initial.id}})};
  }
  [[gnu::noinline]] Value get(Variable from) {
    return emit({Code::get, type(from.declaration), 0, 0, {from.declaration.id}});
  }
  [[gnu::noinline]] void set(Variable to, Value value) {
    emit({Code::set, type(to.declaration), 0, 0, {to.declaration.id, matching(value, type(to.declaration))}});
  }

  /// Equal loads from memory that the kernel never writes are one load.
  [[gnu::noinline]] Value load(Pointer array, Value position, Order order = Order::plain) {
    return load_if(truth(true), array, position, order);
  }
  [[gnu::noinline]] Value load_if(Value guard, Pointer array, Value position, Order order = Order::plain) {
    if (is_constant(guard, 0)) return constant(type(array), 0);
    Instruction instruction{Code::load, type(array), array.memory, static_cast<Bits>(order), {place(position)}};
    if (!is_constant(guard, 1)) instruction.operands.push_back(guard.id);
    const Memory& memory = kernel_.memories[array.memory];
    const bool fixed =
        memory.space == Space::global && kernel_.parameters[static_cast<std::size_t>(memory.size)].read_only;
    return fixed ? pure(std::move(instruction)) : emit(std::move(instruction));
  }

  /// The same at a position within 2^30 of 0, whose upper half then need not be computed. A constant stays outside, to
  /// be the instruction's offset.
  [[gnu::noinline]] Value load_near(Value guard, Pointer array, Value position) {
    const Key fetched = key_of({Code::load, type(array), array.memory, 0, {position.id}});
    if (scopes_.any([&](const KeyMap<Id>& scope) { return scope.contains(fetched); }))
      return load_if(guard, array, position);
    const auto [offset, rest] = split_sum(kernel_, position.id);
    const bool is_split = offset != no_id && kernel_.code[offset].bits + (1U << 29) < 1U << 30;
    const Value low = index(convert(ScalarType::i32, is_split ? Value(this, rest) : position));
    return load_if(guard, array, is_split ? apply(Primitive::add, {low, Value(this, offset)}) : low);
  }

  /// Loads consecutive elements of read-only memory at once. Later loads of the same positions use them.
  [[gnu::noinline]] void prefetch(Pointer array, const Values& positions) {
    const Value vector = pure({Code::load_vector, type(array), array.memory, positions.size(), {positions[0].id}});
    for (Id k = 0; k != positions.size(); ++k) {
      const Value element = pure({Code::lane, type(array), k, 0, {vector.id}});
      scopes_.back().find_or_add(key_of({Code::load, type(array), array.memory, 0, {positions[k].id}}), element.id);
    }
  }

  [[gnu::noinline]] void store(Pointer array, Value position, Value value, Order order = Order::plain) {
    emit({Code::store,
          type(array),
          array.memory,
          static_cast<Bits>(order),
          {place(position), matching(value, type(array))}});
  }
  [[gnu::noinline]] void store_vector(Pointer array, Value position, const Values& values) {
    Instruction instruction{Code::store_vector, type(array), array.memory, values.size(), {position.id}};
    for (const Value& value : values) instruction.operands.push_back(matching(value, type(array)));
    emit(std::move(instruction));
  }
  /// compare_exchange compares bits, and takes the expected value first.
  [[gnu::noinline]] Value atomic(Atomic kind, Pointer array, Value position, const Values& values) {
    Instruction instruction{Code::atomic, type(array), array.memory, static_cast<Bits>(kind), {place(position)}};
    for (const Value& value : values) instruction.operands.push_back(matching(value, type(array)));
    return emit(std::move(instruction));
  }

  /// Among the lanes of the mask `lanes`, or by default all the lanes of a warp.
  [[gnu::noinline]] Value shuffle(Shuffle kind, Value value, Value lane, Value lanes = whole_warp) {
    if (at(value).code == Code::constant) return value;
    return emit({Code::shuffle,
                 type(value),
                 0,
                 static_cast<Bits>(kind),
                 {matching(lanes, ScalarType::u32), value.id, matching(lane, ScalarType::i32)}});
  }
  [[gnu::noinline]] Value ballot(Value test, Value lanes = whole_warp) {
    return emit({Code::ballot, ScalarType::u32, 0, 0, {matching(lanes, ScalarType::u32), test.id}});
  }
  /// Those of `lanes` whose value has the same bits as this lane's.
  Value match(Value value, Value lanes) {
    return perform({Code::match, ScalarType::u32}, {lanes, reinterpret(unsigned_like(type(value)), value)});
  }
  /// The same among a whole warp, for a value below 256.
  Value match_byte(Value value) {
    return perform({Code::match, ScalarType::u32, 0, 8}, {constant(ScalarType::u32, whole_warp), value});
  }
  Value active_lanes() { return emit({Code::active_lanes, ScalarType::u32}); }
  [[gnu::noinline]] void barrier() { emit({Code::barrier}); }
  [[gnu::noinline]] void fence(Reach reach = Reach::device) {
    emit({Code::fence, ScalarType::boolean, 0, static_cast<Bits>(reach)});
  }
  void pause(Value nanoseconds = 20) {
    emit({Code::pause, ScalarType::boolean, 0, 0, {matching(nanoseconds, ScalarType::u32)}});
  }

  /// Any instruction that is not pure and opens no block.
  [[gnu::noinline]] Value perform(Instruction instruction, const Values& operands) {
    for (const Value& value : operands) instruction.operands.push_back(value.id);
    return emit(std::move(instruction));
  }

  void fault(Pointer record, Bits code, const Values& values) {
    perform({Code::fault, ScalarType::i64, record.memory, code}, values);
  }

  [[gnu::noinline]] void when(Value test, Body then, Body otherwise = nullptr) {
    if (at(test).code == Code::constant) {
      if (Body chosen = is_constant(test, 0) ? otherwise : then) chosen();
      return;
    }
    emit({Code::begin_if, ScalarType::boolean, 0, 0, {test.id}});
    scoped(then);
    if (otherwise) {
      emit({Code::begin_else});
      scoped(otherwise);
    }
    emit({Code::end});
  }
  /// The counter is an i64. The step must be positive.
  [[gnu::noinline]] void for_range(Value begin, Value end, Value step, FunctionRef<void(Value)> body,
                                   LoopHint hint = LoopHint::none) {
    const Value counter = emit({Code::begin_for,
                                ScalarType::i64,
                                0,
                                static_cast<Bits>(hint),
                                {index(begin).id, index(end).id, index(step).id}});
    scoped([&] { body(counter); });
    emit({Code::end});
  }
  [[gnu::noinline]] void loop(Body body) {
    emit({Code::begin_loop});
    scoped(body);
    emit({Code::end});
  }
  [[gnu::noinline]] void leave_if(Value test) { emit({Code::leave, ScalarType::boolean, 0, 0, {test.id}}); }

  /// An array that is a part of some memory.
  struct Placed {
    Pointer memory;
    Value start;
  };

  /// Emits the code of a kernel that has as many threads, and does not ask for its block, in place of a call.
  void append(const Kernel& callee, FunctionRef<Value(const Parameter&)> scalar_for,
              FunctionRef<Placed(const Parameter&)> place_of) {
    SmallVector<Placed> places;
    for (const Memory& own : callee.memories) {
      places.push_back(own.space == Space::global ? place_of(callee.parameters[static_cast<std::size_t>(own.size)])
                                                  : Placed{array(own.space, own.type, own.size), index(0)});
      if (Memory& memory = kernel_.memories[places.back().memory.memory]; memory.space == Space::bound)
        memory.exclusive = own.exclusive;
    }
    Ids values;
    for (Instruction instruction : callee.code) {
      for (Id& operand : instruction.operands) operand = values[operand];
      if (touches_memory(instruction.code)) {
        const Placed& place = places[instruction.attribute];
        instruction.attribute = place.memory.memory;
        if (Id& position = instruction.operands.front(); !is_constant(place.start, 0))
          position = emit({Code::primitive,
                           ScalarType::i64,
                           static_cast<Id>(Primitive::add),
                           0,
                           {place.start.id, as_index(position)}})
                         .id;
      }
      values.push_back((instruction.code == Code::parameter ? scalar_for(callee.parameters[instruction.attribute])
                                                            : emit(std::move(instruction)))
                           .id);
    }
  }

 private:
  [[nodiscard]] const Instruction& at(Value value) const { return kernel_.code.at(value.id); }
  /// It emits anew, since the blocks that are being appended have no scopes.
  Id as_index(Id value) {
    return kernel_.code[value].type == ScalarType::i64 ? value
                                                       : emit({Code::convert, ScalarType::i64, 0, 0, {value}}).id;
  }
  Id place(Value position) { return typed(position, ScalarType::i64).id; }
  [[gnu::noinline]] Id matching(Value value, ScalarType expected) {
    value = typed(value, expected);
    ensure(type(value) == expected, "a kernel uses a value of the wrong type");
    return value.id;
  }

  static Key key_of(const Instruction& instruction) {
    Key key{pair_key(instruction.attribute, static_cast<Id>(instruction.code) << 8 | static_cast<Id>(instruction.type)),
            instruction.bits};
    for (const Id operand : instruction.operands) key.push_back(operand);
    return key;
  }

  [[gnu::noinline]] Value emit(Instruction instruction) {
    instruction.site = site_;
    kernel_.code.push_back(std::move(instruction));
    return {this, static_cast<Id>(kernel_.code.size() - 1)};
  }

  [[gnu::noinline]] Value pure(Instruction instruction) {
    Key key = key_of(instruction);
    for (const auto& scope : scopes_) {
      if (const Id* const found = scope.find(key)) return {this, *found};
    }
    const Value value = emit(std::move(instruction));
    scopes_.back()[key] = value.id;
    return value;
  }

  void scoped(Body body) {
    scopes_.push_back({});
    body();
    scopes_.pop_back();
  }

  /// Integer rules. Constants move to the outside of sums, so that positions a constant apart are seen to be.
  Value simplify(Primitive primitive, Value a, Value b) {
    const ScalarType type = this->type(a);
    const bool fixed_a = at(a).code == Code::constant;
    const bool fixed_b = at(b).code == Code::constant;
    if (fixed_a && fixed_b)
      return constant(row_of(primitive).result_for(type), apply_primitive(primitive, type, at(a).bits, at(b).bits));
    if (fixed_a || fixed_b) {
      const Shortcut shortcut = shortcut_for(primitive, type, at(fixed_a ? a : b).bits, fixed_b);
      if (shortcut != Shortcut::none) return (shortcut == Shortcut::other_operand) == fixed_a ? b : a;
    }
    if (primitive == Primitive::modulo && is_constant(b, 1)) return constant(type, 0);
    if (primitive == Primitive::floor_modulo) {
      const Value rest = apply(Primitive::modulo, {a, b});
      const Value is_short =
          select(apply(Primitive::less, {b, 0}), apply(Primitive::less, {0, rest}), apply(Primitive::less, {rest, 0}));
      return select(is_short, apply(Primitive::add, {rest, b}), rest);
    }
    for (int k = 0; primitive == Primitive::add && k != 2; ++k, std::swap(a, b)) {
      const std::pair<Id, Id> terms = split_sum(kernel_, a.id);
      if (terms.first == no_id) continue;
      const Value offset(this, terms.first);
      const Value rest(this, terms.second);
      return at(b).code == Code::constant ? apply(primitive, {rest, apply(primitive, {offset, b})})
                                          : apply(primitive, {apply(primitive, {rest, b}), offset});
    }
    return {};
  }

  Kernel kernel_;
  std::uint32_t site_ = 0;
  SmallVector<KeyMap<Id>> scopes_;
};

[[gnu::noinline]] inline Value binary(Primitive primitive, Value a, Value b) {
  return (a.builder != nullptr ? a : b).builder->apply(primitive, {a, b});
}

inline Value Value::extreme(Primitive primitive, Value a, Value b) { return binary(primitive, a, b); }

inline Value operator+(Value a, Value b) { return binary(Primitive::add, a, b); }
inline Value operator-(Value a, Value b) { return binary(Primitive::subtract, a, b); }
inline Value operator*(Value a, Value b) { return binary(Primitive::multiply, a, b); }
inline Value operator/(Value a, Value b) { return binary(Primitive::divide, a, b); }
inline Value operator%(Value a, Value b) { return binary(Primitive::modulo, a, b); }
inline Value operator&(Value a, Value b) { return binary(Primitive::and_bits, a, b); }
inline Value operator|(Value a, Value b) { return binary(Primitive::or_bits, a, b); }
inline Value operator<<(Value a, Value b) { return binary(Primitive::shift_left, a, b); }
inline Value operator>>(Value a, Value b) { return binary(Primitive::shift_right, a, b); }
inline Value operator<(Value a, Value b) { return binary(Primitive::less, a, b); }
inline Value operator<=(Value a, Value b) { return binary(Primitive::less_equal, a, b); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value operator~(Value a) { return a.builder->apply(Primitive::not_bits, {a}); }
inline Value same(Value a, Value b) { return binary(Primitive::equal, a, b); }
inline Value within(Value position, Value extent) { return binary(Primitive::inside, position, extent); }

/// `position / divisor` for a non-negative i64, from the divisor's magic_of and shift_of.
inline Value divide_by_magic(Value position, Value magic, Value shift) {
  return binary(Primitive::multiply_high, position * 2, magic) >> shift;
}

/// The same where the position and the divisor are below 2^31. The upper half of the magic number, rounded up, is then
/// precise enough, and a GPU needs two instructions in place of a dozen.
inline Value divide_narrow_by_magic(Value position, Value magic, Value shift) {
  Builder& b = *position.builder;
  const auto low_half = [&](Value whole) { return b.convert(ScalarType::i64, b.convert(ScalarType::u32, whole)); };
  return low_half(low_half(position) * low_half(((magic - 1) >> 32) + 1) >> ((shift + 31) & 63));
}

}  // namespace weft::inline WEFT_ABI::detail
