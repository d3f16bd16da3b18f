// Shards permutes and updates.
#pragma once

#include <utility>

#include "weft/distribution/rules/folds.hpp"
#include "weft/distribution/rules/generate.hpp"
#include "weft/nest/neutral.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// Sends each element of a split array to the rank whose span of `cuts` has its field `field`, unless that is negative.
inline ValueRef sent_to_owners(Placer& placer, ValueRef elements, std::size_t field, const Counts& cuts,
                               const char* reason) {
  Fields fields = elements->fields;
  fields.push_back(ScalarType::i64);
  const Layout flat = Layout::vector_of(elements->layout.sizes());
  ValueRef addressed = placer.pending(fields, flat, {std::move(elements)}, [field, cuts](const Part& part) {
    const NodeRef table = part.program.table(cuts);
    return make_map(part.reshape(part.input()), [&](const NodeList& element) {
      const NodeRef& key = element[field];
      return joined(element, {make_cond(is_negative(key), key, owner_of(table, cuts.size() - 1, key))});
    });
  });
  return routed(placer, std::move(addressed), reason);
}

class PermuteSharder {
 public:
  PermuteSharder(Run& run, Id id)
      : placer_(run.placer),
        operation_(run.graph[id]),
        view_(run.graph[id]),
        overwrites_(run.graph.items(view_.combine).empty()),
        neutral_(neutral_element(run.graph, {run.graph.items(view_.combine)})),
        op_(run, run.graph.items(view_.combine)),
        defaults_(run.array(view_.defaults)),
        sent_(run.take(view_.input)) {}

  ValueRef shard() && {
    const std::int64_t size = defaults_->size();
    if (size == 0) {
      placer_.realise({sent_});  // Each of its targets is a fault.
      return defaults_;
    }
    if (sent_->size() == 0) return defaults_;
    if (!sent_->layout.is_whole() && size <= sent_->size() / static_cast<std::int64_t>(placer_.ranks))
      return in_copies();
    if (defaults_->layout.is_whole() && sent_->layout.is_whole()) {
      const bool is_exact = !neutral_.empty() && !operation_.fields.any(is_floating);
      if (is_exact || placer_.ranks == 1) return in_place(defaults_, sent_);
      // The order of the updates may change the result, and all ranks must hold the same one.
      const Layout on_first = Layout::held_by(0, size, placer_.ranks);
      const ValueRef flat = placer_.moved(placer_.reshaped(defaults_, {size}), on_first, "");
      return placer_.spread(in_place(flat, sent_), defaults_->extents(), "one rank's result of a small permute");
    }
    ValueRef target = placer_.by_rows(defaults_, "a permute needs its target split by rows");
    if (target->layout.is_whole()) {
      const ArrayExtents& extents = target->extents();
      if (extents.empty()) return in_copies();
      target = placer_.moved(target, Layout::even(extents, 0, placer_.ranks), "");
    }
    if (sent_->layout.is_whole()) return in_place(target, sent_);
    return in_place(target, sent_to_owners(placer_, std::move(sent_), operation_.fields.size(),
                                           Layout::cuts_after(target->layout.sizes()),
                                           "a permute sends each element to the owner of its target"));
  }

 private:
  /// Each rank applies those of its `elements` whose targets it holds.
  [[nodiscard]] ValueRef in_place(const ValueRef& target, const ValueRef& elements) const {
    const Box all = Box::all_of(target->extents());
    return op_.pending(
        operation_.fields, target->layout, {target, elements},
        [operation = operation_, overwrites = overwrites_, all](const Part& part, const LocalOperator& local) {
          if (part.inputs[1].box.is_empty()) return part.input(0);
          const auto to_own = [&](const NodeList& element) {
            const NodeRef position = element.back() - LocalProgram::number(all.position_of(part.box));
            return with_last(element, make_cond(is_inside(position, LocalProgram::number(part.box.size())), position,
                                                make_index_constant(-1)));
          };
          return make_combining(operation, part.shape(), {},
                                part.box == all ? part.input(1) : make_map(part.input(1), to_own),
                                overwrites ? Combiner() : Combiner(local), {part.input(0)});
        });
  }

  /// Combines elements whose last field says whether they hold anything. With no operator, the later one wins.
  static NodeList combine_flagged(const NodeList& a, const NodeList& b, const LocalOperator& local) {
    NodeList later = make_cond(b.back(), b, a);
    if (local.combine.empty()) return later;
    return make_cond(a.back() & b.back(), joined(local(without_last(a), without_last(b)), {a.back()}), later);
  }

  /// A small target: each rank fills a copy of its own from nothing, and the copies and the defaults are then combined.
  [[nodiscard]] ValueRef in_copies() const {
    const bool is_flagged = neutral_.empty();
    Fields fields = operation_.fields;
    if (is_flagged) fields.push_back(ScalarType::boolean);
    const ValueRef copies = op_.pending(
        fields, layout_of_partials(sent_->layout.holders(), defaults_->size()), {sent_},
        [fields, neutral = neutral_, is_flagged](const Part& part, const LocalOperator& local) {
          NodeList nothing;
          for (const ScalarType type : fields)
            nothing.push_back(make_constant(type, is_flagged ? 0 : neutral[nothing.size()]));
          const NodeRef start = part.generate([&](const Frame& /*frame*/) { return nothing; });
          if (!is_flagged) return make_vector_permute(part.input(), start, local);
          const NodeRef flagged = make_map(part.input(), [](const NodeList& element) {
            return joined(with_last(element, make_bool(true)), {element.back()});
          });
          const auto combine = [&](const NodeList& a, const NodeList& b) { return combine_flagged(a, b, local); };
          return make_permute(flagged, start, local.combine.empty() ? Combiner() : Combiner(combine));
        });
    const Layout totals = layout_of_totals(placer_, copies->layout, defaults_->extents());
    const ValueRefs inputs{
        partials_for(placer_, copies, totals, "the ranks' copies of a permute's small target"),
        placer_.moved(defaults_, totals, "the defaults of a permute go where its copies are combined")};
    return op_.pending(operation_.fields, totals, inputs, [is_flagged](const Part& part, const LocalOperator& local) {
      const auto combine = [&](const NodeList& a, const NodeList& b) {
        return is_flagged ? combine_flagged(a, b, local) : local(a, b);
      };
      const NodeRef total = fold_partials(part, {}, combine);
      return part.generate([&](const Frame& frame) {
        const NodeList old = frame.element(part.input(1));
        return is_flagged ? without_last(combine(joined(old, {make_bool(true)}), frame.element(total)))
                          : combine(old, frame.element(total));
      });
    });
  }

  Placer& placer_;
  Operation operation_;
  PermuteView view_;
  bool overwrites_;
  SmallVector<Bits> neutral_;
  BoundOperator op_;
  ValueRef defaults_, sent_;
};

/// The cells of an update's input whose index on the split axis falls to each rank, if that index is linear.
inline std::optional<Layout> cells_by_owner(Run& run, Id input, std::size_t field, const Layout& old) {
  if (run.graph[input].op != Op::generate) return std::nullopt;
  const ArrayExtents extents = run.extents_of(input);
  const Box all = Box::all_of(extents);
  const Id index = GenerateView(run.graph[input]).values[field];
  const std::optional<IndexRange::Linear> linear =
      IndexRanges(*run.capture({index}, run.graph.shape(input)), {index}, all)[index].linear;
  if (!linear) return std::nullopt;
  SmallVector<Box> boxes;
  for (const Span rows : *old.boxes.spans()) {
    if (linear->slope != 0) {
      boxes.push_back(all.with(linear->axis, preimage(*linear, rows, extents[linear->axis])));
    } else {
      const bool is_owner = rows.contains({linear->offset, linear->offset + 1});
      boxes.push_back(is_owner || extents.empty() ? all : all.with(0, {}));
    }
  }
  return Layout::windows(extents, std::move(boxes));
}

/// Each rank updates its own shard in place, and computes the new elements that fall there.
inline ValueRef shard_update(Run& run, Id id) {
  const UpdateView view(run.graph[id]);
  Placer& placer = run.placer;
  ValueRef old = run.array(view.old_array);
  const Layout& layout = old->layout;
  const std::size_t field = old->fields.size() + layout.axis;
  if (run.array(view.input)->size() == 0) return old;
  const std::optional<Layout> cells =
      layout.is_whole() ? placer.whole(run.extents_of(view.input)) : cells_by_owner(run, view.input, field, layout);
  ValueRef input = run.take(view.input);

  // A single cell is on all ranks, and so is its index if the data chooses that.
  if (input->extents().empty() && !layout.is_whole()) {
    const auto row = static_cast<std::int64_t>(cells ? run.value(GenerateView(run.graph[view.input]).values[field])
                                                     : placer.element(input, field, 0));
    const SmallVector<Span>& shards = *layout.boxes.spans();
    const Span* const owner = shards.find_if([&](Span rows) { return rows.contains({row, row + 1}); });
    const auto rank = static_cast<Rank>(owner != nullptr ? owner - shards.begin() : 0);
    input = placer.relabelled(input, Layout::held_by(rank, 1, placer.ranks));
  } else if (!cells) {
    if (input->layout.is_whole()) input = placer.moved(input, Layout::even(input->extents(), 0, placer.ranks), "");
    input = sent_to_owners(placer, std::move(input), field, layout.cuts(), "an update sends each element to its owner");
  } else if (input->rebuild && !input->layout.covers(*cells)) {
    input = input->rebuild(input->sources, *cells);
  } else {
    input = placer.moved(input, *cells, "an update sends each element to its owner");
  }
  return placer.pending(old->fields, layout, {old, std::move(input)}, [field, axis = layout.axis](const Part& part) {
    if (part.inputs[1].box.is_empty()) return part.input(0);
    const std::int64_t start = part.box.spans.empty() ? 0 : part.box.spans[axis].begin;
    const auto to_own = [&](NodeList element) {
      element[field] = LocalProgram::shifted(element[field], -start);
      return element;
    };
    return make_indexed_update(part.input(0), start == 0 ? part.input(1) : make_map(part.input(1), to_own));
  });
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
