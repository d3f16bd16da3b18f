// Fusion's decisions: which arrays are stored, and which kernel computes each.
//
// One sweep goes from the results to the sources, so every use of an array is known when it is reached. A generate is
// inlined into its users if that repeats no work, or only cheap work. Any other array joins the kernel that consumes it
// position by position, or else a kernel of independent arrays of the same shape. Heights count back from the end of
// the program: a kernel depends only on those of a higher height.
#pragma once

#include <algorithm>

#include "weft/core/options.hpp"
#include "weft/ir/extension.hpp"
#include "weft/ir/placement.hpp"
#include "weft/plan/costs.hpp"
#include "weft/plan/equal_shapes.hpp"
#include "weft/plan/overwrites.hpp"
#include "weft/plan/permute_keys.hpp"
#include "weft/plan/plan.hpp"
#include "weft/plan/resamplings.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class GroupId : std::uint32_t {};
inline constexpr GroupId no_group{no_id};

/// The arrays that one kernel computes.
struct Group {
  Id leader;  // It gives the shape of the results, and the scopes in which the kernel runs.
  int height;
  bool is_closed;          // whether no other array may join
  Ids collectives = {};    // none for a map, and several only if they are siblings
  Ids outputs = {};        // the arrays that it computes and that are not inlined
  Id defaults = no_id;     // if it prepares the array that its leader will update: what to fill that with
  bool is_serial = false;  // as in KernelNeeds
  bool is_tiled = false;   // It has `tiled_arrays`.
  Id overwritten = no_id;  // an array that it reads from its leader's memory, which has taken that array's place
  std::size_t weight = 0;  // its scalar nodes and its outputs so far
};

class Grouping {
 public:
  struct Entry {
    int height = -1;  // the earliest at which it is needed; -1 if never
    GroupId group = no_group;
    bool inlined = false;
    bool host_read = false;
    bool is_check = false;         // It is computed for the faults that it may have.
    bool is_only_checked = false;  // Nothing needs its elements.
    SmallVector<bool> stored;      // by field
  };

  Grouping(const Plan& plan, const Costs& costs, const Placement& placement, const Options& options)
      : graph_(plan.program.graph),
        costs_(costs),
        placement_(placement),
        shapes_(graph_, placement),
        overwrites_(graph_),
        fuse_(options.fuse),
        is_for_gpu_(plan.is_for_gpu),
        entries_(graph_.size()),
        demands_(graph_.size()) {
    for (const Id result : plan.program.results) demand_whole(result, 0);
    for (Ids order = overwrites_.order(); !order.empty(); order.pop_back()) {
      const Id id = order.back();
      if (entries_[id].height < 0 && demands_[id].uses.empty()) {
        keep_checks(id);
      } else if (is_array_level(graph_[id].op)) {
        decide(id);
      } else {
        pass_to_host_operands(id);
      }
      demands_[id] = {};
    }
  }

  [[nodiscard]] const Entry& operator[](Id array) const { return entries_[array]; }
  [[nodiscard]] const IndexedVector<GroupId, Group>& groups() const { return groups_; }
  [[nodiscard]] const SmallVector<Decision>& decisions() const { return decisions_; }
  /// Whether an array is a slice of lower rank of a loop's state.
  [[nodiscard]] bool is_line_of_state(Id array) const {
    const Id whole = costs_[array].viewed;
    return costs_[array].view && graph_[whole].op == Op::result &&
           graph_[ResultView(graph_[whole]).producer].op == Op::state && graph_.rank(array) < graph_.rank(whole);
  }

  [[nodiscard]] const Overwrites& overwrites() const { return overwrites_; }
  [[nodiscard]] const EqualShapes& shapes() const { return shapes_; }

 private:
  /// Names a mapping from a kernel's cells to an array's indices. Equal paths read equal elements.
  using Path = Id;
  static constexpr Path result_path = 0, element_path = 1, side_path = 2;

  struct Use {
    GroupId group;
    Path path;
    bool repeated;
    std::uint32_t field;
    bool broadcast = false;  // It is repeated for each position on an axis.
  };

  struct Demand {
    SmallVector<Use> uses;
    bool whole = false;  // whether it is a result or a loop's state, or the host reads it
  };

  void need(Id id, int height) { entries_[id].height = std::max(entries_[id].height, height); }

  void demand_whole(Id array, int height) {
    need(array, height);
    demands_[array].whole = true;
  }

  /// The checks of an array that nothing needs are still made, unless they would have the device compute something.
  void keep_checks(Id id) {
    if (!is_array(graph_[id].op) || placement_.homes(id).empty() || graph_.shape_depends_on_data(id)) return;
    const ArrayView array(graph_[id]);
    if (graph_.items(array.checks).empty()) return;
    entries_[id].is_only_checked = true;
    need(array.shape, 0);
    need(array.checks, 0);
  }

  void pass_to_host_operands(Id scalar) {
    for (const Id operand : graph_[scalar].operands) {
      need(operand, entries_[scalar].height);
      if (!is_array(graph_[operand].op)) continue;
      demands_[operand].whole = true;
      (graph_[scalar].op == Op::launched ? entries_[operand].is_check : entries_[operand].host_read) = true;
    }
  }

  void use_all_fields(Id array, GroupId group, Path path, bool repeated = false) {
    for (std::uint32_t field = 0; field != graph_[array].fields.size(); ++field)
      demands_[array].uses.push_back({group, path, repeated, field});
  }

  /// The arrays at which a body ends are no nodes of a kernel.
  [[nodiscard]] std::size_t weight_of(const Ids& body) const {
    std::size_t weight = 0;
    for (const Id id : body) weight += is_array_level(graph_[id].op) ? 0U : 1U;
    return weight;
  }

  /// Records what `body`, a function of `rank` indices, reads when it is evaluated along `from`.
  void use_body(const Ids& body, std::size_t rank, const Use& from) {
    groups_[from.group].weight += weight_of(body);
    for (const Id id : body) {
      const GraphNode& node = graph_[id];
      if (costs_.on_host(id)) need(id, groups_[from.group].height + 1);
      if (!is_array_access(node.op)) continue;
      const AccessView access(node);
      if (access.array == groups_[from.group].overwritten) continue;
      Use use{from.group, from.path, from.repeated, access.field, from.broadcast};
      // In a function of rank 0, the one element of an array is the one at the function's own position.
      if (node.op == Op::read && (rank != 0 || !access.indices.empty() || from.path != result_path)) {
        const ReadPattern read = classify_read(graph_, node, rank);
        const bool ignores_an_axis = read.ignores_an_axis;
        use.broadcast = use.broadcast || (ignores_an_axis && graph_.rank(access.array) < rank && node.open);
        use.repeated = use.repeated || (node.bits & read_repeated) != 0 || ignores_an_axis;
        Key key(access.indices.begin(), access.indices.end());
        key.push_back(node.open ? from.path : side_path);
        use.path = side_path + 1 + paths_.insert(key).number;
        shares_[use.path] = share_of(node.open ? from.path : side_path) >> skipping_indices(graph_, read, access);
        if (is_for_gpu_) resamplings_.extend(from.path, use.path, reads_per_element(graph_, access, rank));
      }
      demands_[access.array].uses.push_back(use);
    }
  }

  /// The part of an array's elements that a path reads, where `whole_share` is all of them.
  [[nodiscard]] Id share_of(Path path) const {
    return shares_.contains(path) ? std::max<Id>(shares_.at(path), 1) : whole_share;
  }

  /// Whether a GPU takes less time to compute an array wherever maps resample it than to store and load it. One that
  /// only stencils read is left to be a stage, which computes it about once.
  [[nodiscard]] bool is_cheaper_resampled(Id id, const SmallVector<Use>& sites) const {
    double reads = 0;
    bool are_taps = true;
    for (const Use& site : sites) {
      const Resampling* const resampling = resamplings_.find(site.path);
      if (resampling == nullptr || site.group != sites.front().group || !groups_[site.group].collectives.empty() ||
          placement_.homes(groups_[site.group].leader) != placement_.homes(id))
        return false;
      reads += resampling->reads;
      are_taps = are_taps && resampling->is_tap;
    }
    return !are_taps && Balance{2.0 * bytes_of(graph_[id].fields), (reads - 1) * costs_[id].alone}.pays();
  }

  /// The distinct places at which an array is read, in the order of their groups and paths.
  [[nodiscard]] SmallVector<Use> sites_of(Id array) const {
    SmallVector<std::uint64_t> places;  // each as its group, its path and whether it is repeated, to sort by
    for (const Use& use : demands_[array].uses)
      places.push_back(pair_key(static_cast<Id>(use.group), 4 * use.path + 2 * use.repeated + use.broadcast));
    std::sort(places.begin(), places.end());
    SmallVector<Use> sites;
    for (const std::uint64_t place : places) {
      const Use use{static_cast<GroupId>(place >> 32), static_cast<Id>(place) / 4, (place & 2) != 0, 0,
                    (place & 1) != 0};
      if (sites.empty() || sites.back().group != use.group || sites.back().path != use.path) sites.push_back(use);
      sites.back().broadcast = use.broadcast;
      // What a loop reads from outside, it reads in every iteration.
      sites.back().repeated = use.repeated || placement_.homes(groups_[use.group].leader) != placement_.homes(array);
    }
    return sites;
  }

  [[nodiscard]] Ids live_body(Id generate) const {
    const Ids fields = GenerateView(graph_[generate]).values;
    if (demands_[generate].whole) return costs_.body(fields);
    Ids live;
    for (const Use& use : demands_[generate].uses) live.push_back(fields[use.field]);
    return costs_.body(live);
  }

  void decide(Id id) {
    const GraphNode& node = graph_[id];
    switch (node.op) {
      case Op::source: settle(id, no_group); break;
      case Op::generate: decide_generate(id); break;
      case Op::store:
        meet_deadline(id);
        use_all_fields(StoreView(node).input, settle(id, choose_group(id, 1)), result_path);
        decisions_.push_back({id, (node.bits & store_for_library) != 0
                                      ? "stored: a Fourier transform reads it from memory"
                                      : "stored: compute() asks for it"});
        break;
      case Op::result:
        settle(id, no_group);
        need(ResultView(node).producer, entries_[id].height);
        return;
      case Op::branch:
      case Op::call:
      case Op::repeat:
        decide_control(id);
        return;
        WEFT_COLLECTIVE_CASES
        decide_collective(id, collective_of(node).needs(graph_, node));
        break;
        WEFT_SCALAR_LEVEL_CASES
        throw_internal("a scalar is taken for an array");
    }
    if (is_multi_result(node.op)) return;
    need(ArrayView(node).shape, entries_[id].height + 1);
    need(ArrayView(node).checks, entries_[id].height + 1);
  }

  void decide_control(Id id) {
    const int inner = entries_[id].height + 1;
    for (const Id operand : graph_[id].operands) {
      if (graph_[operand].op != Op::list) {
        need(operand, inner);
      } else {
        for (const Id item : graph_.items(operand))
          is_array(graph_[item].op) ? demand_whole(item, inner) : need(item, inner);
      }
    }
  }

  void meet_deadline(Id array) {
    if (const Id overwriter = overwrites_.deadline(array); overwriter != no_id)
      need(array, entries_[overwriter].height + 1);
  }

  /// Whether to store a generate costs less than to inline it, which would have the array that it reads copied.
  [[nodiscard]] bool is_needed_too_late(Id id, const SmallVector<Use>& sites) const {
    const Id overwriter = overwrites_.deadline(id);
    if (overwriter == no_id) return false;
    const Id old_array = overwrites_.old_array_of(overwriter);
    const bool is_part =
        graph_.rank(id) < graph_.rank(old_array) ||
        (costs_[id].view && costs_[id].viewed == old_array && graph_.shape(id) != graph_.shape(old_array));
    return sites.any([&](const Use& site) {
      const Group& group = groups_[site.group];
      // The step that takes the old array over is the last of its height.
      if (group.height + (group.defaults == no_id ? 1 : 0) > entries_[overwriter].height ||
          group.overwritten == old_array)
        return false;
      // The input of an update is mostly indices, and what it reads is stored instead.
      if (group.overwritten != no_id &&
          collective_of(graph_[group.leader]).needs(graph_, graph_[group.leader]).input == id)
        return false;
      return is_part || (group.leader == overwriter && group.defaults == no_id);
    });
  }

  /// Whether a generate is a running total over the steps of a host loop. Inlined, it would keep all their arrays
  /// alive.
  [[nodiscard]] bool gathers_generations(Id id, const SmallVector<Use>& sites) const {
    const Cost& cost = costs_[id];
    return cost.oldest_generation != 0 && cost.newest_generation - cost.oldest_generation >= 2 &&
           sites.any([&](const Use& use) {
             return costs_[groups_[use.group].leader].newest_generation > cost.newest_generation;
           });
  }

  [[nodiscard]] bool are_likely_merged(const Group& one, const Group& other) const {
    return one.height == other.height && are_permutes_by_one_key(graph_, costs_, one.leader, other.leader);
  }

  /// Why a generate must be stored, or null.
  [[nodiscard]] const char* obstacle(Id id, const SmallVector<Use>& sites, std::size_t weight) const {
    if (demands_[id].whole)
      return entries_[id].host_read  ? "stored: the host reads it"
             : entries_[id].is_check ? "stored: it checks a position, so that the host need not read that"
                                     : "stored: it is a result or a loop's state";
    if ((graph_[id].bits & generate_is_prologue) != 0) return nullptr;
    if (!fuse_) return "stored: fusion is off";
    if (is_needed_too_late(id, sites)) return "stored: what it reads is updated before it is needed";
    const Cost& cost = costs_[id];
    const bool repeated = sites.any([](const Use& use) { return use.repeated; });
    const bool overweight =
        sites.any([&](const Use& use) { return groups_[use.group].weight + weight > Tunings::fused_nodes; });
    if (sites.size() > Tunings::fused_copies ||
        (overweight && !cost.view && !cost.widens && !(cost.broadcasts && !cost.loads)))
      return "stored: its consumer's kernel is full";
    if (cost.is_scattered && sites.any([](const Use& use) { return use.broadcast; }))
      return "stored: it transposes or joins arrays, and each element is read many times";
    if (is_line_of_state(id) && sites.any([](const Use& use) { return use.broadcast; }))
      return "stored: so that the rest of the loop's state may be overwritten in place";
    if (gathers_generations(id, sites))
      return "stored: it gathers the arrays of several steps, which need not all be kept";
    const bool is_read_in_place = sites.all([](const Use& use) { return use.path == result_path && !use.repeated; });
    if (cost.narrows && (sites.size() > 1 || !is_read_in_place))
      return "stored: it takes less room than what it is rounded from";
    if (cost.masks_product && !is_for_gpu_ && !is_read_in_place)
      return "stored: so that the product need not make the elements that it leaves out";
    if (cost.view && cost.skips && cost.element > Tunings::cheap_cost && (repeated || sites.size() > 4))
      return "stored: so that only the elements that it picks are computed";
    if (cost.view || cost.widens || cost.element <= Tunings::cheap_cost) return nullptr;
    if (cost.is_window && sites.all([&](const Use& use) { return groups_[use.group].is_tiled; })) return nullptr;
    if (cost.own > Tunings::load_cost &&
        sites.any([&](const Use& use) { return groups_[use.group].is_serial && use.path == element_path; }))
      return "stored: it is costly, and a sweep would compute it one element at a time";
    if (is_cheaper_resampled(id, sites)) return nullptr;
    if (repeated) return "stored: it is costly, and each element is read many times";
    Id shares = 0;
    for (std::size_t k = 0; k != sites.size(); ++k) {
      const bool repeats_last = k != 0 && sites[k].path == element_path && sites[k - 1].path == element_path &&
                                are_likely_merged(groups_[sites[k].group], groups_[sites[k - 1].group]);
      shares += repeats_last ? 0 : share_of(sites[k].path);
    }
    if (shares <= whole_share || (cost.broadcasts && !cost.loads && sites.size() <= 4)) return nullptr;
    const auto is_map_or_fold = [&](const Use& use) {
      return use.path == result_path || (use.path == element_path && groups_[use.group].collectives.any([&](Id array) {
               return graph_[array].op == Op::fold;
             }));
    };
    if (is_for_gpu_ && sites.all(is_map_or_fold) &&
        costs_.is_cheaper_recomputed_on_gpu(id, static_cast<int>(sites.size())))
      return nullptr;
    return "stored: it is costly, and is read in several places";
  }

  void decide_generate(Id id) {
    const Ids body = live_body(id);
    const SmallVector<Use> sites = sites_of(id);
    if (const char* reason = obstacle(id, sites, weight_of(body))) {
      meet_deadline(id);
      if (gathers_generations(id, sites)) need(id, height_when_stored(id));
      use_body(body, graph_.rank(id), {settle(id, choose_group(id, weight_of(body))), result_path, false, 0});
      decisions_.push_back({id, reason});
      return;
    }
    entries_[id].inlined = true;
    for (const Use& site : sites) {
      need(id, groups_[site.group].height);
      use_body(body, graph_.rank(id), site);
    }
    const bool once = sites.size() == 1 && !sites.front().repeated;
    decisions_.push_back(
        {id, once ? "fused: each element is read once" : "fused: recomputing it is cheaper than storing it"});
  }

  void decide_collective(Id id, const KernelNeeds& needs) {
    const Ids body = costs_.body(needs.functions);
    meet_deadline(id);
    const GroupId group =
        settle(id, needs.sharing == KernelNeeds::Sharing::alone ? groups_.add({id, height_when_stored(id), true})
                                                                : choose_group(id, weight_of(body)));
    groups_[group].collectives.push_back(id);
    groups_[group].is_serial = needs.is_serial;
    if (needs.reads_defaults_in_place) groups_[group].overwritten = needs.defaults;
    use_body(body, 0, {group, side_path, true, 0});
    groups_[group].is_tiled = !needs.tiled_arrays.empty();
    if (needs.input != no_id) use_all_fields(needs.input, group, element_path);
    for (const Id array : needs.tiled_arrays) use_all_fields(array, group, side_path, true);
    for (const Id array : needs.side_arrays) use_all_fields(array, group, side_path);
    if (needs.defaults != no_id) {
      entries_[id].stored.assign(graph_[id].fields.size(), true);
      const GroupId filler = groups_.add({id, ++entries_[id].height, true});
      groups_[filler].defaults = needs.defaults;
      use_all_fields(needs.defaults, filler, result_path);
    }
    if (is_multi_result(graph_[id].op)) return;
    const bool shared = groups_[group].leader != id;
    decisions_.push_back({id, shared ? "fused: it shares a kernel with its consumer or its siblings" : needs.reason});
  }

  /// The latest height at which a kernel could store `array` for all its users but the group `except`.
  [[nodiscard]] int height_when_stored(Id array, GroupId except = no_group) const {
    int height = entries_[array].height;
    for (const Use& use : demands_[array].uses) {
      if (use.group != except || use.path != result_path) height = std::max(height, groups_[use.group].height + 1);
    }
    return height;
  }

  [[nodiscard]] bool admits(GroupId group, Id array, std::size_t weight) const {
    const Group& host = groups_[group];
    if (host.is_closed || host.weight + weight > Tunings::fused_nodes) return false;
    if (placement_.homes(host.leader) != placement_.homes(array)) return false;
    const GraphNode& node = graph_[array];
    if (!is_collective(node.op) || host.collectives.empty()) return true;

    const Id first = host.collectives.front();
    const auto needs_of = [this](Id id) { return collective_of(graph_[id]).needs(graph_, graph_[id]); };
    if (graph_[first].op != node.op || needs_of(array).sharing != KernelNeeds::Sharing::siblings) return false;
    std::size_t fields = node.fields.size();
    for (const Id sibling : host.collectives) fields += graph_[sibling].fields.size();
    const auto cells_of = [&](Id id) { return shapes_.key(graph_.shape(needs_of(id).input), id); };
    return fields <= max_combined_fields && cells_of(array) == cells_of(first);
  }

  GroupId choose_group(Id array, std::size_t weight) {
    GroupId earliest = no_group;
    for (const Use& use : demands_[array].uses) {
      if (earliest == no_group || groups_[use.group].height > groups_[earliest].height) earliest = use.group;
    }
    if (fuse_ && graph_[array].op != Op::store && earliest != no_group && admits(earliest, array, weight) &&
        height_when_stored(array, earliest) <= groups_[earliest].height) {
      return earliest;
    }
    const int height = height_when_stored(array);
    // A view needs no kernel if it stands alone.
    if (!fuse_ || costs_[array].view) return groups_.add({array, height, false});
    Key key = shapes_.key(graph_.shape(array), array);
    key.push_back(pair_key(placement_.homes(array).front(), static_cast<Id>(height)));
    Ids& siblings = siblings_[key];
    for (std::size_t k = siblings.size() - std::min(siblings.size(), max_siblings_tried); k != siblings.size(); ++k) {
      if (const auto group = static_cast<GroupId>(siblings[k]); admits(group, array, weight)) return group;
    }
    const GroupId group = groups_.add({array, height, false});
    siblings.push_back(static_cast<Id>(group));
    return group;
  }

  /// Puts `array` in `group`, to store the fields that are read elsewhere. With no group, it is in memory already.
  GroupId settle(Id array, GroupId group) {
    Entry& entry = entries_[array];
    entry.height = group == no_group ? height_when_stored(array) : groups_[group].height;
    entry.group = group;
    entry.stored.assign(graph_[array].fields.size(), demands_[array].whole);
    for (const Use& use : demands_[array].uses) {
      if (use.group != group) entry.stored[use.field] = true;
    }
    if (group == no_group) return group;
    groups_[group].outputs.push_back(array);
    groups_[group].weight += entry.stored.size();
    return group;
  }

  static constexpr std::size_t max_siblings_tried = 8;
  static constexpr Id whole_share = 256;

  const Graph& graph_;
  const Costs& costs_;
  const Placement& placement_;
  EqualShapes shapes_;
  Overwrites overwrites_;
  bool fuse_, is_for_gpu_;
  SmallVector<Entry> entries_;
  SmallVector<Demand> demands_;
  IndexedVector<GroupId, Group> groups_;
  SmallVector<Decision> decisions_;
  KeySet paths_;
  KeyMap<Id> shares_;                     // by path
  Resamplings resamplings_{result_path};  // for a GPU
  KeyMap<Ids> siblings_;                  // the numbers of the groups of each shape, scope and height
};

}  // namespace weft::inline WEFT_ABI::detail
