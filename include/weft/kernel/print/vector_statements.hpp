// Prints the statements of a widened loop, and picks the instructions for each of its accesses to memory.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <string>

#include "weft/kernel/print/vector_values.hpp"

namespace weft::inline WEFT_ABI::detail {

class VectorStatements : protected VectorValues {
 protected:
  using VectorValues::VectorValues;

  /// Prints an instruction that makes or uses a vector. Returns false for any other.
  bool print_vector_statement(Id id) {
    const Instruction& instruction = kernel_.code[id];
    const Ids& operands = instruction.operands;
    const ScalarType type = instruction.type;
    if (instruction.code == Code::any_lane) {
      std::string joined = part(operands[0], 0);
      for (int number = 1; number != shape_.registers; ++number) joined += " | " + part(operands[0], number);
      return line(format_text("const bool v{} = weft_v_any({});", id, joined)), true;
    }
    if (instruction.code == Code::first_lane) {
      std::string first = "0";
      for (int number = parts_of(type); number-- != 0;)
        first = format_text("weft_v_first<{}>({}, {}, {})", name_of(type), part(operands[1], number, type),
                            part(operands[0], number), first);
      return line(format_text("const {} v{} = {};", name_of(type), id, first)), true;
    }
    if (!instruction.is_vector()) return false;
    for (int number = 0; number != parts_of(type); ++number) line(spell_statement(id, number) + ";");
    return true;
  }

  /// For the first line within a block.
  void enter_vector_block(VectorShape shape) {
    shape_ = shape;
    line(format_text("using namespace weft_{};", int{shape.register_bytes}));
  }

 private:
  using Texts = SmallVector<std::string>;

  std::string spell_statement(Id id, int number) {
    const Instruction& instruction = kernel_.code[id];
    const Ids& operands = instruction.operands;
    const auto define = [&](const char* qualifier, const std::string& text) {
      return format_text("{0}{1} v{2}_{3} = ({1})({4})", qualifier, register_of(instruction.type), id, number, text);
    };
    const char* const as_mask = instruction.type == ScalarType::boolean ? " != 0" : "";
    switch (instruction.code) {
      case Code::variable: return define("", part(operands[0], number));
      case Code::get: return define("const ", part(operands[0], number));
      case Code::set: return format_text("{} = {}", part(operands[0], number), part(operands[1], number));
      case Code::load_lanes:
        if (loads_whole_halves(instruction)) {
          const bool falls = constant_at(operands[1]) == -1;
          const std::string wide = format_text("weft_v_load_f16({} - {})", address_of(instruction, number),
                                               falls ? lanes_of(ScalarType::f32) - 1 : 0);
          line(format_text("const vf32 wide{}_{} = {};", id, number, falls ? reversed(ScalarType::f32, wide) : wide));
        }
        return define("const ", format_text("({}){}", spell_load(instruction, number), as_mask));
      case Code::gather: return define("const ", format_text("({}){}", spell_gather(instruction, number), as_mask));
      case Code::store_lanes: return spell_store(instruction, number);
      case Code::scatter: {
        const int count = parts_of(ScalarType::i64) / parts_of(instruction.type);
        return format_text("weft_v_scatter({}, {}, {}, {})", memory_name(instruction.attribute),
                           part(operands[1], number, instruction.type), stored(operands[2], number),
                           list(count, [&](int k) { return part(operands[0], number * count + k); }));
      }
      default: return define("const ", spell_part(instruction, number));
    }
  }

  [[nodiscard]] bool fills_lanes(ScalarType type) const { return size_of(type) >= shape_.lane_bytes; }

  [[nodiscard]] std::string stored(Id id, int number) const {
    return type_of(id) == ScalarType::boolean ? format_text("({} & 1)", part(id, number)) : part(id, number);
  }

  /// The pointer to the element of a part's first lane.
  [[nodiscard, gnu::noinline]] std::string address_of(const Instruction& access, int number) const {
    const std::string first = format_text("{} + {}", memory_name(access.attribute), value(access.operands[0]));
    return number == 0 ? first
                       : format_text("{} + {} * {}", first, number * lanes_of(access.type), value(access.operands[1]));
  }

  [[nodiscard, gnu::noinline]] std::string load_whole(ScalarType type, const std::string& address,
                                                      std::int64_t offset) const {
    const std::string from = offset == 0 ? address : format_text("{} + {}", address, offset);
    return fills_lanes(type) ? format_text("({0})*(const u{0}*)({1})", register_of(type), from)
                             : format_text("weft_v_extend<{}>({})", register_of(type), from);
  }

  [[nodiscard, gnu::noinline]] std::string store_whole(ScalarType type, const std::string& address, std::int64_t offset,
                                                       const std::string& values) const {
    const std::string to = offset == 0 ? address : format_text("{} + {}", address, offset);
    return fills_lanes(type) ? format_text("(void)(*(u{}*)({}) = {})", register_of(type), to, values)
                             : format_text("weft_v_truncate({}, {})", to, values);
  }

  [[nodiscard, gnu::noinline]] std::string shuffle(ScalarType type, const std::string& a, const std::string& b,
                                                   FunctionRef<int(int)> source) const {
    return format_text("WEFT_SHUFFLE({}, {}, {}, {})", integer_register(type, true), a, b,
                       list(lanes_of(type), [&](int lane) { return std::to_string(source(lane)); }));
  }

  [[nodiscard]] std::string reversed(ScalarType type, const std::string& values) const {
    return shuffle(type, values, register_of(type) + "{}", [&](int lane) { return lanes_of(type) - 1 - lane; });
  }

  /// A register whose lanes come from any of `registers`, which `source` numbers as one row of lanes.
  [[nodiscard]] std::string pick(ScalarType type, const Texts& registers, FunctionRef<int(int)> source) const {
    const int lanes = lanes_of(type);
    std::string text = registers[0];
    for (int next = 1; std::cmp_less(next, registers.size()); ++next) {
      text = shuffle(type, text, registers.begin()[next], [&](int lane) {
        const int from = source(lane);
        return from / lanes == next ? lanes + from % lanes : next == 1 && from < lanes ? from : lane;
      });
    }
    return text;
  }

  /// Every `stride`th element, from `phase` after `start`. Fields that are loaded so share all but their last shuffles.
  [[nodiscard]] std::string deinterleave(ScalarType type, const std::string& address, int start, int stride,
                                         int phase) const {
    if (stride == 1) return load_whole(type, address, start);
    const int half = stride / 2;
    return shuffle(type, deinterleave(type, address, start, half, phase % half),
                   deinterleave(type, address, start + half * lanes_of(type), half, phase % half),
                   [&](int lane) { return 2 * lane + phase / half; });
  }

  /// For narrow elements that lie within `bytes`, and no further apart than two lanes. A shuffle of each 16 bytes on
  /// their own, which is one instruction, then puts each element at the top of its lane; or two such shuffles put half
  /// each.
  [[nodiscard]] std::string load_packed(ScalarType type, const std::string& address, int stride, int phase,
                                        int bytes) const {
    const int size = size_of(type);
    const int lane = shape_.lane_bytes;
    const int pieces = stride * size <= lane ? 1 : 2;
    const int spare = is_signed(type) ? lane - size : 0;
    const auto start_of = [&](int chunk, int piece) {
      return std::min((chunk * pieces + piece) * 16 / pieces / lane * stride * size, bytes - 16);
    };
    std::string joined;
    for (int piece = 0; piece != pieces; ++piece) {
      const std::string starts =
          list(shape_.register_bytes / 16, [&](int chunk) { return std::to_string(start_of(chunk, piece)); });
      const std::string sources = list(shape_.register_bytes, [&](int byte) {
        const int within = byte % lane - spare;
        const bool is_taken = byte % 16 * pieces / 16 == piece && within >= 0 && within < size;
        return std::to_string(is_taken ? (byte / lane * stride + phase) * size + within - start_of(byte / 16, piece)
                                       : -1);
      });
      joined += format_text("{}weft_v_pick_bytes(weft_v_chunks({}, {}), vi8{{{}}})", piece == 0 ? "" : " | ", address,
                            starts, sources);
    }
    return format_text("(({})({}) >> {})", integer_register(type, true), joined, 8 * spare);
  }

  /// `before` and `after` are as for Code::load_lanes. The last vector is moved back, so as not to read past those.
  [[nodiscard]] std::string load_strided(ScalarType type, const std::string& address, int start, int stride, int before,
                                         int after) const {
    const int lanes = lanes_of(type);
    const int bytes = ((lanes - 1) * stride + before + after + 1) * size_of(type);
    if (stride > 1 && !fills_lanes(type) && stride * size_of(type) <= 2 * shape_.lane_bytes && bytes >= 16 &&
        shape_.register_bytes > 16)
      return format_text("({}){}", register_of(type),
                         load_packed(type, format_text("{} + {}", address, start - before), stride, before, bytes));
    if (before + after + 1 == stride && std::has_single_bit(static_cast<unsigned>(stride)))
      return deinterleave(type, address, start - before, stride, before);
    const int last_start = (lanes - 1) * stride + before + after + 1 - lanes;
    Texts windows;
    for (int k = 0; k != stride; ++k)
      windows.push_back(load_whole(type, address, start - before + std::min(k * lanes, last_start)));
    return pick(type, windows, [&](int lane) {
      const int at = lane * stride + before;
      return at + std::max(at / lanes * lanes - last_start, 0);
    });
  }

  [[nodiscard]] std::string load_all(const Instruction& load, const std::string& address) const {
    const ScalarType type = load.type;
    const int lanes = lanes_of(type);
    const std::int64_t stride = constant_at(load.operands[1]).value_or(0);
    const int widest = std::min(lanes, widest_shuffled);
    const auto slack = [&](std::size_t k) { return static_cast<int>(kernel_.code[load.operands[k]].bits); };
    if (stride > 0 && stride <= widest)
      return load_strided(type, address, 0, static_cast<int>(stride), slack(3), slack(4));
    if (stride < 0 && stride >= -widest)
      return reversed(
          type, load_strided(type, address, static_cast<int>(stride) * (lanes - 1), -static_cast<int>(stride), 0, 0));
    const auto element = [&](int lane) { return format_text("({})[{} * {}]", address, lane, value(load.operands[1])); };
    const std::string each =
        format_text("{}{{{}}}", register_of(type), list(lanes, [&](int lane) { return as_lane(type, element(lane)); }));
    return stride != 0
               ? each
               : format_text("({} == 1 ? {} : {})", value(load.operands[1]), load_whole(type, address, 0), each);
  }

  [[nodiscard]] std::string as_lane(ScalarType type, const std::string& element) const {
    return format_text("({}){}", name_of(lane_type(type)), element);
  }

  [[nodiscard]] std::string spell_load(const Instruction& load, int number) const {
    const ScalarType type = load.type;
    const std::string address = address_of(load, number);
    const Id mask = load.operands[2];
    if (!is_vector(mask))
      return constant_at(mask) == 1
                 ? load_all(load, address)
                 : format_text("{} ? {} : {}{{}}", value(mask), load_all(load, address), register_of(type));
    const std::string own = part(mask, number, type);
    if (constant_at(load.operands[1]) == 1 && fills_lanes(type))
      return format_text("weft_v_load_masked<{}>({}, {})", register_of(type), address, own);
    return format_text("weft_v_any(~{0}) ? weft_v_load_some<{1}>({2}, {3}, {0}) : {4}", own, register_of(type), address,
                       value(load.operands[1]), load_all(load, address));
  }

  /// By scalar loads, but for Intel's cores from Sapphire Rapids on: elsewhere those are as quick as the instruction,
  /// or several times quicker. The positions go through memory, since a processor can load more of them in a cycle than
  /// it can extract.
  [[nodiscard]] std::string spell_gather(const Instruction& gather, int number) const {
    const ScalarType position = type_of(gather.operands[0]);
    // Narrow positions may serve two registers of wide elements.
    const int count = std::max(parts_of(position) / parts_of(gather.type), 1);
    const int first = number * lanes_of(gather.type);
    const std::string each = list(lanes_of(gather.type), [&](int lane) {
      return as_lane(gather.type, format_text("{}[(({}*)at)[{}]]", memory_name(gather.attribute),
                                              name_of(lane_type(position)), first % lanes_of(position) + lane));
    });
    const auto positions = [&](int k) { return part(gather.operands[0], first / lanes_of(position) + k); };
    std::string text = format_text(R"(({{ {} at[]{{{}}}; __asm__("" : "+m"(at)); {}{{{}}}; }}))", register_of(position),
                                   list(count, positions), register_of(gather.type), each);
    if (count == 1 && size_of(gather.type) >= 4 && fills_lanes(gather.type) && is_signed(lane_type(position)))
      text = format_text("WEFT_GATHER((weft_v_gather<{}, {}>({}, {})), {})", register_of(gather.type), number % 2,
                         memory_name(gather.attribute), positions(0), text);
    return format_text("{} ? {} : {}{{}}", value(gather.operands[1]), text, register_of(gather.type));
  }

  /// The registers of the row in which the lanes of `fields` take turns. Each step's are named, since two use them.
  Texts interleave(ScalarType type, const Texts& fields) {
    const int lanes = lanes_of(type);
    const int count = static_cast<int>(fields.size());
    if (count == 1) return fields;
    Texts halves[2];
    for (std::size_t k = 0; count % 2 == 0 && k != fields.size(); ++k) halves[k % 2].push_back(fields[k]);
    for (Texts& half : halves) half = half.empty() ? half : interleave(type, half);
    Texts row;
    for (int which = 0; which != count; ++which) {
      const std::string text =
          count % 2 != 0
              ? pick(type, fields,
                     [&](int lane) { return (which * lanes + lane) % count * lanes + (which * lanes + lane) / count; })
              : shuffle(type, halves[0].begin()[which / 2], halves[1].begin()[which / 2],
                        [&](int lane) { return lane % 2 * lanes + (which % 2 * lanes + lane) / 2; });
      line(format_text("const {} {} = {};", register_of(type), row.push_back(format_text("mixed{}", mixed_++)), text));
    }
    return row;
  }

  /// Narrow fields are cut to their own size first, since shuffles of short registers are the cheaper.
  std::string store_packed(ScalarType type, const std::string& address, Texts fields) {
    const int lanes = lanes_of(type);
    const ScalarType packed = integer_type(size_of(type), true);
    line(format_text(
        "{{ typedef {0} v{0} __attribute__((vector_size({1}))), uv{0} __attribute__((vector_size({1}), aligned(1)));",
        name_of(packed), lanes * size_of(type)));
    for (std::string& field : fields) {
      line(format_text("v{0} mixed{1}; weft_v_truncate(({0}*)&mixed{1}, {2});", name_of(packed), mixed_, field));
      field = format_text("mixed{}", mixed_++);
    }
    const auto size = static_cast<std::uint8_t>(size_of(type));
    const VectorShape outer = std::exchange(shape_, {static_cast<std::uint8_t>(lanes * size), size, 1});
    fields = interleave(packed, fields);
    const std::string stores = list(static_cast<int>(fields.size()), [&](int k) {
      return store_whole(packed, address, std::int64_t{k} * lanes, fields.begin()[k]);
    });
    shape_ = outer;
    return stores + "; }";
  }

  std::string spell_store(const Instruction& store, int number) {
    const ScalarType type = store.type;
    const int lanes = lanes_of(type);
    const std::string address = address_of(store, number);
    const std::string stride_text = value(store.operands[1]);
    const std::optional<std::int64_t> stride = constant_at(store.operands[1]);
    const Instruction& first = kernel_.code[store.operands[3]];
    if (type == ScalarType::f16 && first.code == Code::convert && first.is_vector() && stride == 1 &&
        !is_vector(store.operands[2]))
      return format_text("weft_v_store_f16({}, {})", address, part(first.operands[0], number));
    const bool is_reversed = stride == -1;
    Texts fields;
    for (std::size_t k = 3; k != store.operands.size(); ++k) fields.push_back(stored(store.operands[k], number));
    const int count = static_cast<int>(fields.size());
    if (count > 1 && !fills_lanes(type) && lanes * size_of(type) >= 16) return store_packed(type, address, fields);
    fields = interleave(type, fields);
    std::string all =
        stride == count
            ? list(count, [&](int k) { return store_whole(type, address, std::int64_t{k} * lanes, fields.begin()[k]); })
        : is_reversed ? store_whole(type, address, 1 - lanes, reversed(type, fields[0]))
                      : list(lanes, [&](int lane) {
                          return format_text("({})[{} * {}] = {}[{}]", address, lane, stride_text, fields[0], lane);
                        });
    if (!is_vector(store.operands[2])) return all;
    const std::string mask = part(store.operands[2], number, type);
    if (stride == 1 && fills_lanes(type))
      return format_text("weft_v_store_masked({}, {}, {})", address, mask, fields[0]);
    const std::string some = format_text("weft_v_store_some({}, {}, {}, {})", address, stride_text, mask, fields[0]);
    return stride == 1 || is_reversed ? format_text("if (weft_v_any(~{})) {}; else {}", mask, some, all) : some;
  }

  int mixed_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
