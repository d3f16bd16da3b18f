// The way of a factor to the tensor cores: a block evaluates or copies a tile of it into shared memory,
// and its warps load matrices from there. kernel/simulate/matrices.hpp says which lane then holds what.
#pragma once

#include "weft/algorithms/product/narrow_lowering.hpp"
#include "weft/algorithms/product/tabulated_indices.hpp"
#include "weft/kernel/simulate/matrices.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

/// The four values of an instruction on matrices, or those of a vector.
inline Values lanes_of(Builder& b, Value whole, ScalarType type, int count = 4) {
  Values parts;
  for (int k = 0; k != count; ++k) parts.push_back(b.perform({Code::lane, type, static_cast<Id>(k)}, {whole}));
  return parts;
}

/// Adds to eight sums the product of 16 rows and 16 columns, each of which is four words of each lane.
inline void multiply_matrices(Builder& b, FactorTypes types, const Values& left, const Values& right, Value* sums) {
  for (std::size_t half = 0; half != 2; ++half, sums += 4) {
    Values operands = left;
    operands.append(right.data() + 2 * half, 2);
    operands.append(sums, 4);
    const ScalarType type = b.type(*sums);
    std::ranges::copy(lanes_of(b, b.perform({Code::multiply_matrices, type, 0, types.bits()}, operands), type), sums);
  }
}

/// The `length` elements of a load that is a vector. `operands` are its position and its guard at the first of them.
inline Values load_run(Emitter& k, Id load, int length, const Values& operands) {
  Builder& b = k.b;
  const Pointer array = k.input(k.nest.graph[load].attribute);
  const ScalarType type = b.type(array);
  const int width = std::min(length, 16 / size_of(type));
  const auto load_all = [&] {
    Values all;
    for (int first = 0; first != length; first += width) {
      const Value vector =
          b.perform({Code::load_vector, type, array.memory, to_bits(width)}, {operands.front() + first});
      all.append(lanes_of(b, vector, type, width));
    }
    return all;
  };
  if (b.is_constant(operands.back(), 1)) return load_all();
  const Variables run(b, zeros(b, Fields(static_cast<std::size_t>(length), type)));
  b.when(operands.back(), [&] { run.set(load_all()); });
  return run.get();
}

class FactorTile {
 public:
  /// The tile's runs must be a multiple of the block's threads, and its sides multiples of 16 lines and of 32 bytes.
  struct Shape {
    int lines, depth;
    int buffers;
    Walk walk;
    bool passes_lines, passes_terms;  // whether a tile may reach past the last
    /// Whether the threads keep their lines from tile to tile, and so may use a table. The depth must then be a power
    /// of two, and `tabulate` be called before each `fetch`.
    bool keeps_lines = false;
    /// Whether the rows in shared memory, which are lines unless the vectors run along those, are so ordered that each
    /// lane gets eight neighbours among every 32, and not four pairs.
    bool is_regrouped = false;
  };

  /// The factor has `whole.row` lines, and `whole.column` terms.
  FactorTile(Emitter& k, const TensorFactor& factor, Shape shape, Value batch, Cell whole)
      : k_(k),
        b_(k.b),
        factor_(factor),
        shape_(shape),
        batch_(batch),
        whole_(whole),
        function_(k, {factor.value}),
        is_turned_(shape.walk == Walk::lines_in_vectors),
        // An odd number of runs puts the eight rows of a matrix in different banks.
        pitch_((is_turned_ ? shape.lines : shape.depth) + factor.run),
        size_((is_turned_ ? shape.depth : shape.lines) * pitch_),
        shared_(b_.array(Space::shared, factor.type, std::int64_t{shape.buffers} * size_)),
        indices_(shape.keeps_lines && !is_turned_ && !is_copied() ? tabulated_indices(k.nest.graph, factor, k.findings)
                                                                  : Ids{}),
        table_(b_.array(Space::shared, ScalarType::i32, std::ssize(indices_) * b_.threads())) {
    b_.allow_matrices(machine::execute_on_matrices);
  }

  [[nodiscard]] ScalarType type() const { return factor_.type; }
  [[nodiscard]] bool has_table() const { return !indices_.empty(); }

  /// The line whose elements a tile has in the place of `line`, which may be past the edge.
  [[nodiscard]] Value line_for(Value line) const {
    if (!shape_.passes_lines) return line;
    return min(line, is_turned_ || shape_.is_regrouped ? whole_.row - factor_.run + (line & (factor_.run - 1))
                                                       : whole_.row - 1);
  }

  /// Fills the table with a term for each thread, from `first`, which is a multiple of their number. A barrier must
  /// follow.
  void tabulate(Value first) {
    const Value thread = b_.index(b_.special(Special::thread));
    const Value last = shape_.walk == Walk::terms_in_vectors
                           ? whole_.column - factor_.run + (thread & (factor_.run - 1))
                           : whole_.column - 1;
    const Values parts = indices_at(0, min(first + thread, last));
    for (int k = 0; k != std::ssize(parts); ++k) b_.store(table_, thread + k * b_.threads(), parts.begin()[k]);
  }

  /// The elements of a tile that a thread has yet to store.
  struct Fetched {
    Value buffer;
    Values elements = {};
  };

  /// Starts a tile on its way to a buffer, which has it after `stash` and a barrier. A line past the edge repeats an
  /// earlier one, and a term past the end is zero.
  Fetched fetch(Value first_line, Value first_term, Value buffer) {
    Fetched fetched{buffer};
    SmallVector<Values> term_parts;
    for (int item = 0; item != items(); ++item) {
      const Cell own = run_of(item);
      const Value term = first_term + b_.index(own.column);
      if (has_table() && item == 0) term_parts = read_table(term);
      if (is_copied())
        copy_run(first_line + b_.index(own.row), term, place_of(buffer, regrouped(own)));
      else
        fetched.elements.append(evaluate_run(first_line + b_.index(own.row), term, term_parts));
    }
    return fetched;
  }

  void stash(const Fetched& fetched) {
    for (int item = 0; !is_copied() && item != items(); ++item) {
      const Value* const first = fetched.elements.data() + item * factor_.run;
      b_.store_vector(shared_, place_of(fetched.buffer, regrouped(run_of(item))), {first, first + factor_.run});
    }
  }

  /// The words of 16 lines from `first_line + offset`, and of the `step`th 32 bytes of their terms.
  Values matrices(bool is_left, Value buffer, Value first_line, int offset, int step) {
    const Value lane = lane_of(b_);
    const Value line = first_line + (is_left ? lane & 8 : lane >> 4 << 3);
    const Value term = (is_left ? lane >> 4 : lane >> 3 & 1) * factor_.run;
    const Value place = place_of(buffer, is_turned_ ? Cell{line, term + (lane & 7)} : Cell{line + (lane & 7), term});
    const int terms = 2 * step * factor_.run;
    const Value loaded = b_.perform({Code::load_matrices, factor_.type, shared_.memory, to_bits(is_turned_)},
                                    {place + (is_turned_ ? terms * pitch_ + offset : offset * pitch_ + terms)});
    return lanes_of(b_, loaded, ScalarType::u32);
  }

 private:
  [[nodiscard]] int items() const { return shape_.lines * shape_.depth / factor_.run / b_.threads(); }

  /// The line and the term at which one of a thread's runs starts.
  [[nodiscard]] Cell run_of(int item) const {
    const int threads = b_.threads();
    const int along_terms = shape_.depth / factor_.run;
    const Value thread = b_.special(Special::thread);
    if (shape_.walk == Walk::lines && threads % along_terms == 0) {
      const int across = threads / along_terms;
      return {thread % across + item * across, thread / across * factor_.run};
    }
    const int across = is_turned_                   ? shape_.lines / factor_.run
                       : shape_.walk == Walk::lines ? shape_.lines
                                                    : along_terms;
    const bool is_even = threads % across == 0;
    const Value inner = (is_even ? thread : thread + item * threads) % across;
    const Value outer = is_even ? thread / across + item * (threads / across) : (thread + item * threads) / across;
    return is_turned_                   ? Cell{inner * factor_.run, outer}
           : shape_.walk == Walk::lines ? Cell{inner, outer * factor_.run}
                                        : Cell{outer, inner * factor_.run};
  }

  [[nodiscard]] Cell regrouped(Cell at) const {
    Value& row = is_turned_ ? at.column : at.row;
    if (shape_.is_regrouped) row = (row & ~30) | (row >> 2 & 6) | (row << 2 & 24);
    return at;
  }

  Value place_of(Value buffer, Cell at) {
    return b_.index(b_.typed(buffer, ScalarType::i32) * size_ +
                    (is_turned_ ? at.column * pitch_ + at.row : at.row * pitch_ + at.column));
  }

  Point point_at(Value line, Value term) {
    Point point;
    point.index[at_batch] = batch_;
    point.index[factor_.line] = b_.index(line);
    point.index[factor_.term] = b_.index(term);
    return point;
  }

  Values indices_at(Value line, Value term) {
    Values indices = k_.function(indices_)(point_at(line, term));
    for (Value& index : indices) index = b_.convert(ScalarType::i32, index);
    return indices;
  }

  /// For each tabulated index, its values in line 0 at the terms of a run.
  SmallVector<Values> read_table(Value term) {
    SmallVector<Values> parts(indices_.size());
    for (int k = 0; k != std::ssize(parts) * factor_.run; k += 4) {
      const Value place = (term & (b_.threads() - 1)) + (k / factor_.run * b_.threads() + k % factor_.run);
      const Value vector = b_.perform({Code::load_vector, ScalarType::i32, table_.memory, 4}, {place});
      parts.begin()[k / factor_.run].append(lanes_of(b_, vector, ScalarType::i32));
    }
    return parts;
  }

  /// Whether the factor is a load as it stands, whose runs can go to shared memory with no register on the way.
  [[nodiscard]] bool is_copied() const {
    return factor_.is_vector(factor_.value, shape_.walk, k_.findings) &&
           k_.findings.has(LoadView(k_.nest.graph[factor_.value]).guard, Findings::holds);
  }

  void copy_run(Value line, Value term, Value place) {
    const LoadView load(k_.nest.graph[factor_.value]);
    b_.when(
        shape_.passes_terms ? term < whole_.column : b_.truth(true),
        [&] {
          const Value position = NarrowLowering(k_, {load.position})(point_at(line_for(line), term)).front();
          const Value address =
              b_.perform({Code::address, factor_.type, k_.input(load.input).memory, to_bits(factor_.run)}, {position});
          b_.perform({Code::start_copy, factor_.type, shared_.memory}, {place, address});
        },
        [&] { b_.store_vector(shared_, place, Values(static_cast<std::size_t>(factor_.run), 0)); });
  }

  Values evaluate_run(Value first_line, Value first_term, const SmallVector<Values>& term_parts) {
    const Value line = line_for(first_line);
    Values line_parts = indices_at(line, 0);
    const Values origin = indices_at(0, 0);
    for (std::size_t k = 0; k != origin.size(); ++k) line_parts[k] = line_parts[k] - origin[k];
    KeyMap<Values> vectors;  // by load
    Values elements;
    for (int own = 0; own != factor_.run; ++own) {
      const Value wanted = first_term + (is_turned_ ? 0 : own);
      const Value term = !shape_.passes_terms                    ? wanted
                         : shape_.walk == Walk::terms_in_vectors ? min(first_term, whole_.column - factor_.run) + own
                                                                 : min(wanted, whole_.column - 1);
      const Value value =
          function_(point_at(line + (is_turned_ ? own : 0), term), [&](Id node, const Values& operands) {
            if (const std::size_t k = indices_.index_of(node); k != indices_.size())
              return b_.index(line_parts[k] + term_parts[k].begin()[own]);
            if (!factor_.is_vector(node, shape_.walk, k_.findings)) return Value();
            if (!vectors.contains(node)) vectors[node] = load_run(k_, node, factor_.run, operands);
            return vectors.at(node).begin()[own];
          }).front();
      const Value tested = shape_.walk == Walk::terms_in_vectors ? first_term : wanted;
      elements.push_back(shape_.passes_terms ? b_.select(tested < whole_.column, value, 0) : value);
    }
    return elements;
  }

  Emitter& k_;
  Builder& b_;
  TensorFactor factor_;
  Shape shape_;
  Value batch_;
  Cell whole_;
  NarrowLowering function_;
  bool is_turned_;  // whether neighbours in shared memory are lines, and not terms
  int pitch_, size_;
  Pointer shared_;
  Ids indices_;  // those that the table has
  Pointer table_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
