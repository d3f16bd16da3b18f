// The IR as the language builds it: immutable nodes that share their operands by reference count.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/ir/operation.hpp"

#define WEFT_NESTED_PARALLELISM                                                                          \
  "weft: a collective may not mention a variable of an enclosing scalar function (nested parallelism); " \
  "use replicate, or a sequential for_loop or while_loop, or apply a function of arrays to each row with vmap."

namespace weft::inline WEFT_ABI::detail {

/// The data of a `source`, the origin of a `host_value` that may not be what its bits say, the kernel of a `call`, or
/// what a sort or a product was made from. The IR only carries it.
class Source {
 public:
  virtual ~Source() = default;

  /// What the user calls it, if anything.
  [[nodiscard]] virtual std::string_view name() const { return {}; }
};

struct Node;

class NodeRef {
 public:
  NodeRef() = default;
  explicit NodeRef(Node* adopted) : node_(adopted) {}
  NodeRef(const NodeRef& other);
  NodeRef(NodeRef&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  NodeRef& operator=(NodeRef other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~NodeRef() {
    if (node_ != nullptr) release(node_);
  }

  /// Another reference to a node that is alive.
  static NodeRef to(const Node* node);

  const Node* operator->() const { return node_; }
  [[nodiscard]] const Node* get() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const NodeRef&) const = default;

 private:
  static void release(Node* node) noexcept;

  Node* node_ = nullptr;
};

using NodeList = SmallVector<NodeRef, 3>;

/// Names one call of a user's lambda. Later calls get larger numbers, and 0 is none.
using Binder = std::uint64_t;

WEFT_PROCESS_WIDE inline Binder fresh_binder() {
  static std::atomic<Binder> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

/// The branch or loop of a hand-written kernel that this thread is tracing, or 0.
WEFT_PROCESS_WIDE inline thread_local Binder traced_block = 0;

struct Node : Operation {
  NodeList operands;
  Binder function = 0;  // the scalar function of a collective whose variables this mentions
  Binder loop = 0;      // the outermost scalar loop whose variables this mentions
  std::shared_ptr<const Source> source;

  /// Of a scalar or a list: the checks of the arrays whose extents it mentions, as one bool, or null. They join the
  /// checks of each array that is made from it. They are kept apart from the operands so that equal extents stay one
  /// node of the graph, which fusion relies on.
  NodeRef assertions = {};

  /// When the newest state that it leads to was made. It cannot depend on a state with a later one.
  Binder epoch = 0;
  Binder block = traced_block;  // the branch or loop of a hand-written kernel that made it, and alone may use it
  /// Whether it is an array, or a scalar that mentions one other than through a multi-result operation.
  bool leads_to_array = is_array(op) || (!is_multi_result(op) &&
                                         operands.any([](const NodeRef& operand) { return operand->leads_to_array; }));
  /// Whether a kernel that computes it may have to run a scalar loop.
  bool follows_loop = op == Op::loop || ((!is_array_level(op) || op == Op::generate) &&
                                         operands.any([](const NodeRef& operand) { return operand->follows_loop; }));
  mutable std::atomic<std::uint32_t> references{1};
  mutable std::atomic<Node*> validity{nullptr};  // of an array: what `validity_of` has found; it holds a reference
  Node* next_dead = nullptr;
};

inline NodeRef NodeRef::to(const Node* node) {
  node->references.fetch_add(1, std::memory_order_relaxed);
  return NodeRef(const_cast<Node*>(node));
}

inline NodeRef::NodeRef(const NodeRef& other) : node_(other.node_) {
  if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
}

/// Makes a node, and keeps the two levels apart: a node may mention the variables of one scalar function at most, and
/// a collective only those of `binder`, its own.
///
/// For a scalar node, `binder` says that it is a variable of that function. For a `state` or a `loop`, it is the
/// scalar loop that they introduce or close.
NodeRef make_node(Operation operation, NodeList operands, Binder binder = 0, std::shared_ptr<const Source> source = {});

/// The extensions of `index` and of `loop` nodes. The planner defines them.
WEFT_API const Extension* index_extension();
WEFT_API const Extension* loop_extension();

/// A node that stands for the scalar `value`, with these deferred assertions in place of its own.
WEFT_API NodeRef make_alias(const NodeRef& value, NodeRef assertions);

/// A bool that evaluates two checks, either of which may be null. It has no deferred assertions.
WEFT_API NodeRef both_checks(const NodeRef& a, const NodeRef& b);

/// A check that evaluates those of `array` and of all the arrays that it is computed from, short of multi-result
/// operations. It is a constant if there are none.
WEFT_API NodeRef validity_of(const NodeRef& array);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/ir/node.ipp"
#endif
