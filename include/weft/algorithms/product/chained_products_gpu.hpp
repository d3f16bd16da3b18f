// Two chained products on tensor cores, as in FlashAttention (Dao and others, 2022). Each warp keeps some rows of the
// result in registers, and the block takes the keys a tile at a time. A tile's scores
// never leave the registers, since a product's sums lie in the lanes as the left factor of the next one must.
//
// The block makes a pass over the keys for each fold that needs the total of another, and computes the scores again in
// each. The last pass also makes the second product. Over many keys it adds its sums to memory now and then, and starts
// them again, which keeps them to the manual's bound.
#pragma once

#include "weft/algorithms/product/contraction_shared.hpp"
#include "weft/algorithms/product/factor_tile.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct ChainedProducts {
  struct Config {
    std::uint8_t rows;            // of a block
    std::uint8_t depth, columns;  // rounded up to multiples of 16
    Walk queries, keys, values;
    std::uint8_t is_shallow, is_ragged;  // whether the depth, and the keys, end within a tile
    std::uint8_t is_regrouped;  // whether a thread has runs of keys, so that a mask or a bias is read in vectors
    std::uint8_t restarts;      // whether the keys are too many for one running total
  };

  static constexpr int threads = 128, keys_in_tile = 64, fewest_rows = 64;
  /// The limit on the depth and on the columns, which must fit a warp's registers and a block's shared memory.
  static constexpr int widest_for(int shared_bytes) { return shared_bytes >= 96 << 10 ? 128 : 64; }

  static int longest_total(const Tunings& tunings) { return 4 * tunings.longest_chain; }

  enum Part : std::uint8_t { queries, keys, weights, values };

  static TensorFactor factor(const FlatNest& nest, Part part) {
    return {nest, nest.element[part],
            part == queries || part == weights ? at_row
            : part == keys                     ? at_segment
                                               : at_column,
            part == values || part == weights ? at_segment : at_result};
  }

  static void analyse(const NestTraits& traits, const Ids& /*indices*/, FunctionRef<Interval(Id)> range,
                      const Sizes& /*sizes*/, Findings& findings) {
    find_narrow_indices(traits.nest.graph, range, findings);
    for (const Part part : {queries, keys, weights, values}) factor(traits.nest, part).analyse(range, findings);
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const FlatNest& nest = problem.traits.nest;
    const Sizes& sizes = problem.sizes;
    const std::int64_t depth = nest.size(nest.as<ChainedProductsPattern>()->depth, problem.call.arguments);
    const auto blocks_of = [&](int rows) { return sizes.batches * ceil_div(sizes.rows, rows); };
    const auto rounded = [](std::int64_t size) { return static_cast<std::uint8_t>(ceil_div(size, 16) * 16); };
    Config config{fewest_rows,
                  rounded(depth),
                  rounded(sizes.columns),
                  factor(nest, queries).choose_walk(problem, sizes.rows, depth, Walk::terms),
                  factor(nest, keys).choose_walk(problem, sizes.segments, depth, Walk::terms),
                  factor(nest, values).choose_walk(problem, sizes.columns, sizes.segments, Walk::lines),
                  static_cast<std::uint8_t>(depth % 16 != 0),
                  static_cast<std::uint8_t>(sizes.segments % keys_in_tile != 0),
                  0,
                  static_cast<std::uint8_t>(sizes.segments > longest_total(problem.tunings))};
    if (config.keys != Walk::lines_in_vectors && config.values == Walk::lines_in_vectors &&
        factor(nest, weights).choose_walk(problem, sizes.rows, sizes.segments, Walk::terms) == Walk::terms_in_vectors)
      config.is_regrouped = 1;
    // Twice the rows halve the traffic of shared memory, but leave no registers for wide tiles that are not vectors.
    const bool has_registers =
        std::max(depth, sizes.columns) <= 64 || (are_vectors(config.keys) && are_vectors(config.values));
    // The queries take as much as two buffers of keys. A tile is padded on one side or the other.
    const int shared_bytes = 4 * (keys_in_tile + 8) * (2 * (config.depth + 8) + config.columns + 8);
    if (has_registers && std::cmp_less_equal(shared_bytes, problem.traits.target.shared_bytes) &&
        sizes.rows > fewest_rows && blocks_of(2 * fewest_rows) >= problem.traits.target.processors)
      config.rows = 2 * fewest_rows;
    launch.blocks = blocks_of(config.rows);
    launch.scratch = config.restarts != 0 ? launch.blocks * config.rows * config.columns : 0;
    return config;
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config);
};

class ChainedProductsKernel {
 public:
  ChainedProductsKernel(Emitter& k, const ChainedProducts::Config& config)
      : k_(k),
        b_(k.b),
        config_(config),
        pattern_(*k.nest.as<ChainedProductsPattern>()),
        height_(config.rows * warp_size / b_.threads()),
        bands_((k.rows + (config.rows - 1)) / config.rows),
        batch_(b_.special(Special::block) / bands_),
        first_row_(b_.special(Special::block) % bands_ * config.rows),
        depth_(k.evaluate(pattern_.depth, {})),
        queries_(k, ChainedProducts::factor(k.nest, ChainedProducts::queries),
                 {config.rows, config.depth, 1, config.queries, true, config.is_shallow != 0}, batch_,
                 {k.rows, depth_}),
        keys_(k, ChainedProducts::factor(k.nest, ChainedProducts::keys),
              {tile, config.depth, 2, config.keys, config.is_ragged != 0, config.is_shallow != 0, false,
               config.is_regrouped != 0},
              batch_, {k.segments, depth_}),
        values_(k, ChainedProducts::factor(k.nest, ChainedProducts::values),
                {config.columns, tile, 2, config.values, true, config.is_ragged != 0, false, config.is_regrouped != 0},
                batch_, {k.columns, k.segments}),
        between_(ChainedProducts::factor(k.nest, ChainedProducts::weights)),
        weights_(k, weight_and_checks()),
        operands_(static_cast<std::size_t>(height_ / 8)),
        earlier_(config.restarts != 0 ? k.scratch({ScalarType::f32})[0] : Pointer()) {
    pass_of_operand_.push_back(0);
    for (const Phase& fold : pattern_.folds) {
      const Id pass = pass_of_fold_.push_back(first_pass_for(fold.values));
      for (std::size_t n = 0; n != fold.values.size(); ++n) pass_of_operand_.push_back(pass + 1);
      monoids_.push_back(k.monoid(fold.op));
    }
    for (Values& operands : operands_) operands.resize(pass_of_operand_.size());
  }

  void emit() {
    queries_.stash(queries_.fetch(first_row_, b_.index(0), 0));
    Id last = first_pass_for(weight_and_checks());
    for (const Id pass : pass_of_fold_) last = std::max(last, pass);
    const Variables sums(b_, no_sums(config_.columns));
    for (Id pass = 0; pass <= last; ++pass) make_pass(pass, pass == last ? &sums : nullptr);
    finish(config_.restarts != 0 ? with_earlier(sums.get(), b_.truth(true)) : sums.get());
  }

 private:
  static constexpr int tile = ChainedProducts::keys_in_tile;

  [[nodiscard]] Ids weight_and_checks() const {
    const Ids& element = k_.nest.element;
    Ids roots{narrow_source(k_.nest.graph, element[ChainedProducts::weights])};
    roots.append(Ids(element.begin() + ChainedProducts::values + 1, element.end()));
    return roots;
  }

  [[nodiscard]] Id first_pass_for(const Ids& roots) const {
    Id pass = 0;
    for (const Id id : k_.nest.graph.reachable(roots)) {
      if (k_.nest.graph[id].op == Op::operand) pass = std::max(pass, pass_of_operand_[k_.nest.graph[id].attribute]);
    }
    return pass;
  }

  Values no_sums(int columns) {
    return zeros(b_, Fields(static_cast<std::size_t>(height_ * columns / warp_size), ScalarType::f32));
  }

  // A thread has one of every eight rows of its warp, and two of every eight columns. These number its own.
  Value row_of(int row) { return first_row_ + b_.index(warp_of(b_) * height_ + (lane_of(b_) >> 2)) + 8 * row; }
  Value column_of(int column) { return b_.index((lane_of(b_) & 3) * 2) + (column / 2 * 8 + column % 2); }
  static std::size_t sum_at(int row, int column, int columns) {
    const int place = row / 2 * (columns / 2) + column / 2 * 4 + row % 2 * 2 + column % 2;
    return static_cast<std::size_t>(place);
  }

  Value key_of(int column) {
    return config_.is_regrouped != 0 ? b_.index((lane_of(b_) & 3) * 8) + (column / 8 * 32 + column % 8)
                                     : column_of(column);
  }

  /// Gives the words of a left factor, by the number of their 16 terms and of their 16 rows.
  using Lefts = FunctionRef<Values(int, int)>;

  /// Adds to `sums` the product of the warp's rows and a tile of so many terms and columns.
  Values multiply(Lefts lefts, FactorTile& right, Value buffer, int terms, int columns, Values sums) {
    for (int step = 0; step != terms / 16; ++step) {
      SmallVector<Values> bands;
      for (int band = 0; band != height_ / 16; ++band) bands.push_back(lefts(step, band));
      for (int column = 0; column != columns; column += 16) {
        const Values words = right.matrices(false, buffer, 0, column, step);
        for (int band = 0; band != height_ / 16; ++band)
          multiply_matrices(b_, {right.type(), right.type()}, bands.begin()[band], words,
                            &sums[sum_at(2 * band, column / 4, columns)]);
      }
    }
    return sums;
  }

  /// One iteration of a pass.
  struct Scores {
    Value first_key;
    Values all;
    KeyMap<Values> runs = {};  // of the loads that are vectors
  };

  /// A row past the edge repeats an earlier one, and so does a key past the end, which `is_key` then leaves out. The
  /// columns of a row must come in order.
  Values evaluate(NarrowLowering& function, int row, int column, Scores& scores) {
    Point at{
        {queries_.line_for(row_of(row)), Value{}, Value{}, keys_.line_for(scores.first_key + key_of(column)), batch_},
        operands_.begin()[row]};
    at.operands.front() = scores.all[sum_at(row, column, tile)];
    return function(at, [&](Id node, const Values& operands) {
      if (config_.is_regrouped == 0 || !between_.is_vector(node, Walk::terms_in_vectors, k_.findings)) return Value();
      const int run = (between_.follows(node, at_row) ? row : 0) * tile + column / 8;
      Values& elements = scores.runs[pair_key(node, static_cast<Id>(run))];
      if (elements.empty()) elements = load_run(k_, node, 8, operands);
      return elements.begin()[column % 8];
    });
  }

  Value is_key(int column, const Scores& scores) {
    return config_.is_ragged != 0 ? b_.convert(ScalarType::i32, key_of(column)) <
                                        b_.convert(ScalarType::i32, k_.segments - scores.first_key)
                                  : b_.truth(true);
  }

  /// The words of the second product's left factor.
  Values weigh(int step, int band, Scores& scores) {
    const auto bits = [&](int row, int column) {
      const Value weight = b_.select(is_key(column, scores), evaluate(weights_, row, column, scores).front(), 0);
      return b_.convert(ScalarType::u32, b_.reinterpret(ScalarType::u16, weight));
    };
    Values words;
    for (int word = 0; word != 4; ++word) {
      const int row = 2 * band + word % 2;
      const int column = 4 * step + word / 2 * 2;
      const Value low = bits(row, column);
      words.push_back(low | bits(row, column + 1) << 16);
    }
    return words;
  }

  /// One fold of one of a thread's rows.
  struct Running {
    std::size_t fold;
    int row;
    Accumulator total;
  };

  void fold_tile(const Running& running, Scores& scores) {
    const Monoid& monoid = monoids_[running.fold];
    NarrowLowering element(k_, pattern_.folds[running.fold].values);
    SmallVector<Partial> parts;
    for (int column = 0; column != tile / 4; ++column)
      parts.push_back({evaluate(element, running.row, column, scores), is_key(column, scores)});
    // Neighbours meet last, so that each instruction on a pair of 16-bit floats serves both.
    for (std::size_t half = parts.size() / 2; half != 0; half /= 2) {
      for (std::size_t n = 0; n != half; ++n) parts[n] = monoid.append(parts[n], parts[n + half]);
    }
    running.total.append(parts.front());
  }

  /// Four neighbouring lanes share a row, and each gets its total.
  void finish_fold(const Running& running) {
    Partial total = running.total.get();
    for (const int distance : {1, 2}) {
      Values other = flattened(total);
      for (Value& value : other) value = b_.shuffle(Shuffle::across, value, distance);
      total = monoids_[running.fold].append(total, unflattened(other));
    }
    Value* place = operands_.begin()[running.row].begin() + 1;
    for (std::size_t n = 0; n != running.fold; ++n) place += pattern_.folds[n].values.size();
    std::ranges::copy(total.values, place);
  }

  Value place_of_earlier(std::size_t sum) {
    return b_.special(Special::block) * (config_.rows * config_.columns) + b_.index(b_.special(Special::thread)) +
           static_cast<int>(sum) * b_.threads();
  }

  Values with_earlier(Values sums, Value has_any) {
    for (std::size_t n = 0; n != sums.size(); ++n)
      sums[n] = b_.load_if(has_any, earlier_, place_of_earlier(n)) + sums[n];
    return sums;
  }

  void restart_if_due(const Variables& sums, Value first_key) {
    const int longest = ChainedProducts::longest_total(k_.tunings);
    b_.when((first_key > 0) & same(first_key & (longest - 1), 0), [&] {
      const Values totals = with_earlier(sums.get(), first_key > longest);
      for (std::size_t n = 0; n != totals.size(); ++n) b_.store(earlier_, place_of_earlier(n), totals[n]);
      sums.set(no_sums(config_.columns));
    });
  }

  /// The last pass has `sums`, for the second product.
  void make_pass(Id pass, const Variables* sums) {
    SmallVector<Running> folds;
    for (std::size_t fold = 0; fold != monoids_.size(); ++fold) {
      for (int row = 0; pass_of_fold_[fold] == pass && row != height_ / 8; ++row)
        folds.push_back({fold, row, Accumulator(monoids_[fold])});
    }
    const Value zero = b_.index(0);
    keys_.stash(keys_.fetch(zero, zero, 0));
    if (sums != nullptr) values_.stash(values_.fetch(zero, zero, 0));
    b_.barrier();
    const auto load_queries = [&](int step, int band) {
      return queries_.matrices(true, 0, warp_of(b_) * height_, 16 * band, step);
    };
    // They stay in registers, unless the sums need those.
    const bool has_room = height_ * (config_.depth + (sums != nullptr ? 2 * config_.columns : 0)) <= 96 * 64;
    SmallVector<Values> held;
    for (int n = 0; has_room && n != config_.depth / 16 * (height_ / 16); ++n)
      held.push_back(load_queries(n / (height_ / 16), n % (height_ / 16)));
    const auto queries = [&](int step, int band) {
      return has_room ? held.begin()[step * (height_ / 16) + band] : load_queries(step, band);
    };
    b_.for_range(0, k_.segments, tile, [&](Value first) {
      if (sums != nullptr && config_.restarts != 0) restart_if_due(*sums, first);
      const Value buffer = b_.convert(ScalarType::i32, first) / tile & 1;
      // The last iteration fetches its own tile again, which spares every iteration a branch.
      const Value next = b_.select(first + tile < k_.segments, first + tile, first);
      const FactorTile::Fetched next_keys = keys_.fetch(next, zero, 1 - buffer);
      const FactorTile::Fetched next_values =
          sums != nullptr ? values_.fetch(zero, next, 1 - buffer) : FactorTile::Fetched{};
      Scores scores{first, multiply(queries, keys_, buffer, config_.depth, tile, no_sums(tile))};
      const auto weights = [&](int step, int band) { return weigh(step, band, scores); };
      for (const Running& running : folds) fold_tile(running, scores);
      if (sums != nullptr) sums->set(multiply(weights, values_, buffer, tile, config_.columns, sums->get()));
      keys_.stash(next_keys);
      if (sums != nullptr) values_.stash(next_values);
      b_.barrier();
    });
    for (const Running& running : folds) finish_fold(running);
  }

  void finish(const Values& sums) {
    NarrowLowering epilogue(k_, pattern_.epilogue.values);
    NarrowLowering position(k_, {pattern_.epilogue.position});
    for (int row = 0; row != height_ / 8; ++row) {
      for (int column = 0; column != config_.columns / 4; ++column) {
        Point at{{row_of(row), column_of(column), Value{}, Value{}, batch_}, operands_.begin()[row]};
        at.operands.push_back(sums[sum_at(row, column, config_.columns)]);
        b_.when((at.index[at_row] < k_.rows) & (at.index[at_column] < k_.columns),
                [&] { k_.outputs.store(position(at).front(), epilogue(at)); });
      }
    }
  }

  Emitter& k_;
  Builder& b_;
  ChainedProducts::Config config_;
  const ChainedProductsPattern& pattern_;
  int height_;  // the rows of a warp
  Value bands_, batch_, first_row_, depth_;
  FactorTile queries_, keys_, values_;
  TensorFactor between_;
  NarrowLowering weights_;
  SmallVector<Values> operands_;        // for each of a thread's rows, those that are known so far
  Ids pass_of_fold_, pass_of_operand_;  // the pass that makes each fold, and the first that may use each operand
  SmallVector<Monoid> monoids_;
  Pointer earlier_;  // each thread's sums before their last restart
};

inline Kernel ChainedProducts::build(const NestTraits& traits, const Findings& findings, const Config& config) {
  Emitter k(traits, findings, threads);
  k.b.forbid_spills();
  ChainedProductsKernel(k, config).emit();
  return k.b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail::gpu
