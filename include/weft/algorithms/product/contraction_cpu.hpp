// Contraction, as in Goto and van de Geijn's "Anatomy of high-performance matrix multiplication" (2008).
//
// Each thread takes tiles of the result until none is left. For a few hundred terms at a time, it evaluates both
// operands into panels, and multiplies each two panels with the sums in registers. Whatever is fused into an operand is
// thus computed once for a tile. Where the tiles are few and the terms many, those are split too, and the task that
// finishes last adds the splits in order. Neither the panels nor the splits depend on the number of threads, so no
// result does.
//
// Two kinds of panels are not multiplied, and neither changes a bit: those whose sums the epilogue leaves out, as under
// a mask, and left ones of floats that are all zeros, as the weights of masked scores are.
#pragma once

#include "weft/algorithms/product/contraction_shared.hpp"
#include "weft/algorithms/product/demand.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

inline Packing packing_of(const NestTraits& traits, const Findings& findings) {
  if (findings.fits.empty()) return Packing::none;
  const int left = findings.fits[traits.nest.element.front()];
  const int right = findings.fits[traits.nest.element.back()];
  if (traits.tunings.cpu_byte_products && (right & fits_i8) != 0 && (left & (fits_u8 | fits_i8)) != 0)
    return (left & fits_u8) != 0 ? Packing::quads : Packing::biased_quads;
  return (left & right & fits_i16) != 0 ? Packing::pairs : Packing::none;
}

/// The sizes that follow from the element type and the processor.
struct Panels {
  Panels(const NestTraits& traits, const Findings& findings, int vector_count)
      : packing(packing_of(traits, findings)),
        type(packing == Packing::none ? traits.element_fields().front() : ScalarType::i32),
        bytes(size_of(type)),
        lanes(traits.tunings.cpu_vector_bytes / bytes),
        vectors(vector_count),
        rows(traits.tunings.cpu_vector_bytes == 64 ? 12 : 6),
        columns(lanes * vectors),
        terms(traits.tunings.cpu_panel_bytes / bytes),
        pitch(terms + 64 / bytes) {}

  Packing packing;
  ScalarType type;  // of the panels and the sums
  int bytes, lanes, vectors;
  int rows, columns;  // of the sums that fit the registers
  int terms;
  int pitch;  // of a line of terms, which is a cache line longer so that lines fall in different sets
};

template <class Number>
Number rounded_up(Number value, std::int64_t multiple) {
  return (value + (multiple - 1)) / multiple * multiple;
}

struct Contraction {
  struct Config {
    int left_along_terms, right_along_terms, vectors, is_split;
  };
  template <class Number>
  struct Geometry {
    Number tile_rows, tile_columns, terms_per_split, tiles;
  };

  /// Where a thread's arrays start in its part of the scratch array.
  template <class Number>
  struct Workspace {
    Workspace(const Panels& panels, Number tile_rows, Number tile_columns)
        : left(rounded_up<Number>(tile_rows + tile_columns + panels.columns * panels.pitch, 64)),
          right(left + rounded_up<Number>(tile_rows * panels.pitch, 64)),
          sums(right + tile_columns * panels.terms),
          size(sums + rounded_up<Number>(tile_rows * tile_columns, 64)) {}

    Number left, right, sums, size;  // A stage for lines comes before them.
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const std::int64_t batches = sizes.batches;
    const std::int64_t terms = sizes.segments;
    const bool is_narrow = !findings.is_general && sizes.columns <= Panels(traits, findings, 1).lanes;
    const Panels panels(traits, findings, is_narrow ? 1 : 2);
    const std::int64_t few_tiles =
        std::max<std::int64_t>(1, batches * ceil_div(sizes.rows, 128) * ceil_div(sizes.columns, 128));
    const std::int64_t splits =
        std::max({std::int64_t{1}, std::min(16 / few_tiles, terms / (std::int64_t{8} * panels.terms)),
                  ceil_div(terms, tunings.cpu_longest_split)});
    std::int64_t bands = std::max<std::int64_t>(1, ceil_div(sizes.rows, tunings.cpu_product_rows));
    std::int64_t strips =
        std::max<std::int64_t>(1, ceil_div(sizes.columns * panels.bytes, tunings.cpu_product_row_bytes));
    // Smaller tiles are packed more often, so they are cut only until the threads have equal shares.
    const std::int64_t threads = traits.target.processors;
    const double products = static_cast<double>(sizes.results) * static_cast<double>(terms + 8);
    for (std::int64_t tasks = batches * splits * bands * strips;
         tasks % threads != 0 && tasks < 8 * threads && products > static_cast<double>(tasks * 4 * tunings.cpu_task);
         tasks = batches * splits * bands * strips)
      ++(sizes.rows / bands > sizes.columns / strips ? bands : strips);
    const std::int64_t tile_rows = rounded_up(std::max<std::int64_t>(1, ceil_div(sizes.rows, bands)), panels.rows);
    const std::int64_t tile_columns =
        rounded_up(std::max<std::int64_t>(1, ceil_div(sizes.columns, strips)), panels.columns);
    const std::int64_t tiles = batches * ceil_div(sizes.rows, tile_rows) * ceil_div(sizes.columns, tile_columns);
    const std::int64_t span = rounded_up(std::max<std::int64_t>(1, ceil_div(terms, splits)), panels.terms);
    launch.set_geometry<Geometry>({tile_rows, tile_columns, span, tiles});
    const bool is_split = splits > 1 || findings.is_general;
    launch.blocks = std::min(threads, tiles * splits);
    launch.scratch = launch.blocks * Workspace(panels, tile_rows, tile_columns).size +
                     (is_split ? tiles * splits * tile_rows * tile_columns : 0);
    launch.zeroed = 1 + (is_split ? tiles : 0);
    if (!is_split && terms != 0) {
      // A part packs the whole right operand again, so its own rows should be several times as much.
      const std::int64_t grain =
          std::min(tile_rows, std::max<std::int64_t>(96, std::min(terms, sizes.columns) * 7 / 2));
      const std::int64_t sums = tiles / std::max<std::int64_t>(batches, 1) * tile_rows * tile_columns;
      launch.cuts = {Cut{Cut::Way::rows, at_row, batches * sizes.rows, batches * sizes.rows, 1, grain, sizes.rows},
                     Cut{Cut::Way::terms, at_segment, batches * terms, batches * terms, 1, panels.terms, terms, sums}};
    }
    return {is_along_terms(problem, Factor::left), is_along_terms(problem, Factor::right), panels.vectors, is_split};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config);
};

class ContractionKernel {
 public:
  ContractionKernel(Emitter& k, const Contraction::Config& config)
      : k_(k),
        b_(k.b),
        config_(config),
        panels_(k.traits, k.findings, config.vectors),
        functions_(k),
        demand_(k),
        geometry_(k.geometry<Contraction::Geometry>()),
        share_(k.own_share()),
        workspace_(panels_, geometry_.tile_rows, geometry_.tile_columns),
        memory_(k.scratch({panels_.type})[0]),
        tickets_(k.zeroed(ScalarType::i64)),
        own_(b_.special(Special::block) * workspace_.size),
        splits_(config.is_split != 0 ? (max(k.segments, 1) + geometry_.terms_per_split - 1) / geometry_.terms_per_split
                                     : b_.index(1)) {}

  void emit() {
    // A part has some rows or some terms of one batch. The whole launch has no share.
    const Value is_part = share_.end > 0;
    has_some_terms_ = share_.is_of_terms > 0;
    const Value has_some_rows = is_part & ~has_some_terms_;
    const Value period = max(b_.select(has_some_terms_, k_.segments, k_.rows), 1);
    const auto part_of = [&](Value is_cut, Value extent) {
      return Span{b_.select(is_cut, share_.first % period, 0), b_.select(is_cut, share_.end - share_.first, extent)};
    };
    first_batch_ = share_.first / period;
    all_rows_ = part_of(has_some_rows, k_.rows);
    all_terms_ = part_of(has_some_terms_, k_.segments);
    strips_ = (k_.columns + geometry_.tile_columns - 1) / geometry_.tile_columns;
    band_ = b_.select(has_some_rows & (strips_ < b_.special(Special::blocks)),
                      min(rounded_up(share_.each, panels_.rows), geometry_.tile_rows), geometry_.tile_rows);
    bands_ = (all_rows_.count + band_ - 1) / band_;
    const Value tasks = b_.select(is_part, bands_ * strips_, geometry_.tiles * splits_);
    const Value share = max(tasks / (b_.special(Special::blocks) * 32), 1);
    b_.loop([&] {
      const Value first = b_.atomic(Atomic::add, tickets_, 0, {share});
      b_.leave_if(first >= tasks);
      b_.for_range(first, min(first + share, tasks), 1, [&](Value task) { run_task(task); });
    });
  }

 private:
  using Held = ContractionFunctions::Held;

  static constexpr int untested = -1;

  struct Span {
    Value first, count;
  };

  [[nodiscard]] Value words_for(Value terms) const {
    return (terms + (terms_per_word(panels_.packing) - 1)) / terms_per_word(panels_.packing);
  }

  /// The word for the terms that lie `apart` from `first` on.
  [[nodiscard]] Value word_at(Factor side, Value first, int apart) const {
    const int bits = 32 / terms_per_word(panels_.packing);
    Value word = b_.constant(ScalarType::i32, 0);
    for (int n = 0; n != terms_per_word(panels_.packing); ++n)
      word = word | (b_.load(memory_, first + n * apart) & ((1 << bits) - 1)) << (n * bits);
    const bool is_biased = panels_.packing == Packing::biased_quads && side == Factor::left;
    return is_biased ? binary(Primitive::xor_bits, word, 0x80808080) : word;
  }

  void run_task(Value task) {
    const Value tile = task / splits_;
    const auto span = [](const Span& all, Value skipped, Value most) {
      return Span{all.first + skipped, min(most, all.count - skipped)};
    };
    batch_ = first_batch_ + tile / (strips_ * bands_);
    rows_ = span(all_rows_, tile / strips_ % bands_ * band_, band_);
    columns_ = span({b_.index(0), k_.columns}, tile % strips_ * geometry_.tile_columns, geometry_.tile_columns);
    const Span all_terms = span(all_terms_, task % splits_ * geometry_.terms_per_split, geometry_.terms_per_split);
    const Value is_split = b_.truth(config_.is_split != 0);
    const Value sums = b_.select(is_split | has_some_terms_, split_sums(task), own_ + workspace_.sums);
    // With no terms there is still one iteration, which gives zeros.
    b_.for_range(0, max(all_terms.count, 1), panels_.terms, [&](Value done) {
      const Span terms{all_terms.first + done, min(all_terms.count - done, panels_.terms)};
      pack(Factor::right, terms);
      pack(Factor::left, terms);
      const Variable finiteness = b_.variable(b_.index(untested));
      b_.for_range(0, rows_.count, panels_.rows, [&](Value row) {
        // Sums that are finished in one iteration all take the same place, which stays in cache.
        const Value is_brief = ~is_split & ~has_some_terms_ & (all_terms.count <= panels_.terms);
        const Value place = sums + b_.select(is_brief, 0, row * geometry_.tile_columns);
        multiply(row, place, b_.select(adds_nothing(row, terms.count, finiteness), 0, words_for(terms.count)),
                 all_terms_.first + done > 0);
        b_.when(~is_split & (terms.first + panels_.terms >= k_.segments), [&] {
          finish({row, min(rows_.count - row, panels_.rows)}, place);
        });
      });
    });
    if (config_.is_split != 0) add_splits(tile);
  }

  [[nodiscard]] Value split_sums(Value task) const {
    return b_.special(Special::blocks) * workspace_.size + task * geometry_.tile_rows * geometry_.tile_columns;
  }

  void add_splits(Value tile) {
    b_.fence();
    b_.when(same(b_.atomic(Atomic::add, tickets_, tile + 1, {1}), splits_ - 1), [&] {
      b_.fence();
      const Value totals = split_sums(tile * splits_);
      b_.for_range(1, splits_, 1, [&](Value split) {
        const Value part = split_sums(tile * splits_ + split);
        b_.for_range(0, rows_.count, 1, [&](Value row) {
          each(columns_.count, [&](Value column) {
            const Value at = row * geometry_.tile_columns + column;
            b_.store(memory_, totals + at, b_.load(memory_, totals + at) + b_.load(memory_, part + at));
          });
        });
      });
      finish({b_.index(0), rows_.count}, totals);
    });
  }

  void each(Value count, FunctionRef<void(Value)> body) { b_.for_range(0, count, 1, body, LoopHint::independent); }

  /// Calls `body` with each offset into `span`. Where the coordinate stands for several axes, the loop is cut wherever
  /// an outer one steps, so that positions within a run are affine.
  void each_in_runs(Coordinate coordinate, const Ids& roots, Span span, FunctionRef<void(Value, Held)> body) {
    const Graph& graph = k_.nest.graph;
    const Ids nodes = graph.reachable(roots);
    const Id* const quotient = innermost_division(k_.nest, nodes, coordinate);
    if (quotient == nullptr) return each(span.count, [&](Value n) { body(n, nullptr); });
    const Value end = span.first + span.count;
    const Value extent = k_.evaluate(QuotientView(graph[*quotient]).extent, {});
    const Value inner = b_.select(extent > 0, extent, max(end, 1));  // 0 only behind a guard that never holds
    b_.for_range(span.first / inner, (end - 1) / inner + 1, 1, [&](Value outer) {
      const auto held = [&](Id node) { return node == *quotient ? outer : Value(); };
      b_.for_range(
          max(outer * inner - span.first, 0), min((outer + 1) * inner - span.first, span.count), 1,
          [&](Value n) { body(n, held); }, LoopHint::independent);
    });
  }

  /// A panel has the lines of one term side by side, term after term. But a left operand that is read along its terms
  /// keeps that order, since its elements are only ever broadcast. Lines past the tile's edge are zeros, and so are
  /// the terms that fill the last word.
  void pack(Factor side, Span terms) {
    const bool is_left = side == Factor::left;
    const Span lines = is_left ? rows_ : columns_;
    const int width = is_left ? panels_.rows : panels_.columns;
    const Value panels = own_ + (is_left ? workspace_.left : workspace_.right);
    const Value padded = rounded_up(lines.count, width);
    const Ids root{k_.nest.element[is_left ? 0 : 1]};
    const auto evaluate = [&](Value line, Value term, Held held) {
      return b_.convert(panels_.type, functions_.operand(side, batch_, lines.first + line, terms.first + term, held));
    };
    const bool is_packed = panels_.packing != Packing::none;
    const int per_word = terms_per_word(panels_.packing);
    const Value words = words_for(terms.count);
    const auto evaluate_line = [&](Value line, Value to) {
      if (is_packed) b_.for_range(terms.count, words * per_word, 1, [&](Value n) { b_.store(memory_, to + n, 0); });
      b_.when(
          line < lines.count,
          [&] {
            each_in_runs(at_segment, root, terms,
                         [&](Value n, Held held) { b_.store(memory_, to + n, evaluate(line, n, held)); });
          },
          [&] { each(terms.count, [&](Value n) { b_.store(memory_, to + n, 0); }); });
    };
    if ((is_left ? config_.left_along_terms : config_.right_along_terms) == 0) {
      each(padded - lines.count, [&](Value n) { b_.store(memory_, own_ + lines.count + n, 0); });
      b_.for_range(0, terms.count, 1, [&](Value term) {
        each_in_runs(is_left ? at_row : at_column, root, lines,
                     [&](Value n, Held held) { b_.store(memory_, own_ + n, evaluate(n, term, held)); });
        b_.for_range(0, padded, width, [&](Value line) {
          each(width, [&](Value n) {
            b_.store(memory_, panels + line * panels_.terms + term * width + n, b_.load(memory_, own_ + line + n));
          });
        });
      });
      if (!is_packed) return;
      b_.for_range(0, padded, width, [&](Value line) {
        const Value panel = panels + line * panels_.terms;
        b_.for_range(terms.count * width, words * (per_word * width), 1,
                     [&](Value n) { b_.store(memory_, panel + n, 0); });
        b_.for_range(0, words, 1, [&](Value word) {
          each(width, [&](Value n) {
            b_.store(memory_, panel + word * width + n, word_at(side, panel + word * (per_word * width) + n, width));
          });
        });
      });
    } else if (is_left) {
      b_.for_range(0, padded, 1, [&](Value line) {
        const Value to = panels + line * panels_.pitch;
        evaluate_line(line, is_packed ? own_ : to);
        if (is_packed) each(words, [&](Value n) { b_.store(memory_, to + n, word_at(side, own_ + n * per_word, 1)); });
      });
    } else {
      b_.for_range(0, padded, width, [&](Value line) {
        b_.for_range(0, width, 1, [&](Value n) { evaluate_line(line + n, own_ + n * panels_.pitch); });
        // Once widened, these interleaved stores are a transposition in registers.
        each(words, [&](Value word) {
          for (int n = 0; n != width; ++n) {
            const Value first = own_ + word * per_word + n * panels_.pitch;
            b_.store(memory_, panels + line * panels_.terms + word * width + n,
                     is_packed ? word_at(side, first, 1) : b_.load(memory_, first));
          }
        });
      });
    }
  }

  [[nodiscard]] Value left_panel(Value row) const {
    return own_ + workspace_.left + row * (config_.left_along_terms != 0 ? panels_.pitch : panels_.terms);
  }

  /// Whether `test` holds for any number below `count`, on any of `height` lines.
  Value holds_anywhere(int height, Value count, FunctionRef<Value(int line, Value n)> test) {
    const Variable found = b_.variable(b_.truth(false), Sharing::among_lanes);
    each(count, [&](Value n) {
      Value any = b_.truth(false);
      for (int line = 0; line != height; ++line) any = any | test(line, n);
      b_.when(any, [&] { b_.set(found, b_.truth(true)); });
    });
    return b_.get(found);
  }

  /// Whether a left panel is all zeros, and the right ones have no NaN or infinity that would show through those. The
  /// latter is found once at most, and is kept in `finiteness`.
  Value adds_nothing(Value row, Value terms, Variable finiteness) {
    if (!is_floating(panels_.type)) return b_.truth(false);
    const Value left = left_panel(row);
    const auto is_zero = [&](Value place) { return same(b_.load(memory_, place), 0); };
    const Variable result = b_.variable(b_.truth(false));
    b_.when((terms >= Tunings::cpu_skipped_terms) & is_zero(left), [&] {
      const bool by_rows = config_.left_along_terms != 0;
      const Value has_others = holds_anywhere(panels_.rows, terms, [&](int line, Value n) {
        return ~is_zero(left + n + (by_rows ? b_.index(line * panels_.pitch) : terms * line));
      });
      b_.when(~has_others & same(b_.get(finiteness), untested), [&] {
        b_.set(finiteness, 1);
        b_.for_range(0, columns_.count, panels_.columns, [&](Value column) {
          const Value is_special = holds_anywhere(1, terms * panels_.columns, [&](int /*line*/, Value n) {
            const Value x = b_.load(memory_, own_ + workspace_.right + column * panels_.terms + n);
            return ~same(x - x, 0);
          });
          b_.when(is_special, [&] { b_.set(finiteness, 0); });
        });
      });
      b_.set(result, ~has_others & same(b_.get(finiteness), 1));
    });
    return b_.get(result);
  }

  /// Whether the epilogue uses any sum of a left panel's rows and some columns. The first cell mostly settles that.
  Value is_needed(Value row, Value column, Value columns) {
    if (demand_.is_total()) return b_.truth(true);
    const auto at = [&](int line, Value n) {
      const Value own_row = rows_.first + min(row + line, rows_.count - 1);
      return demand_({{own_row, columns_.first + column + n, Value{}, Value{}, batch_}, {}});
    };
    const Variable needed = b_.variable(at(0, 0));
    b_.when(~b_.get(needed), [&] { b_.set(needed, holds_anywhere(panels_.rows, columns, at)); });
    return b_.get(needed);
  }

  /// Multiplies one left panel by each right one. The last left panel may need only a third or two of its rows.
  void multiply(Value row, Value sums, Value terms, Value adds) {
    const bool keeps_order = config_.left_along_terms != 0;
    const int third = panels_.rows / 3;
    const Value thirds = min((rows_.count - row + (third - 1)) / third, 3);
    const Value most = demand_.is_total() ? columns_.count : b_.index(Tunings::cpu_skipped_columns);
    b_.for_range(0, columns_.count, most, [&](Value first) {
      const Value end = min(first + most, columns_.count);
      const Value is_made = is_needed(row, first, end - first) & ~(adds & same(terms, 0));
      for (int count = 1; count <= 3; ++count) {
        b_.when(is_made & same(thirds, count), [&] {
          b_.for_range(first, end, panels_.columns, [&](Value column) {
            b_.perform(
                {Code::multiply_panels, panels_.type, memory_.memory, static_cast<Bits>(panels_.packing)},
                {b_.index(count * third), b_.index(panels_.vectors), b_.index(panels_.lanes),
                 b_.index(keeps_order ? panels_.pitch : 1), b_.index(keeps_order ? 1 : panels_.rows), left_panel(row),
                 own_ + workspace_.right + column * panels_.terms, sums + column, geometry_.tile_columns, terms, adds});
          });
        });
      }
    });
  }

  /// Stores the results of some of the tile's rows, whose sums start at `sums`.
  void finish(Span rows, Value sums) {
    b_.for_range(0, rows.count, 1, [&](Value row) {
      each_in_runs(at_column, k_.traits.epilogue.values, columns_, [&](Value n, Held held) {
        functions_.finish(batch_, {rows_.first + rows.first + row, columns_.first + n},
                          b_.convert(functions_.type, b_.load(memory_, sums + row * geometry_.tile_columns + n)), held);
      });
    });
  }

  Emitter& k_;
  Builder& b_;
  Contraction::Config config_;
  Panels panels_;
  ContractionFunctions functions_;
  Demand demand_;
  Contraction::Geometry<Value> geometry_;
  Share<Value> share_;
  Contraction::Workspace<Value> workspace_;
  Pointer memory_;
  Pointer tickets_;  // the next task; and then, for each tile, how many of its splits are done
  Value own_, splits_;
  // These describe the call.
  Value first_batch_, has_some_terms_, band_, bands_, strips_;
  Span all_rows_, all_terms_;
  // These describe the task that is being emitted.
  Value batch_;
  Span rows_, columns_;
};

inline Kernel Contraction::build(const NestTraits& traits, const Findings& findings, const Config& config) {
  Emitter k(traits, findings, 1);
  ContractionKernel(k, config).emit();
  return k.b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
