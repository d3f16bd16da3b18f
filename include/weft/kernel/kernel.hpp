// The kernel IR: what one thread does, as a list of instructions in nested blocks. Each instruction is a value, named
// by its position, which is visible to the end of its block.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/ids.hpp"
#include "weft/core/primitives.hpp"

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
  // These three, and the four accesses below that name lanes, occur only in a loop that has been widened for the host.
  ramp,        // first, stride; a vector that counts
  any_lane,    // mask; whether it has a lane
  first_lane,  // vector, mask; the value in the first lane of the mask
  lane,        // vector; its element `attribute`
  // Reads. `attribute` is the memory, here and below.
  variable,     // initial value; declares a mutable local; `bits` is the Sharing
  get,          // variable
  load,         // position, and optionally a guard, which gives 0 if false; `bits` is the Order
  load_vector,  // position; `bits` elements, aligned to their total size
  // Position, stride, mask, and two constants: how many elements before and after each lane's own may be read too.
  load_lanes,    // It gives 0 in the other lanes.
  gather,        // positions, and a scalar guard, which gives 0 if false
  address,       // position; for `stream`, or for `start_copy`, and then `bits` elements from there are read
  active_lanes,  // some lanes of the warp that are here together, this one among them
  clock,
  // Warp collectives: each waits for the lanes of its mask that have not ended.
  shuffle,  // mask, value, lane or distance; `bits` is the Shuffle
  ballot,   // mask, test
  match,    // mask, value; gives the lanes whose values have the same bits, of which there are `bits` if not 0
  reduce,   // mask, value; `bits` is the Atomic that combines them
  // These two take a whole warp, and give four values for `lane`. kernel/simulate/matrices.hpp has their layouts.
  load_matrices,      // position of 16 bytes in shared memory; `bits` is whether to transpose
  multiply_matrices,  // four words of the left, two of the right, four sums; `bits` is the FactorTypes
  sync_warp,          // mask; also orders the lanes' memory accesses
  // Effects.
  set,           // variable, value
  store,         // position, value; `bits` is the Order
  store_vector,  // position, values...; aligned as load_vector is; in shared memory, of 16 bytes
  store_lanes,   // position, stride, mask, values...; each lane's values go side by side
  scatter,       // positions, mask, value
  atomic,        // position, value, and for compare_exchange the new value; `bits` is the Atomic; gives the old value
  // On the host only: the rows, vectors and lanes of a block of sums, and the strides of a row and of a term in the
  // left panel, all constants; the positions of the left panel, the right one and the sums; the stride of a row of
  // sums; the number of words; and whether to add to the old sums. `bits` is the Packing.
  multiply_panels,
  stream,      // position, address, count; on the host only, a copy whose stores bypass the cache
  start_copy,  // position, address; 16 bytes go from global to shared memory, by the thread's next barrier
  bind,        // address; on the host only, where a bound memory starts, for the rest of the block
  call_host,   // function, context, number; on the host only, gives the function's i64
  prefetch,    // position; `bits` is the level of cache
  barrier,     // optionally a test, and then it gives the number of threads for which that holds
  fence,       // `bits` is the Reach
  pause,       // in a loop that waits for another thread; optionally the nanoseconds to sleep
  fault,       // site, values...; records FaultCode `bits` unless a fault is there already
  // Control.
  begin_if,    // test
  begin_else,  //
  begin_for,   // begin, end, step; its value is the counter; `bits` is the LoopHint
  begin_loop,  // repeats until left
  leave,       // test; leaves the innermost loop
  exit,        // test; ends the thread
  end,
};

enum class Special : std::uint8_t { thread, block, blocks };
enum class Order : std::uint8_t { plain, relaxed };  // relaxed accesses may race with one another and with atomics
enum class Shuffle : std::uint8_t {
  from,
  up,
  down,
  across
};  // across: to the lane whose number differs in the given bits
enum class Reach : std::uint8_t { device, block, system };
enum class Atomic : std::uint8_t {
  add,
  min,
  max,
  and_bits,
  or_bits,
  xor_bits,
  exchange,
  compare_exchange,
  increment,
  decrement
};
enum class Sharing : std::uint8_t {
  none,
  among_lanes,  // It is a flag that any lane of a widened loop may raise for all of them.
};
enum class LoopHint : std::uint8_t {
  none,
  independent,  // No iteration touches what another one writes, and the step is 1.
  unrollable,   // as far as the GPU's compiler likes, and a few times on the host
};

/// What each of the first Atomics does.
inline constexpr std::array atomic_primitives{Primitive::add,      Primitive::min,     Primitive::max,
                                              Primitive::and_bits, Primitive::or_bits, Primitive::xor_bits};

constexpr bool is_pure(Code code) { return code <= Code::lane; }
constexpr bool is_warp_collective(Code code) { return code >= Code::shuffle && code <= Code::sync_warp; }
constexpr bool is_on_matrices(Code code) { return code == Code::load_matrices || code == Code::multiply_matrices; }
constexpr bool has_effect(Code code) { return code >= Code::sync_warp; }
constexpr bool is_loop(Code code) { return code == Code::begin_for || code == Code::begin_loop; }
constexpr bool opens_block(Code code) { return code == Code::begin_if || is_loop(code); }
constexpr bool touches_memory(Code code) {
  return code == Code::load || code == Code::load_vector || code == Code::store || code == Code::store_vector ||
         code == Code::atomic || code == Code::multiply_panels || code == Code::address || code == Code::stream ||
         code == Code::prefetch || code == Code::fault || code == Code::load_lanes || code == Code::gather ||
         code == Code::store_lanes || code == Code::scatter || code == Code::bind || code == Code::load_matrices ||
         code == Code::start_copy;
}

/// What tensor cores multiply: one type of 16-bit floats, whose sums are f32, or 8-bit integers, whose sums are i32.
struct FactorTypes {
  ScalarType left, right;

  [[nodiscard]] Bits bits() const { return static_cast<Bits>(left) | static_cast<Bits>(right) << 8; }
  static FactorTypes of(Bits bits) {
    return {static_cast<ScalarType>(bits & 0xff), static_cast<ScalarType>(bits >> 8)};
  }
};

/// How the lanes of a vector lie in the host's registers. A mask, and an integer that is narrower than a lane, is
/// extended to fill it. A value of 8 bytes in lanes of 4 takes twice the registers.
struct VectorShape {
  std::uint8_t register_bytes = 0, lane_bytes = 0, registers = 0;

  [[nodiscard]] bool is_vector() const { return registers != 0; }
  [[nodiscard]] int lanes() const { return registers * register_bytes / lane_bytes; }
};

/// The elements of a `load_lanes` that lie further apart than this are taken one at a time.
inline constexpr int widest_shuffled = 8;

/// The narrower types that are known to hold an integer, each of which is a bit.
enum Holder : std::uint8_t { fits_i32 = 1, fits_i16 = 2, fits_u16 = 4, fits_i8 = 8, fits_u8 = 16 };

constexpr int fit_for(ScalarType type) {
  switch (type) {
    case ScalarType::i32: return fits_i32;
    case ScalarType::i16: return fits_i16;
    case ScalarType::u16: return fits_u16;
    case ScalarType::i8: return fits_i8;
    case ScalarType::u8: return fits_u8;
    default: return 0;
  }
}

/// How many terms each 32-bit word of a contraction's panels holds, for the processor's dot products.
enum class Packing : std::uint8_t {
  none,
  pairs,         // of i16
  quads,         // of u8 on the left, and of i8 on the right
  biased_quads,  // The same, but each left one is 128 above its factor.
};

constexpr int terms_per_word(Packing packing) {
  return packing == Packing::none ? 1 : packing == Packing::pairs ? 2 : 4;
}

struct Instruction {
  Code code;
  ScalarType type = ScalarType::boolean;
  std::uint32_t attribute = 0;
  Bits bits = 0;
  Ids operands = {};
  std::uint32_t site = 0;  // the user's source line, for the simulator
  /// A vector instruction broadcasts its scalar operands. A block has the shape of the vectors that are made in it.
  VectorShape shape = {};
  std::uint8_t fits = 0;  // a set of Holders

  [[nodiscard]] bool is(Primitive primitive) const {
    return code == Code::primitive && attribute == static_cast<Id>(primitive);
  }
  [[nodiscard]] bool is_independent_loop() const {
    return code == Code::begin_for && static_cast<LoopHint>(bits) == LoopHint::independent;
  }
  [[nodiscard]] bool is_vector() const { return shape.is_vector() && !opens_block(code); }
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
  bool kept = false;       // even if no instruction uses it

  [[nodiscard]] bool is_pointer() const { return role >= Role::input; }
};

enum class Space : std::uint8_t {
  global,
  shared,
  local,
  bound,  // It is global memory whose address a `bind` gives.
};

struct Memory {
  Space space;
  ScalarType type;
  std::int64_t size;       // elements; for global memory, the number of its parameter
  std::string label = {};  // for the simulator's messages
  bool exclusive = false;  // of global or bound memory: no other memory's stores change it
};

struct Kernel {
  std::string name;
  int threads = 1;  // of a block
  SmallVector<Parameter> parameters;
  SmallVector<Memory> memories;
  SmallVector<Instruction> code;
  /// What the user called it, if it is hand-written. Such a kernel has its threads on the host too.
  std::optional<std::string> title = {};
  std::array<int, 3> block_shape = {};  // if it is hand-written
  bool may_spill = true;                // whether ptxas may spill registers, to fit more blocks on a multiprocessor
  /// What the simulator calls for an instruction on matrices. The schedule names it, so that no other program compiles
  /// it.
  void (*on_matrices)(const Instruction&, Bits* const* registers) = nullptr;

  /// Where each shared array starts in one block of memory; and last, that block's size.
  [[nodiscard]] SmallVector<std::int64_t> shared_offsets() const {
    SmallVector<std::int64_t> offsets{0};
    for (const Memory& array : memories)
      offsets.push_back(offsets.back() +
                        (array.space == Space::shared ? ceil_div(array.size * size_of(array.type), 16) * 16 : 0));
    return offsets;
  }

  /// On the host, large arrays lie in memory that the caller gives, since a thread's stack may be small. This is where
  /// each starts there, and last, the bytes of all. An array that takes no room there is on the stack.
  [[nodiscard]] SmallVector<std::int64_t> tile_offsets() const {
    constexpr std::int64_t largest_on_stack = 4 << 10;
    std::int64_t stack_left = 32 << 10;
    SmallVector<std::int64_t> offsets{0};
    for (const Memory& array : memories) {
      const std::int64_t bytes = array.space == Space::global ? 0 : ceil_div(array.size * size_of(array.type), 64) * 64;
      const bool stays = bytes <= std::min(largest_on_stack, stack_left);
      stack_left -= stays ? bytes : 0;
      offsets.push_back(offsets.back() + (stays ? 0 : bytes));
    }
    return offsets;
  }

  /// A GPU takes shared memory past 48 KiB only as part of the launch.
  [[nodiscard]] std::int64_t launch_shared_bytes() const {
    const std::int64_t bytes = shared_offsets().back();
    return bytes > 48 << 10 ? bytes : 0;
  }

  /// Throws unless a block of the device named `device` can have the kernel's shared memory.
  void require_shared_memory(std::size_t available, const std::string& device) const {
    if (const std::int64_t bytes = shared_offsets().back(); std::cmp_greater(bytes, available))
      throw_error<LimitError>("kernel \"{}\" needs {} bytes of shared memory, but {} has {}", title.value_or(name),
                              bytes, device, available);
  }

  /// Whether its threads wait for one another.
  [[nodiscard]] bool cooperates() const {
    return code.any([](const Instruction& instruction) {
      return is_warp_collective(instruction.code) || instruction.code == Code::barrier ||
             instruction.code == Code::pause;
    });
  }
};

/// The operands of a sum of which one is a constant, with that one first; or else no_id twice.
inline std::pair<Id, Id> split_sum(const Kernel& kernel, Id value) {
  const Instruction& sum = kernel.code[value];
  for (std::size_t k = 0; sum.is(Primitive::add) && k != 2; ++k) {
    if (kernel.code[sum.operands[k]].code == Code::constant) return {sum.operands[k], sum.operands[1 - k]};
  }
  return {no_id, no_id};
}

/// The last loop among the blocks that are `open`, which a `leave` there refers to.
inline Id innermost_loop(const Kernel& kernel, const Ids& open) {
  std::size_t depth = open.size() - 1;
  while (!is_loop(kernel.code[open.at(depth)].code)) --depth;
  return open[depth];
}

}  // namespace weft::inline WEFT_ABI::detail
