// Runs a loop of stencils, with one exchange of halos for several iterations.
//
// While the halos travel, each rank takes its own shard through those iterations, which leaves the rows near its ends
// wrong. It then takes a strip around each end through the same iterations, and writes those rows over the wrong ones.
// A shard that is too thin to have an interior is computed as one strip.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/distribution/rules/stencil_step.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class StencilLoop {
 public:
  /// The layout, on its first axis, that all arrays of the state take; or nothing if the loop is better run by
  /// iterations.
  static std::optional<Layout> layout_for(const Placer& placer, const StencilStep& step, const ValueRefs& state) {
    const ValueRef* const by_rows = state.find_if([](const ValueRef& array) { return array->layout.is_split_on(0); });
    const bool is_whole = state.all([](const ValueRef& array) { return array->layout.is_whole(); });
    // The wrong rows must be harmless to compute.
    if (!is_whole && step.has_effects && step.reach != 0) return std::nullopt;
    if (is_whole) return placer.whole({step.rows});
    if (by_rows != nullptr) return (*by_rows)->layout.carried_to({step.rows}, 0);
    if (step.rows < static_cast<std::int64_t>(placer.ranks)) return std::nullopt;
    return Layout::even({step.rows}, 0, placer.ranks);
  }

  StencilLoop(Run& run, std::shared_ptr<const StencilStep> step, Layout rows, ValueRefs state)
      : placer_(run.placer), step_(std::move(step)), rows_(std::move(rows)), state_(std::move(state)) {
    for (ValueRef& array : state_) array = in_rows(array);
    for (const StencilStep::Invariant& invariant : step_->invariants) {
      const ValueRef array = run.array(invariant.array);
      invariants_.push_back(invariant.is_windowed ? array
                                                  : placer_.gathered(array, "gathers a small array that a loop reads"));
    }
  }

  ValueRefs run(std::int64_t iterations, Placer::Loop& loop) && {
    const std::int64_t at_once = iterations_between_exchanges(iterations);
    const auto advance = [&](std::int64_t done) {
      loop.next_iteration();
      take_iterations(done, std::min(at_once, iterations - done));
    };
    Account* const account = placer_.cluster.account;
    if (account == nullptr) {
      for (std::int64_t done = 0; done < iterations; done += at_once) advance(done);
    } else {
      account->frame(format_text("{} rounds, {} at a time", iterations, at_once), [&] { advance(0); });
      if (iterations >= 2 * at_once) account->repeat(iterations / at_once - 1, [&] { advance(at_once); });
      if (iterations % at_once != 0) account->repeat(1, [&] { advance(iterations / at_once * at_once); });
    }
    return std::move(state_);
  }

 private:
  /// The rows that each rank takes through the iterations between two exchanges.
  struct Windows {
    std::int64_t halo = -1;
    Spans interior;
    std::array<Spans, 2> strips;
  };

  /// Time tiles take up to 8 iterations. Beyond that, more iterations save only messages, and the strips, which have 6
  /// rows for each row of halo, may be a fortieth of a shard.
  [[nodiscard]] std::int64_t iterations_between_exchanges(std::int64_t iterations) const {
    if (rows_.is_whole() || step_->reach == 0) return iterations;
    // In later iterations, a strip computes rows that the neighbour computes too.
    if (!placer_.cluster.transport.rounds_alike) return 1;
    const std::int64_t halos = step_->rows / static_cast<std::int64_t>(placer_.ranks) / step_->reach;
    const std::int64_t most =
        std::max(std::clamp<std::int64_t>(halos / 8, 1, 8), std::min<std::int64_t>(halos / 2048, 4) * 8);
    return std::min(most, iterations);
  }

  ValueRef in_rows(const ValueRef& array) const {
    return placer_.moved(array, rows_.carried_to(array->extents(), 0), "the arrays of a stencil are split alike");
  }

  static Layout windows_of(const Value& array, const Spans& spans) {
    return Layout::windows(array.extents(), Boxes(Box::all_of(array.extents()), 0, spans));
  }

  [[nodiscard]] Windows windows_for(std::int64_t halo) const {
    const Span all{0, step_->rows};
    SmallVector<Span> interior;
    std::array<SmallVector<Span>, 2> strips;
    for (Rank rank = 0; rank != placer_.ranks; ++rank) {
      const Span own = rows_.boxes.span(rank, 0);
      const bool is_thin = own.size() < 2 * halo;
      const auto strip = [&](bool is_needed, Span span) {
        return !is_needed || own.size() == 0 ? Span{} : step_->is_periodic ? span : span.within(all);
      };
      interior.push_back(is_thin ? Span{} : own);
      strips[0].push_back(strip(is_thin || step_->is_periodic || own.begin != 0,
                                {own.begin - halo, is_thin ? own.end + halo : own.begin + 2 * halo}));
      strips[1].push_back(
          strip(!is_thin && (step_->is_periodic || own.end != all.end), {own.end - 2 * halo, own.end + halo}));
    }
    return {halo,
            shared_spans(std::move(interior)),
            {shared_spans(std::move(strips[0])), shared_spans(std::move(strips[1]))}};
  }

  /// The state after some iterations on windows of rows. `arrays` hold those rows, and the invariants are fetched here.
  ValueRefs advanced(ValueRefs arrays, const Spans& spans, std::int64_t first, std::int64_t iterations) const {
    SmallVector<Layout> layouts;
    SmallVector<Fields> fields;
    for (const ValueRef& array : arrays) {
      layouts.push_back(windows_of(*array, spans));
      fields.push_back(array->fields);
    }
    for (std::size_t k = 0; k != invariants_.size(); ++k) {
      const ValueRef& array = invariants_[k];
      const bool is_windowed = step_->invariants[k].is_windowed && array->size() != 0;
      const Layout wanted = is_windowed ? windows_of(*array, spans) : array->layout;
      const bool must_turn = wanted.wraps() && !array->layout.is_whole() && array->layout.axis != 0;
      arrays.push_back(
          placer_.moved(must_turn ? in_rows(array) : array, wanted, "the rows of a stencil's coefficients"));
    }
    const ValueRef loop = placer_.pending(
        fields.front(), layouts.front(), std::move(arrays),
        [step = step_, first, iterations](const Part& part) { return step->local_loop(part, first, iterations); });
    loop->is_recomputed = true;
    ValueRefs results;
    for (std::uint32_t k = 0; k != layouts.size(); ++k) {
      results.push_back(placer_.pending(fields[k], layouts[k], {loop}, [k, own = fields[k]](const Part& part) {
        return make_node({Op::result, {}, k, 0, own}, {make_list(part.shape()), make_list({}), part.input()});
      }));
    }
    return results;
  }

  void take_iterations(std::int64_t first, std::int64_t iterations) {
    const std::int64_t halo = rows_.is_whole() ? 0 : step_->reach * iterations;
    if (windows_.halo != halo) windows_ = windows_for(halo);
    const Spans& interior = windows_.interior;
    const std::array<Spans, 2>& strips = windows_.strips;
    if (halo == 0) {
      state_ = advanced(std::move(state_), interior, first, iterations);
      placer_.realise(state_);
      for (ValueRef& array : state_) array->layout = rows_.carried_to(array->extents(), 0);
      return;
    }

    placer_.realise(state_);
    ValueRefs halos;
    std::array<ValueRefs, 2> ends;
    for (std::size_t end = 0; end != 2; ++end) {
      for (const ValueRef& array : state_) {
        halos.push_back(
            ends[end].push_back(placer_.pending(array->fields, windows_of(*array, strips[end]), {array}, nullptr)));
        halos.back()->reason = end == 0 ? "a stencil's halo from the rows before, while the interior is computed"
                                        : "a stencil's halo from the rows after, while the interior is computed";
      }
    }
    ValueRefs middles = advanced(std::move(state_), interior, first, iterations);
    placer_.realise_during(halos, middles);
    halos.clear();
    for (std::size_t end = 0; end != 2; ++end)
      ends[end] = advanced(std::move(ends[end]), strips[end], first, iterations);
    state_.clear();
    for (std::size_t k = 0; k != middles.size(); ++k) {
      const Fields fields = middles[k]->fields;
      const Layout layout = rows_.carried_to(middles[k]->extents(), 0);
      state_.push_back(placer_.pending(fields, layout,
                                       {std::move(middles[k]), std::move(ends[0][k]), std::move(ends[1][k])},
                                       [halo](const Part& part) { return mended(part, halo); }));
    }
    placer_.realise(state_);
  }

  /// The inputs are the interior and the two strips, any of which a rank may lack.
  static NodeRef mended(const Part& part, std::int64_t halo) {
    LocalArray shard = part.inputs[0];
    if (shard.box.is_empty()) return part.program.part(part.inputs[1], part.box);
    const Span own = part.box.spans.front();
    const std::array wrong{Span{own.begin, own.begin + halo}, Span{own.end - halo, own.end}};
    for (std::size_t end = 0; end != 2; ++end) {
      const LocalArray& strip = part.inputs[1 + end];
      const Box rows = part.box.with(0, wrong[end]);
      if (!strip.box.is_empty()) shard.node = part.program.patched(shard, {part.program.part(strip, rows), rows});
    }
    return shard.node;
  }

  Placer& placer_;
  std::shared_ptr<const StencilStep> step_;
  Layout rows_;
  Windows windows_;
  ValueRefs state_, invariants_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
