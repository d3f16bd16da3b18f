// A hand-written kernel as it was traced: statements in order, whose operands are scalar expressions. It becomes kernel
// IR once the shape of a block and the named sizes are known.
#pragma once

#include <string>
#include <string_view>

#include "weft/ir/node.hpp"
#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What a statement does, with its operands. An `argument` node stands for field `bits` of the result of statement
/// number `attribute`.
enum class Verb : std::uint8_t {
  argument,      // scalar argument `target`
  size,          // named size `target`
  thread_index,  // each on axis `target`
  block_index,
  block_size,
  grid_size,
  declare,   // size; of array `target`
  variable,  // initial values...
  get,       // the variable's own result
  set,       // the same, then the value
  load,      // guard, position; of array `target`, here and below; `bits` is the Order, here and for a store
  store,     // guard, position, value
  atomic,    // guard, position, values...; `bits` is the Atomic, and `combine` does the same
  prefetch,  // guard, position
  evaluate,  // values...; its results are the same, as they are at this point
  perform,   // the instruction `code`
  branch,    // test
  count,     // begin, end, step; its result is the counter
  repeat,
  warp_fold,  // fields...; these four use `combine`
  warp_scan,
  block_fold,
  block_scan,
  error_sync,
};

struct Statement {
  struct Block {
    Binder name = 0;
    SmallVector<Statement> statements;
  };

  Verb verb;
  NodeList operands = {};
  Id target = 0;
  Bits bits = 0;
  Code code = Code::constant;
  ScalarType type = ScalarType::boolean;
  NodeList combine = {};
  Id number = 0;
  std::uint32_t site = 0;
  Block body = {}, otherwise = {};
};

struct NamedSize {
  std::string name;
  std::int64_t value;
  bool operator==(const NamedSize&) const = default;
};

/// In the order of their names.
using NamedSizes = SmallVector<NamedSize>;

/// The position of the size that has this name. Throws if there is none.
WEFT_API std::size_t find_size(const NamedSizes& sizes, std::string_view name);

struct Script {
  /// An In or an Out parameter.
  struct Global {
    Fields types;
    std::size_t rank;
    bool writable;
  };

  /// One field of an array.
  struct Array {
    Space space;
    ScalarType type;
    std::string label;
    Role role = Role::input;  // of a global one, with its parameter
    Id parameter = 0;
  };

  std::string name;
  Binder binder = fresh_binder();
  Statement::Block body = {};
  Id statements = 0;
  Id parameters = 0;
  Ids argument_parameters = {};  // for each scalar argument
  Fields argument_types = {};
  SmallVector<Global> globals = {};
  SmallVector<Array> arrays = {};
  SmallVector<std::string> size_names = {};
  NamedSizes sizes = {};  // their defaults
};

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/handwritten/script.ipp"
#endif
