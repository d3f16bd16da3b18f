// Fusion's decisions: which arrays are stored, and which kernel computes each.
//
// One sweep goes from the results to the sources, so every use of an array is known when it is reached. A generate is
// inlined into its users if that repeats no work, or only cheap work. Any other array joins the kernel that consumes it
// position by position, or else a kernel of independent arrays of the same shape. Stages count back from the end of
// the program: a kernel depends only on those of a higher stage.
#pragma once

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "weft/core/options.hpp"
#include "weft/ir/placement.hpp"
#include "weft/plan/costs.hpp"
#include "weft/plan/equal_shapes.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The arrays that one kernel computes.
struct Group {
  Id leader;  // gives the shape of the results, and the scopes
  int stage;
  Ids cores = {};  // several folds, or one other collective, or none
  Ids outputs = {};
  bool fills_defaults = false;  // of the permute that is its leader
  std::size_t weight = 0;       // scalar nodes so far
};

class Grouping {
 public:
  /// A kernel stops taking in producers at this many scalar nodes, which bounds its compile time and its arguments.
  static constexpr std::size_t max_weight = 600;
  static constexpr std::size_t max_copies = 128;

  struct Entry {
    int stage = -1;  // the earliest at which it is needed; -1 if never
    Id group = no_id;
    bool inlined = false;
    bool host_read = false;
    std::vector<bool> stored;  // by field
  };

  Grouping(const ArrayProgram& program, const Costs& costs, const Placement& placement, const Options& options)
      : graph_(program.graph),
        costs_(costs),
        placement_(placement),
        shapes_(graph_, placement),
        fuse_(options.fuse),
        entries_(graph_.size()),
        demands_(graph_.size()) {
    for (const Id result : program.results) demand_whole(result, 0);
    for (Id id = graph_.size(); id-- > 0;) {
      if (entries_[id].stage < 0 && demands_[id].uses.empty()) continue;
      if (is_collective(graph_[id].op)) {
        decide(id);
      } else {
        pass_to_host_operands(id);
      }
      demands_[id] = {};
    }
  }

  [[nodiscard]] const Entry& operator[](Id array) const { return entries_[array]; }
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  [[nodiscard]] const std::vector<Decision>& decisions() const { return decisions_; }
  [[nodiscard]] const EqualShapes& shapes() const { return shapes_; }

 private:
  /// Names a mapping from a kernel's cells to an array's indices. Equal paths read equal elements.
  using Path = Id;
  static constexpr Path result_path = 0, element_path = 1, side_path = 2;

  struct Use {
    Id group;
    Path path;
    bool repeated;
    std::uint32_t field;
    bool operator<(const Use& other) const {
      return std::tie(group, path, repeated) < std::tie(other.group, other.path, other.repeated);
    }
  };

  struct Demand {
    std::vector<Use> uses;
    bool whole = false;  // a result, a loop's state, or read by the host
  };

  void need(Id id, int stage) { entries_[id].stage = std::max(entries_[id].stage, stage); }

  void demand_whole(Id array, int stage) {
    need(array, stage);
    demands_[array].whole = true;
  }

  void pass_to_host_operands(Id scalar) {
    for (const Id operand : graph_[scalar].operands) {
      need(operand, entries_[scalar].stage);
      if (is_array(graph_[operand].op)) demands_[operand].whole = entries_[operand].host_read = true;
    }
  }

  void use_all_fields(Id array, Id group, Path path, bool repeated = false) {
    for (std::uint32_t field = 0; field != graph_[array].fields.size(); ++field)
      demands_[array].uses.push_back({group, path, repeated, field});
  }

  /// Records what `body` reads when it is evaluated along `from`.
  void use_body(const Ids& body, const Use& from) {
    groups_[from.group].weight += body.size();
    for (const Id id : body) {
      const GraphNode& node = graph_[id];
      if (costs_.on_host(id)) need(id, groups_[from.group].stage + 1);
      if (!is_array_access(node.op)) continue;
      Use use{from.group, from.path, from.repeated || (node.bits & read_repeated) != 0, node.attribute};
      if (node.op == Op::read) {
        Key key(node.operands.begin() + 1, node.operands.end());
        key.push_back(node.open ? from.path : side_path);
        use.path = paths_.try_emplace(std::move(key), static_cast<Path>(side_path + 1 + paths_.size())).first->second;
      }
      demands_[node.operands[0]].uses.push_back(use);
    }
  }

  /// The distinct places at which an array is read.
  std::vector<Use> sites_of(Id array) const {
    std::vector<Use> sites = demands_[array].uses;
    std::sort(sites.begin(), sites.end());
    std::vector<Use> distinct;
    for (const Use& use : sites) {
      if (distinct.empty() || distinct.back().group != use.group || distinct.back().path != use.path)
        distinct.push_back(use);
      // What a loop reads from outside, it reads in every round.
      distinct.back().repeated = use.repeated || placement_.homes(groups_[use.group].leader) != placement_.homes(array);
    }
    return distinct;
  }

  Ids live_body(Id generate) const {
    const auto fields = std::span(graph_[generate].operands).subspan(slot::first_field);
    if (demands_[generate].whole) return costs_.body(fields);
    Ids live;
    for (const Use& use : demands_[generate].uses) live.push_back(fields[use.field]);
    return costs_.body(live);
  }

  void decide(Id id) {
    const GraphNode& node = graph_[id];
    switch (node.op) {
      case Op::generate: decide_generate(id); break;
      case Op::source: settle(id, no_id); break;
      case Op::result:
        settle(id, no_id);
        need(node.operands[slot::input], entries_[id].stage);
        return;
      case Op::store:
        use_all_fields(node.operands[slot::input], settle(id, choose_group(id, 1, false)), result_path);
        decisions_.push_back({id, "stored: compute() asks for it"});
        break;
      case Op::filter:
        entries_[id].group = new_group(id, entries_[id].stage);
        groups_.back().cores = {id};
        use_all_fields(node.operands[0], entries_[id].group, element_path);
        return;
      case Op::distribute:
        groups_[settle(id, new_group(id, stage_when_stored(id)))].cores = {id};
        use_all_fields(node.operands[slot::input], entries_[id].group, element_path);
        use_all_fields(node.operands[slot::starts], entries_[id].group, side_path);
        decisions_.push_back({id, "stored: it is a pass of a radix sort"});
        break;
      case Op::branch:
      case Op::repeat: decide_control(id); return;
      default: decide_combining(id); break;
    }
    need(node.operands[slot::shape], entries_[id].stage + 1);
    need(node.operands[slot::checks], entries_[id].stage + 1);
  }

  void decide_control(Id id) {
    const int inner = entries_[id].stage + 1;
    for (const Id operand : graph_[id].operands) {
      if (graph_[operand].op != Op::list) need(operand, inner);
      if (graph_[operand].op != Op::list) continue;
      for (const Id array : graph_[operand].operands) demand_whole(array, inner);
    }
  }

  /// Why a generate must be stored, or null.
  const char* obstacle(Id id, const std::vector<Use>& sites, std::size_t weight) const {
    if (demands_[id].whole)
      return entries_[id].host_read ? "stored: the host reads it" : "stored: it is a result or a loop's state";
    if (!fuse_) return "stored: fusion is off";
    const Cost& cost = costs_[id];
    const bool repeated = std::any_of(sites.begin(), sites.end(), [](const Use& use) { return use.repeated; });
    const bool overweight = std::any_of(
        sites.begin(), sites.end(), [&](const Use& use) { return groups_[use.group].weight + weight > max_weight; });
    if (sites.size() > max_copies || (overweight && !cost.view && !(cost.broadcasts && !cost.loads)))
      return "stored: its consumer's kernel is full";
    if (cost.view || cost.element <= cheap_cost) return nullptr;
    if (repeated) return "stored: it is costly, and each element is read many times";
    if (sites.size() == 1 || (cost.broadcasts && !cost.loads && sites.size() <= 4)) return nullptr;
    return "stored: it is costly, and is read in several places";
  }

  void decide_generate(Id id) {
    const Ids body = live_body(id);
    const std::vector<Use> sites = sites_of(id);
    if (const char* reason = obstacle(id, sites, body.size())) {
      use_body(body, {settle(id, choose_group(id, body.size(), true)), result_path, false, 0});
      decisions_.push_back({id, reason});
      return;
    }
    entries_[id].inlined = true;
    for (const Use& site : sites) {
      need(id, groups_[site.group].stage);
      use_body(body, site);
    }
    const bool once = sites.size() == 1 && !sites[0].repeated;
    decisions_.push_back(
        {id, once ? "fused: each element is read once" : "fused: recomputing it is cheaper than storing it"});
  }

  void decide_combining(Id id) {
    const GraphNode& node = graph_[id];
    const bool permute = node.op == Op::permute;
    Ids sides{node.operands[slot::combine]};
    if (!permute) sides.push_back(node.operands[slot::seed]);
    const Ids body = costs_.body(sides);
    const Id group =
        settle(id, stands_alone(id) ? new_group(id, stage_when_stored(id)) : choose_group(id, body.size(), true));
    groups_[group].cores.push_back(id);
    use_body(body, {group, side_path, true, 0});
    use_all_fields(node.operands[slot::input], group, element_path);
    if (node.op == Op::fold_segments || node.op == Op::scan_segments)
      use_all_fields(node.operands[slot::bounds], group, side_path);
    if (permute) {
      entries_[id].stored.assign(node.fields.size(), true);
      const Id filler = new_group(id, ++entries_[id].stage);
      groups_[filler].fills_defaults = true;
      use_all_fields(node.operands[slot::defaults], filler, result_path);
    }
    const bool shared = groups_[group].leader != id;
    decisions_.push_back(
        {id, shared ? "fused: it shares a kernel with its consumer or its siblings" : "stored: it starts a kernel"});
  }

  /// The latest stage at which a kernel could store `array` for all its users but the group `except`.
  int stage_when_stored(Id array, Id except = no_id) const {
    int stage = entries_[array].stage;
    for (const Use& use : demands_[array].uses) {
      if (use.group != except || use.path != result_path) stage = std::max(stage, groups_[use.group].stage + 1);
    }
    return stage;
  }

  /// What scatters its results has no epilogue, and a matrix product may go to a library.
  bool stands_alone(Id array) const {
    return graph_[array].op == Op::permute || graph_[array].op == Op::distribute ||
           (graph_[array].op == Op::fold && (graph_[array].bits & combine_product) != 0);
  }

  bool admits(Id group, Id array, std::size_t weight) const {
    const Group& host = groups_[group];
    const Op op = graph_[array].op;
    const Op leader = graph_[host.leader].op;
    if (stands_alone(host.leader) || leader == Op::filter || host.weight + weight > max_weight) return false;
    if (placement_.homes(host.leader) != placement_.homes(array)) return false;
    if (op == Op::generate || op == Op::store || host.cores.empty()) return true;
    std::size_t fields = graph_[array].fields.size();
    for (const Id core : host.cores) fields += graph_[core].fields.size();
    const auto space = [&](Id fold) { return shapes_.key(graph_.shape(graph_[fold].operands[slot::input]), fold); };
    return op == Op::fold && graph_[host.cores[0]].op == Op::fold && space(array) == space(host.cores[0]) &&
           fields <= max_combined_fields;
  }

  Id choose_group(Id array, std::size_t weight, bool may_join_consumer) {
    const std::vector<Use>& uses = demands_[array].uses;
    const auto earliest = std::max_element(uses.begin(), uses.end(), [&](const Use& a, const Use& b) {
      return groups_[a.group].stage < groups_[b.group].stage;
    });
    if (fuse_ && may_join_consumer && earliest != uses.end() && admits(earliest->group, array, weight) &&
        stage_when_stored(array, earliest->group) <= groups_[earliest->group].stage) {
      return earliest->group;
    }
    const int stage = stage_when_stored(array);
    // A view needs no kernel if it stands alone.
    if (!fuse_ || costs_[array].view) return new_group(array, stage);
    Ids& siblings = siblings_[{placement_.homes(array)[0], stage, shapes_.key(graph_.shape(array), array)}];
    for (const Id group : std::span(siblings).last(std::min<std::size_t>(siblings.size(), 8))) {
      if (admits(group, array, weight)) return group;
    }
    return siblings.emplace_back(new_group(array, stage));
  }

  Id new_group(Id leader, int stage) {
    groups_.push_back({leader, stage});
    return static_cast<Id>(groups_.size() - 1);
  }

  /// Puts `array` in `group`, to store the fields that are read elsewhere. No group: it is in memory already.
  Id settle(Id array, Id group) {
    Entry& entry = entries_[array];
    entry.stage = group == no_id ? stage_when_stored(array) : groups_[group].stage;
    entry.group = group;
    entry.stored.assign(graph_[array].fields.size(), demands_[array].whole);
    for (const Use& use : demands_[array].uses) {
      if (use.group != group) entry.stored[use.field] = true;
    }
    if (group != no_id) groups_[group].outputs.push_back(array);
    return group;
  }

  const Graph& graph_;
  const Costs& costs_;
  const Placement& placement_;
  EqualShapes shapes_;
  bool fuse_;
  std::vector<Entry> entries_;
  std::vector<Demand> demands_;
  std::vector<Group> groups_;
  std::vector<Decision> decisions_;
  std::unordered_map<Key, Path, KeyHash> paths_;
  std::map<std::tuple<Id, int, Key>, Ids> siblings_;  // by scope, stage and shape
};

}  // namespace weft::inline WEFT_ABI::detail
