// Running totals under an operator that may have no neutral element.
#pragma once

#include <functional>
#include <utility>

#include "weft/kernel/builder.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The total of some elements, of which there may be none.
struct Partial {
  Values values;
  Value any;

  [[nodiscard]] Partial only_if(Value test) const { return {values, any & test}; }
};

/// One mutable variable for each of several values.
class Variables {
 public:
  [[gnu::noinline]] Variables(Builder& b, const Values& initial) : b_(b) {
    for (const Value& value : initial) variables_.push_back(b.variable(value));
  }
  [[nodiscard, gnu::noinline]] Values get() const {
    Values values;
    for (const Variable& variable : variables_) values.push_back(b_.get(variable));
    return values;
  }
  [[gnu::noinline]] void set(const Values& values) const {
    for (std::size_t k = 0; k != values.size(); ++k) b_.set(variables_[k], values[k]);
  }

 private:
  Builder& b_;
  SmallVector<Variable> variables_;
};

[[gnu::noinline]] inline Values zeros(Builder& b, const Fields& fields) {
  Values values;
  for (const ScalarType type : fields) values.push_back(b.constant(type, 0));
  return values;
}

[[gnu::noinline]] inline Values select_each(Value test, Values a, const Values& b) {
  for (std::size_t k = 0; k != a.size(); ++k) a[k] = test.builder->select(test, a[k], b[k]);
  return a;
}

[[gnu::noinline]] inline Values flattened(Partial partial) {
  partial.values.push_back(partial.any);
  return std::move(partial.values);
}

[[gnu::noinline]] inline Partial unflattened(Values values) {
  const Value any = values.back();
  values.pop_back();
  return {std::move(values), any};
}

struct Monoid {
  Builder& b;
  Fields fields;
  /// Whether the operator may fault or loop. Otherwise applying it to padding cannot be observed, and costs no branch.
  bool has_effects;
  std::function<Values(const Values&, const Values&)> combine;
  /// An element that changes no total, or nothing if none is known. It then stands for the total of no elements, and
  /// spares each total its flag.
  Values neutral = {};
  /// Whether it sums floats for a scan, whose results must then keep their order. See ScannedRun.
  bool monotone = false;

  [[nodiscard, gnu::noinline]] Partial none() const { return {zeros(b, fields), b.truth(false)}; }
  [[nodiscard]] Partial one(Values element) const { return {std::move(element), b.truth(true)}; }
  /// Whether the association may change a result.
  [[nodiscard]] bool rounds() const { return fields.any(is_floating); }

  [[nodiscard]] Fields flattened_fields() const {
    Fields all = fields;
    all.push_back(ScalarType::boolean);
    return all;
  }

  /// The same total as a flagless one, if the neutral element is known.
  [[nodiscard, gnu::noinline]] Partial filled(const Partial& partial) const {
    return neutral.empty() ? partial : one(select_each(partial.any, partial.values, neutral));
  }

  /// What a table holds of a total.
  [[nodiscard]] Fields held_fields() const { return neutral.empty() ? flattened_fields() : fields; }
  [[nodiscard, gnu::noinline]] Values held(const Partial& partial) const {
    return neutral.empty() ? flattened(partial) : filled(partial).values;
  }
  [[nodiscard, gnu::noinline]] Partial from_held(Values values) const {
    return neutral.empty() ? unflattened(std::move(values)) : one(std::move(values));
  }

  /// The operator where `test` holds, and anything elsewhere.
  [[nodiscard, gnu::noinline]] Values combine_if(Value test, const Values& left, const Values& right) const {
    if (!has_effects || b.is_constant(test, 1)) return combine(left, right);
    const Variables result(b, left);
    b.when(test, [&] { result.set(combine(left, right)); });
    return result.get();
  }

  [[nodiscard, gnu::noinline]] Partial append(const Partial& left, const Partial& right) const {
    if (!neutral.empty() && !b.is_constant(left.any, 0) && !b.is_constant(right.any, 0))
      return one(combine(filled(left).values, filled(right).values));
    const Values both = combine_if(left.any & right.any, left.values, right.values);
    return {select_each(left.any, select_each(right.any, both, left.values), right.values), left.any | right.any};
  }

  /// The same operator on elements with one more field, at which the total starts again.
  [[nodiscard]] Monoid restarting() const {
    const auto restart = [plain = *this](const Values& left, const Values& right) {
      const Partial earlier = unflattened(left);
      const Partial later = unflattened(right);
      return flattened(
          {select_each(later.any, later.values, plain.combine_if(~later.any, earlier.values, later.values)),
           earlier.any | later.any});
    };
    return {b,
            flattened_fields(),
            has_effects,
            restart,
            neutral.empty() ? neutral : flattened({neutral, b.truth(false)}),
            monotone};
  }
};

inline Monoid counting(Builder& b, ScalarType type) {
  return {
      b, {type}, false, [](const Values& x, const Values& y) { return Values{x[0] + y[0]}; }, {b.constant(type, 0)}};
}

class Accumulator {
 public:
  explicit Accumulator(const Monoid& monoid) : Accumulator(monoid, monoid.none()) {}
  [[gnu::noinline]] Accumulator(const Monoid& monoid, const Partial& initial)
      : monoid_(monoid), variables_(monoid.b, monoid.held(initial)) {}

  [[nodiscard, gnu::noinline]] Partial get() const { return monoid_.from_held(variables_.get()); }
  [[gnu::noinline]] void set(const Partial& partial) const { variables_.set(monoid_.held(partial)); }
  [[gnu::noinline]] void append(const Partial& partial) const { set(monoid_.append(get(), partial)); }

 private:
  const Monoid& monoid_;
  Variables variables_;
};

/// An array of elements, kept as one array for each field.
class Table {
 public:
  Table(Builder& b, SmallVector<Pointer> columns) : b_(b), columns_(std::move(columns)) {}
  [[gnu::noinline]] Table(Builder& b, Space space, const Fields& fields, std::int64_t size) : b_(b) {
    for (const ScalarType type : fields) columns_.push_back(b.array(space, type, size));
  }

  [[nodiscard, gnu::noinline]] Values load(Value position, Order order = Order::plain) const {
    Values values;
    for (const Pointer column : columns_) values.push_back(b_.load(column, position, order));
    return values;
  }
  [[gnu::noinline]] void store(Value position, const Values& values, Order order = Order::plain) const {
    for (std::size_t k = 0; k != values.size(); ++k) b_.store(columns_[k], position, values[k], order);
  }
  Pointer operator[](std::size_t field) const { return columns_[field]; }

 private:
  Builder& b_;
  SmallVector<Pointer> columns_;
};

}  // namespace weft::inline WEFT_ABI::detail
