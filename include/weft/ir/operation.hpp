// The operations of the two-level IR. Scalar and array nodes share one form: an operation and a list of operands.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "weft/core/primitives.hpp"

// OP(name, category, trait). The comment gives the operands in order; `attribute` and `bits` are the Operation's. Code
// reads them through the typed views of ir/views.hpp, or of the collective's own file, and never by position.
//
// The operands of an array start with two lists: its extents, and the checks that must pass before it is computed. A
// multi-result operation is several arrays whose extents are known only once it has run.
// clang-format off
#define WEFT_SCALAR_LEVEL(OP) \
  OP(list, structure, none)             /* items... */ \
  OP(state, structure, identity)        /* none; stands for the variables of one loop, scalar or array */ \
  OP(loop, structure, effect)           /* state, list of initial values, test, list of next values */ \
  OP(constant, scalar, none)            /* none; `bits` become part of the kernel's text */ \
  OP(host_value, scalar, identity)      /* none; a number of the host's, which kernels take as an argument */ \
  OP(index, scalar, bound)              /* none; the enclosing generate's index on axis `attribute` */ \
  OP(operand, scalar, bound)            /* none; field `attribute` of an operator's two operands, left first */ \
  OP(primitive, scalar, none)           /* operands...; `attribute` is the Primitive */ \
  OP(convert, scalar, none)             /* value */ \
  OP(reinterpret, scalar, none)         /* value */ \
  OP(cond, scalar, none)                /* test, if true, if false; only the chosen side is evaluated */ \
  OP(fail, scalar, effect)              /* site, values...; faults, or prints, by FaultCode `attribute`; false */ \
  OP(neighbour, scalar, none)           /* index, extent; the index moved by `bits`, under Edge `attribute` */ \
  OP(element, access, bound)            /* array of the same shape; its field `attribute` at the current index */ \
  OP(flat_element, access, bound)       /* array of the same size; the same at the current row-major position */ \
  OP(read, access, none)                /* array, indices...; its field `attribute`; `bits` are ReadFlags */ \
  OP(variable, scalar, none)            /* state; its scalar `attribute` */ \
  OP(loop_result, scalar, none)         /* loop; its final scalar `attribute` */ \
  OP(counter, scalar, none)             /* state of a repeat; how many iterations it has finished */ \
  OP(extent, scalar, none)              /* multi-result or state; axis `bits` of its array `attribute` */ \
  OP(valid_shape, scalar, effect)       /* in checks only: extents...; true, unless no array can have them */ \
  OP(succeeds, scalar, none)            /* in plans only: scalars...; whether the host meets no fault in them */ \
  OP(launched, scalar, none)            /* in plans only: array; true, once the kernel that computes it is queued */ \
  OP(alias, scalar, none)               /* in nodes only: value; tracing replaces it with that. See AliasKind. */ \
  OP(argument, scalar, none)            /* in kernels only: none; scalar argument `attribute` */ \
  OP(load, scalar, none)                /* in kernels only: position, guard; from input `attribute`, or else 0 */ \
  OP(subscript, scalar, none)           /* in nests only: an index, then each inner extent and index; their position */ \
  OP(quotient, scalar, none)            /* in kernels only: position, extent, its magic number and its shift */ \
  OP(residue, scalar, none)             /* in kernels only: position, extent, their quotient */
#define WEFT_CORE_ARRAYS(OP) \
  OP(source, array, identity)           /* shape, checks; data from outside */ \
  OP(generate, array, none)             /* shape, checks, the value of each field... */ \
  OP(store, array, none)                /* shape, checks, input; a barrier to fusion */ \
  OP(result, array, none)               /* shape, checks, multi-result or state; its array `attribute` */ \
  OP(branch, multi_result, none)        /* test, list of arrays if true, list if false */ \
  OP(repeat, multi_result, none)        /* as loop, over arrays */ \
  OP(call, multi_result, none)          /* lists of scalars, of arrays, and of those that it writes; kernel `bits` */
#define WEFT_COLLECTIVES(OP) \
  OP(fold, array, collective)           /* shape, checks, input, operator, seed or an empty list */ \
  OP(contraction, array, collective)    /* shape, checks, left, right; `attribute` counts their groups of axes */ \
  OP(scan, array, collective)           /* as fold, along axis `attribute`; a seed makes a vector one longer */ \
  OP(fold_segments, array, collective)  /* as fold, over a vector, then the array of each segment's begin and end */ \
  OP(scan_segments, array, collective)  /* as fold_segments, with no seed */ \
  OP(permute, array, collective)        /* shape, checks, elements and targets, operator or an empty list, defaults */ \
  OP(update, array, collective)         /* shape, checks, elements and their distinct indices, the old array */ \
  OP(sweep, array, collective)          /* shape, checks, input, step, first states; along axis `attribute` */ \
  OP(fourier, array, collective)        /* shape, checks, input; the FourierKind `bits` along axis `attribute` */ \
  OP(count_digits, array, collective)   /* shape, checks, unsigned keys, zeros; how often each byte has each value */ \
  OP(order_rows, array, collective)     /* shape, checks, unsigned keys; the positions that sort each short row */ \
  OP(least_of_rows, array, collective)  /* shape, checks, unsigned keys; where each row's least are, in its order */ \
  OP(radix_partition, array, collective) /* shape, checks, elements and digits, where each digit starts */ \
  OP(filter, multi_result, collective)  /* vector whose last field says whether to keep the others */ \
  OP(spread, multi_result, collective)  /* for kernels only: values and their positions, widths, a length */
#define WEFT_OPERATIONS(OP) WEFT_SCALAR_LEVEL(OP) WEFT_CORE_ARRAYS(OP) WEFT_COLLECTIVES(OP)
// clang-format on

// A switch that gives each operation a rule has no `default`, so that one which lacks its rule does not compile. These
// label the groups that it has nothing to do with.
#define WEFT_CASE(name, category, trait) case Op::name:
#define WEFT_SCALAR_LEVEL_CASES WEFT_SCALAR_LEVEL(WEFT_CASE)
#define WEFT_COLLECTIVE_CASES WEFT_COLLECTIVES(WEFT_CASE)
#define WEFT_ARRAY_LEVEL_CASES WEFT_CORE_ARRAYS(WEFT_CASE) WEFT_COLLECTIVE_CASES

namespace weft::inline WEFT_ABI::detail {

enum class Op : std::uint8_t {
#define WEFT_OP(name, category, trait) name,
  WEFT_OPERATIONS(WEFT_OP)
#undef WEFT_OP
};

struct OperationRow {
  enum class Category : std::uint8_t {
    structure,  // has no value of its own
    scalar,
    access,  // a scalar that is part of an array
    array,
    multi_result,
  };

  enum class Trait : std::uint8_t {
    none,
    identity,    // two such nodes differ even if they look alike
    bound,       // a variable of the enclosing scalar function
    effect,      // evaluating it may fault or never end
    collective,  // defined by a Collective, which its nodes point to
  };

  const char* name;
  Category category;
  Trait trait;
};

inline constexpr OperationRow operation_rows[]{
#define WEFT_OP(name, category, trait) {#name, OperationRow::Category::category, OperationRow::Trait::trait},
    WEFT_OPERATIONS(WEFT_OP)
#undef WEFT_OP
};

constexpr const OperationRow& row_of(Op op) { return operation_rows[static_cast<std::size_t>(op)]; }
constexpr std::string_view name_of(Op op) { return row_of(op).name; }

constexpr bool is_array_access(Op op) { return row_of(op).category == OperationRow::Category::access; }
constexpr bool is_scalar(Op op) { return row_of(op).category == OperationRow::Category::scalar || is_array_access(op); }
constexpr bool is_array(Op op) { return row_of(op).category == OperationRow::Category::array; }
constexpr bool is_multi_result(Op op) { return row_of(op).category == OperationRow::Category::multi_result; }
constexpr bool is_array_level(Op op) { return is_array(op) || is_multi_result(op); }

constexpr bool has_identity(Op op) { return row_of(op).trait == OperationRow::Trait::identity; }
constexpr bool is_bound_variable(Op op) { return row_of(op).trait == OperationRow::Trait::bound; }
constexpr bool has_effect(Op op) { return row_of(op).trait == OperationRow::Trait::effect; }
constexpr bool is_collective(Op op) { return row_of(op).trait == OperationRow::Trait::collective; }

/// The most elements of a window over several axes that is folded with no loop.
inline constexpr Bits longest_window = 16;

/// The digits of a `radix_partition`.
inline constexpr int digit_count = 256;

/// The longest row of an `order_rows`. A GPU's block holds its keys and their 16-bit positions in 48 KiB.
constexpr int longest_ordered_row(int key_bytes) { return key_bytes <= 4 ? 8192 : 4096; }

/// The longest row of the result of a `least_of_rows`. A GPU's block chooses among at least four times as many keys.
constexpr int most_least_keys(int key_bytes) { return longest_ordered_row(key_bytes) / 4; }

enum class Edge : std::uint8_t { none, clamp, mirror, wrap };

/// A read is in range whenever it is evaluated. These say what its indices do not show.
enum ReadFlags : Bits {
  read_guarded = 1,   // It is in range only thanks to an enclosing cond.
  read_repeated = 2,  // It may fetch one element for many indices.
};

/// The `bits` of a collective that has an operator.
enum CombineFlags : Bits {
  combine_commutes = 1,    // The library promises it. The planner finds other such operators itself.
  combine_from_right = 2,  // A scan starts at the last element.
  combine_spans_rows = 4,  // A `vmap` has this fold take the elements of all rows. See `make_upper_bound`.
  // It says whether any row of a `vmap` needs a step. Each row's results are the same whichever rows it is asked of.
  combine_asks_rows = 8,
};

/// The `bits` of a `contraction`.
enum ContractionFlags : Bits {
  contraction_is_sum = 1,  // It was written as a `sum`, whose stated accuracy it must keep.
};

/// The `bits` of a `fourier`. The inverses divide by the length.
enum class FourierKind : Bits { forward, inverse, from_real, to_real };

/// The `bits` of a `generate`.
enum GenerateFlags : Bits {
  generate_is_undefined = 1,  // It is the defaults of an update or a permute, and no element is read before it is set.
  generate_is_concat = 2,     // It joins two arrays along axis `attribute`.
  generate_is_speculative = 4,  // It is a copy of an array in a side of a branch, which is computed whatever the test.
  generate_is_prologue = 8,     // It is a part of the collective that reads it, and is never worth storing.
  generate_unflattens = 16,     // It reads a vector with as many elements as itself, and so is no broadcast.
};

/// The `bits` of a `repeat`.
enum RepeatFlags : Bits {
  repeat_is_entered = 1,  // It is known to make at least one iteration.
  // It makes no iteration, and only holds the rule of a `with_gradient`, so tracing drops it. Its first `attribute`
  // arrays are the function's results, and the rest its arguments. An iteration takes cotangents of the former to those
  // of the latter.
  repeat_is_rule = 2,
  repeat_is_merge_sort = 4,  // Each iteration merges runs of its one array, and it ends when that is sorted.
  // These three are in plans only.
  repeat_is_fallback = 8,   // It serves where what replaced it cannot, and is not transformed again.
  repeat_is_parallel = 16,  // Each iteration updates its own slices of the state, and nothing reads that.
  repeat_is_tiles = 32,     // It is a parallel loop that was put around another.
};

/// The `bits` of a `branch`.
enum BranchFlags : Bits {
  branch_is_alternative = 1,  // Both sides give the same arrays, and the test says which way suits their sizes.
  // Its false side gives stand-ins, which are never read, so their extents need not be those of the true side.
  branch_is_optional = 2,
  // Its test holds unless a `vmap` runs it for other rows' sake, so tracing drops all but its true side.
  branch_is_for_rows = 4,
  // Its test is false, but its true side gives the same arrays by calls of a library, and a plan may take that instead.
  branch_offers_library = 8,
  branch_is_by_size = 16,  // Its test picks an algorithm by extents, and is worth a plan for each answer.
};

/// The `attribute` of a `call`.
enum CallFlags : std::uint32_t {
  // Its first scalar counts independent problems, each of which has an equal and consecutive part of every array.
  call_takes_batches = 1,
};

/// The `bits` of a `cond`.
enum CondFlags : Bits {
  cond_is_deferrable = 1,  // It is true, and its test is a check on which no access relies.
};

/// The `attribute` of an `alias`.
enum AliasKind : std::uint32_t {
  alias_has_assertions = 0,
  alias_is_surrogate = 1,  // It has the derivative of a second operand, or else none.
};

/// The `bits` of a `store`.
enum StoreFlags : Bits {
  store_for_library = 1,  // A library needs the array in memory. Otherwise the user has asked for that.
};

class Extension;

struct Operation {
  Op op = Op::list;
  ScalarType type = ScalarType::boolean;  // of a scalar
  std::uint32_t attribute = 0;
  Bits bits = 0;
  Fields fields = {};  // of an array

  /// The code that this operation needs from the engine. It is reached only through nodes, so a program that builds
  /// none does not compile it.
  const Extension* extension = nullptr;

  /// The line of the user's source that made it, if that is known. A scalar has one only under the NaN trap.
  std::uint32_t site = 0;

  [[nodiscard]] Primitive primitive() const { return static_cast<Primitive>(attribute); }
  [[nodiscard]] bool is(Primitive which) const { return op == Op::primitive && primitive() == which; }
};

inline bool is_deferrable(const Operation& node) { return node.op == Op::cond && node.bits == cond_is_deferrable; }

inline bool is_any_row(const Operation& node) { return node.op == Op::fold && (node.bits & combine_asks_rows) != 0; }

inline bool is_gradient_rule(const Operation& node) {
  return node.op == Op::repeat && (node.bits & repeat_is_rule) != 0;
}

}  // namespace weft::inline WEFT_ABI::detail
