// What the lanes of a warp, and the threads of a block, compute together. Every lane of a mask that has not ended must
// make the same call with the same mask.
#pragma once

#include <cstdint>

#include "weft/handwritten/control.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <Operand M>
NodeRef lower_mask(const M& mask) {
  return make_convert(ScalarType::u32, lower_index(mask));
}

template <Operand M, Operand X, Operand L>
KernelExp<Natural<X>> shuffle_value(Shuffle kind, const M& mask, const X& value, const L& lane, Location where) {
  const NodeRef lanes = lower_mask(mask);
  const NodeRef amount = make_convert(ScalarType::i32, lower_index(lane));
  NodeList fields = lower(value);
  for (NodeRef& field : fields)
    field = Tracer::current().perform(Code::shuffle, field->type,
                                      {lanes, field, amount & constant_like(amount, warp_size - 1)},
                                      static_cast<Bits>(kind), where);
  return in_kernel<Natural<X>>(fields);
}

inline NodeRef ballot(const NodeRef& mask, const NodeRef& test, Location where) {
  return Tracer::current().perform(Code::ballot, ScalarType::u32, {mask, test}, 0, where);
}

inline NodeRef matching_lanes(const NodeRef& mask, const NodeList& fields, Location where) {
  NodeRef lanes = mask;
  for (const NodeRef& field : fields) {
    const NodeRef bits = is_floating(field->type) ? signed_bits(field) : field;
    const NodeRef wide = make_convert(size_of(field->type) == 8 ? ScalarType::u64 : ScalarType::u32, bits);
    lanes = lanes & Tracer::current().perform(Code::match, ScalarType::u32, {mask, wide}, 0, where);
  }
  return lanes;
}

/// Narrow types are combined in 32 bits.
template <PrimitiveRow::Domain Domain, Operand M, Operand X>
KernelExp<Natural<X>> reduce_lanes(Atomic kind, const M& mask, const X& value, Location where) {
  in_domain<Domain, Natural<X>>();
  const ScalarType type = scalar_type_of<Natural<X>>;
  const ScalarType wide = size_of(type) >= 4 ? type : is_floating(type) ? ScalarType::f32 : ScalarType::i32;
  const NodeRef total = Tracer::current().perform(
      Code::reduce, wide, {lower_mask(mask), make_convert(wide, lower(value)[0])}, static_cast<Bits>(kind), where);
  return in_kernel<Natural<X>>({make_convert(type, total)});
}

template <Operand X, class F>
KernelExp<Natural<X>> collective(Verb verb, const X& value, F& op, Location where) {
  using T = Natural<X>;
  Tracer& tracer = Tracer::current();
  const auto pure = [&](const NodeList& a, const NodeList& b) {
    return tracer.apply_pure(kernel_combiner<T>(op), a, b);
  };
  const auto build = [&](const NodeList& element, Combiner combiner) {
    const Fields fields = types_of(element);
    return tracer.add({verb, element, 0, 0, {}, {}, tracer.operator_of(fields, combiner)}, fields, where);
  };
  return in_kernel<T>(enforce_among_threads(tracer.script.binder, lower(value), pure, where, build));
}

}  // namespace detail

inline constexpr std::uint32_t full_mask = 0xffffffff;

/// Some lanes that are here together, this one among them. Which others is up to the device.
inline detail::KernelExp<std::uint32_t> warp_active_mask() {
  return detail::in_kernel<std::uint32_t>(
      {detail::Tracer::current().perform(detail::Code::active_lanes, detail::ScalarType::u32)});
}

/// Orders the memory accesses of the lanes. No other warp function does.
template <detail::Operand M = std::uint32_t>
void sync_warp(const M& mask = full_mask, detail::Location where = {}) {
  detail::Tracer::current().perform(detail::Code::sync_warp, {}, {detail::lower_mask(mask)}, 0, where);
}

// Another lane's value, of any element type. That lane must take part; past the warp's ends, a lane keeps its own.
#define WEFT_SHUFFLE(name, kind)                                                         \
  template <detail::Operand M, detail::Operand X, detail::Operand L>                     \
  auto name(const M& mask, const X& value, const L& lane, detail::Location where = {}) { \
    return detail::shuffle_value(detail::Shuffle::kind, mask, value, lane, where);       \
  }
WEFT_SHUFFLE(warp_shfl, from)
WEFT_SHUFFLE(warp_shfl_up, up)
WEFT_SHUFFLE(warp_shfl_down, down)
WEFT_SHUFFLE(warp_shfl_xor, across)
#undef WEFT_SHUFFLE

/// The lanes for which `test` holds.
template <detail::Operand M, detail::Operand C>
detail::KernelExp<std::uint32_t> warp_ballot(const M& mask, const C& test, detail::Location where = {}) {
  return detail::in_kernel<std::uint32_t>({detail::ballot(detail::lower_mask(mask), detail::lower_test(test), where)});
}

template <detail::Operand M, detail::Operand C>
detail::KernelExp<bool> warp_any(const M& mask, const C& test, detail::Location where = {}) {
  return warp_ballot(mask, test, where) != lit<0>;
}

template <detail::Operand M, detail::Operand C>
detail::KernelExp<bool> warp_all(const M& mask, const C& test, detail::Location where = {}) {
  return !warp_any(mask, detail::in_kernel<bool>({~detail::lower_test(test)}), where);
}

/// The lanes whose values have the same bits as this one's.
template <detail::Operand M, detail::Operand X>
detail::KernelExp<std::uint32_t> warp_match_any(const M& mask, const X& value, detail::Location where = {}) {
  return detail::in_kernel<std::uint32_t>(
      {detail::matching_lanes(detail::lower_mask(mask), detail::lower(value), where)});
}

/// The mask if all its lanes have the same bits, and else 0.
template <detail::Operand M, detail::Operand X>
detail::KernelExp<std::uint32_t> warp_match_all(const M& mask, const X& value, detail::Location where = {}) {
  const auto alike = warp_match_any(mask, value, where);
  return cond(alike == warp_ballot(mask, true, where), detail::in_kernel<std::uint32_t>({detail::lower_mask(mask)}),
              lit<0>);
}

#define WEFT_REDUCE(name, domain, kind)                                                                          \
  template <detail::Operand M, detail::Operand X>                                                                \
  auto name(const M& mask, const X& value, detail::Location where = {}) {                                        \
    return detail::reduce_lanes<detail::PrimitiveRow::Domain::domain>(detail::Atomic::kind, mask, value, where); \
  }
WEFT_REDUCE(warp_reduce_add, number, add)
WEFT_REDUCE(warp_reduce_min, number, min)
WEFT_REDUCE(warp_reduce_max, number, max)
WEFT_REDUCE(warp_reduce_and, bits, and_bits)
WEFT_REDUCE(warp_reduce_or, bits, or_bits)
WEFT_REDUCE(warp_reduce_xor, bits, xor_bits)
#undef WEFT_REDUCE

// The folds and inclusive scans of weft's own schedules, for any element and any associative operator. Every thread of
// the warp, or of the block, must make the call, and each gets a result. The block must be a whole number of warps.
#define WEFT_COLLECTIVE(name)                                        \
  template <detail::Operand X, class F>                              \
  auto name(const X& value, F op, detail::Location where = {}) {     \
    return detail::collective(detail::Verb::name, value, op, where); \
  }
WEFT_COLLECTIVE(warp_fold)
WEFT_COLLECTIVE(warp_scan)
WEFT_COLLECTIVE(block_fold)
WEFT_COLLECTIVE(block_scan)
#undef WEFT_COLLECTIVE

}  // namespace weft::inline WEFT_ABI
