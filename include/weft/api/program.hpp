// `compile`: a function of arrays and scalars, traced and planned once.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "weft/api/run.hpp"
#include "weft/core/mutex.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

template <class P>
struct ParameterTraits {
  static_assert(std::is_void_v<P>, "weft: each parameter of a compiled function must be declared as an Exp or an Acc.");
};

template <class T>
struct ParameterTraits<Exp<T>> {
  static Exp<T> placeholder(NodeList& parameters) {
    NodeList host_values;
    for (const ScalarType type : fields_of<T>()) host_values.push_back(make_parameter(type));
    parameters = joined(std::move(parameters), host_values);
    return wrap<T>(host_values);
  }

  template <class X>
  static void bind(Arguments& arguments, const Place& /*place*/, const X& value) {
    static_assert(!Expression<X> && Operand<X>, "weft: a Program takes a host value for each of its Exp parameters.");
    if constexpr (Scalar<T> && HostNumber<X> && OperandFor<X, T>) {
      arguments.scalars.push_back(host_bits<T>(value));
    } else {
      for (const NodeRef& host_value : lower_as<T>(value)) arguments.scalars.push_back(host_value->bits);
    }
  }
};

template <class T, class E>
struct ParameterTraits<Acc<T, E>> {
  static Acc<T, E> placeholder(NodeList& parameters) {
    auto unbound = std::make_shared<Input>();
    unbound->on_device = true;
    unbound->is_parameter = true;
    NodeList shape;
    for (const std::int64_t known : static_extents<E>)
      shape.push_back(known != dyn ? make_index_constant(known)
                                   : parameters.push_back(make_parameter(ScalarType::i64)));
    const NodeRef source = make_source(fields_of<T>(), std::move(shape), std::move(unbound));
    parameters.push_back(source);
    return {Adopt{}, source};
  }

  template <std::derived_from<Arguments> A, class X>
  static void bind(A& arguments, const Place& place, X&& data) {
    if constexpr (ArrayExpression<X>) {
      bind(arguments, place, weft::launch(Stream(place), std::forward<X>(data)));
    } else if constexpr (AnyHandle<X>) {
      using Given = std::remove_cvref_t<X>;
      const DeviceArray& array = *data.weft_array();
      // A launch that has failed leaves no extents, and it is that failure which the call must report.
      const bool has_failed = array.status && array.status->failure;
      const auto extent = [&](std::size_t k) {
        return has_failed ? std::max<std::int64_t>(E::static_extent(k), 0) : array.extents[k];
      };
      Input& input = add<typename Given::value_type, typename Given::extents_type>(arguments, extent).data;
      input.on_device = true;
      input.borrowed = data.weft_array();
      if constexpr (std::same_as<X, Given>) input.owned = data.weft_take();
    } else if constexpr (Strided<X> && !std::same_as<A, ArgumentsInPlace>) {
      bind(arguments, place, weft::borrow(data));
    } else if constexpr (HostMemory<X>) {
      using U = std::remove_const_t<ViewedElement<X>>;
      const auto shape = shape_of_view(data);
      HostData& host = add<U, ViewedExtents<X>>(arguments, [&](std::size_t k) { return shape.extent(k); }).data.host;
      host = host_data(first_element(data), shape.size());
      if constexpr (std::same_as<A, ArgumentsInPlace> && (Strided<X> || Compound<U>)) {
        host.elements = arguments.views.push_back(view_of(data)).data;
        arguments.viewed.push_back(static_cast<Id>(arguments.arrays.size() - 1));
      }
    } else {
      const auto host = use_range<true>(std::forward<X>(data));
      const NodeRef& source = host.weft_node();
      Arguments::Array& added = add<ElementOf<decltype(host)>, typename decltype(host)::extents_type>(
          arguments, [&](std::size_t k) { return static_cast<std::int64_t>(shape_of(source)[k]->bits); });
      added.data.host = input_of(*source.get()).host;
    }
  }

 private:
  template <class U, class Given, std::invocable<std::size_t> F>
  static Arguments::Array& add(Arguments& arguments, F extent) {
    require_same_element<T, U>();
    static_assert(ExtentsType<Merged<E, Given>>);
    const E shape(tabulate<E::rank()>(extent));
    Arguments::Array& added = arguments.arrays.push_back({});
    for (std::size_t k = 0; k != E::rank(); ++k) {
      added.extents[k] = shape.extent(k);
      if (E::static_extent(k) == dyn) arguments.scalars.push_back(to_bits(shape.extent(k)));
    }
    return added;
  }
};

template <class T, class E>
struct ParameterTraits<std::vector<Acc<T, E>>> {
  using Item = ParameterTraits<Acc<T, E>>;

  template <std::derived_from<Arguments> A, class X>
  static void bind(A& arguments, const Place& place, X&& items) {
    for (auto& item : items) {
      if constexpr (std::is_lvalue_reference_v<X> || std::ranges::view<X>) {
        Item::bind(arguments, place, item);
      } else {
        Item::bind(arguments, place, std::move(item));
      }
    }
  }
};

template <class P>
inline constexpr bool is_vector_parameter = false;
template <class T, class E>
inline constexpr bool is_vector_parameter<std::vector<Acc<T, E>>> = true;

template <class P>
P placeholder_for(NodeList& parameters, const std::size_t*& length) {
  if constexpr (is_vector_parameter<P>) {
    P items;
    for (const std::size_t count = *length++; items.size() != count;)
      items.push_back(ParameterTraits<P>::Item::placeholder(parameters));
    return items;
  } else {
    return ParameterTraits<P>::placeholder(parameters);
  }
}

template <class P, class X>
void append_length(Lengths& lengths, const X& argument) {
  if constexpr (is_vector_parameter<P>) lengths.push_back(std::ranges::size(argument));
}

/// A function, traced and planned for vectors of certain lengths.
struct TracedFunction {
  Lengths parameter_lengths, result_lengths;
  std::shared_ptr<const CompiledProgram> compiled;
};

/// A function with vectors among its parameters, which is traced when it first meets each combination of lengths.
class TracedOnDemand {
 public:
  explicit TracedOnDemand(std::function<TracedFunction(const Lengths&)> trace) : trace_(std::move(trace)) {}

  TracedFunction for_lengths(const Lengths& lengths) {
    if (std::optional<TracedFunction> known = find(lengths)) return std::move(*known);
    const std::scoped_lock one_at_a_time(tracing_);
    if (std::optional<TracedFunction> known = find(lengths)) return std::move(*known);
    TracedFunction fresh = trace_(lengths);
    const std::scoped_lock lock(mutex_);
    return traced_.push_back(std::move(fresh));
  }

 private:
  std::optional<TracedFunction> find(const Lengths& lengths) {
    const std::scoped_lock lock(mutex_);
    const TracedFunction* const known =
        traced_.find_if([&](const TracedFunction& one) { return one.parameter_lengths == lengths; });
    return known != nullptr ? std::optional(*known) : std::nullopt;
  }

  std::function<TracedFunction(const Lengths&)> trace_;
  WorkLock tracing_;
  Mutex mutex_;
  SmallVector<TracedFunction> traced_;
};

template <class R, class... P>
auto plain_signature(std::function<R(P...)>) -> std::type_identity<std::decay_t<R>(std::remove_cvref_t<P>...)>;

}  // namespace detail

/// For `compile`: how many arrays each `std::vector` among the function's parameters has, in their order.
struct VectorLengths {
  explicit VectorLengths(std::initializer_list<std::size_t> each) : weft_lengths(each.begin(), each.end()) {}

  detail::Lengths weft_lengths;
};

template <class Signature>
class Program;

/// A compiled function. It is cheap to copy, and may be called from several threads at once.
template <class R, class... P>
class Program<R(P...)> {
 public:
  template <class F>
  Program(const Device& on, const Options& options, F f) : place_(detail::place_of(on)) {
    if constexpr (has_vectors) {
      static_assert(std::is_empty_v<F> || std::is_pointer_v<F>,
                    "weft: a function that captures cannot be kept until its vectors' lengths are known; give them, as "
                    "in compile(VectorLengths{2}, f).");
      on_demand_ = std::make_shared<detail::TracedOnDemand>(
          [device = place_.device, options, f](const detail::Lengths& lengths) mutable {
            return trace(device, options, f, lengths);
          });
    } else {
      traced_ = trace(place_.device, options, f, {});
    }
  }

  template <class F>
  Program(const Device& on, const Options& options, const VectorLengths& lengths, F f) : place_(detail::place_of(on)) {
    if (lengths.weft_lengths.size() != vector_count) {
      detail::throw_error<ShapeError>("compile was given {} lengths for a function of {} vectors",
                                      lengths.weft_lengths.size(), vector_count);
    }
    traced_ = trace(place_.device, options, f, lengths.weft_lengths);
  }

  /// Queues a call, and gives a Pending for each result. An Exp parameter takes a host value. An Acc parameter takes
  /// what `use` does, or an array expression, which is launched first. A vector of them takes a range of those.
  template <class... X>
    requires(sizeof...(X) == sizeof...(P))
  [[nodiscard]] auto operator()(X&&... arguments WEFT_MAKES_LIVE) const {
    return call(place_, std::forward<X>(arguments)...);
  }

  template <class... X>
    requires(sizeof...(X) == sizeof...(P))
  [[nodiscard]] auto operator()(const Stream& on, X&&... arguments WEFT_MAKES_LIVE) const {
    return call(on.weft_place(), std::forward<X>(arguments)...);
  }

  /// Calls the function, and returns when its results are in `destination`, which is as for `weft::run_into`. It reads
  /// host memory where that lies, and also takes a strided mdspan or a Pitched for an Acc parameter.
  template <class D, class... X>
    requires(sizeof...(X) == sizeof...(P))
  void run_into(D&& destination, X&&... arguments WEFT_MAKES_LIVE) const {
    call_into(place_, std::forward<D>(destination), std::forward<X>(arguments)...);
  }

  template <class D, class... X>
    requires(sizeof...(X) == sizeof...(P))
  void run_into(const Stream& on, D&& destination, X&&... arguments WEFT_MAKES_LIVE) const {
    call_into(on.weft_place(), std::forward<D>(destination), std::forward<X>(arguments)...);
  }

 private:
  static_assert(detail::Arrays<R>, "weft: a compiled function must return an array or a std::tuple of arrays.");

  static constexpr std::size_t vector_count = (std::size_t{0} + ... + std::size_t{detail::is_vector_parameter<P>});
  static constexpr bool has_vectors = vector_count != 0;

  template <class F>
  static detail::TracedFunction trace(const detail::DeviceRef& device, const Options& options, F& f,
                                      const detail::Lengths& lengths) {
    detail::NodeList parameters;
    [[maybe_unused]] const std::size_t* length = lengths.data();
    std::tuple<P...> placeholders{detail::placeholder_for<P>(parameters, length)...};
    detail::FlatArrays results = detail::flat_arrays(R(std::apply(f, placeholders)));
    return {lengths, results.lengths, detail::compile_arrays(device, options, std::move(results.nodes), parameters)};
  }

  /// The function as it is traced for these arguments. `fresh` may come to hold it.
  template <class... X>
  const detail::TracedFunction& traced_for([[maybe_unused]] detail::TracedFunction& fresh,
                                           [[maybe_unused]] const X&... given) const {
    if (!traced_.compiled && !on_demand_)
      detail::throw_error<LifetimeError>("a Program was used after it was moved from");
    if constexpr (has_vectors) {
      detail::Lengths lengths;
      (detail::append_length<P>(lengths, given), ...);
      if (on_demand_) return fresh = on_demand_->for_lengths(lengths);
      for (std::size_t k = 0; k != vector_count; ++k) {
        if (lengths[k] != traced_.parameter_lengths[k]) {
          detail::throw_error<ShapeError>("a Program that was compiled for a vector of {} arrays was given {}",
                                          traced_.parameter_lengths[k], lengths[k]);
        }
      }
    }
    return traced_;
  }

  template <class... X>
  auto call(const detail::Place& place, X&&... given) const {
    detail::TracedFunction fresh;
    const detail::TracedFunction& traced = traced_for(fresh, given...);
    detail::Arguments arguments;
    (detail::ParameterTraits<P>::bind(arguments, place, std::forward<X>(given)), ...);
    return detail::deliver<detail::AsPending, R>(detail::call_program(place, *traced.compiled, arguments),
                                                 traced.result_lengths);
  }

  template <class D, class... X>
  void call_into(const detail::Place& place, D&& destination, X&&... given) const {
    detail::TracedFunction fresh;
    const detail::TracedFunction& traced = traced_for(fresh, given...);
    detail::HostViews destinations;
    detail::add_destinations<R>(destinations, std::forward<D>(destination));
    detail::ArgumentsInPlace arguments;
    (detail::ParameterTraits<P>::bind(arguments, place, std::forward<X>(given)), ...);
    detail::call_into(place, *traced.compiled, arguments, destinations);
  }

  detail::Place place_;
  detail::TracedFunction traced_;
  std::shared_ptr<detail::TracedOnDemand> on_demand_;
};

/// Calls `f` once, with placeholders for its parameters, which are declared as `Exp` and `Acc`. If one is a
/// `std::vector` of `Acc`, `f` is kept instead, and is called when the Program first meets each length. It may then
/// capture nothing, since that could have ended or changed by then.
template <class F>
[[nodiscard]] auto compile(const Device& on, const Options& options, F f) {
  constexpr bool typed = requires { std::function(f); };
  static_assert(typed, "weft: each parameter of a compiled function must be declared as an Exp or an Acc.");
  if constexpr (typed)
    return Program<typename decltype(detail::plain_signature(std::function(f)))::type>(on, options, std::move(f));
}

template <class F>
[[nodiscard]] auto compile(const Device& on, F f) {
  return weft::compile(on, Options{}, std::move(f));
}

template <class F>
[[nodiscard]] auto compile(F f) {
  return weft::compile(default_device(), Options{}, std::move(f));
}

/// Calls `f` once, with vectors of these lengths, so it may capture anything. The Program takes no other lengths.
template <class F>
[[nodiscard]] auto compile(const Device& on, const Options& options, const VectorLengths& lengths, F f) {
  constexpr bool typed = requires { std::function(f); };
  static_assert(typed, "weft: each parameter of a compiled function must be declared as an Exp or an Acc.");
  if constexpr (typed) {
    using Signature = typename decltype(detail::plain_signature(std::function(f)))::type;
    return Program<Signature>(on, options, lengths, std::move(f));
  }
}

template <class F>
[[nodiscard]] auto compile(const Device& on, const VectorLengths& lengths, F f) {
  return weft::compile(on, Options{}, lengths, std::move(f));
}

template <class F>
[[nodiscard]] auto compile(const VectorLengths& lengths, F f) {
  return weft::compile(default_device(), Options{}, lengths, std::move(f));
}

}  // namespace weft::inline WEFT_ABI
