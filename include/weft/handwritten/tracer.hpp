// Records the statements of the kernel whose function this thread is calling.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <utility>

#include "weft/kernel/script.hpp"
#include "weft/lang/folds.hpp"

namespace weft::inline WEFT_ABI::detail {

class Tracer {
 public:
  explicit Tracer(Script& traced) : script(traced), block_(&traced.body) {
    if (recording != nullptr)
      throw Error("weft: a kernel cannot be defined inside another; share code as a plain function.");
    recording = this;
  }
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer() {
    recording = nullptr;
    traced_block = 0;
  }

  static Tracer& current() {
    if (recording == nullptr)
      throw Error("weft: this operation has a meaning only inside the function of a weft::kernel.");
    return *recording;
  }

  /// Appends a statement, and gives its results.
  NodeList add(Statement statement, const Fields& results = {}, Location where = unknown_location) {
    statement.number = script.statements++;
    statement.site = Sites::number(where);
    return results_of(block_->statements.emplace_back(std::move(statement)), results);
  }

  NodeRef perform(Code code, ScalarType type, NodeList operands = {}, Bits bits = 0,
                  Location where = unknown_location) {
    return add({Verb::perform, std::move(operands), 0, bits, code, type}, {type}, where)[0];
  }

  /// Traces `body` into a block of the last statement. It is given that statement's counter.
  void nest(Statement::Block Statement::*which, const std::function<void(const NodeRef&)>& body) {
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

  [[nodiscard]] bool in_loop() const { return loops_ != 0; }

  /// An operator's function of two elements.
  [[nodiscard]] NodeList operator_of(const Fields& fields, const Combiner& combiner) const {
    const Id before = script.statements;
    NodeList combined = trace_combiner(combiner, fields, script.binder);
    if (script.statements != before)
      throw Error("weft: an operator must be a pure function, with no memory access, variable or thread index.");
    return combined;
  }

  /// Adds one array for each field, and gives the first.
  Id add_arrays(const Fields& fields, Script::Array like) {
    for (const ScalarType type : fields) {
      like.type = type;
      script.arrays.push_back(like);
    }
    return static_cast<Id>(script.arrays.size() - fields.size());
  }

  /// A scalar argument that belongs to the current parameter.
  NodeRef add_argument(ScalarType type) {
    script.argument_parameters.push_back(script.parameters);
    return add({Verb::argument, {}, static_cast<Id>(script.argument_parameters.size() - 1), 0, {}, type}, {type})[0];
  }

  Script& script;

 private:
  [[nodiscard]] NodeList results_of(const Statement& statement, const Fields& types) const {
    NodeList nodes;
    for (const ScalarType type : types)
      nodes.push_back(make_node({Op::argument, type, statement.number, nodes.size()}, {}, script.binder));
    return nodes;
  }

  static inline thread_local Tracer* recording = nullptr;
  Statement::Block* block_;
  int loops_ = 0;
};

/// The variables of a kernel, which no collective may mention.
using InKernel = Free<Tracer>;

template <class T>
using KernelExp = Exp<T, InKernel>;

template <class T>
KernelExp<T> in_kernel(const NodeList& nodes) {
  return wrap<T, InKernel>(nodes);
}

/// An operator, which may mention the kernel's values.
template <class T, class F>
Combiner kernel_combiner(F& f) {
  return [&f](const NodeList& a, const NodeList& b) { return Lambda<F, T, T>::template call<T>(f, joined(a, b)); };
}

}  // namespace weft::inline WEFT_ABI::detail
