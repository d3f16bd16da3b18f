// Defines the functions of tracer.hpp that are not templates.
#pragma once

#include "weft/handwritten/tracer.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether a statement has the same meaning if it is done once, before the scalar function that it is written in.
inline bool can_be_hoisted(const Statement& statement) {
  if (statement.operands.any([](const NodeRef& operand) { return operand->loop != 0; })) return false;
  switch (statement.verb) {
    case Verb::load: return statement.bits == static_cast<Bits>(Order::plain);
    case Verb::perform: return is_warp_collective(statement.code) || statement.code == Code::active_lanes;
    case Verb::set:
    case Verb::store:
    case Verb::atomic:
    case Verb::branch:
    case Verb::count:
    case Verb::repeat:
    case Verb::error_sync: return false;
    default: return true;
  }
}

WEFT_API Tracer::Tracer(Script& traced) : script(traced), block_(&traced.body) {
  if (kernel_observer != nullptr)
    throw_error<Error>("weft: a kernel cannot be defined inside another; share code as a plain function.");
  kernel_observer = this;
}

WEFT_API void Tracer::note_read(const void* variable) noexcept { last_reads_[variable] = traced_block; }

// Blocks are numbered as they open, so those within a loop that is still open are the ones from its own number on.
WEFT_API void Tracer::note_assignment(const void* variable, Binder made_in) noexcept {
  const Binder read_in = last_reads_[variable];
  if (loops_.any([&](Binder loop) { return made_in < loop && loop <= read_in; })) carries_a_value_ = true;
}

WEFT_API NodeRef Tracer::load(Id array, const NodeRef& guard, const NodeRef& position, Order order, Location where) {
  const ScalarType type = script.arrays[array].type;
  if (order != Order::plain || (position->loop == 0 && guard->loop == 0))
    return add({Verb::load, {guard, position}, array, static_cast<Bits>(order)}, {type}, where).front();
  // Its position changes with each iteration of a scalar loop, so it is a node of that loop and no statement.
  if (script.arrays[array].space != Space::global || script.arrays[array].role != Role::input)
    loop_reads_writable_ = true;
  return make_node({Op::load, type, array}, {position, guard}, script.binder);
}

// A scalar loop is otherwise evaluated where its value is first needed, by when the memory may have changed.
WEFT_API NodeList Tracer::close_scalar_loop(NodeList results) {
  if (open_functions != 0 || !std::exchange(loop_reads_writable_, false)) return results;
  return add({Verb::evaluate, results}, types_of(results));
}

WEFT_API Tracer& Tracer::current() {
  if (kernel_observer == nullptr)
    detail::throw_error<Error>("weft: this operation has a meaning only inside the function of a weft::kernel.");
  return static_cast<Tracer&>(*kernel_observer);
}

WEFT_API NodeList Tracer::add(Statement statement, const Fields& results, Location where) {
  if (open_functions != 0 && !can_be_hoisted(statement)) {
    throw_error<Error>(
        "weft: an operator, or the step or test of a for_loop or a while_loop, must be a pure function: it cannot "
        "store, assign to a Var, branch or wait; loop with for_range or while_do instead.");
  }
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
  const std::size_t outer_loops = loops_.size();
  traced_block = block_->name = fresh_binder();
  if (owner.verb != Verb::branch) loops_.push_back(traced_block);
  RepeatedCall open(RepeatedCall::Kind::kernel_block);
  body(results_of(owner, {ScalarType::i64})[0]);
  block_ = outer;
  traced_block = outer->name;
  loops_.truncate(outer_loops);
  open.finish();
  if (carries_a_value_) {
    throw_error<Error>(
        "weft: a kernel's loop reads an Exp or an array's handle from before the loop and then assigns to it, which "
        "the next round would not see; declare a Var before the loop.");
  }
}

WEFT_API NodeList Tracer::operator_of(const Fields& fields, Combiner combiner) const {
  return trace_combiner([&](const NodeList& a, const NodeList& b) { return apply_pure(combiner, a, b); }, fields,
                        script.binder);
}

WEFT_API NodeList Tracer::apply_pure(Combiner combiner, const NodeList& a, const NodeList& b) const {
  const Id before = script.statements;
  NodeList combined = combiner(a, b);
  if (script.statements != before || loop_reads_writable_)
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
  script.argument_types.push_back(type);
  return add({Verb::argument, {}, static_cast<Id>(script.argument_parameters.size() - 1), 0, {}, type}, {type})[0];
}

WEFT_API NodeList Tracer::results_of(const Statement& statement, const Fields& types) const {
  NodeList nodes;
  for (const ScalarType type : types)
    nodes.push_back(make_node({Op::argument, type, statement.number, nodes.size()}, {}, script.binder));
  return nodes;
}

}  // namespace weft::inline WEFT_ABI::detail
