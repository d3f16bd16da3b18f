// Atomic updates of an element, as in `atomic_add(xs(i), 1)`. Each gives the old value, and orders no other access.
// They serve every number type: where the hardware has no instruction, they are loops around compare-and-swap.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "weft/handwritten/memory.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// What an element held before an update. Unlike other expressions, it may be discarded.
template <class T>
struct OldValue : KernelExp<T>, Divisible<OldValue<T>> {
  template <OperandFor<T> X>
  OldValue(const X& value) : KernelExp<T>(value) {}
};

/// With no `kind`, there is no such instruction.
template <PrimitiveRow::Domain Domain, class T>
OldValue<T> atomic(const Reference<T>& element, std::optional<Atomic> kind, const NodeList& values, Combiner combiner) {
  in_domain<Domain, T>();
  Tracer& tracer = Tracer::current();
  const Spot& spot = element.weft_spot;
  return in_kernel<T>(tracer.add({Verb::atomic,
                                  joined({spot.guard(), spot.position}, values),
                                  spot.array,
                                  kind ? static_cast<Bits>(*kind) : ~Bits{0},
                                  {},
                                  {},
                                  tracer.operator_of(fields_of<T>(), combiner)},
                                 fields_of<T>(), spot.where));
}

inline NodeList second_of(const NodeList& /*old*/, const NodeList& value) { return value; }

inline NodeList wrapping_increment(const NodeList& old, const NodeList& bound) {
  return {make_cond(old[0] < bound[0], old[0] + 1, constant_like(old[0], 0))};
}

inline NodeList wrapping_decrement(const NodeList& old, const NodeList& bound) {
  return {make_cond(equals(old[0], 0) | (bound[0] < old[0]), bound[0], old[0] + -1)};
}

}  // namespace detail

#define WEFT_ATOMIC(name, domain, kind, ...)                                                                      \
  template <class T, detail::Operand X>                                                                           \
  detail::OldValue<T> name(detail::Reference<T>&& element, const X& value) {                                      \
    return detail::atomic<detail::PrimitiveRow::Domain::domain>(element, detail::Atomic::kind,                    \
                                                                detail::lower_as<T>(value), detail::__VA_ARGS__); \
  }
WEFT_ATOMIC(atomic_add, number, add, Fieldwise{detail::Primitive::add})
WEFT_ATOMIC(atomic_min, number, min, Fieldwise{detail::Primitive::min})
WEFT_ATOMIC(atomic_max, number, max, Fieldwise{detail::Primitive::max})
WEFT_ATOMIC(atomic_and, bits, and_bits, Fieldwise{detail::Primitive::and_bits})
WEFT_ATOMIC(atomic_or, bits, or_bits, Fieldwise{detail::Primitive::or_bits})
WEFT_ATOMIC(atomic_xor, bits, xor_bits, Fieldwise{detail::Primitive::xor_bits})
WEFT_ATOMIC(atomic_exchange, any, exchange, second_of)
// These two count from 0 to the value and round again.
WEFT_ATOMIC(atomic_inc, integer, increment, wrapping_increment)
WEFT_ATOMIC(atomic_dec, integer, decrement, wrapping_decrement)
#undef WEFT_ATOMIC

template <class T, detail::Operand X>
detail::OldValue<T> atomic_sub(detail::Reference<T>&& element, const X& value) {
  return atomic_add(std::move(element), -detail::in_kernel<T>(detail::lower_as<T>(value)));
}

template <detail::Operand X>
detail::OldValue<float> atomic_add_f32(detail::Reference<float>&& element, const X& value) {
  return atomic_add(std::move(element), value);
}

/// Writes `desired` if the element has the bits of `expected`.
template <class T, detail::Operand X, detail::Operand Y>
detail::OldValue<T> atomic_cas(detail::Reference<T>&& element, const X& expected, const Y& desired) {
  return detail::atomic<detail::PrimitiveRow::Domain::any>(
      element, detail::Atomic::compare_exchange,
      detail::joined(detail::lower_as<T>(expected), detail::lower_as<T>(desired)), detail::second_of);
}

/// Replaces the element with `op(element, value)`.
template <class T, detail::Operand X, class F>
detail::OldValue<T> atomic_update(detail::Reference<T>&& element, const X& value, F op) {
  return detail::atomic<detail::PrimitiveRow::Domain::any>(element, std::nullopt, detail::lower_as<T>(value),
                                                           detail::kernel_combiner<T>(op));
}

template <class T>
detail::KernelExp<T> atomic_read(detail::Reference<T>&& element) {
  detail::in_domain<detail::PrimitiveRow::Domain::any, T>();
  return detail::in_kernel<T>(element.weft_spot.load(detail::fields_of<T>(), detail::Order::relaxed));
}

/// An atomic write, followed by `thread_fence`.
template <class T, detail::Operand X>
void atomic_write(detail::Reference<T>&& element, const X& value) {
  detail::in_domain<detail::PrimitiveRow::Domain::any, T>();
  element.weft_spot.store(detail::lower_as<T>(value), detail::Order::relaxed);
  thread_fence();
}

}  // namespace weft::inline WEFT_ABI
