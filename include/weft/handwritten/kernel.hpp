// `kernel`: a hand-written kernel, traced once and launched on buffers.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "weft/api/checked_launch.hpp"
#include "weft/api/program.hpp"
#include "weft/handwritten/atomics.hpp"
#include "weft/handwritten/definition.hpp"
#include "weft/handwritten/warp.hpp"

namespace weft::inline WEFT_ABI {

#define WEFT_KERNEL_PARAMETERS "weft: each parameter of a kernel must be declared as an Exp, an In or an Out."

namespace detail {

template <class P>
struct KernelParameter {
  static_assert(std::is_void_v<P>, WEFT_KERNEL_PARAMETERS);
};

template <class T>
struct KernelParameter<Exp<T>> : ParameterTraits<Exp<T>> {
  using Results = std::tuple<>;

  static Exp<T> declare(Tracer& tracer) {
    NodeList nodes;
    for (const ScalarType type : fields_of<T>()) nodes.push_back(tracer.add_argument(type));
    ++tracer.script.parameters;
    return wrap<T>(nodes);
  }

  template <class X>
  static void pass(NodeList& scalars, NodeList& /*arrays*/, const X& value, Location /*where*/) {
    require_closed<X>();
    lower_into<T>(scalars, value);
  }
};

template <class P, class T, class E>
P declare_global(Tracer& tracer, Role role) {
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);
  NodeList shape;
  for (const std::int64_t extent : static_extents<E>)
    shape.push_back(extent == dyn ? tracer.add_argument(ScalarType::i64) : make_index_constant(extent));
  const Id number = tracer.script.parameters++;
  tracer.script.globals.push_back({fields_of<T>(), E::rank(), role == Role::output});
  return {Adopt{},
          tracer.add_arrays(fields_of<T>(), {Space::global, {}, format_text("parameter {}", number + 1), role, number}),
          std::move(shape)};
}

/// How `call_kernel` passes an array: its dynamic extents are scalar arguments too.
template <class T, class E>
struct PassedArray {
  template <class X>
    requires(!ArrayExpression<X>)
  static void pass(NodeList& scalars, NodeList& arrays, X&& data, Location where) {
    pass(scalars, arrays, weft::use(std::forward<X>(data)), where);
  }

  /// It takes the array by value, so that a temporary gives up its node.
  template <ArrayExpression X>
  static void pass(NodeList& scalars, NodeList& arrays, X given, Location where) {
    require_same_element<T, ElementOf<X>>();
    static_assert(ExtentsType<Merged<E, typename X::extents_type>>);
    if constexpr (std::convertible_to<X, Acc<T, E>>) {
      arrays.push_back(given.weft_node());
    } else {
      arrays.push_back(Acc<T, E>(given, where).weft_node());
    }
    for (std::size_t axis = 0; axis != E::rank(); ++axis) {
      if (E::static_extent(axis) == dyn) scalars.push_back(shape_of(arrays.back())[axis]);
    }
  }
};

template <class T, class E>
struct KernelParameter<In<T, E>> : ParameterTraits<Acc<T, E>>, PassedArray<T, E> {
  using Results = std::tuple<>;
  static In<T, E> declare(Tracer& tracer) { return declare_global<In<T, E>, T, E>(tracer, Role::input); }
};

template <class T, class E>
struct KernelParameter<Out<T, E>> : PassedArray<T, E> {
  using Results = std::tuple<Acc<T, E>>;
  static Out<T, E> declare(Tracer& tracer) { return declare_global<Out<T, E>, T, E>(tracer, Role::output); }

  template <class X>
  static void bind(Arguments& arguments, const Place& place, X&& data) {
    if constexpr (AnyHandle<X>) consumable<X>();
    ParameterTraits<Acc<T, E>>::bind(arguments, place, std::forward<X>(data));
  }
};

template <class... S>
auto together(std::tuple<S...>) -> std::type_identity<Together<S...>>;

}  // namespace detail

template <class Signature>
class Kernel;

/// A hand-written kernel. It is cheap to copy, belongs to no device, and may be launched from several threads at once.
template <class... P>
class Kernel<void(P...)> {
  using Outputs = decltype(std::tuple_cat(std::declval<typename detail::KernelParameter<P>::Results>()...));
  static_assert(std::tuple_size_v<Outputs> != 0, "weft: a kernel needs at least one Out parameter.");

 public:
  template <std::invocable<P&...> F>
  Kernel(std::string name, const Options& options, F f) {
    detail::Script script{std::move(name)};
    {
      detail::Tracer tracer(script);
      std::tuple<P...> parameters{detail::KernelParameter<P>::declare(tracer)...};
      std::apply(f, parameters);
    }
    sizes_ = script.sizes;
    definition_ = detail::define_kernel(std::move(script), options);
  }
  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;
  ~Kernel() = default;

  /// The value of a named size or a threshold.
  [[nodiscard]] std::int64_t size(std::string_view name) const { return sizes_[detail::find_size(sizes_, name)].value; }

  /// The same kernel with another value for one.
  [[nodiscard]] Kernel with(std::string_view name, std::int64_t value) const {
    Kernel changed = *this;
    changed.sizes_[detail::find_size(sizes_, name)].value = value;
    return changed;
  }

  template <class... X>
  auto weft_launch(const detail::Place& place, const detail::LaunchShape& shape, X&&... given) const {
    static_assert(sizeof...(X) == sizeof...(P), "weft: a kernel takes one argument for each of its parameters.");
    detail::Arguments arguments;
    if constexpr (sizeof...(X) == sizeof...(P))
      (detail::KernelParameter<P>::bind(arguments, place, std::forward<X>(given)), ...);
    using Results = typename decltype(detail::together(std::declval<Outputs>()))::type;
    return detail::deliver<detail::AsPending, Results>(
        detail::launch_kernel(place, definition_, sizes_, shape, arguments));
  }

  template <class... X>
  auto weft_call(const detail::LaunchShape& shape, detail::ProfileCheck check, X&&... given) const {
    static_assert(sizeof...(X) == sizeof...(P), "weft: a kernel takes one argument for each of its parameters.");
    detail::NodeList scalars;
    detail::NodeList arrays;
    if constexpr (sizeof...(X) == sizeof...(P))
      (detail::KernelParameter<P>::pass(scalars, arrays, std::forward<X>(given), detail::operands_of("call_kernel")),
       ...);
    const detail::NodeList results =
        detail::make_kernel_call(definition_, sizes_, shape, check, scalars, std::move(arrays));
    return detail::assemble<typename decltype(detail::together(std::declval<Outputs>()))::type>(
        detail::FromNodes{results.data()}, {});
  }

  [[nodiscard]] KernelReport weft_explain(const detail::LaunchShape& shape) const {
    return detail::explain_kernel(*definition_, sizes_, shape);
  }

 private:
  std::shared_ptr<detail::KernelDefinition> definition_;
  detail::NamedSizes sizes_;
};

/// Calls `f` once, to record what one thread does.
template <class F>
[[nodiscard]] auto kernel(std::string name, const Options& options, F f) {
  constexpr bool typed = requires { std::function(f); };
  static_assert(typed, WEFT_KERNEL_PARAMETERS);
  if constexpr (typed) {
    static_assert(std::is_void_v<typename decltype(std::function(f))::result_type>,
                  "weft: a kernel returns nothing; it writes its results to an Out.");
    return Kernel<typename decltype(detail::plain_signature(std::function(f)))::type>(std::move(name), options,
                                                                                      std::move(f));
  }
}

template <class F>
[[nodiscard]] auto kernel(std::string name, F f) {
  return weft::kernel(std::move(name), Options{}, std::move(f));
}

/// Queues a kernel, and gives a Pending for each Out. An Exp takes a host value, and an In what `use` does or an array
/// expression. An Out takes the same as its first contents, and consumes a Buffer or a Pending.
template <detail::Destination W, detail::AnyLaunch G, class Signature, class... X>
[[nodiscard]] auto launch(const W& on, const G& geometry, const Kernel<Signature>& code,
                          X&&... arguments WEFT_MAKES_LIVE) {
  const detail::Place& place = detail::place_of(on);
  return code.weft_launch(place, geometry.weft_shape(detail::info_of(*place.device)), std::forward<X>(arguments)...);
}

/// A kernel as an array expression: an Acc for each Out, as a tuple if there are several. An Exp takes a scalar
/// expression, and an In an array expression or what `use` does. An Out takes the same as its first contents.
template <detail::AnyLaunch G, class Signature, class... X>
[[nodiscard]] auto call_kernel(const G& geometry, const Kernel<Signature>& code, X&&... arguments WEFT_MAKES_LIVE) {
  return code.weft_call(geometry.weft_shape({}), G::weft_check, std::forward<X>(arguments)...);
}

template <detail::AnyLaunch G, class Signature>
[[nodiscard]] KernelReport explain(const G& geometry, const Kernel<Signature>& code) {
  return code.weft_explain(geometry.weft_shape({}));
}

/// A buffer of zeros.
template <Element T, detail::Destination W, ExtentsType E>
[[nodiscard]] Buffer<T, E> allocate(const W& on, const E& shape) {
  return {detail::Adopt{}, detail::allocate_zeros(detail::place_of(on), detail::fields_of<T>(), shape.values())};
}

}  // namespace weft::inline WEFT_ABI
