// Random nests of branches and loops, of the kinds for which reverse mode keeps residuals and undo logs.
#pragma once

#include <weft/autodiff.hpp>

#include "dice.hpp"

/// Its tests, counts and places follow the counters, the data or the extents.
class NestMaker {
 public:
  using Vector = weft::Acc<double>;

  /// `x` has `length` elements, and so has the result.
  static Vector apply(std::uint64_t seed, const Vector& x, std::int64_t length) {
    NestMaker maker(seed, x, length);
    return maker.dice_.one_in(3) ? maker.branches(x, maker.dice_.between(6, 9)) : maker.table();
  }

 private:
  using Index = weft::Exp<std::int64_t>;
  using Matrix = weft::Acc<double, weft::Dims<2>>;
  using State = std::tuple<Matrix, weft::Acc<double, weft::Extents<>>>;

  static constexpr std::int64_t rows = 5, columns = 4;

  NestMaker(std::uint64_t seed, Vector x, std::int64_t length) : dice_(seed), x_(std::move(x)), length_(length) {}

  Index by_data(std::int64_t count) {
    return weft::cast<std::int64_t>(abs(x_(dice_.between(0, length_ - 1))) * 97) % count;
  }

  Vector step(const Vector& y) {
    switch (dice_.below(7)) {
      case 0: return y;
      case 1: return sin(y) * x_;
      case 2: return y / (1 + sum(y * y));
      case 3: return cumsum(sin(y));
      case 4: return weft::iterate(by_data(3), y, [](const Vector& z) -> Vector { return cos(z); });
      case 5: return weft::update(y, by_data(length_), sum(sin(y)));
      default: return y + maximum(weft::compute(y * x_));
    }
  }

  /// Most tests lead further in. The slice would fault unless its test holds.
  Vector branches(const Vector& y, std::int64_t depth) {
    if (depth == 0) return step(y);
    const Vector before = step(y);
    const Index place = dice_.one_in(2) ? by_data(8) : Index(y.size() * 0 + dice_.between(0, 12));
    const Vector inner = branches(before * sum(weft::slice(sin(x_), weft::range(0, weft::cond(place == 0, 0, 1)))) +
                                      weft::slice(x_, weft::cond(place == 0, -1, 0)),
                                  depth - 1);
    const Vector after = step(inner) * cos(before);
    return dice_.one_in(2) ? weft::acond(place != 0, after, y) : weft::acond(place == 0, step(before), after);
  }

  Vector table() {
    first_ = weft::generate(weft::extents(rows, columns),
                            [&](Index i, Index j) { return sin(x_((i + j) % length_) + weft::cast<double>(i)); });
    const auto [last, total] = loop({*first_, sum(x_)}, dice_.between(1, rows), 0);
    return x_ * total + weft::generate(length_, [&, m = last](Index i) { return m(i % rows, i % columns); }) +
           sum(sin(last));
  }

  State loop(const State& state, const Index& count, int depth) {
    return weft::iterate(count, state, [&](Index counter, const State& now) {
      counters_.push_back(counter);
      State next = changes(now, depth + 1);
      counters_.pop_back();
      return next;
    });
  }

  Index place(std::int64_t count) {
    if (dice_.one_in(8)) return by_data(count);
    const Index& counter = counters_[dice_.below(counters_.size())];
    return (dice_.one_in(3) ? Index(counter + counters_.back()) : Index(counter + dice_.between(0, 2))) % count;
  }

  State changes(State state, int depth) {
    for (int left = dice_.one_in(3) ? 2 : 1; left != 0; --left) state = change(state, depth);
    return state;
  }

  State change(const State& state, int depth) {
    const Matrix& m = get<0>(state);
    const weft::Exp<double> total = the(get<1>(state));
    const Index i = place(rows);
    const Index j = place(columns);
    const Index other = place(rows);
    switch (dice_.below(depth < 4 ? 10 : 5)) {
      case 0: return {weft::update(m, i, j, sin(m(other, j) + total) * (*first_)(i, j)), get<1>(state)};
      case 1: return {weft::update(m, i, weft::all, cos(weft::slice(m, other, weft::all)) * m(i, j)), get<1>(state)};
      case 2: {
        const auto part = weft::range(0, j + 1);
        return {weft::update(m, i, part, sin(weft::slice(m, other, part) * weft::slice(*first_, i, part))),
                get<1>(state)};
      }
      case 3: return {weft::update(m, i, j, m(i, j) * m(other, j)), weft::unit(sin(total * m(other, j)))};
      case 4: return {m, weft::unit(sin(total + m(i, j)))};
      case 5: {
        // Its place is out of range where it is not taken.
        const Index next = counters_.front() + 2;
        return weft::acond(next < rows, State(weft::update(m, next, j, sin(m(i, j))), get<1>(state)), state);
      }
      case 6: {
        const weft::Exp<bool> test = dice_.one_in(2) ? weft::Exp<bool>(m(i, j) > 0.1) : weft::Exp<bool>(i % 2 == 0);
        const State if_true = changes(state, depth + 1);
        if (dice_.one_in(3)) return {weft::acond(test, get<0>(if_true), m), get<1>(if_true)};
        return weft::acond(test, if_true, dice_.one_in(2) ? state : changes(state, depth + 1));
      }
      case 7: return loop(state, j, depth);
      default: return loop(state, dice_.between(0, 3), depth);
    }
  }

  Dice dice_;
  Vector x_;
  std::int64_t length_;
  std::optional<Matrix> first_;
  std::vector<Index> counters_;  // of the loops around the change that is being made
};
