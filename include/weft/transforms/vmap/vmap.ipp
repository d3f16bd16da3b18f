// Defines the functions of vmap.hpp.
#pragma once

#include "weft/transforms/vmap/collectives.hpp"
#include "weft/transforms/vmap/control.hpp"
#include "weft/transforms/vmap/row_groups.hpp"
#include "weft/transforms/vmap/vmap.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API Batch begin_batch(NodeList arrays) {
  Batch batch{std::move(arrays), make_node({Op::state}, {}), {}};
  for (const NodeRef& array : batch.arrays) {
    NodeList shape = shape_of(array);
    shape.erase(0);
    const Operation row{Op::result, {}, static_cast<std::uint32_t>(batch.rows.size()), 0, array->fields};
    batch.rows.push_back(make_node(row, {make_list(std::move(shape)), make_list({}), batch.state}));
  }
  return batch;
}

inline void Lifting::lift_scope(Id scope) {
  for (const Id id : function.arrays_in(scope)) {
    const GraphNode& node = graph[id];
    if (!function.is_rebuilt(id)) continue;
    if (is_upper_bound(node)) {
      define(id, scope, {bound_of_rows(*this, id, scope)});
    } else if (!function.varies(id)) {
      copy_invariant(*this, id, scope);
    } else if (node.op == Op::branch || node.op == Op::repeat || node.op == Op::call) {
      ControlLifting(*this, id, scope).run();
    } else {
      define(id, scope, CollectiveLifting(*this, id, scope).run());
    }
  }
}

WEFT_API NodeList finish_batch(const Batch& batch, const NodeList& results, Location where) {
  const NodeRef& count = shape_of(batch.arrays.front()).front();
  NodeList checks;
  for (const NodeRef& array : batch.arrays) {
    const NodeRef& own = shape_of(array).front();
    if (own != count)
      checks.push_back(requirement(equals(count, own), make_fail(FaultKind::unequal_batches, where, {count}, {own})));
    if (NodeRef validity = validity_of(array); validity->op != Op::constant) checks.push_back(std::move(validity));
  }
  // Every array that varies has this extent, so none is computed unless the checks pass.
  NodeRef assertions;
  for (const NodeRef& check : checks) assertions = both_checks(assertions, check);
  const auto lift = [&](const RowFunction& function, const NodeRef& rows, const NodeList& arrays) {
    Lifting lifting(function, rows, where);
    lifting.has_users_rows = arrays == batch.arrays;
    lifting.define(function.rows_state(), 0, arrays);
    lifting.lift_scope(0);
    NodeList lifted;
    for (const Id result : function.results()) lifted.push_back(lifting.batched(result, 0));
    return lifted;
  };
  const RowFunction function(batch.state, results);
  return RowGroups(batch, function, assertions ? make_alias(count, assertions) : count, where, lift).run();
}

}  // namespace weft::inline WEFT_ABI::detail
