// What a compiled loop shares with the code that calls it: the requests that it may make, and its table of memory.
#pragma once

#include "weft/exec/loops/environment.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Something that the function leaves to the host. Its operands are the first `words`, and it answers with a number,
/// which is negative if the function must return at once.
struct LoopRequest {
  enum class Kind : std::uint8_t {
    launch,      // arguments, inputs' addresses, outputs' addresses
    allocate,    // bytes; gives an idle block
    check_size,  // `number` extents
    apply,       // the operands of the primitive that is node `number`, whose value replaces the first
  };
  Kind kind;
  const KernelStep* step = nullptr;
  Id number = 0;
};

/// An entry in the table of memory. Entry 0 stands for no block.
struct LoopBlock {
  static constexpr std::int64_t per_holder = 2;
  /// `per_holder` for each slot that holds it, and one more if it may never be written.
  std::int64_t count = 0;
  std::int64_t capacity = -1;  // in bytes, or -1 if it may not be used again
  Address address = 0;
};

/// The pointers that the function takes, by the index of their parameters.
enum LoopPointer : Id { loop_words, loop_blocks, loop_host_faults, loop_kernel_faults };

/// A slot, while the function runs.
struct Holding {
  Value address, block;
};

/// Emits the function's requests and its management of memory, which is that of a PlanWalker with plain counts.
class LoopFrame final : public LoopEnvironment {
 public:
  explicit LoopFrame(Builder& builder)
      : LoopEnvironment(builder),
        words(b.pointer_parameter({Role::scratch, loop_words, ScalarType::i64})),
        host_faults(b.pointer_parameter({Role::scratch, loop_host_faults, ScalarType::i64})),
        kernel_faults(b.pointer_parameter({Role::scratch, loop_kernel_faults, ScalarType::i64})),
        blocks_(b.pointer_parameter({Role::scratch, loop_blocks, ScalarType::i64})),
        function_(next_argument(ScalarType::i64)),
        context_(next_argument(ScalarType::i64)) {}

  void put(const Values& values) {
    word_count = std::max(word_count, values.size());
    for (std::size_t k = 0; k != values.size(); ++k) {
      const ScalarType type = b.type(values[k]);
      b.store(words, static_cast<std::int64_t>(k),
              b.index(is_floating(type) ? b.reinterpret(unsigned_like(type), values[k]) : values[k]));
    }
  }

  Value request(const LoopRequest& wanted, const Values& operands) {
    put(operands);
    requests.push_back(wanted);
    const Value answer = b.perform({Code::call_host, ScalarType::i64},
                                   {function_, context_, b.index(static_cast<std::int64_t>(requests.size() - 1))});
    return_if(answer < 0);
    return answer;
  }

  Value element(Slot slot, ScalarType type, Value position) override {
    return b.load(at(get(slot).address, type), position);
  }

  /// Extents that are each below a root of the limit need no closer look.
  void check_size(const Values& shape) override {
    if (shape.empty()) return;
    Value all = b.index(0);
    for (const Value& extent : shape) all = all | extent;
    const std::int64_t root = std::int64_t{1}
                              << std::countr_zero(static_cast<Bits>(max_elements)) / static_cast<int>(shape.size());
    b.when(~within(all, root), [&] {
      request({LoopRequest::Kind::check_size, nullptr, static_cast<Id>(shape.size())}, shape);
    });
  }

  /// The host's own math functions serve, so that a scalar has one value whether or not its loop is compiled.
  Value apply(Id id, const GraphNode& node, const Values& operands) override {
    request({LoopRequest::Kind::apply, nullptr, id}, operands);
    return b.reinterpret(node.type, b.convert(unsigned_like(node.type), b.load(words, 0)));
  }

  /// After a kernel's fault the elements are meaningless, so the function must end before it reads any.
  void return_if_faulted() { return_if(~same(b.load(kernel_faults, 0), 0)); }

  void poll() override { return_if(~same(b.load(kernel_faults, 0, Order::relaxed), 0)); }

  /// Memory of `type` at an address, for the rest of the present block.
  Pointer at(Value address, ScalarType type) {
    const Pointer memory = b.array(Space::bound, type, 0);
    b.perform({Code::bind, type, memory.memory}, {address});
    return memory;
  }

  void declare(Slot slot, const Holding& first) { slots_[slot] = {b.variable(first.address), b.variable(first.block)}; }
  Holding get(Slot slot) { return {b.get(slots_.at(slot).address), b.get(slots_.at(slot).block)}; }
  Value is_unshared(Slot slot) { return same(field(get(slot).block, &LoopBlock::count), LoopBlock::per_holder); }

  /// One more hold on what a slot has.
  Holding share(Slot slot) {
    const Holding held = get(slot);
    add_holders(held.block, 1);
    return held;
  }

  /// The slot's own hold, which leaves it empty.
  Holding take(Slot slot) {
    const Holding held = get(slot);
    b.set(slots_.at(slot).block, 0);
    return held;
  }

  void release(const Holding& held) {
    b.when(~same(held.block, 0), [&] { add_holders(held.block, -1); });
  }
  void release(Slot slot) override { release(take(slot)); }

  /// The slot takes over a hold.
  void assign(Slot slot, const Holding& held) {
    release(slot);
    b.set(slots_.at(slot).address, held.address);
    b.set(slots_.at(slot).block, held.block);
  }

  /// The blocks that one output of one step had the last two times, one of which is mostly idle again.
  struct Site {
    Variable last, earlier;
  };

  Site declare_site() { return {b.variable(b.index(0)), b.variable(b.index(0))}; }

  /// A block suits if it has the bytes, and not many more.
  static constexpr std::int64_t spare_bytes = 4096;

  Holding allocate(const Site& site, Value bytes) {
    const auto unless_last_suits = [&](Body otherwise) {
      const Value block = b.get(site.last);
      b.when(~(same(field(block, &LoopBlock::count), 0) &
               within(field(block, &LoopBlock::capacity) - bytes, bytes + spare_bytes)),
             otherwise);
    };
    unless_last_suits([&] {
      const Value earlier = b.get(site.earlier);
      b.set(site.earlier, b.get(site.last));
      b.set(site.last, earlier);
      unless_last_suits([&] { b.set(site.last, request({LoopRequest::Kind::allocate}, {bytes})); });
    });
    const Value block = b.get(site.last);
    b.store(blocks_, place_of(block, &LoopBlock::count), LoopBlock::per_holder);
    return {field(block, &LoopBlock::address), block};
  }

  const Pointer words, host_faults, kernel_faults;
  SmallVector<LoopRequest> requests;
  std::size_t word_count = 1;

 private:
  struct SlotVariables {
    Variable address, block;
  };

  template <class Member>
  static Value place_of(Value block, Member LoopBlock::*member) {
    static constexpr LoopBlock layout{0, 1, 2};
    return block * std::int64_t{sizeof layout / sizeof(Bits)} + static_cast<std::int64_t>(layout.*member);
  }

  template <class Member>
  Value field(Value block, Member LoopBlock::*member) {
    return b.load(blocks_, place_of(block, member));
  }

  void add_holders(Value block, std::int64_t more) {
    b.store(blocks_, place_of(block, &LoopBlock::count),
            field(block, &LoopBlock::count) + more * LoopBlock::per_holder);
  }

  Pointer blocks_;
  Value function_, context_;  // The first two arguments are the function that serves requests, and its context.
  KeyMap<SlotVariables> slots_;
};

}  // namespace weft::inline WEFT_ABI::detail
