// Defines the functions of tracer.hpp that are not templates.
#pragma once

#include "weft/handwritten/tracer.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API Tracer& Tracer::current() {
  if (recording == nullptr)
    detail::throw_error<Error>("weft: this operation has a meaning only inside the function of a weft::kernel.");
  return *recording;
}

WEFT_API NodeList Tracer::add(Statement statement, const Fields& results, Location where) {
  statement.number = script.statements++;
  statement.site = site_number(where);
  return results_of(block_->statements.push_back(std::move(statement)), results);
}

WEFT_API NodeRef Tracer::perform(Code code, ScalarType type, NodeList operands, Bits bits, Location where) {
  return add({Verb::perform, std::move(operands), 0, bits, code, type}, {type}, where)[0];
}

WEFT_API void Tracer::nest(Statement::Block Statement::*which, FunctionRef<void(const NodeRef&)> body) {
  Statement& owner = block_->statements.back();
  Statement::Block* const outer = std::exchange(block_, &(owner.*which));
  const int loops = loops_;
  loops_ += owner.verb == Verb::branch ? 0 : 1;
  traced_block = block_->name = fresh_binder();
  body(results_of(owner, {ScalarType::i64})[0]);
  block_ = outer;
  traced_block = outer->name;
  loops_ = loops;
}

WEFT_API NodeList Tracer::operator_of(const Fields& fields, Combiner combiner) const {
  const Id before = script.statements;
  NodeList combined = trace_combiner(combiner, fields, script.binder);
  if (script.statements != before)
    detail::throw_error<Error>(
        "weft: an operator must be a pure function, with no memory access, variable or thread index.");
  return combined;
}

WEFT_API Id Tracer::add_arrays(const Fields& fields, Script::Array like) {
  for (const ScalarType type : fields) {
    like.type = type;
    script.arrays.push_back(like);
  }
  return static_cast<Id>(script.arrays.size() - fields.size());
}

WEFT_API NodeRef Tracer::add_argument(ScalarType type) {
  script.argument_parameters.push_back(script.parameters);
  return add({Verb::argument, {}, static_cast<Id>(script.argument_parameters.size() - 1), 0, {}, type}, {type})[0];
}

WEFT_API NodeList Tracer::results_of(const Statement& statement, const Fields& types) const {
  NodeList nodes;
  for (const ScalarType type : types)
    nodes.push_back(make_node({Op::argument, type, statement.number, nodes.size()}, {}, script.binder));
  return nodes;
}

}  // namespace weft::inline WEFT_ABI::detail
