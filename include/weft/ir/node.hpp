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
  "use replicate, or a sequential for_loop or while_loop."

namespace weft::inline WEFT_ABI::detail {

/// Input data. The IR only carries it.
class Source {
 public:
  virtual ~Source() = default;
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

inline Binder fresh_binder() {
  static std::atomic<Binder> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

/// The branch or loop of a hand-written kernel that this thread is tracing, or 0.
inline thread_local Binder traced_block = 0;

struct Node : Operation {
  NodeList operands;
  Binder function = 0;  // the scalar function of a collective whose variables this mentions
  Binder loop = 0;      // the outermost scalar loop whose variables this mentions
  std::shared_ptr<const Source> source;
  Binder block = traced_block;  // the branch or loop of a hand-written kernel that made it, and alone may use it
  mutable std::atomic<std::uint32_t> references{1};
  Node* next_dead = nullptr;
};

inline NodeRef::NodeRef(const NodeRef& other) : node_(other.node_) {
  if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
}

/// Makes a node, and keeps the two levels apart: a node may mention the variables of one scalar function at most, and
/// a collective only those of `binder`, its own.
///
/// For a scalar node, `binder` says that it is a variable of that function. For a `state` or a `loop`, it is the
/// scalar loop that they introduce or close.
NodeRef make_node(Operation operation, NodeList operands, Binder binder = 0, std::shared_ptr<const Source> source = {});

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/ir/node.ipp"
#endif
