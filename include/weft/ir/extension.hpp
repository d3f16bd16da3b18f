// How an operation brings its own code into the engine.
//
// The engine's core knows sources, generates and control flow. Everything about any other collective is in that
// collective's file under algorithms/, behind this interface.
#pragma once

#include <cstdint>

#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

class Fusion;
class Interpreter;

class Verifier;
struct DeviceArray;
struct OptionalParts;

/// Extensions are constants that live as long as the process, and are never destroyed through this class.
class Extension {
 public:
  /// Fills in the passes and the schedules that can improve a plan only if it has this operation.
  virtual void add_to(OptionalParts& /*parts*/) const {}

 protected:
  ~Extension() = default;
};

/// What a collective's kernel reads, and which other arrays that kernel may compute too.
struct KernelNeeds {
  enum class Sharing : std::uint8_t {
    alone,
    epilogue,  // The kernel may go on to compute generates from the results, position by position.
    siblings,  // It may also run more collectives of this kind over inputs of the same shape.
  };

  Id input;  // the array whose cells the kernel visits, or no_id
  Sharing sharing;
  Ids functions = {};      // lists of scalars that it evaluates at will, such as an operator and a seed
  Ids side_arrays = {};    // arrays that it reads at positions of its own
  Id defaults = no_id;     // the contents that the result must have beforehand, if the kernel updates it in place
  bool is_serial = false;  // It takes one cell of the input at a time, so a costly input is better stored first.
  bool reads_defaults_in_place = false;  // The kernel finds the old contents in the result, wherever it reads them.
  Ids tiled_arrays = {};                 // arrays of which it reads each element once for every tile of its results
  const char* reason = "stored: it starts a kernel";  // what `explain` says if the kernel is the collective's own
};

class Collective : public Extension {
 public:
  /// Whether the operands fit. For an array, the verifier has checked the shape and the checks already.
  [[nodiscard]] virtual bool is_well_formed(const Verifier& verifier, const GraphNode& node) const = 0;

  /// The specification. The operands have been computed. An array's `result` has been allocated, and a multi-result
  /// operation's is assigned here.
  virtual void interpret(Interpreter& interpreter, const GraphNode& node, DeviceArray& result) const = 0;

  [[nodiscard]] virtual KernelNeeds needs(const Graph& graph, const GraphNode& node) const = 0;

  /// Fills in the nest of the kernel that computes `node`, and names the schedules that can run it.
  virtual void lower(Fusion& fusion, const GraphNode& node) const = 0;

 protected:
  ~Collective() = default;
};

inline const Collective& collective_of(const Operation& operation) {
  ensure(is_collective(operation.op) && operation.extension != nullptr, "a collective has no definition");
  return static_cast<const Collective&>(*operation.extension);
}

}  // namespace weft::inline WEFT_ABI::detail
