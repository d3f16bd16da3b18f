// What C++ does to a value while a hand-written kernel is traced.
//
// The kernel's branches and loops are recorded, but a C++ assignment inside one happens at once, and only once. So the
// tracer is told of each, and refuses the kernel if the difference could show.
#pragma once

#include "weft/builders/repeated.hpp"
#include "weft/ir/node.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The side of the tracer that the scalar language calls.
class KernelObserver {
 public:
  virtual void note_read(const void* variable) noexcept = 0;

  /// `made_in` is the block in which the variable got the value that it is about to lose.
  virtual void note_assignment(const void* variable, Binder made_in) noexcept = 0;

  /// Gives what is to stand for the results of a scalar loop that has just been traced.
  virtual NodeList close_scalar_loop(NodeList results) = 0;

  int open_functions = 0;  // the user's scalar functions that are being called

 protected:
  ~KernelObserver() = default;
};

/// Null unless this thread is tracing a kernel.
WEFT_PROCESS_WIDE inline thread_local KernelObserver* kernel_observer = nullptr;

/// Lives while a user's scalar function is called.
class ScalarFunctionCall : public RepeatedCall {
 public:
  ScalarFunctionCall() : RepeatedCall(Kind::scalar_function) {
    if (observer_ != nullptr) ++observer_->open_functions;
  }
  ScalarFunctionCall(const ScalarFunctionCall&) = delete;
  ScalarFunctionCall& operator=(const ScalarFunctionCall&) = delete;
  ~ScalarFunctionCall() {
    if (observer_ != nullptr) --observer_->open_functions;
  }

 private:
  KernelObserver* observer_ = kernel_observer;
};

/// A scalar node in a C++ variable. It has no move, so that no variable is ever left without its value.
class AssignableNode {
 public:
  AssignableNode() = default;
  explicit AssignableNode(NodeRef node) : node_(std::move(node)) {}
  AssignableNode(const AssignableNode& other) noexcept : node_(other.get()) {}
  ~AssignableNode() = default;

  /// `other` must not be null.
  AssignableNode& operator=(const AssignableNode& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
    assign(other.get());
    return *this;
  }

  /// Null if it has never been given a value.
  [[nodiscard, gnu::noinline]] NodeRef get() const noexcept {
    if (traced_block != 0) kernel_observer->note_read(this);
    return node_;
  }

  /// For a variable that nothing has seen yet.
  void initialize(const NodeRef& value) { node_ = value; }

  /// In a block of a kernel, the value becomes a node of that block, which nothing after the block may use.
  [[gnu::noinline]] void assign(const NodeRef& value) noexcept {
    if (value == node_) return;
    RepeatedCall::note_assignment(declared_in_, false);
    if (traced_block != 0) kernel_observer->note_assignment(this, made_in_);
    node_ = traced_block != 0 ? make_alias(value, value->assertions) : value;
    made_in_ = traced_block;
  }

 private:
  NodeRef node_;
  Binder made_in_ = traced_block;
  Binder declared_in_ = RepeatedCall::current();
};

}  // namespace weft::inline WEFT_ABI::detail
