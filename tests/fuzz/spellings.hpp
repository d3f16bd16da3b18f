// Random programs, each in many spellings that mean the same.
#pragma once

#include <fmt/format.h>

#include <array>
#include <functional>
#include <string>
#include <weft/weft.hpp>

#include "dice.hpp"

namespace spellings {

using namespace weft;
using Index = std::int64_t;
using Triple = std::array<Index, 3>;

/// Integers, so that every spelling has the very same result.
struct Cube {
  Acc<Index, Dims<3>> xs;
  Triple shape;
};

/// Calls `f` with the tag of an axis that is known only now.
template <class F>
auto on_axis(std::size_t number, F f) {
  return number == 0 ? f(axis<0>) : number == 1 ? f(axis<1>) : f(axis<2>);
}

/// One seed gives the program's meaning, and another its spelling. The spelling 0 is the plainest.
class Speller {
 public:
  Speller(std::uint64_t meaning, std::uint64_t spelling)
      : meaning_(meaning), words_(spelling), is_plain_(spelling == 0) {}

  Acc<Index> program() {
    Cube cube = source({2 * meaning_.between(5, 7), 2 * meaning_.between(5, 10), 2 * meaning_.between(9, 18)});
    for (std::size_t left = 1 + meaning_.below(2); left != 0; --left) cube = disguised(step(cube));
    return ending(cube);
  }

  std::string story;  // the choices, in words

 private:
  using Order = std::array<std::size_t, 3>;

  /// Gives the number of one of `names`, of which the first is the plain one.
  std::size_t spell(std::initializer_list<const char*> names) {
    const std::size_t choice = is_plain_ ? 0 : words_.below(names.size());
    if (*names.begin()[choice] != 0) story += fmt::format("{}; ", names.begin()[choice]);
    return choice;
  }

  static auto extents_of(const Triple& shape) { return extents(shape[0], shape[1], shape[2]); }

  std::vector<Index> numbers(Index count) {
    std::vector<Index> values(static_cast<std::size_t>(count));
    for (Index& value : values) value = meaning_.between(-99, 99);
    return values;
  }

  Cube source(const Triple& shape) { return {use(numbers(shape[0] * shape[1] * shape[2]), extents_of(shape)), shape}; }

  static Cube transposed(const Cube& cube, const Order& order) {
    const Triple axes{static_cast<Index>(order[0]), static_cast<Index>(order[1]), static_cast<Index>(order[2])};
    return {{detail::Adopt{}, detail::make_transpose(cube.xs.weft_node(), axes)},
            {cube.shape[order[0]], cube.shape[order[1]], cube.shape[order[2]]}};
  }

  static Order inverse(const Order& order) {
    Order back{};
    for (std::size_t k = 0; k != 3; ++k) back[order[k]] = k;
    return back;
  }

  static Order any_order(Dice& dice) {
    return dice.pick<Order>({{0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}});
  }

  static Cube sliced(const Cube& cube, std::size_t along, Index begin, Index end, Index stride = 1) {
    Triple shape = cube.shape;
    shape[along] = (end - begin + stride - 1) / stride;
    const auto part = range(begin, end, stride);
    using Array = decltype(cube.xs);
    return {along == 0   ? Array(slice(cube.xs, part, all, all))
            : along == 1 ? Array(slice(cube.xs, all, part, all))
                         : Array(slice(cube.xs, all, all, part)),
            shape};
  }

  /// The same array.
  Cube disguised(const Cube& cube) {
    const auto& [xs, shape] = cube;
    switch (spell({"", "", "a transpose and its inverse", "flat and back", "a matrix and back"})) {
      case 2: {
        const Order order = any_order(words_);
        return transposed(transposed(cube, order), inverse(order));
      }
      case 3: return {reshape(flatten(xs), extents_of(shape)), shape};
      case 4: return {reshape(reshape(xs, extents(shape[0], shape[1] * shape[2])), extents_of(shape)), shape};
      default: return cube;
    }
  }

  /// Applies `f` along an axis, perhaps after moving that.
  Cube along_axis(const Cube& cube, const std::function<Cube(const Cube&, std::size_t)>& f) {
    const std::size_t along = meaning_.below(3);
    story += fmt::format("on axis {} ", along);
    if (spell({"", "", "moved"}) != 2) return f(cube, along);
    const Order order = any_order(words_);
    return transposed(f(transposed(cube, order), inverse(order)[along]), inverse(order));
  }

  Cube step(const Cube& cube) {
    switch (meaning_.below(6)) {
      case 0: return along_axis(cube, std::bind_front(&Speller::shifted, this));
      case 1: return along_axis(cube, std::bind_front(&Speller::differences, this));
      case 2: return along_axis(cube, std::bind_front(&Speller::with_bias, this));
      case 3: return with_scalar(cube);
      case 4: return with_indices(cube);
      default: story += "a transpose; "; return transposed(cube, any_order(meaning_));
    }
  }

  Cube shifted(const Cube& cube, std::size_t along) {
    const Index extent = cube.shape[along];
    const Index shift = meaning_.pick<Index>({1, 2, 5});
    if (spell({"roll", "roll as concat"}) == 0)
      return {on_axis(along, [&](auto tag) { return roll(cube.xs, shift, tag); }), cube.shape};
    const Cube last = sliced(cube, along, extent - shift, extent);
    const Cube first = sliced(cube, along, 0, extent - shift);
    return {on_axis(along, [&](auto tag) { return decltype(cube.xs)(concat(last.xs, first.xs, tag)); }), cube.shape};
  }

  Cube differences(const Cube& cube, std::size_t along) {
    const Index extent = cube.shape[along];
    if (spell({"a stencil as slices", "a stencil"}) == 0) {
      const Cube later = sliced(cube, along, 2, extent);
      return {later.xs - sliced(cube, along, 0, extent - 2).xs, later.shape};
    }
    const auto on = [along](std::size_t number) { return along == number ? 1 : 0; };
    const auto across = [&](auto s) { return s(on(0), on(1), on(2)) - s(-on(0), -on(1), -on(2)); };
    return sliced({stencil(cube.xs, boundary::clamp, across), cube.shape}, along, 1, extent - 1);
  }

  Cube with_bias(const Cube& cube, std::size_t along) {
    const Acc<Index> bias = use(numbers(cube.shape[along]));
    const auto [planes, rows, columns] = cube.shape;
    using Array = decltype(cube.xs);
    const bool by_index = spell({"a bias", "a bias by index"}) == 1;
    const auto at = [&](auto i, auto j, auto k) {
      return bias(along == 0 ? Exp<Index>(i) : along == 1 ? Exp<Index>(j) : Exp<Index>(k));
    };
    const Array spread = by_index     ? Array(generate(extents_of(cube.shape), at))
                         : along == 0 ? Array(replicate(bias, all, rows, columns))
                         : along == 1 ? Array(replicate(bias, planes, all, columns))
                                      : Array(replicate(bias, planes, rows, all));
    return {cube.xs + spread, cube.shape};
  }

  Cube with_scalar(const Cube& cube) {
    const Acc<Index> terms = use(numbers(30));
    const Exp<Index> scalar = for_loop(30, Index{1}, [&](auto i, auto x) { return (x * 3 + terms(i)) % 101; });
    using Array = decltype(cube.xs);
    return {spell({"a scalar in unit", "a bare scalar"}) == 0 ? Array(cube.xs + unit(scalar)) : Array(cube.xs + scalar),
            cube.shape};
  }

  Cube with_indices(const Cube& cube) {
    const Index a = meaning_.between(2, 9);
    const Index b = meaning_.between(2, 9);
    const std::size_t grouping =
        spell({"index arithmetic", "index arithmetic multiplied out", "index arithmetic reversed"});
    const auto sum = [&](auto i, auto j, auto k) -> Exp<Index> {
      if (grouping == 0) return (i * a + j) * b + k;
      if (grouping == 1) return i * (a * b) + (j * b + k);
      return k + b * (j + a * i);
    };
    return {cube.xs + generate(extents_of(cube.shape), sum), cube.shape};
  }

  Acc<Index> ending(const Cube& cube) {
    using Array = decltype(cube.xs);
    switch (meaning_.below(6)) {
      case 0: {
        story += "a sum ";
        const auto fold = [](const Cube& terms, std::size_t along) {
          Triple shape = terms.shape;
          shape[along] = 1;
          return Cube{on_axis(along, [&](auto tag) { return Array(sum(terms.xs, tag, keepdims)); }), shape};
        };
        return flatten(along_axis(cube, fold).xs);
      }
      case 1: {
        const bool is_turned = spell({"a total", "the total of a transpose"}) == 1;
        return flatten(sum(is_turned ? transposed(cube, any_order(words_)).xs : cube.xs));
      }
      case 2: {
        const auto [planes, rows, columns] = cube.shape;
        if (spell({"pooling by slices", "pooling by reshape"}) == 1)
          return flatten(maximum(reshape(cube.xs, extents(planes, rows / 2, 2, columns / 2, 2)), axis<2>, axis<4>));
        const auto quarter = [&](Index i, Index j) {
          return sliced(sliced(cube, 1, i, cube.shape[1], 2), 2, j, cube.shape[2], 2).xs;
        };
        return flatten(max(max(quarter(0, 0), quarter(0, 1)), max(quarter(1, 0), quarter(1, 1))));
      }
      case 3: {
        const Acc<Index> xs = flatten(cube.xs);
        const auto is_large = [](auto x) { return x > 7; };
        if (spell({"a masked sum", "the sum of a filter"}) == 1) return flatten(sum(filter(xs, is_large)));
        return flatten(sum(map(xs, [&](auto x) { return cond(is_large(x), x, Index{0}); })));
      }
      default: return flatten(cube.xs * 3);
    }
  }

  Dice meaning_, words_;
  bool is_plain_;
};

}  // namespace spellings
