// The pass that turns a branch on device data into a choice of each element, so that the host need not read the test.
//
// That takes sides which only compute elements and cannot fault, since both are then computed. Their extents must also
// agree and their checks pass, which the host sees when the program runs. The branch stays for when they do not.
#pragma once

#include "weft/core/tunings.hpp"
#include "weft/ir/placement.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"

namespace weft::inline WEFT_ABI::detail {

class IfConversion {
 public:
  explicit IfConversion(ArrayProgram& program)
      : program_(program), graph_(program.graph), placement_(graph_, program.results, Level::array) {}

  void run() {
    const Id size_before = graph_.size();
    program_.results = rewrite(graph_, program_.results, [&](Rewritten& node) {
      const Id copy = node.operands == graph_[node.original].operands ? node.original : node.add_to(graph_);
      Ids inner;
      const bool converts = graph_[copy].op == Op::branch && is_convertible(node.original, inner);
      for (Id& array : inner) array = copies_.at(array);
      return copies_[node.original] = converts ? convert(copy, inner) : copy;
    });
    if (graph_.size() != size_before) drop_dead_nodes(program_);
  }

 private:
  static constexpr std::size_t max_arrays = 64;

  /// The test without the deferred assertions that `after_assertions` has put around it.
  [[nodiscard]] Id bare(Id test) const {
    if (graph_[test].op != Op::cond) return test;
    const ChoiceView choice(graph_[test]);
    return choice.if_true == choice.if_false ? choice.if_true : test;
  }

  [[nodiscard]] bool reads_device(const Ids& scalars) const {
    return graph_.scalars_under(scalars).any(
        [this](Id id) { return is_array_access(graph_[id].op) || graph_[id].op == Op::launched; });
  }

  /// Lists in `inner` the arrays that only the sides of `branch` need.
  bool is_convertible(Id branch, Ids& inner) const {
    const ChoiceView choice(graph_[branch]);
    if (!reads_device({bare(choice.test)})) return false;
    if (graph_.scalars_under({bare(choice.test)}).any([this](Id id) { return graph_[id].op == Op::valid_shape; }))
      return false;
    const auto is_outside = [&](Id id) {
      return !graph_[id].reaches_arrays || placement_.homes(branch).all([&](Id scope) {
        return placement_.homes(id).any([&](Id home) { return placement_.covers(home, scope); });
      });
    };
    const auto ends_search = [&](Id id) {
      return is_outside(id) || (is_array_level(graph_[id].op) && graph_[id].op != Op::generate);
    };
    for (const Id id : graph_.reachable({choice.if_true, choice.if_false}, ends_search)) {
      if (!is_array_level(graph_[id].op) || is_outside(id)) continue;
      if (graph_[id].op != Op::generate || inner.size() == max_arrays) return false;
      const GenerateView generate(graph_[id]);
      if (generate.values.any([this](Id value) { return graph_[value].effects; }) ||
          reads_device({generate.shape, generate.checks}))
        return false;
      inner.push_back(id);
    }
    return true;
  }

  Id both(Id a, Id b) { return add_primitive(graph_, Primitive::and_bits, {a, b}); }
  Id list(Ids items) { return graph_.add({Op::list}, std::move(items)); }

  Id element(Id array, std::uint32_t field) {
    const ScalarType type = graph_[array].fields[field];
    return graph_.rank(array) == 0 ? graph_.add({Op::read, type, field, read_repeated}, {array})
                                   : graph_.add({Op::element, type, field}, {array});
  }

  /// Whether the arrays that a generate reads at its own position are as large as it is. A side may trust that with no
  /// check, of an array that is only a stand-in where the side is not taken.
  Id has_its_elements(Id generate) {
    Id all = add_constant(graph_, ScalarType::boolean, 1);
    const Id size = add_product(graph_, graph_.shape(generate));
    for (const Id id : graph_.scalars_under(GenerateView(graph_[generate]).values)) {
      if (graph_[id].op != Op::element && graph_[id].op != Op::flat_element) continue;
      const Id other = add_product(graph_, graph_.shape(only_operand(graph_[id])));
      if (other != size) all = both(all, add_primitive(graph_, Primitive::equal, {size, other}));
    }
    return all;
  }

  Id convert(Id branch, const Ids& inner) {
    const ChoiceView choice(graph_[branch]);
    const Id test = add_unit(graph_, bare(choice.test));
    // The test may fault, even if no element is chosen.
    const Id checks = list(graph_[bare(choice.test)].effects ? Ids{graph_.add({Op::launched}, {test})} : Ids());
    Id suits = add_constant(graph_, ScalarType::boolean, 1);
    // Were the arrays shared with the sides that stay, fusion would store them.
    const auto is_shared = [&](Id id) { return is_array_level(graph_[id].op) && !inner.contains(id); };
    const auto copy = [&](Rewritten& node) {
      if (is_shared(node.original) || node.operands.empty()) return node.original;
      if (inner.contains(node.original)) node.operation.bits |= generate_is_speculative;
      if (node.operation.op == Op::read && node.operands.size() > 1) node.operation.bits |= read_guarded;
      return node.add_to(graph_);
    };
    const Ids sides = rewrite(graph_, {choice.if_true, choice.if_false}, copy,
                              [&](Id id) { return is_shared(id) || !graph_[id].reaches_arrays; });
    Ids chosen;
    Ids results;
    for (std::uint32_t k = 0; k != graph_.items(choice.if_true).size(); ++k) {
      const Id a = graph_.items(sides.front())[k];
      const Id b = graph_.items(sides.back())[k];
      const Fields fields = graph_[a].fields;
      Ids own_shape;
      for (std::size_t axis = 0; axis != graph_.rank(a); ++axis) {
        suits = both(suits, add_primitive(graph_, Primitive::equal, {graph_.shape(a)[axis], graph_.shape(b)[axis]}));
        own_shape.push_back(graph_.add({Op::extent, ScalarType::i64, k, axis}, {branch}));
      }
      results.push_back(graph_.add({Op::result, {}, k, 0, fields}, {list(own_shape), list({}), branch}));
      if (a == b && k != 0) {  // The first always has a kernel, which carries the checks.
        chosen.push_back(a);
        continue;
      }
      suits = both(suits, add_primitive(graph_, Primitive::less_equal,
                                        {add_product(graph_, graph_.shape(a)),
                                         add_index_constant(graph_, Tunings::chosen_bytes / bytes_of(fields))}));
      Ids operands{ArrayView(graph_[a]).shape, checks};
      for (std::uint32_t field = 0; field != fields.size(); ++field)
        operands.push_back(
            graph_.add({Op::cond, fields[field]}, {element(test, 0), element(a, field), element(b, field)}));
      chosen.push_back(graph_.add({Op::generate, {}, 0, 0, fields}, std::move(operands)));
    }
    Ids conditions;
    for (const Id array : inner) {
      conditions.append(Ids(graph_.items(ArrayView(graph_[array]).checks)));
      conditions.push_back(graph_.add({Op::valid_shape}, graph_.shape(array)));
      suits = both(suits, has_its_elements(array));
    }
    suits = graph_.add({Op::cond}, {graph_.add({Op::succeeds}, std::move(conditions)), suits,
                                    add_constant(graph_, ScalarType::boolean, 0)});
    if (bare(choice.test) != choice.test)
      suits = graph_.add({Op::cond}, {ChoiceView(graph_[choice.test]).test, suits, suits});
    return graph_.add({.op = Op::branch, .bits = branch_is_alternative}, {suits, list(chosen), list(results)});
  }

  ArrayProgram& program_;
  Graph& graph_;
  Placement placement_;
  KeyMap<Id> copies_;
};

}  // namespace weft::inline WEFT_ABI::detail
