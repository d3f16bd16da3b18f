// Names the arrays of the branches and the loops that a transform makes.
#pragma once

#include "weft/builders/control.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Array `which` of a multi-result operation or a state, which is known to have the fields and the extents of `like`.
inline NodeRef held_like(const NodeRef& holder, std::size_t which, const NodeRef& like) {
  return make_node({Op::result, {}, static_cast<std::uint32_t>(which), 0, like->fields},
                   {shape_node(like), make_list({}), holder});
}

/// The same for the first arrays, one for each of `like`.
inline NodeList held_like(const NodeRef& holder, NodeList like) {
  for (std::size_t which = 0; which != like.size(); ++which) like[which] = held_like(holder, which, like[which]);
  return like;
}

/// The same where only the fields and the ranks are known.
inline NodeList held_with_any_extents(const NodeRef& holder, NodeList like) {
  for (std::size_t which = 0; which != like.size(); ++which)
    like[which] =
        make_result(holder, which, like[which]->fields, SmallVector<std::int64_t>(shape_of(like[which]).size(), dyn));
  return like;
}

inline NodeRef unit_of(const NodeRef& value) {
  return make_generate(make_list({}), {}, [&](const Frame&) { return NodeList{value}; });
}

/// How many iterations a loop makes, from one more run of it with a counter among its arrays.
inline NodeRef iterations_by_running(const NodeRef& state, const NodeList& initial, const NodeRef& test,
                                     const NodeList& next) {
  const NodeRef none = unit_of(make_index_constant(0));
  const NodeRef done = unit_of(make_node({Op::counter, ScalarType::i64}, {state}) + 1);
  const NodeRef loop = make_repeat(state, make_list(joined(initial, {none})), test, make_list(joined(next, {done})));
  return make_read(held_like(loop, initial.size(), none), {}).front();
}

}  // namespace weft::inline WEFT_ABI::detail
