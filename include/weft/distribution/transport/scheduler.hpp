// Turns pending values into stored ones. It alternates between one program on each rank and one round of messages, and
// puts into each all that is ready, so siblings share their kernels and their exchanges.
//
// Unlike devices may round differently. Among those, an array that all ranks hold is given the first rank's value, when
// it is stored and before any split array is computed from it.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/distribution/transport/exchange.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Scheduler {
 public:
  explicit Scheduler(const Cluster& ranks) : cluster(ranks) {}

  ValueRef pending(Fields fields, Layout layout, ValueRefs inputs, Recipe recipe) {
    int depth = 0;
    for (const ValueRef& input : inputs) depth = std::max(depth, input->depth + 1);
    return share<Value>(new Value{.fields = std::move(fields),
                                  .layout = std::move(layout),
                                  .inputs = std::move(inputs),
                                  .recipe = std::move(recipe),
                                  .serial = ++values_made_,
                                  .depth = depth});
  }

  /// A pending value that only picks or rearranges the elements of one array.
  ValueRef view(Layout layout, ValueRef of, Recipe recipe) {
    Fields fields = of->fields;
    ValueRef value = pending(std::move(fields), std::move(layout), {std::move(of)}, std::move(recipe));
    value->is_recomputed = value->is_exact = true;
    return value;
  }

  ValueRef stored(Fields fields, Layout layout, SmallVector<ArrayRef> parts) {
    ValueRef value = pending(std::move(fields), std::move(layout), {}, nullptr);
    value->store(std::move(parts));
    return value;
  }

  /// Stores `roots`. A recipe may leave its extents to the data, as a filter does, and its parts then have the true
  /// ones.
  void realise(const ValueRefs& roots) {
    exchange_all_under(roots);
    compute(roots);
  }

  /// Stores the exchanges `halos`, whose inputs are stored, and computes `interior` while their messages travel.
  void realise_during(const ValueRefs& halos, const ValueRefs& interior) {
    exchange_all_under(interior);
    Exchange exchange(cluster, halos, Exchange::Timing::overlapped);
    compute(interior);
    exchange.finish();
  }

  const Cluster& cluster;

 private:
  /// A value that some roots lead to. `holder` is one of the references to it.
  struct Reached {
    const ValueRef* holder;
    bool is_needed = false;  // by a recipe, and not only as a source to rebuild from
    bool is_root = false;
    bool may_differ = false;    // between devices, through its own recipe or a pending one under it
    long dying_references = 0;  // from values that let go of it once the roots are stored

    [[nodiscard]] Value& value() const { return **holder; }
    [[nodiscard]] bool is_held_elsewhere() const { return holder->use_count() > dying_references; }
  };

  /// The values under some roots, down to stored ones, inputs first.
  class Subgraph {
   public:
    explicit Subgraph(const ValueRefs& roots) {
      KeySet seen;
      const auto reach = [&](const ValueRefs& values) {
        for (const ValueRef& value : values) {
          if (seen.insert(value.get()).is_new) all.push_back({&value});
        }
      };
      reach(roots);
      for (std::size_t k = 0; k != all.size(); ++k) {  // NOLINT(modernize-loop-convert): the list grows.
        reach(all[k].value().inputs);
        reach(all[k].value().sources);
      }
      std::sort(all.begin(), all.end(),
                [](const Reached& a, const Reached& b) { return a.value().serial < b.value().serial; });
      for (const Reached& reached : all) numbers_.insert(reached.holder->get());
      for (const ValueRef& root : roots) (*this)[root].is_needed = (*this)[root].is_root = true;
      for (std::size_t k = all.size(); k-- > 0;) {
        for (const ValueRef& input : all[k].value().inputs) (*this)[input].is_needed |= all[k].is_needed;
      }
      for (Reached& reached : all) {
        const Value& value = reached.value();
        reached.may_differ =
            !value.is_stored() &&
            (!value.is_exact || value.inputs.any([this](const ValueRef& input) { return (*this)[input].may_differ; }));
      }
    }

    [[nodiscard]] std::size_t number_of(const ValueRef& value) const { return numbers_.find(value.get()); }
    Reached& operator[](const ValueRef& value) { return all[number_of(value)]; }

    SmallVector<Reached> all;

   private:
    KeySet numbers_;
  };

  void exchange_all_under(const ValueRefs& roots) {
    for (ValueRefs ready; !(ready = ready_exchanges(roots)).empty();) {
      ValueRefs inputs;
      for (const ValueRef& exchange : ready) inputs.append(exchange->inputs);
      compute(inputs);
      inputs.clear();
      Exchange(cluster, std::move(ready)).finish();
    }
  }

  /// The exchanges that `roots` need and that wait for no other.
  static ValueRefs ready_exchanges(const ValueRefs& roots) {
    const Subgraph graph(roots);
    SmallVector<bool> waits;
    ValueRefs ready;
    for (const Reached& reached : graph.all) {
      const Value& value = reached.value();
      const bool is_blocked = value.inputs.any([&](const ValueRef& input) { return waits[graph.number_of(input)]; });
      if (reached.is_needed && value.is_exchange() && !is_blocked) ready.push_back(*reached.holder);
      waits.push_back(is_blocked || value.is_exchange());
    }
    return ready;
  }

  /// Adds to the roots whatever they need that will be needed again, so that nothing costly is computed twice.
  static void choose_roots(Subgraph& graph) {
    for (std::size_t k = graph.all.size(); k-- > 0;) {
      Reached& reached = graph.all[k];
      const Value& value = reached.value();
      if (reached.is_needed && reached.is_held_elsewhere() && !value.is_recomputed) reached.is_root = true;
      if (!reached.is_root && reached.is_held_elsewhere()) continue;
      for (const ValueRef& input : value.inputs) ++graph[input].dying_references;
      for (const ValueRef& source : value.sources) ++graph[source].dying_references;
    }
  }

  /// The nodes of the pending roots that are not empty on this member. It takes the parts that die with them.
  [[nodiscard]] NodeList program_of(const Subgraph& graph, std::size_t member) const {
    const Rank rank = cluster.members[member].rank;
    LocalProgram program = cluster.new_program();
    NodeList nodes;
    NodeList roots;
    for (const Reached& reached : graph.all) {
      Value& value = reached.value();
      const Box& box = value.layout.boxes[rank];
      NodeRef& node = nodes.push_back({});
      if (!reached.is_needed) continue;
      if (box.is_empty()) {
        node = make_zeros(program.shape(box.extents()), value.fields);
      } else if (value.is_stored()) {
        const bool dies = !reached.is_root && !reached.is_held_elsewhere();
        ArrayRef& part = value.parts[member];
        node = program.stored(value.fields, box.extents(), dies ? std::move(part) : part, dies);
      } else {
        Part part{program, rank, box, {}};
        for (const ValueRef& input : value.inputs)
          part.inputs.push_back({nodes[graph.number_of(input)], input->layout.boxes[rank]});
        node = value.recipe(part);
        if (reached.is_root) roots.push_back(node);
      }
    }
    return roots;
  }

  /// The inexact whole values from which `roots` need split ones, and that wait for no other such.
  static ValueRefs ready_to_settle(const ValueRefs& roots) {
    const Subgraph graph(roots);
    SmallVector<bool> feeds_split(graph.all.size());
    for (std::size_t k = graph.all.size(); k-- > 0;) {
      const Value& value = graph.all[k].value();
      if (!graph.all[k].is_needed || (value.layout.is_whole() && !(value.is_exact && feeds_split[k]))) continue;
      for (const ValueRef& input : value.inputs) feeds_split[graph.number_of(input)] = true;
    }
    SmallVector<bool> waits;
    ValueRefs ready;
    for (const Reached& reached : graph.all) {
      const Value& value = reached.value();
      const bool is_unsettled = feeds_split[waits.size()] && !value.is_stored() && !value.is_exact &&
                                value.layout.is_whole() && value.size() != 0;
      const bool is_blocked = value.inputs.any([&](const ValueRef& input) { return waits[graph.number_of(input)]; });
      if (is_unsettled && !is_blocked) ready.push_back(*reached.holder);
      waits.push_back(is_blocked || is_unsettled);
    }
    return ready;
  }

  /// No exchange may be pending under `roots`.
  void compute(const ValueRefs& roots) {
    for (ValueRefs ready; !cluster.transport.rounds_alike && !(ready = ready_to_settle(roots)).empty();) launch(ready);
    launch(roots);
  }

  void launch(const ValueRefs& roots) {
    if (roots.all([](const ValueRef& root) { return root->is_stored(); })) return;
    Subgraph graph(roots);
    choose_roots(graph);
    SmallVector<ArrayRefs> launched;
    for (std::size_t member = 0; member != cluster.members.size(); ++member) {
      NodeList program = program_of(graph, member);
      launched.push_back(program.empty() ? ArrayRefs() : cluster.launch(member, std::move(program)));
    }
    for (const ArrayRefs& results : launched) {
      for (const ArrayRef& result : results) Cluster::await(result);
    }
    ValueRefs computed;
    ValueRefs unsettled;
    for (const Reached& reached : graph.all) {
      if (!reached.is_root || reached.value().is_stored()) continue;
      const ValueRef& value = computed.push_back(*reached.holder);
      if (!cluster.transport.rounds_alike && reached.may_differ && value->layout.is_whole() && value->size() != 0)
        unsettled.push_back(value);
    }
    SmallVector<std::size_t> taken(launched.size());
    for (const ValueRef& value : computed) {
      SmallVector<ArrayRef> parts(launched.size());
      for (std::size_t member = 0; member != parts.size(); ++member) {
        if (!value->layout.boxes[cluster.members[member].rank].is_empty())
          parts[member] = std::move(launched[member][taken[member]++]);
      }
      value->store(std::move(parts));
    }
    for (const ValueRef& value : unsettled) cluster.copy_from_first(*value);
  }

  std::uint64_t values_made_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
