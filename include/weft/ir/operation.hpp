// The operations of the two-level IR. Scalar and array nodes share one form: an operation and a list of operands.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "weft/core/primitives.hpp"

// Each operation with its operands; `attribute` and `bits` are the Operation's.
// An array node starts with two lists: its extents, and the checks that must pass before it is computed.
// A bundle is several arrays whose extents are known only once it has run; `result` picks one of them.
#define WEFT_OPERATIONS(OP)                                                                                 \
  OP(list)          /* items... */                                                                          \
  OP(state)         /* the variables of one loop, scalar or array; known by its identity */                 \
  OP(constant)      /* bits, part of the kernel's text */                                                   \
  OP(literal)       /* a host value, passed as an argument; known by its identity */                        \
  OP(index)         /* the enclosing generate's index on axis `attribute` */                                \
  OP(operand)       /* field `attribute` of an operator's left operand followed by its right one */         \
  OP(primitive)     /* operands...; `attribute` is the Primitive */                                         \
  OP(convert)       /* value */                                                                             \
  OP(reinterpret)   /* value */                                                                             \
  OP(cond)          /* test, if true, if false; only the chosen side is evaluated */                        \
  OP(fail)          /* site, values...; faults with FaultCode `attribute` and stands for false */           \
  OP(neighbour)     /* index, extent; the index moved by `bits`, under Edge `attribute` */                  \
  OP(element)       /* array of the same shape; its field `attribute` at the current index */               \
  OP(flat_element)  /* array of the same size; its field `attribute` at the current row-major position */   \
  OP(read)          /* array, indices...; its field `attribute`; `bits` are ReadFlags */                    \
  OP(variable)      /* state; its scalar `attribute` */                                                     \
  OP(loop)          /* state, list of initial values, test, list of next values */                          \
  OP(loop_result)   /* loop; its final scalar `attribute` */                                                \
  OP(counter)       /* state of a repeat; how many rounds it has finished */                                \
  OP(extent)        /* bundle; axis `bits` of its array `attribute` */                                      \
  OP(argument)      /* kernels only: scalar argument `attribute` */                                         \
  OP(load)          /* kernels only: position, guard; from input `attribute`, or 0 if the guard is false */ \
  OP(quotient)      /* kernels only: position, extent, its magic number and shift */                        \
  OP(residue)       /* kernels only: position, extent, their quotient */                                    \
  OP(source)        /* shape, checks; data from outside, known by its identity */                           \
  OP(generate)      /* shape, checks, fields... */                                                          \
  OP(store)         /* shape, checks, input; a fusion barrier */                                            \
  OP(fold)          /* shape, checks, input, operator, seed or empty list; `bits` are CombineFlags */       \
  OP(scan)          /* as fold, over a vector; a seed makes it one longer */                                \
  OP(fold_segments) /* as fold, over a vector, then the array of each segment's begin and end */            \
  OP(scan_segments) /* as fold_segments, with no seed */                                                    \
  OP(permute)       /* shape, checks, input and target position or -1, operator or empty list, defaults */  \
  OP(distribute)    /* shape, checks, input and its digit, where each digit starts; a stable partition */   \
  OP(result)        /* shape, checks, bundle or state; its array `attribute` */                             \
  OP(filter)        /* vector whose last field says whether to keep the others; a bundle of one */          \
  OP(branch)        /* test, list of arrays if true, list if false; a bundle */                             \
  OP(repeat)        /* as loop, over arrays; a bundle */

namespace weft::inline WEFT_ABI::detail {

enum class Op : std::uint8_t {
#define WEFT_OP(name) name,
  WEFT_OPERATIONS(WEFT_OP)
#undef WEFT_OP
};

constexpr std::string_view name_of(Op op) {
#define WEFT_OP(name) #name,
  constexpr std::array names{WEFT_OPERATIONS(WEFT_OP)};
#undef WEFT_OP
  return names[static_cast<std::size_t>(op)];
}

constexpr bool is_array(Op op) { return op >= Op::source && op <= Op::result; }
constexpr bool is_bundle(Op op) { return op >= Op::filter; }
constexpr bool is_collective(Op op) { return op >= Op::source; }
constexpr bool is_scalar(Op op) { return op > Op::state && op < Op::source && op != Op::loop; }
constexpr bool is_array_access(Op op) { return op == Op::element || op == Op::flat_element || op == Op::read; }
constexpr bool has_identity(Op op) { return op == Op::state || op == Op::literal || op == Op::source; }

/// Positions among the operands.
namespace slot {
inline constexpr std::size_t shape = 0, checks = 1, first_field = 2;                                  // arrays
inline constexpr std::size_t input = 2, combine = 3, seed = 4, defaults = 4, bounds = 5, starts = 3;  // collectives
inline constexpr std::size_t state = 0, initial = 1, test = 2, next = 3;                              // loop and repeat
}  // namespace slot

/// The digits of a `distribute`.
inline constexpr int digit_count = 256;

enum class Edge : std::uint8_t { none, clamp, mirror, wrap };

/// A read is in range whenever it is evaluated.
enum ReadFlags : Bits {
  read_guarded = 1,   // only thanks to an enclosing cond
  read_repeated = 2,  // may fetch one element for many indices
};

enum CombineFlags : Bits {
  combine_commutes = 1,    // promised by the library; the planner finds other cases itself
  combine_from_right = 2,  // scans only
  combine_product = 4,     // a fold that is the product of the two matrices that end its operands
};

struct Operation {
  Op op = Op::list;
  ScalarType type = ScalarType::boolean;  // of a scalar
  std::uint32_t attribute = 0;
  Bits bits = 0;
  Fields fields = {};  // of an array

  [[nodiscard]] Primitive primitive() const { return static_cast<Primitive>(attribute); }
  [[nodiscard]] bool is(Primitive which) const { return op == Op::primitive && primitive() == which; }
  [[nodiscard]] std::uint64_t header() const {
    return std::uint64_t{attribute} << 32 | static_cast<std::uint64_t>(type) << 8 | static_cast<std::uint64_t>(op);
  }
  bool operator==(const Operation&) const = default;
};

}  // namespace weft::inline WEFT_ABI::detail
