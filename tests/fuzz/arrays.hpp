// Random array operations. Each adapts to whatever operands it is given, so any sequence of them is well typed.
#pragma once

#include <numeric>

#include "scalars.hpp"

/// An array, and a bound on each of its extents.
struct Sample {
  NodeRef node;
  std::vector<std::int64_t> bounds;

  [[nodiscard]] std::size_t rank() const { return bounds.size(); }
  [[nodiscard]] const NodeList& shape() const { return shape_of(node); }
  [[nodiscard]] std::int64_t size() const {
    return std::accumulate(bounds.begin(), bounds.end(), std::int64_t{1},
                           [](auto a, auto b) { return a * std::max<std::int64_t>(b, 1); });
  }
};

/// While this is set, a `vmap` is built as one copy of its function for each row, which is what it must equal,
/// and a sum of products stays a fold.
inline bool unrolls_vmaps = false;

class ArrayMaker {
 public:
  /// Arrays stay at about `room` elements.
  ArrayMaker(std::uint64_t seed, std::int64_t room, bool faults, int depth = 0)
      : dice_(seed), room_(room), faults_(faults), depth_(depth) {}

  Sample source() {
    std::vector<std::int64_t> extents(dice_.pick<std::size_t>({0, 1, 1, 1, 2, 2, 2, 2, 3, 4}));
    std::int64_t left = room_;
    for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
      *extent = dice_.one_in(faults_ ? 8 : 25)
                    ? 0
                    : std::min(left, dice_.pick<std::int64_t>(
                                         {1, 2, 3, 4, 7, 16, 31, 32, 33, 64, 130, 257, dice_.between(1, left), left}));
      left /= std::max<std::int64_t>(*extent, 1);
    }
    NodeList shape;
    for (const std::int64_t extent : extents) shape.push_back(number(dice_, extent));
    NodeList fields;
    for (const ScalarType type : random_fields()) {
      const auto bytes = std::make_shared<std::vector<std::byte>>(checked_size(extents) * size_of(type));
      // One NaN may decide a whole fold, so some arrays have hardly any.
      const std::size_t rarity = makes_real_functions ? 1 : dice_.pick<std::size_t>({2, 40, 40, 5000});
      for (std::int64_t k = 0; k != checked_size(extents); ++k)
        store_scalar(type, bytes->data(), k, random_scalar(dice_, type, rarity));
      const auto input = std::make_shared<Input>();
      input->host = {bytes->data(), checked_size(extents), nullptr, bytes};
      fields.push_back(make_source({type}, shape, input));
    }
    return {fields.size() == 1 ? fields[0] : with_payload(fields[0], fields[1], {}), extents};
  }

  /// Some operation on `a`, which may use `b` too.
  Sample apply(const Sample& a, const Sample& b) {
    using M = ArrayMaker;
    other_ = b;
    const auto operation = dice_.pick(
        {&M::map,       &M::map,        &M::zip,        &M::zip,      &M::store,    &M::reshape,    &M::transpose,
         &M::reverse,   &M::concat,     &M::replicate,  &M::slice,    &M::stencil,  &M::fold,       &M::fold,
         &M::fold_back, &M::fold_back,  &M::scan,       &M::segments, &M::permute,  &M::select,     &M::sort,
         &M::product,   &M::branch,     &M::loop,       &M::rounds,   &M::random,   &M::sized,      &M::lopsided,
         &M::update,    &M::update,     &M::sweep,      &M::unfold,   &M::vmap,     &M::vmap,       &M::shift,
         &M::product,   &M::along_axis, &M::along_axis, &M::row_loop, &M::row_loop, &M::slice_loop, &M::slice_loop});
    const Sample result =
        (this->*operation)(a.rank() == 0 && operation != &M::map && operation != &M::replicate ? flat(a) : a);
    return result.size() > 4 * room_ || result.rank() > 5 ? a : result;
  }

 private:
  /// Whether to give an operation what it must refuse.
  bool goes_wrong() { return faults_ && dice_.one_in(3); }

  Fields random_fields() {
    const ScalarType first = random_type(dice_);
    return dice_.one_in(4) ? Fields{first, dice_.one_in(2) ? first : random_type(dice_)} : Fields{first};
  }

  NodeList scalars(const Fields& types, NodeList leaves) {
    return ScalarMaker(dice_, std::move(leaves), {other_.node}, faults_)
        .make(types, static_cast<int>(dice_.between(1, 3)));
  }

  /// An extent, a count or a position. Mostly it is `most` itself, and otherwise from 0 to that.
  NodeRef bound(std::int64_t most) {
    if (makes_real_functions || most < 0 || !dice_.one_in(4)) return number(dice_, most);
    const NodeRef limit = number(dice_, most);
    const NodeRef computed = dice_.one_in(2)   ? from_floats(limit)
                             : dice_.one_in(4) ? from_array_loop(most)
                                               : from_scalar_loop(limit);
    return minimum_of(maximum_of(computed, make_index_constant(0)), limit);
  }

  /// Any float, or one that is `near` but for the host's rounding, which a device must not replace with its own.
  NodeRef from_floats(const NodeRef& near) {
    const ScalarType type = dice_.pick({ScalarType::f32, ScalarType::f64});
    if (dice_.one_in(2)) return make_convert(ScalarType::i64, scalars({type}, {near})[0]);
    return make_convert(ScalarType::i64,
                        make_primitive(Primitive::exp, {make_primitive(Primitive::log, {make_convert(type, near)})}));
  }

  /// How many rounds a float takes to grow past another, up to `most`.
  NodeRef from_scalar_loop(const NodeRef& most) {
    const NodeRef goal = scalars({ScalarType::f32}, {most})[0];
    return make_loop(
        {make_index_constant(0), constant_like(goal, -2)},
        [&](const NodeList& state) { return NodeList{(state[0] < most) & ~(goal < state[1])}; },
        [](const NodeList& state) {
          return NodeList{state[0] + 1, state[1] + 1};
        })[0];
  }

  /// `value`, as the state that a loop over arrays counts up to.
  NodeRef from_array_loop(std::int64_t value) {
    const std::int64_t rounds = dice_.between(0, 2);
    const NodeRef start = number(dice_, value - rounds);
    const Sample first{make_generate(make_list({}), {}, [&](const Frame& /*frame*/) { return NodeList{start}; }), {}};
    const NodeRef state = make_node({Op::state}, {});
    const NodeRef next =
        make_map(result_of(state, 0, first).node, [](const NodeList& x) { return NodeList{x[0] + 1}; });
    const NodeRef loop = make_iterate(state, make_list({first.node}), number(dice_, rounds), make_list({next}));
    return make_read(result_of(loop, 0, first).node, {})[0];
  }

  NodeList seed_for(const Sample& a, bool optional = true) {
    if (optional && dice_.one_in(3)) return {};
    NodeList seed = scalars(a.node->fields, {});
    // A fault in a seed that the operator ignores may go unreported. As an array, it is among those that are all
    // needed.
    return faults_ ? make_read(make_generate(make_list({}), {}, [&](const Frame& /*frame*/) { return seed; }), {})
                   : seed;
  }
  OwnedCombiner operator_for(const Sample& a) { return random_operator(dice_, a.node->fields, false); }
  static Sample flat(const Sample& a) { return {make_flatten(a.node), {a.size()}}; }

  static Sample with_axis(Sample a, NodeRef node, std::size_t axis, std::int64_t bound) {
    a.bounds[axis] = bound;
    return {std::move(node), a.bounds};
  }

  /// A function of `from`'s elements with the shape of `like`, and these fields.
  NodeRef fitted(const Sample& from, const Sample& like, const Fields& fields) {
    if (from.shape() == like.shape())
      return from.node->fields == fields ? from.node
                                         : make_map(from.node, [&](const NodeList& x) { return scalars(fields, x); });
    const NodeRef elements = make_flatten(from.node);
    const NodeRef& size = shape_of(elements)[0];
    return make_reshape(
        make_generate(make_list({product_of(like.shape())}), {},
                      [&](const Frame& frame) {
                        const NodeRef value = make_checked_read(elements, {wrapped(frame.index(0), size)}, {})[0];
                        return scalars(fields, {make_cond(equals(size, 0), constant_like(value, 1), value)});
                      }),
        like.shape());
  }

  Sample combine(const Sample& a, const NodeRef& b) {
    return {make_map({a.node, b}, {},
                     [&](const Frame& frame) {
                       return scalars(random_fields(), joined(frame.element(a.node), frame.element(b)));
                     }),
            a.bounds};
  }

  Sample map(const Sample& a) {
    return {make_map({a.node}, {},
                     [&](const Frame& frame) {
                       return scalars(random_fields(),
                                      joined(frame.element(a.node), dice_.one_in(3) ? frame.indices() : NodeList{}));
                     }),
            a.bounds};
  }

  Sample zip(const Sample& a) {
    return combine(a, other_.rank() == 0 ? other_.node : fitted(other_, a, other_.node->fields));
  }
  Sample store(const Sample& a) { return {make_store(a.node), a.bounds}; }
  Sample reverse(const Sample& a) { return {make_reverse(a.node, dice_.below(a.rank())), a.bounds}; }

  Sample random(const Sample& a) {
    return combine(a, make_random(a.shape(), makes_real_functions ? ScalarType::f64 : ScalarType::f32,
                                  {number(dice_, 5), number(dice_, 0)}, &RandomWords::uniform));
  }

  /// Uses nothing of another array but its size.
  Sample sized(const Sample& a) {
    const NodeRef size = checked_size_of(other_.node);
    return {make_map(a.node,
                     [&](const NodeList& x) {
                       return scalars(random_fields(), joined(x, {size, size}));
                     }),
            a.bounds};
  }

  /// Zips two arrays whose shapes may differ.
  Sample lopsided(const Sample& a) {
    return goes_wrong() && other_.rank() == a.rank() ? combine(a, other_.node) : zip(a);
  }

  Sample reshape(const Sample& a) {
    if (dice_.one_in(2)) return flat(a);
    return {make_checked_reshape(
                a.node, {std::reverse_iterator(a.shape().end()), std::reverse_iterator(a.shape().begin())}, {}),
            {a.bounds.rbegin(), a.bounds.rend()}};
  }

  Sample transpose(const Sample& a) {
    const std::size_t axis = dice_.below(std::max<std::size_t>(a.rank() - 1, 1));
    Sample result{make_innermost(a.node, axis), a.bounds};
    std::rotate(&result.bounds[axis], &result.bounds[axis] + 1, result.bounds.data() + a.rank());
    return result;
  }

  Sample concat(const Sample& a) {
    const std::size_t axis = dice_.below(a.rank());
    const NodeRef second =
        a.rank() == 1 ? fitted(other_, flat(other_), a.node->fields) : fitted(other_, a, a.node->fields);
    return with_axis(a, make_concat(a.node, second, axis, {}), axis,
                     a.bounds[axis] + (a.rank() == 1 ? other_.size() : a.bounds[axis]));
  }

  Sample replicate(const Sample& a) {
    const auto axis = static_cast<std::ptrdiff_t>(dice_.below(a.rank() + 1));
    const std::int64_t count = dice_.one_in(2) ? dice_.between(0, 4) : std::max<std::int64_t>(1, room_ / a.size());
    NodeList entries(a.rank() + 1);
    entries.begin()[axis] = bound(count);
    Sample result{make_replicate(a.node, entries), a.bounds};
    result.bounds.insert(result.bounds.begin() + axis, count);
    return result;
  }

  Sample slice(const Sample& a) {
    SmallVector<NodeList> entries(a.rank());
    const std::size_t axis = dice_.below(a.rank());
    const NodeRef begin = minimum_of(bound(dice_.between(0, 5)), a.shape()[axis]);
    const NodeRef end =
        maximum_of(begin, a.shape()[axis] - wrapped(scalars({ScalarType::i64}, {})[0], make_index_constant(3)));
    entries[axis] = {begin, goes_wrong() ? end + 2 : end, number(dice_, dice_.pick({1, 1, 1, 2, 3}))};
    return {make_slice(a.node, entries, {}), a.bounds};
  }

  NodeRef stencil_of(const NodeRef& array, const Fields& fields, const NodeList& beside, std::int64_t radius) {
    return make_map(joined({array}, beside), {}, [&](const Frame& frame) {
      const auto draw = [&] {
        return AxisBoundary{static_cast<Edge>(dice_.below(4)),
                            ScalarMaker(dice_, {}, {}, false).make(array->fields, 0)};
      };
      Boundaries boundaries(shape_of(array).size(), draw());
      if (!boundaries.empty() && dice_.one_in(3)) boundaries[dice_.below(boundaries.size())] = draw();
      NodeList taps;
      for (const NodeRef& one : beside) taps.push_back(frame.element(one)[0]);
      for (int tap = 0; tap != 3; ++tap) {
        std::vector<std::int64_t> offsets(shape_of(array).size());
        for (std::int64_t& offset : offsets) offset = dice_.between(-radius, radius);
        taps = joined(taps, make_stencil_read(frame, array, shape_of(array), offsets, boundaries));
      }
      return ScalarMaker(dice_, taps, {}, false).make(fields, 2);
    });
  }

  Sample stencil(const Sample& a) {
    return {stencil_of(a.node, random_fields(), {}, dice_.pick({1, 1, 2, 9})), a.bounds};
  }

  Sample fold_rows(const Sample& a) {
    const NodeList seed = seed_for(a, faults_ || dice_.one_in(2));
    const NodeRef total = !dice_.one_in(8) ? make_fold(a.node, seed, operator_for(a), {})
                                           : make_arg_extreme(select_fields(a.node, 0, 1), dice_.one_in(2), {});
    return {total, {a.bounds.begin(), a.bounds.end() - 1}};
  }

  Sample fold(const Sample& a) { return fold_rows(dice_.one_in(3) ? flat(a) : dice_.one_in(3) ? transpose(a) : a); }

  /// As in a softmax. Some rows get the total of another, which must keep the kernels apart.
  Sample fold_back(const Sample& a) {
    const Sample own = fold_rows(a);
    const Sample total = own.rank() != 0 && dice_.one_in(4) ? reverse(own) : own;
    const NodeRef spread =
        make_replicate(dice_.one_in(2) ? total.node : map(total).node, with_last(NodeList(a.rank()), a.shape().back()));
    const Sample result = combine(a, spread);
    return dice_.one_in(3) ? fold_back(result) : result;
  }

  Sample scan(const Sample& a) {
    const NodeList seed = seed_for(a);
    const OwnedCombiner combiner = operator_for(a);
    const std::size_t axis = dice_.below(a.rank());
    const bool from_right = dice_.one_in(2);
    const NodeRef scanned = a.rank() == 1 ? make_scan(a.node, seed, combiner, from_right)
                                          : make_axis_scan(a.node, axis, seed, combiner, from_right);
    return with_axis(a, scanned, axis, a.bounds[axis] + 1);
  }

  Sample segments(const Sample& a) {
    const NodeRef& length = a.shape().back();
    const std::int64_t count = dice_.pick<std::int64_t>({1, 2, 5, a.bounds.back() / 3 + 1, a.bounds.back() + 1});
    const NodeRef last = number(dice_, goes_wrong() ? 0 : count);
    const bool wrong = goes_wrong();
    const NodeRef starts = make_generate(make_list({last + 1}), {}, [&](const Frame& frame) {
      return wrong ? scalars({ScalarType::i64}, frame.indices())
                   : NodeList{frame.index(0) * frame.index(0) * length / (last * last)};
    });
    const NodeRef lengths = make_generate(make_list({last}), {}, [&](const Frame& frame) {
      return NodeList{make_read(starts, {frame.index(0) + 1})[0] - make_read(starts, {frame.index(0)})[0]};
    });
    const bool by_offsets = dice_.one_in(2);
    const Segments cuts(by_offsets ? starts : lengths, by_offsets, length, {});
    const OwnedCombiner combiner = operator_for(a);
    if (dice_.one_in(2))
      return with_axis(a, make_fold_segments(a.node, cuts, seed_for(a, faults_), combiner), a.rank() - 1, count);
    const NodeList seed = seed_for(a);
    return with_axis(a, make_scan_segments(a.node, cuts, seed, combiner, dice_.one_in(2)), a.rank() - 1,
                     a.bounds.back() + count);
  }

  /// Overwriting targets never collide, since any element might win.
  Sample permute(const Sample& given) {
    const Sample a = flat(given);
    const bool overwrites = dice_.one_in(3);
    const Sample& target = dice_.one_in(2) ? other_ : given;
    const NodeRef defaults = fitted(other_, target, a.node->fields);
    const NodeRef size = product_of(target.shape());
    const NodeRef sent = make_map({a.node}, {}, [&](const Frame& frame) {
      const NodeList chosen =
          scalars({ScalarType::boolean, ScalarType::i64}, joined(frame.element(a.node), frame.indices()));
      const NodeRef position = overwrites     ? size + -1 - frame.index(0)
                               : goes_wrong() ? chosen[1]
                                              : wrapped(chosen[1], size);
      const NodeRef is_sent = chosen[0] | equals(frame.index(0) & make_index_constant(1), 0);
      return joined(
          frame.element(a.node),
          {target_position({goes_wrong() ? is_sent : is_sent & is_inside(position, size), position}, {size}, {})});
    });
    if (dice_.one_in(5)) return {make_histogram(select_fields(sent, a.node->fields.size(), 1), number(dice_, 9)), {9}};
    if (overwrites) return {make_permute(sent, defaults, nullptr), target.bounds};
    if (dice_.one_in(2)) return {permute_by_fields(sent, defaults), target.bounds};
    return {make_permute(sent, defaults, random_operator(dice_, a.node->fields, true)), target.bounds};
  }

  /// Two scatters by one key, which the planner may merge. They take a field each, or both take the only one.
  NodeRef permute_by_fields(const NodeRef& sent, const NodeRef& defaults) {
    const auto scatter = [&](std::size_t field) {
      const NodeRef own = make_map(sent, [&](const NodeList& x) { return NodeList{x[field], x.back()}; });
      const NodeRef own_defaults = select_fields(defaults, field, 1);
      return make_permute(own, own_defaults, random_operator(dice_, own_defaults->fields, true));
    };
    const NodeRef first = scatter(0);
    return with_payload(first, scatter(defaults->fields.size() - 1), {});
  }

  Sample select(const Sample& given) {
    const Sample a = flat(given);
    const auto count = [&](const NodeList& x) {
      const NodeRef few = wrapped(scalars({ScalarType::i32}, x)[0], make_index_constant(3));
      return NodeList{goes_wrong() ? few + -1 : few};
    };
    switch (dice_.below(5)) {
      case 0: return {make_unique(a.node), a.bounds};
      case 1: return {make_reduce_by_key(make_map(a.node, count), a.node, operator_for(a), {}).second, a.bounds};
      case 2:
        return {make_expand(a.node, make_map(a.node, count),
                            [&](const NodeList& x) { return scalars(random_fields(), x); }, {}),
                {2 * a.size()}};
      default:
        return {make_filter(
                    make_map(a.node, [&](const NodeList& x) { return joined(x, scalars({ScalarType::boolean}, x)); })),
                a.bounds};
    }
  }

  Sample sort(const Sample& given) {
    const Sample a = flat(given);
    const Fields narrow{dice_.pick({ScalarType::boolean, ScalarType::i8, ScalarType::u8,
                                    makes_real_functions ? ScalarType::f64 : ScalarType::f16, a.node->fields[0]})};
    const NodeRef keys = make_map(a.node, [&](const NodeList& x) { return NodeList{make_convert(narrow[0], x[0])}; });
    const bool descending = dice_.one_in(2);
    const NodeRef sorted = a.size() <= 300 && dice_.one_in(2)
                               ? make_merge_sort(keys, a.node, NaturalOrder{descending}, {})
                               : make_radix_sort(keys, a.node, descending, {});
    if (dice_.one_in(4))
      return {make_search(select_fields(sorted, 0, 1), keys, NaturalOrder{descending}, dice_.one_in(2)), a.bounds};
    return {select_fields(sorted, 1, a.node->fields.size()), a.bounds};
  }

  /// A few more operations on `a`, which give an array of its fields, and for a matrix of its shape.
  Sample nested(const Sample& a) {
    Sample result = a;
    for (std::size_t count = depth_ < 2 ? dice_.below(3) : 0; count != 0; --count)
      result = ArrayMaker(dice_.bits(), room_, faults_, depth_ + 1).apply(result, dice_.one_in(2) ? a : other_);
    if (a.rank() == 1 && result.rank() == 1 && result.bounds[0] <= a.bounds[0])
      return {fitted(result, result, a.node->fields), a.bounds};
    return {fitted(result, a, a.node->fields), a.bounds};
  }

  static Sample result_of(const NodeRef& bundle, std::size_t which, const Sample& like) {
    return {make_result(bundle, which, like.node->fields, std::vector<std::int64_t>(like.rank(), weft::dyn)),
            like.bounds};
  }

  Sample branch(const Sample& a) {
    const NodeRef test = scalars({ScalarType::boolean}, {})[0];
    const NodeRef if_true = make_list({nested(a).node});
    return result_of(make_branch(test, if_true, make_list({nested(a).node})), 0, a);
  }

  /// One loop in four makes no round. Half are built as `awhile` is, with a count that the planner does not know.
  Sample repeat(const Sample& a, std::int64_t most, const std::function<NodeRef(const Sample&, const Sample&)>& step) {
    const NodeRef state = make_node({Op::state}, {});
    const Sample now = result_of(state, 0, a);
    const bool two = dice_.one_in(3);
    const NodeRef next = step(now, two ? result_of(state, 1, a) : a);
    const NodeRef count = bound(dice_.one_in(4) ? 0 : dice_.between(1, most));
    const NodeRef initial = make_list(NodeList(two ? 2 : 1, a.node));
    const NodeRef nexts = make_list(two ? NodeList{next, now.node} : NodeList{next});
    // A test that reads the step's own array has the loop's head compute that.
    const auto test = [&] {
      NodeRef has_rounds = make_node({Op::counter, ScalarType::i64}, {state}) < count;
      if (faults_ || dice_.one_in(2)) return has_rounds;
      const NodeRef flags = make_map(make_flatten(next), [&](const NodeList& x) { return NodeList{equals(x[0], 0)}; });
      return has_rounds &
             make_read(make_fold(flags, {make_bool(dice_.one_in(2))}, Fieldwise{Primitive::xor_bits}, {}), {})[0];
    };
    const NodeRef loop =
        dice_.one_in(2) ? make_iterate(state, initial, count, nexts) : make_repeat(state, initial, test(), nexts);
    return result_of(loop, two ? dice_.below(2) : 0, a);
  }

  Sample loop(const Sample& a) {
    return repeat(a, 3, [&](const Sample& now, const Sample& before) {
      if (dice_.one_in(2)) other_ = before;
      return nested(now).node;
    });
  }

  Sample rounds(const Sample& a) {
    return repeat(a, 11, [&](const Sample& now, const Sample& before) {
      return stencil_of(now.node, a.node->fields, dice_.one_in(2) ? NodeList{before.node} : NodeList{},
                        dice_.pick({1, 1, 2}));
    });
  }

  // These are defined in axes.hpp.
  Sample along_axis(const Sample& a);
  Sample product(const Sample& a);

  // These are defined in loops.hpp.
  NodeRef row_step(const NodeRef& rows, const NodeRef& counter);
  Sample row_loop(const Sample& a);
  NodeRef slices_in_turn(const Sample& a, SliceEntries outer);
  Sample slice_loop(const Sample& a);

  // These are defined in recurrences.hpp.
  SliceEntries random_slice(const Sample& a, const NodeList& counts, const NodeList& steps);
  Sample update(const Sample& a);
  Sample shift(const Sample& a);
  Sample sweep(const Sample& a);
  Sample unfold(const Sample& a);
  Sample vmap(const Sample& a);

  Dice dice_;
  std::int64_t room_;
  bool faults_;
  int depth_;
  Sample other_;
};
