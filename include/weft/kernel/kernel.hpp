// The kernel IR: what one thread does, as a list of instructions in nested blocks. Each instruction is a value, named
// by its position, which is visible to the end of its block.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

inline constexpr int warp_size = 32;

enum class Code : std::uint8_t {
  // Pure.
  constant,     // bits
  parameter,    // scalar parameter `attribute`
  special,      // Special `attribute`
  primitive,    // operands...; Primitive `attribute`
  convert,      // value
  reinterpret,  // value
  select,       // test, if true, if false
  lane,         // vector; its element `attribute`
  // Reads. `attribute` is the memory, here and below.
  variable,     // initial value; declares a mutable local
  get,          // variable
  load,         // position, and optionally a guard, which gives 0 if false; `bits` is the Order
  load_vector,  // position; `bits` elements, aligned to their total size
  shuffle,      // mask, value, lane or distance; `bits` is the Shuffle
  ballot,       // mask, test
  // Effects.
  set,           // variable, value
  store,         // position, value; `bits` is the Order
  store_vector,  // position, values...
  atomic,        // position, value, and for compare_exchange the new value; `bits` is the Atomic; gives the old value
  barrier,
  fence,
  pause,  // in a loop that waits for another thread
  fault,  // site, values...; records FaultCode `bits` unless a fault is there already
  // Control.
  begin_if,    // test
  begin_else,  //
  begin_for,   // begin, end, step; its value is the counter; `bits` is the LoopHint
  begin_loop,  // repeats until left
  leave,       // test; leaves the innermost begin_loop
  end,
};

enum class Special : std::uint8_t { thread, block, blocks };
enum class Order : std::uint8_t { plain, relaxed };  // relaxed accesses may race with one another and with atomics
enum class Shuffle : std::uint8_t { from, up, down };
enum class Atomic : std::uint8_t { add, min, max, and_bits, or_bits, xor_bits, exchange, compare_exchange };
enum class LoopHint : std::uint8_t { none, independent };  // no round touches what another one writes

constexpr bool is_pure(Code code) { return code <= Code::lane; }
constexpr bool has_effect(Code code) { return code >= Code::set; }
constexpr bool opens_block(Code code) {
  return code == Code::begin_if || code == Code::begin_for || code == Code::begin_loop;
}
constexpr bool touches_memory(Code code) {
  return code == Code::load || code == Code::load_vector || code == Code::store || code == Code::store_vector ||
         code == Code::atomic || code == Code::fault;
}

struct Instruction {
  Code code;
  ScalarType type = ScalarType::boolean;
  std::uint32_t attribute = 0;
  Bits bits = 0;
  Ids operands = {};
};

/// Where the launcher finds the value of a parameter.
enum class Role : std::uint8_t {
  argument,  // scalars
  geometry,
  input,  // pointers
  output,
  scratch,   // lives for one launch
  zeroed,    // the same, and starts as zeros
  counters,  // 32-bit words that are zero between launches
  faults,    // the FaultRecord
};

inline constexpr std::int64_t counter_count = 4096;

struct Parameter {
  Role role;
  std::uint32_t index;
  ScalarType type;
  bool read_only = false;
  bool exclusive = false;  // no other pointer writes its memory

  [[nodiscard]] bool is_pointer() const { return role >= Role::input; }
};

enum class Space : std::uint8_t { global, shared, local };

struct Memory {
  Space space;
  ScalarType type;
  std::int64_t size;  // elements; for global memory, the number of its parameter
};

struct Kernel {
  std::string name;
  int threads = 1;  // of a block
  std::vector<Parameter> parameters;
  std::vector<Memory> memories;
  std::vector<Instruction> code;
};

}  // namespace weft::inline WEFT_ABI::detail
