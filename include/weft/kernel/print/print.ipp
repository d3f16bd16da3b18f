// Prints a kernel as CUDA C++, or as C++ for the host, where a block is one call. There, the threads of a hand-written
// kernel are the rounds of a loop; or, if they wait for one another, coroutines that each post a Request and suspend.
#pragma once

#include <string>
#include <utility>

#include "weft/core/arithmetic.hpp"
#include "weft/core/error.hpp"
#include "weft/kernel/kernel.hpp"
#include "weft/kernel/print/print.hpp"
#include "weft/kernel/print/tensor_prelude.hpp"
#include "weft/kernel/print/vector_statements.hpp"
#include "weft/kernel/vector/widen.hpp"

namespace weft::inline WEFT_ABI::detail {

class Printer : VectorStatements {
 public:
  Printer(const Kernel& kernel, Dialect dialect)
      : VectorStatements(kernel, dialect),
        suspends_(!cuda() && kernel.title && kernel.cooperates()),
        starts_copies_(kernel.code.any([](const Instruction& one) { return one.code == Code::start_copy; })),
        tile_offsets_(kernel.tile_offsets()) {}

  KernelText run() && {
    print_signature();
    declare_arrays(Space::shared);
    const bool loops = !cuda() && kernel_.title && !suspends_;
    if (loops) line(format_text("for (i32 thread = 0; thread != {}; ++thread) [&] {{", kernel_.threads));
    declare_arrays(Space::local);
    for (Id id = 0; id != kernel_.code.size(); ++id) print_statement(id);
    if (kernel_.code.any([](const Instruction& one) { return one.code == Code::stream; })) line("weft_drain();");
    text_.body += loops ? "  }();\n}\n" : "}\n";
    if (suspends_)
      text_.body += format_text(
          "extern \"C\" void* {}({}) {{\n  return run(arguments, block, blocks, thread, request, shared).frame;\n}}\n",
          kernel_.name, thread_parameters);
    if (!cuda() && !suspends_) print_entry();
    return std::move(text_);
  }

 private:
  static constexpr std::string_view task_parameters = "const u64* arguments, i64 block, i64 blocks";
  static constexpr std::string_view thread_parameters =
      "const u64* arguments, i64 block, i64 blocks, i32 thread, weft_request* request, char* shared";

  void print_signature() {
    std::string list;
    for (std::size_t k = 0; k != kernel_.parameters.size(); ++k) {
      const Parameter& parameter = kernel_.parameters[k];
      const std::string type =
          parameter.is_pointer() ? format_text("{}{}*{}", parameter.read_only ? "const " : "",
                                               stored_name(parameter.type), parameter.exclusive ? " __restrict__" : "")
                                 : std::string(name_of(parameter.type));
      const std::string name = parameter_name(k);
      const std::string word =
          is_floating(parameter.type) && !parameter.is_pointer()
              ? format_text("weft_bits<{}>(({})arguments[{}])", type, name_of(unsigned_like(parameter.type)), k)
              : format_text("({})arguments[{}]", type, k);
      list += cuda() ? format_text("{}\n    {} {}", k == 0 ? "" : ",", type, name)
                     : format_text("  {} {} = {};\n", type, name, word);
    }
    std::string tiles;
    for (Id memory = 0; memory != kernel_.memories.size(); ++memory) {
      if (!is_tile(memory)) continue;
      const std::string_view type = stored_name(kernel_.memories[memory].type);
      tiles += format_text(", {}* __restrict__ {}", type, memory_name(memory));
      list += format_text("  {0} = ({1}*)__builtin_assume_aligned({0}, 64);\n", memory_name(memory), type);
    }
    text_.body = cuda()      ? format_text("extern \"C\" __global__ void __launch_bounds__({}{}) {}({}) {{\n",
                                           kernel_.threads, kernel_.may_spill ? "" : ", 1", kernel_.name, list)
                 : suspends_ ? format_text("static weft_thread run({}) {{\n{}", thread_parameters, list)
                             : format_text("static __attribute__((noinline)) void run_{}({}{}) {{\n{}", kernel_.name,
                                           task_parameters, tiles, list);
  }

  [[nodiscard]] bool is_tile(Id memory) const {
    return !cuda() && !suspends_ && tile_offsets_[memory] != tile_offsets_[memory + 1];
  }

  /// Each tile is a parameter of its own, since only there do compilers believe that nothing else points into it.
  void print_entry() {
    std::string tiles;
    for (Id memory = 0; memory != kernel_.memories.size(); ++memory) {
      if (is_tile(memory))
        tiles += format_text(", ({}*)(tiles + {})", stored_name(kernel_.memories[memory].type), tile_offsets_[memory]);
    }
    text_.body += format_text("extern \"C\" void {0}({1}, char* tiles) {{ run_{0}(arguments, block, blocks{2}); }}\n",
                              kernel_.name, task_parameters, tiles);
  }

  void declare_arrays(Space space) {
    const bool carved = space == Space::shared && (cuda() ? kernel_.launch_shared_bytes() != 0 : suspends_);
    if (carved && cuda()) line("extern __shared__ __align__(16) char shared[];");
    const SmallVector<std::int64_t> offsets = kernel_.shared_offsets();
    for (Id memory = 0; memory != kernel_.memories.size(); ++memory) {
      const Memory& array = kernel_.memories[memory];
      if (array.space != space) continue;
      // A hand-written kernel may read what it has not written, and must not find the process's old data there.
      const bool is_zeroed = !cuda() && kernel_.title;
      if (is_tile(memory)) {
        if (is_zeroed)
          line(format_text("__builtin_memset({}, 0, {});", memory_name(memory), array.size * size_of(array.type)));
        continue;
      }
      const char* qualifier = cuda() && space == Space::shared ? "__shared__ __align__(16) "
                              : cuda() || suspends_            ? ""
                                                               : "alignas(64) ";
      line(carved ? format_text("{0}* const {1} = ({0}*)(shared + {2});", stored_name(array.type), memory_name(memory),
                                offsets[memory])
                  : format_text("{}{} {}[{}]{};", qualifier, stored_name(array.type), memory_name(memory),
                                std::max<std::int64_t>(array.size, 1), is_zeroed ? " = {}" : ""));
    }
  }

  [[nodiscard, gnu::noinline]] std::string operand(const Instruction& instruction, std::size_t k) const {
    return value(instruction.operands[k]);
  }

  [[nodiscard, gnu::noinline]] std::string operands_from(const Instruction& instruction, std::size_t first) const {
    std::string list;
    for (std::size_t k = first; k != instruction.operands.size(); ++k)
      list += (k == first ? "" : ", ") + operand(instruction, k);
    return list;
  }

  [[nodiscard, gnu::noinline]] std::string cell(const Instruction& instruction) const {
    return format_text("{}[{}]", memory_name(instruction.attribute), operand(instruction, 0));
  }
  static std::string vector_type(const Instruction& instruction) {
    return format_text("weft_vector<{}, {}>", stored_name(instruction.type), instruction.bits);
  }

  std::string spell_primitive(const Instruction& instruction) {
    return fill_pattern(pattern_of(instruction), [&](char letter) {
      return letter >= '0' && letter <= '2' ? operand(instruction, static_cast<std::size_t>(letter - '0'))
                                            : placeholder(letter, type_of(instruction.operands[0]));
    });
  }

  /// The value of the 16-bit `type` that equals the float `id`, or nothing if none is known.
  [[nodiscard]] std::string spell_narrow(ScalarType type, Id id) const {
    const Instruction& wide = kernel_.code[id];
    if (wide.code == Code::convert && kernel_.code[wide.operands[0]].type == type) return operand(wide, 0);
    if (wide.code != Code::constant) return {};
    const Bits narrow = convert_scalar(type, wide.type, wide.bits);
    return convert_scalar(wide.type, type, narrow) == wide.bits ? spell_constant(type, narrow) : std::string();
  }

  /// A float has more than twice the digits of a 16-bit `type`. So a sum, a product or an extreme of two such values
  /// that is rounded through a float is the one that a GPU gives directly. This is empty if `wide` is anything else.
  [[nodiscard]] std::string spell_short_arithmetic(ScalarType type, const Instruction& wide) const {
    if (wide.code != Code::primitive || wide.operands.size() != 2) return {};
    const std::string a = spell_narrow(type, wide.operands[0]);
    const std::string b = spell_narrow(type, wide.operands[1]);
    if (a.empty() || b.empty()) return {};
    const auto number = [&](double value) { return spell_constant(type, to_floating(type, value)); };
    const auto fused = [&](const std::string& x, const std::string& y, const std::string& z) {
      return format_text("weft_fused_{}({}, {}, {})", name_of(type), x, y, z);
    };
    switch (static_cast<Primitive>(wide.attribute)) {
      case Primitive::add: return fused(a, number(1), b);
      case Primitive::subtract: return fused(b, number(-1), a);
      case Primitive::multiply: return fused(a, b, number(-0.0));
      case Primitive::min: return format_text("weft_extreme_{}<false>({}, {})", name_of(type), a, b);
      case Primitive::max: return format_text("weft_extreme_{}<true>({}, {})", name_of(type), a, b);
      default: return {};
    }
  }

  [[nodiscard]] std::string spell_conversion(const Instruction& instruction) const {
    const ScalarType to = instruction.type;
    const ScalarType from = kernel_.code[instruction.operands[0]].type;
    const std::string a = operand(instruction, 0);
    if (const Instruction& source = kernel_.code[instruction.operands[0]];
        !cuda() && from == ScalarType::f16 && source.code == Code::convert)
      return format_text("weft_through_f16({})", operand(source, 0));
    if (is_short_float(from)) return format_text("weft_from_{}({})", name_of(from), a);
    if (is_short_float(to)) {
      const std::string direct = cuda() ? spell_short_arithmetic(to, kernel_.code[instruction.operands[0]]) : "";
      return direct.empty() ? format_text("weft_to_{}({})", name_of(to), a) : direct;
    }
    if (to == ScalarType::boolean) return a + " != 0";
    if (is_floating(from) && is_integer(to))
      return format_text("weft_saturate({}, ({}){}, ({}){})", a, name_of(to), spell_constant(to, lowest_of(to)),
                         name_of(to), spell_constant(to, highest_of(to)));
    return format_text("({}){}", name_of(to), a);
  }

  /// CUDA's atomics take unsigned integers, except that min and max need the sign.
  [[nodiscard]] std::string spell_atomic(const Instruction& instruction) const {
    const auto kind = static_cast<Atomic>(instruction.bits);
    const std::string_view type = name_of(instruction.type);
    const bool keeps_type =
        kind == Atomic::min || kind == Atomic::max || (kind == Atomic::add && is_floating(instruction.type));
    const std::string_view as = keeps_type ? type : name_of(unsigned_like(instruction.type));
    std::string list = format_text("({}*)&{}", as, cell(instruction));
    for (std::size_t k = 1; k != instruction.operands.size(); ++k)
      list += format_text(", weft_bits<{}>({})", as, operand(instruction, k));
    constexpr std::array device{"atomicAdd", "atomicMin", "atomicMax",  "atomicAnd",
                                "atomicOr",  "atomicXor", "atomicExch", "weft_compare_exchange",
                                "atomicInc", "atomicDec"};
    constexpr std::array host{"fetch_add", "", "", "fetch_and", "fetch_or", "fetch_xor", "exchange_n"};
    const std::string call = cuda() || kind == Atomic::compare_exchange
                                 ? format_text("{}({})", device[instruction.bits], list)
                                 : format_text("__atomic_{}({}, __ATOMIC_RELAXED)", host[instruction.bits], list);
    return format_text("weft_bits<{}>({})", type, call);
  }

  std::string expression(const Instruction& instruction) {
    switch (instruction.code) {
      case Code::special: {
        constexpr std::array device{"(i32)threadIdx.x", "blockIdx.x", "gridDim.x"};
        const std::array host{kernel_.title ? "thread" : "0", "block", "blocks"};
        return (cuda() ? device : host)[instruction.attribute];
      }
      case Code::primitive: return spell_primitive(instruction);
      case Code::convert: return spell_conversion(instruction);
      case Code::reinterpret:
        return format_text("weft_bits<{}>({})", name_of(instruction.type), operand(instruction, 0));
      case Code::select:
        return format_text("{} ? {} : {}", operand(instruction, 0), operand(instruction, 1), operand(instruction, 2));
      case Code::get: return operand(instruction, 0);
      case Code::load: {
        const std::string read = static_cast<Order>(instruction.bits) == Order::relaxed
                                     ? format_text("weft_load_relaxed(&{})", cell(instruction))
                                     : cell(instruction);
        return instruction.operands.size() == 1 ? read : format_text("{} ? {} : 0", operand(instruction, 1), read);
      }
      case Code::shuffle: {
        constexpr std::array kinds{"", "_up", "_down", "_xor"};
        return format_text("({})__shfl{}_sync({}, +{})", name_of(instruction.type), kinds[instruction.bits],
                           operand(instruction, 0), operands_from(instruction, 1));
      }
      case Code::ballot: return format_text("__ballot_sync({})", operands_from(instruction, 0));
      case Code::match:
        return instruction.bits == 0
                   ? format_text("__match_any_sync({})", operands_from(instruction, 0))
                   : format_text("weft_match<{}>({})", instruction.bits, operands_from(instruction, 0));
      case Code::reduce:
        return format_text("weft_reduce<{}, {}>({})", instruction.bits, name_of(instruction.type),
                           operands_from(instruction, 0));
      case Code::barrier: return format_text("__syncthreads_count({})", operand(instruction, 0));
      case Code::active_lanes: return cuda() ? "__activemask()" : "1u << thread % 32";
      case Code::clock: return cuda() ? "clock64()" : "clock()";
      case Code::call_host:
        return format_text("((i64 (*)(i64, i64)){})({})", operand(instruction, 0), operands_from(instruction, 1));
      case Code::atomic: return spell_atomic(instruction);
      default: throw_error<InternalError>("the printer met an instruction with no value");
    }
  }

  void print_suspension(Id id, const Instruction& instruction) {
    const auto bits = [&](std::size_t k) -> std::string {
      if (k >= instruction.operands.size()) return "0";
      return format_text("weft_bits<{}>({})", name_of(unsigned_like(kernel_.code[instruction.operands[k]].type)),
                         operand(instruction, k));
    };
    // A barrier has no mask, and is told from others by its number.
    line(format_text("*request = {{{}, {}, {}, {}}};", static_cast<int>(instruction.code), instruction.bits,
                     static_cast<int>(instruction.type),
                     is_warp_collective(instruction.code) ? format_text("{}, {}, {}", bits(0), bits(1), bits(2))
                                                          : format_text("0, {}, {}", bits(0), id)));
    line("co_await std::suspend_always{};");
    line(format_text("const {0} v{1} = weft_bits<{0}>(({2})request->value);", name_of(instruction.type), id,
                     name_of(unsigned_like(instruction.type))));
  }

  void print_hint(LoopHint hint) {
    if (cuda() && hint != LoopHint::unrollable) line("#pragma unroll 1");
    if (!cuda() && hint == LoopHint::unrollable && !kernel_.title) line("#pragma GCC unroll 4");
  }

  void print_statement(Id id) {
    const Instruction& instruction = kernel_.code[id];
    const std::string_view type = name_of(instruction.type);
    if (suspends_ &&
        (is_warp_collective(instruction.code) || instruction.code == Code::barrier || instruction.code == Code::pause))
      return print_suspension(id, instruction);
    if (print_vector_statement(id)) return;
    if (instruction.code == Code::end || instruction.code == Code::begin_else) --depth_;
    switch (instruction.code) {
      case Code::constant:
      case Code::parameter:
      case Code::lane: break;
      case Code::variable: line(format_text("{} v{} = {};", type, id, operand(instruction, 0))); break;
      case Code::set: line(format_text("{} = {};", operand(instruction, 0), operand(instruction, 1))); break;
      case Code::load_vector:
        line(format_text("const auto v{} = *(const {}*)&{};", id, vector_type(instruction), cell(instruction)));
        break;
      case Code::store_vector:
        line(format_text("weft_store_{}(&{}, {}{{{{{}}}}});",
                         kernel_.memories[instruction.attribute].space == Space::shared ? "shared" : "vector",
                         cell(instruction), vector_type(instruction), operands_from(instruction, 1)));
        break;
      case Code::load_matrices:
        line(format_text("const auto v{} = weft_load_matrices<{}>(&{});", id, instruction.bits, cell(instruction)));
        break;
      case Code::multiply_matrices:
        line(format_text("const auto v{} = weft_multiply_{}_{}({});", id,
                         name_of(FactorTypes::of(instruction.bits).left),
                         name_of(FactorTypes::of(instruction.bits).right), operands_from(instruction, 0)));
        break;
      case Code::store:
        line(static_cast<Order>(instruction.bits) == Order::relaxed
                 ? format_text("weft_store_relaxed<{}>(&{}, {});", stored_name(instruction.type), cell(instruction),
                               operand(instruction, 1))
                 : format_text("{} = {};", cell(instruction), operand(instruction, 1)));
        break;
      case Code::multiply_panels:
        line(format_text("weft_multiply_panels<{}, {}, {}, {}, {}, {}, {}>({}, {});",
                         name_of(is_floating(instruction.type) ? instruction.type : unsigned_like(instruction.type)),
                         operand(instruction, 0), operand(instruction, 1), operand(instruction, 2),
                         operand(instruction, 3), operand(instruction, 4), instruction.bits,
                         memory_name(instruction.attribute), operands_from(instruction, 5)));
        break;
      case Code::bind:
        line(format_text("{0}* const {1} = ({0}*){2};", stored_name(instruction.type),
                         memory_name(instruction.attribute), operand(instruction, 0)));
        break;
      case Code::address: line(format_text("const auto* const v{} = &{};", id, cell(instruction))); break;
      case Code::stream:
        line(format_text("weft_stream(&{}, {});", cell(instruction), operands_from(instruction, 1)));
        break;
      case Code::start_copy:
        line(format_text("weft_start_copy(&{}, {});", cell(instruction), operand(instruction, 1)));
        break;
      case Code::prefetch: line(format_text("weft_prefetch<{}>(&{});", instruction.bits, cell(instruction))); break;
      case Code::sync_warp: line(format_text("__syncwarp({});", operand(instruction, 0))); break;
      case Code::barrier:
        if (starts_copies_) line("weft_finish_copies();");
        line(instruction.operands.empty() ? "__syncthreads();"
                                          : format_text("const i32 v{} = {};", id, expression(instruction)));
        break;
      case Code::fence: {
        constexpr std::array reaches{"", "_block", "_system"};
        line(cuda() ? format_text("__threadfence{}();", reaches[instruction.bits])
                    : "__atomic_thread_fence(__ATOMIC_SEQ_CST);");
        break;
      }
      case Code::pause:
        line(!cuda()                        ? "weft_yield();"
             : instruction.operands.empty() ? "weft_poll();"
                                            : format_text("__nanosleep({});", operand(instruction, 0)));
        break;
      case Code::fault:
        line(format_text("weft_fault({}, {:#x}, {});", memory_name(instruction.attribute), instruction.bits,
                         operands_from(instruction, 0)));
        break;
      case Code::begin_if: line(format_text("if ({}) {{", operand(instruction, 0))); break;
      case Code::begin_else: line("} else {"); break;
      case Code::begin_for:
        print_hint(static_cast<LoopHint>(instruction.bits));
        line(format_text("for (i64 v{0} = {1}; v{0} < {2}; v{0} += {3}) {{", id, operand(instruction, 0),
                         operand(instruction, 1), operand(instruction, 2)));
        break;
      case Code::begin_loop: line("for (;;) {"); break;
      case Code::leave: line(format_text("if ({}) break;", operand(instruction, 0))); break;
      case Code::exit: line(format_text("if ({}) {}return;", operand(instruction, 0), suspends_ ? "co_" : "")); break;
      case Code::end: line("}"); break;
      default: line(format_text("const {} v{} = {};", type, id, expression(instruction))); break;
    }
    if (opens_block(instruction.code) || instruction.code == Code::begin_else) ++depth_;
    if (instruction.shape.is_vector()) enter_vector_block(instruction.shape);
  }

  bool suspends_, starts_copies_;
  SmallVector<std::int64_t> tile_offsets_;
};

WEFT_API KernelText print_for_gpu(const Kernel& kernel) { return Printer(kernel, Dialect::cuda).run(); }

WEFT_API KernelText print_for_host(const Kernel& kernel, int vector_bytes) {
  const WidenedKernel widened = widen(kernel, vector_bytes);
  KernelText text = Printer(widened.kernel, Dialect::host).run();
  for (const LoopLayout& loop : widened.loops) {
    text.loops += format_text(
        "{}{}", text.loops.empty() ? "" : ", ",
        loop.obstacle == nullptr ? std::to_string(loop.shape.lanes()) : format_text("1 ({})", loop.obstacle));
  }
  return text;
}

WEFT_API std::string print_prelude(std::string_view bodies, Dialect dialect) {
  const std::string for_tensors = helpers_for(bodies, tensor_helpers, dialect);
  std::string used = helpers_for(std::string(bodies) + for_tensors, helpers, dialect) + for_tensors;
  // On a GPU even cold code is inlined, since a call would give the kernel a stack.
  if (!used.empty() || dialect == Dialect::host) {
    used.insert(0, dialect == Dialect::cuda
                       ? "#define WEFT_INLINE __device__ __forceinline__\n#define WEFT_COLD WEFT_INLINE\n"
                       : "#define WEFT_INLINE static inline __attribute__((always_inline))\n#define WEFT_COLD static "
                         "__attribute__((noinline, cold))\n");
  }
  return "using i8 = signed char; using i16 = short; using i32 = int; using i64 = long long;\n"
         "using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned; using u64 = unsigned long long;\n"
         "using f16 = u16; using bf16 = u16; using f32 = float; using f64 = double;\n" +
         used;
}

}  // namespace weft::inline WEFT_ABI::detail
