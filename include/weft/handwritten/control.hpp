// Inside a hand-written kernel: where a thread is, its variables, branches and loops, and how it waits for its block.
#pragma once

#include <concepts>
#include <limits>
#include <string>
#include <string_view>

#include "weft/handwritten/tracer.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

WEFT_API KernelExp<int> coordinate(Verb verb, Id axis);

WEFT_API KernelExp<std::int64_t> global_index(Id axis);

inline NodeRef barrier_count(const NodeRef& test, Location where) {
  return Tracer::current().perform(Code::barrier, ScalarType::i32, {test}, 0, where);
}

inline void fence(Reach reach) { Tracer::current().perform(Code::fence, {}, {}, static_cast<Bits>(reach)); }

}  // namespace detail

#define WEFT_AXIS(letter, axis)                                                                      \
  inline auto thread_idx_##letter() { return detail::coordinate(detail::Verb::thread_index, axis); } \
  inline auto block_idx_##letter() { return detail::coordinate(detail::Verb::block_index, axis); }   \
  inline auto block_dim_##letter() { return detail::coordinate(detail::Verb::block_size, axis); }    \
  inline auto grid_dim_##letter() { return detail::coordinate(detail::Verb::grid_size, axis); }      \
  inline auto global_idx_##letter() { return detail::global_index(axis); }
WEFT_AXIS(x, 0)
WEFT_AXIS(y, 1)
WEFT_AXIS(z, 2)
#undef WEFT_AXIS

WEFT_API Exp<int> warp_size();

/// How many threads may be assumed to run in step. Since sm_70 that is one: lanes meet only in warp functions.
WEFT_API Exp<int> lockstep_width();

/// The thread's place in its warp. Warps are cut from a block with x running fastest.
WEFT_API detail::KernelExp<int> lane_idx();

/// A constant of the kernel that `Kernel::with` can change.
WEFT_API detail::KernelExp<std::int64_t> named_size(std::string_view name, std::int64_t otherwise);

/// Whether `amount` has reached a named size.
template <detail::Operand X>
detail::KernelExp<bool> threshold(std::string_view name, std::int64_t otherwise, const X& amount) {
  return named_size(name, otherwise) <= detail::in_kernel<std::int64_t>({detail::lower_index(amount)});
}

/// A variable of one thread. Unlike an Exp, which names a value, it can be assigned in a branch or a loop and read
/// after.
template <class T>
class Var : detail::OperatorsOf<T, Var<T>> {
 public:
  using value_type = T;
  using Variables = detail::InKernel;
  using Mark = detail::ScalarMark;
  static constexpr int weft_size = 1;
  static constexpr bool weft_changes = true;

  Var() : Var(Exp<T>()) {}
  template <detail::OperandFor<T> X>
  Var(const X& initial)
      : cells_(detail::Tracer::current().add({detail::Verb::variable, detail::lower_as<T>(initial)},
                                             detail::fields_of<T>())) {}
  Var(const Var& other) : Var(other.get()) {}
  ~Var() = default;

  Var& operator=(const Var& other) { return *this = other.get(); }  // NOLINT(bugprone-unhandled-self-assignment)
  template <detail::Operand X>
  Var& operator=(const X& value) {
    const detail::NodeList values = detail::lower_as<T>(value);
    detail::Tracer::current().add({detail::Verb::set, detail::joined(cells_, values)});
    return *this;
  }
  Var& operator++() { return *this += lit<1>; }
  Var& operator--() { return *this -= lit<1>; }

  /// The value that it has now.
  [[nodiscard]] detail::KernelExp<T> get() const {
    return detail::in_kernel<T>(detail::Tracer::current().add({detail::Verb::get, cells_}, detail::fields_of<T>()));
  }

  void weft_lower(detail::NodeList& out) const { get().weft_lower(out); }

 private:
  detail::NodeList cells_;
};

template <detail::Operand X>
Var(const X&) -> Var<detail::Natural<X>>;

template <detail::Operand C, std::invocable Then>
void if_then(const C& test, Then then) {
  detail::Tracer& tracer = detail::Tracer::current();
  tracer.add({detail::Verb::branch, {detail::lower_test(test)}});
  tracer.nest(&detail::Statement::body, [&](const detail::NodeRef&) { then(); });
}

template <detail::Operand C, std::invocable Then, std::invocable Else>
void if_then(const C& test, Then then, Else otherwise) {
  if_then(test, std::move(then));
  detail::Tracer::current().nest(&detail::Statement::otherwise, [&](const detail::NodeRef&) { otherwise(); });
}

/// Runs `body(i)` for `i` from `begin` up to `end`, in a positive `step`. The counter has the type of the bounds.
template <detail::Operand B, detail::Operand E, detail::Operand S, class F>
void for_range(const B& begin, const E& end, const S& step, F body, detail::Location where = {}) {
  using I = std::common_type_t<detail::Natural<B>, detail::Natural<E>>;
  detail::Tracer& tracer = detail::Tracer::current();
  const detail::NodeRef stride = detail::lower_index(step);
  const detail::NodeRef rises = detail::make_index_constant(0) < stride;
  // The loop counts in signed integers, where unsigned ones of 64 bits keep their order if their top bit is flipped.
  constexpr bool is_biased =
      std::is_unsigned_v<detail::Natural<B>> && std::is_unsigned_v<detail::Natural<E>> && sizeof(I) == 8;
  const auto ordered = [](const detail::NodeRef& value) {
    return is_biased ? value ^ detail::make_index_constant(std::numeric_limits<std::int64_t>::min()) : value;
  };
  const auto bound = [&](const auto& x) {
    return ordered(is_biased ? detail::make_convert(detail::ScalarType::i64, detail::lower(x)[0])
                             : detail::lower_index(x));
  };
  const detail::NodeRef first = bound(begin);
  const detail::NodeRef last = detail::make_cond(
      detail::requirement(rises, detail::make_fail(detail::FaultKind::bad_step, where, {stride})), bound(end), first);
  tracer.add({detail::Verb::count, {first, last, stride}});
  tracer.nest(&detail::Statement::body, [&](const detail::NodeRef& counter) {
    body(detail::in_kernel<I>({detail::make_convert(detail::scalar_type_of<I>, ordered(counter))}));
  });
}

template <detail::Operand B, detail::Operand E, class F>
  requires(!detail::Operand<F>)
void for_range(const B& begin, const E& end, F body) { for_range(begin, end, lit<1>, std::move(body)); }

/// Leaves the innermost `for_range` or `while_do`.
template <detail::Operand C>
void break_if(const C& test) {
  detail::Tracer& tracer = detail::Tracer::current();
  if (!tracer.in_loop()) detail::throw_error<Error>("weft: break_if needs a for_range or a while_do around it.");
  tracer.perform(detail::Code::leave, {}, {detail::lower_test(test)});
}

/// Ends the thread. The rest of its block must reach no barrier after that.
template <detail::Operand C>
void return_if(const C& test) {
  detail::Tracer::current().perform(detail::Code::exit, {}, {detail::lower_test(test)});
}

/// Runs `body()` while `test()` holds.
template <std::invocable Test, std::invocable F>
void while_do(Test test, F body, detail::Location where = {}) {
  detail::Tracer& tracer = detail::Tracer::current();
  tracer.add({detail::Verb::repeat}, {}, where);
  tracer.nest(&detail::Statement::body, [&](const detail::NodeRef&) {
    break_if(detail::in_kernel<bool>({~detail::lower_test(test())}));
    body();
  });
}

// Every thread of a block must reach the same barrier. It orders their accesses to shared and global memory.

inline void sync_threads(detail::Location where = {}) {
  detail::Tracer::current().perform(detail::Code::barrier, {}, {}, 0, where);
}

/// A barrier that gives the number of threads for which `test` holds; whether it does for all; or for any.
template <detail::Operand C>
detail::KernelExp<int> sync_threads_count(const C& test, detail::Location where = {}) {
  return detail::in_kernel<int>({detail::barrier_count(detail::lower_test(test), where)});
}
template <detail::Operand C>
detail::KernelExp<bool> sync_threads_and(const C& test, detail::Location where = {}) {
  return detail::in_kernel<int>({detail::barrier_count(~detail::lower_test(test), where)}) == lit<0>;
}
template <detail::Operand C>
detail::KernelExp<bool> sync_threads_or(const C& test, detail::Location where = {}) {
  return sync_threads_count(test, where) != lit<0>;
}

// A fence orders the thread's own accesses, as seen by its block, the device, or the host and other devices too.

inline void thread_fence_block() { detail::fence(detail::Reach::block); }
inline void thread_fence() { detail::fence(detail::Reach::device); }
inline void thread_fence_system() { detail::fence(detail::Reach::system); }

/// A barrier with a fence for the whole device.
inline void sync_threads_global(detail::Location where = {}) {
  thread_fence();
  sync_threads(where);
}

/// A barrier at which the whole block ends if the launch has faulted.
inline void error_sync(detail::Location where = {}) {
  detail::Tracer::current().add({detail::Verb::error_sync}, {}, where);
}

/// A counter that never falls within a thread: cycles on a GPU.
WEFT_API detail::KernelExp<std::int64_t> clock64();

/// The same. It is a template so that under `using namespace weft` a plain `clock()` is still the C library's.
template <class = void>
detail::KernelExp<std::int64_t> clock() {
  return clock64();
}

/// Lets other threads run for about so long.
template <detail::OperandFor<std::uint32_t> X>
void nanosleep(const X& nanoseconds, detail::Location where = {}) {
  detail::Tracer::current().perform(detail::Code::pause, {}, detail::lower_as<std::uint32_t>(nanoseconds), 0, where);
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/handwritten/control.ipp"
#endif
