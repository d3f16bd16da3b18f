// Inside a hand-written kernel: arrays in global, shared and local memory, and their elements.
#pragma once

#include <concepts>
#include <string>
#include <utility>

#include "weft/handwritten/control.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// One element of an array, as an index named it.
struct Spot {
  Id array;  // the first field's
  NodeRef position, inside;
  NodeRef fail;  // null if it is unchecked
  Location where;

  /// Whether to go ahead with an access that has an effect. It faults if not.
  [[nodiscard]] NodeRef guard() const { return fail ? requirement(inside, fail) : inside; }

  /// The read is made here and now, but faults only if its value is needed.
  [[nodiscard]] NodeList load(const Fields& fields, Order order = Order::plain) const {
    NodeList values;
    while (values.size() != fields.size()) {
      const NodeRef value =
          Tracer::current().load(static_cast<Id>(array + values.size()), inside, position, order, where);
      values.push_back(fail ? checked(inside, value, fail) : value);
    }
    return values;
  }

  void store(const NodeList& values, Order order = Order::plain) const {
    const NodeRef ok = guard();
    for (Id field = 0; field != values.size(); ++field)
      Tracer::current().add({Verb::store, {ok, position, values[field]}, array + field, static_cast<Bits>(order)}, {},
                            where);
  }
};

/// An element that may be written. As an expression, it is the value at the time that it was indexed, so a copy that
/// has a name is just that value.
template <class T>
class Reference : public KernelExp<T>, Divisible<Reference<T>> {
 public:
  explicit Reference(Spot spot) : KernelExp<T>(in_kernel<T>(spot.load(fields_of<T>()))), weft_spot(std::move(spot)) {}
  Reference(const Reference&) = default;
  ~Reference() = default;

  void operator=(const Reference& other) && { weft_spot.store(lower(other)); }
  template <Operand X>
  void operator=(const X& value) && {
    weft_spot.store(lower_as<T>(value));
  }

  Reference& operator=(const Reference& other) & {
    return *this = KernelExp<T>(other);
  }  // NOLINT(bugprone-unhandled-self-assignment)
  template <Operand X>
  Reference& operator=(const X& value) & {
    static_cast<KernelExp<T>&>(*this) = in_kernel<T>(lower_as<T>(value));
    return *this;
  }

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_UPDATE(assignment, ...)           \
  template <Operand X>                         \
  void operator assignment(const X& x)&& {     \
    const KernelExp<T>& old = *this;           \
    weft_spot.store(lower_as<T>(__VA_ARGS__)); \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  WEFT_UPDATE(+=, old + x)
  WEFT_UPDATE(-=, old - x)
  WEFT_UPDATE(*=, (old * x))
  WEFT_UPDATE(&=, (old & x))
  WEFT_UPDATE(|=, old | x)
  WEFT_UPDATE(^=, old ^ x)
  WEFT_UPDATE(<<=, old << x)
  WEFT_UPDATE(>>=, old >> x)
  WEFT_UPDATE(/=, divide<Division::quotient>(old, x, weft_spot.where))
  WEFT_UPDATE(%=, divide<Division::remainder>(old, x, weft_spot.where))
#undef WEFT_UPDATE

  Spot weft_spot;
};

/// An element that may only be read.
template <class T>
struct Reading : KernelExp<T>, private Divisible<Reading<T>> {
  explicit Reading(Spot spot) : KernelExp<T>(in_kernel<T>(spot.load(fields_of<T>()))), weft_spot(std::move(spot)) {}

  template <Operand X>
  Reading& operator=(const X& value) & {
    static_cast<KernelExp<T>&>(*this) = in_kernel<T>(lower_as<T>(value));
    return *this;
  }
  template <Operand X>
  void operator=(const X& /*value*/) && {
    static_assert(!Operand<X>, "weft: an In cannot be written; declare the parameter as an Out.");
  }
  Reading(const Reading&) = default;
  Reading& operator=(const Reading&) & = default;
  ~Reading() = default;

  Spot weft_spot;
};

/// One index, of any integer type, with the place where it is written.
struct Subscript {
  template <Operand X>
  Subscript(const X& x, Location caller = {}) : where(caller) {
    static_assert(IntegerOperand<X>, WEFT_NOT_AN_INTEGER);
    value = lower(x)[0];
  }
  NodeRef value;
  Location where;
};

template <class Item, class Axes>
class KernelArray;

template <class Item, std::size_t... Axis>
class KernelArray<Item, std::index_sequence<Axis...>> {
 public:
  KernelArray(Adopt, Id first_field, NodeList shape) : first_(first_field), shape_(std::move(shape)) {}

  static constexpr std::size_t rank() { return sizeof...(Axis); }

  [[nodiscard]] KernelExp<std::int64_t> extent(std::size_t k) const {
    static_cast<void>(Dims<rank()>().extent(k));  // throws if there is no such axis
    return in_kernel<std::int64_t>({shape_[k]});
  }
  [[nodiscard]] KernelExp<std::int64_t> size() const { return in_kernel<std::int64_t>({product_of(shape_)}); }

  /// Checked: a bad index is an IndexError, and touches no memory.
  Item operator()(typename OneFor<Subscript, std::index_sequence<Axis>>::Type... each) const {
    const Location where = std::array{each.where..., unknown_location}[0];
    const UserIndex index({each.value...}, shape_, where);
    NodeRef position = origin_.get();
    ((position = position * shape_[Axis] + index.values[Axis]), ...);
    return Item({first_, position, checks_ ? index.inside : make_bool(true), checks_ ? index.fail : NodeRef(), where});
  }

  /// The same array, with no checks of its indices.
  [[nodiscard]] KernelArray unchecked() const {
    KernelArray copy = *this;
    copy.checks_ = false;
    return copy;
  }

 private:
  Id first_;
  NodeList shape_;
  bool checks_ = true;
  AssignableNode origin_{make_index_constant(0)};  // Positions start from it, so an assignment to the handle is traced.
};

template <class T, std::size_t Rank>
using WritableArray = KernelArray<Reference<T>, std::make_index_sequence<Rank>>;

template <class T, class... X>
WritableArray<T, sizeof...(X)> declare_array(Space space, const X&... each) {
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);
  Tracer& tracer = Tracer::current();
  const NodeList shape{lower_index(each)...};
  const auto earlier = std::count_if(tracer.script.arrays.begin(), tracer.script.arrays.end(),
                                     [&](const Script::Array& array) { return array.space == space; });
  const Id first = tracer.add_arrays(
      fields_of<T>(),
      {space, {}, format_text("{} array {}", space == Space::shared ? "shared" : "local", earlier + 1)});
  for (Id field = 0; field != count_fields<T>(); ++field) tracer.add({Verb::declare, shape, first + field});
  return {Adopt{}, first, shape};
}

template <class X>
concept Addressable = requires(const X& element) {
  { element.weft_spot } -> std::convertible_to<const Spot&>;
};

inline void prefetch(const Spot& spot, std::size_t fields, Bits level) {
  for (Id field = 0; field != fields; ++field)
    Tracer::current().add({Verb::prefetch, {spot.inside, spot.position}, spot.array + field, level});
}

}  // namespace detail

/// A kernel's parameter: an array in global memory that it reads.
template <class T, ExtentsType E = Dims<1>>
struct In : detail::KernelArray<detail::Reading<T>, std::make_index_sequence<E::rank()>> {
  using In::KernelArray::KernelArray;
};

/// A kernel's parameter: an array in global memory that it may read and write.
template <class T, ExtentsType E = Dims<1>>
struct Out : detail::WritableArray<T, E::rank()> {
  using Out::KernelArray::KernelArray;
};

/// An array that the threads of a block share. Its extents may depend on the block's and on named sizes.
template <class T, detail::Operand... X>
detail::WritableArray<T, sizeof...(X)> shared_array(const X&... extents) {
  return detail::declare_array<T>(detail::Space::shared, extents...);
}

/// The same for one thread.
template <class T, detail::Operand... X>
detail::WritableArray<T, sizeof...(X)> local_array(const X&... extents) {
  return detail::declare_array<T>(detail::Space::local, extents...);
}

/// An element of an In, all of which are read through the GPU's read-only cache.
template <class T>
detail::KernelExp<T> ldg(const detail::Reading<T>& element) {
  return element;
}
template <class T>
detail::KernelExp<T> load_global(const detail::Reading<T>& element) {
  return element;
}

/// Hints that an element will be needed. One that is out of range is ignored.
template <detail::Addressable X>
void prefetch_l1(const X& element) {
  detail::prefetch(element.weft_spot, detail::count_fields<ElementOf<X>>(), 1);
}
template <detail::Addressable X>
void prefetch_l2(const X& element) {
  detail::prefetch(element.weft_spot, detail::count_fields<ElementOf<X>>(), 2);
}

}  // namespace weft::inline WEFT_ABI
