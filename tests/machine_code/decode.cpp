#include "machine_code/decode.hpp"

#include <fmt/format.h>

#include <cctype>
#include <cfenv>
#include <charconv>
#include <optional>

namespace machine_code {
namespace {

constexpr std::size_t npos = std::string_view::npos;

using Labels = std::map<std::string_view, std::int64_t>;

/// The pieces of `text` that lie between any of `separators` and are not empty.
std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; (start = text.find_first_not_of(separators, start)) != npos;) {
    pieces.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    start += pieces.back().size();
  }
  return pieces;
}

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// The value of `text`, if all of it is a decimal number or a hexadecimal one with its prefix.
std::optional<std::int64_t> parse_integer(std::string_view text) {
  const bool negative = consume(text, "-");
  const int base = consume(text, "0x") ? 16 : 10;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return static_cast<std::int64_t>(negative ? 0 - value : value);
}

std::optional<unsigned> parse_register(std::string_view text) {
  const unsigned first = consume(text, "U") ? first_uniform_register : 0;
  if (!consume(text, "R")) return std::nullopt;
  if (text == "Z") return zero_register;
  const std::optional<std::int64_t> number = parse_integer(text);
  return number ? std::optional(first + static_cast<unsigned>(*number)) : std::nullopt;
}

std::optional<Predicate> parse_predicate(std::string_view text) {
  const bool negated = consume(text, "!");
  const unsigned first = consume(text, "U") ? first_uniform_predicate : 0;
  if (!consume(text, "P")) return std::nullopt;
  if (text == "T") return Predicate{true_predicate, negated};
  const std::optional<std::int64_t> number = parse_integer(text);
  return number ? std::optional(Predicate{first + static_cast<unsigned>(*number), negated}) : std::nullopt;
}

/// Reads the last pair of brackets, which holds a sum such as R4.64+UR6+0x10.
bool parse_address(std::string_view text, Operand& operand) {
  for (std::string_view term : split(text.substr(text.rfind('[')), "[]+")) {
    if (term.ends_with(".64")) term.remove_suffix(3);  // the space decides how wide an address is
    if (const std::optional<unsigned> reg = parse_register(term)) {
      (operand.reg == zero_register ? operand.reg : operand.uniform_offset) = *reg;
    } else if (const std::optional<std::int64_t> offset = parse_integer(term)) {
      operand.value = *offset;
    } else {
      return false;
    }
  }
  return true;
}

bool is_float_literal(std::string_view text) {
  if (text[0] == '+' || text[0] == '-') text.remove_prefix(1);
  return text == "INF" || text.ends_with("NAN") || (std::isdigit(text[0]) != 0 && !text.starts_with("0x"));
}

std::optional<Operand> parse_operand(std::string_view text, std::uint64_t encoding, const Labels& labels) {
  Operand operand;
  const auto as = [&](Operand::Kind kind, std::int64_t value) {
    operand.kind = kind;
    operand.value = value;
    return operand;
  };
  // The listing leaves out a NaN's payload, so every float is taken from the encoding.
  if (is_float_literal(text)) return as(Operand::Kind::floating, static_cast<std::int64_t>(encoding >> 32));
  if (const std::optional<std::int64_t> value = parse_integer(text)) return as(Operand::Kind::immediate, *value);
  if (consume(text, "`(")) {
    const auto label = labels.find(text.substr(0, text.size() - 1));
    return label != labels.end() ? std::optional(as(Operand::Kind::immediate, label->second)) : std::nullopt;
  }
  if (text.starts_with("S") || text == "PR" || text == "UPR") {
    operand.name = text;
    return as(Operand::Kind::named, 0);
  }
  if (const auto barrier = text.starts_with("B") ? parse_integer(text.substr(1)) : std::nullopt)
    return as(Operand::Kind::immediate, *barrier);

  operand.inverted = consume(text, "~");
  operand.negated = consume(text, "-");
  operand.absolute = consume(text, "|");
  if (text.find('[') != npos) {
    operand.kind = text.starts_with("c[") ? Operand::Kind::constant : Operand::Kind::address;
    if (operand.kind == Operand::Kind::constant)
      operand.bank = static_cast<unsigned>(parse_integer(split(text, "[]").at(1)).value());
    return parse_address(text.substr(0, text.rfind(']')), operand) ? std::optional(operand) : std::nullopt;
  }
  const std::vector<std::string_view> parts = split(text, ".|");
  const std::optional<unsigned> reg = parse_register(parts.at(0));
  if (!reg) return std::nullopt;
  operand.reg = *reg;
  constexpr std::array selectors{"B1", "B2", "B3", "H1", "H0_H0", "H1_H1"};
  for (const std::string_view part : std::span(parts).subspan(1)) {
    if (part == "reuse") continue;                 // a hint to the operand cache
    if (part == "ROW" || part == "COL") continue;  // The factors of an IMMA have no other layout.
    if (std::find(selectors.begin(), selectors.end(), part) == selectors.end()) return std::nullopt;
    operand.name = part;
  }
  return as(Operand::Kind::reg, 0);
}

const Opcode* find_opcode(std::string_view name) {
  for (const auto opcodes :
       {integer_opcodes(), float_opcodes(), memory_opcodes(), warp_opcodes(), matrix_opcodes(), control_opcodes()}) {
    const auto found = std::ranges::find(opcodes, name, &Opcode::name);
    if (found != opcodes.end()) return &*found;
  }
  return nullptr;
}

std::optional<DataType> parse_type(std::string_view suffix) {
  const DataType::Kind kind = consume(suffix, "F")   ? DataType::Kind::floating
                              : consume(suffix, "S") ? DataType::Kind::signed_integer
                                                     : DataType::Kind::unsigned_integer;
  consume(suffix, "U");
  const std::optional<std::int64_t> bits = parse_integer(suffix);
  return bits ? std::optional(DataType{kind, static_cast<unsigned>(*bits / 8)}) : std::nullopt;
}

void apply_suffix(std::string_view suffix, Instruction& instruction) {
  static const std::map<std::string_view, Comparison> comparisons{
      {"LT", {true, false, false}}, {"LE", {true, true, false}},         {"EQ", {false, true, false}},
      {"NE", {true, false, true}},  {"GE", {false, true, true}},         {"GT", {false, false, true}},
      {"NUM", {true, true, true}},  {"NAN", {false, false, false, true}}};
  static const std::map<std::string_view, int> roundings{{"RM", FE_DOWNWARD}, {"RP", FE_UPWARD}, {"RZ", FE_TOWARDZERO}};
  // A product's shape is its 16 rows, its 8 columns and its terms.
  if (consume(suffix, "168")) {
    instruction.terms = static_cast<unsigned>(parse_integer(suffix).value());
    return;
  }
  instruction.modifiers |= Modifier::bit_of(suffix);
  if (const std::optional<DataType> type = parse_type(suffix)) instruction.types.push_back(*type);
  if (roundings.contains(suffix)) instruction.rounding = roundings.at(suffix);
  const bool or_unordered = suffix.size() == 3 && suffix.ends_with('U');
  if (const auto found = comparisons.find(suffix.substr(0, or_unordered ? 2 : npos)); found != comparisons.end()) {
    instruction.comparison = found->second;
    instruction.comparison.unordered |= or_unordered;
  }
}

/// Decodes text such as "@!P0 IADD3.X R5, R7, UR5, RZ, P1, !PT".
Instruction decode_instruction(std::string_view text, std::uint64_t encoding, const Labels& labels) {
  Instruction instruction;
  instruction.text = text;
  instruction.rounding = FE_TONEAREST;
  const auto unknown = [&](std::string what) {
    instruction.unknown = std::move(what);
    return instruction;
  };
  const std::vector<std::string_view> all_words = split(text, " ,");
  std::span<const std::string_view> words = all_words;
  if (words[0].starts_with('@')) {
    instruction.guard = parse_predicate(words[0].substr(1)).value();
    words = words.subspan(1);
  }

  const std::vector<std::string_view> mnemonic = split(words[0], ".");
  const Opcode* opcode = find_opcode(mnemonic[0]);
  // The uniform datapath's instructions are the ordinary ones under a prefix.
  if (opcode == nullptr && mnemonic[0].starts_with('U')) {
    opcode = find_opcode(mnemonic[0].substr(1));
    instruction.uniform = true;
  }
  if (opcode == nullptr) return unknown(fmt::format("the instruction {}", mnemonic[0]));
  const std::vector<std::string_view> known = split(opcode->suffixes, " ");
  for (const std::string_view suffix : std::span(mnemonic).subspan(1)) {
    if (std::ranges::find(known, suffix) == known.end())
      return unknown(fmt::format("the suffix {} of {}", suffix, mnemonic[0]));
    apply_suffix(suffix, instruction);
  }

  for (const std::string_view word : words.subspan(1)) {
    if (const std::optional<Predicate> predicate = parse_predicate(word)) {
      instruction.predicates.push_back(*predicate);
      if (instruction.operands.size() < 2) ++instruction.leading_predicates;
    } else if (std::optional<Operand> operand = parse_operand(word, encoding, labels)) {
      instruction.operands.push_back(std::move(*operand));
    } else {
      return unknown(fmt::format("the operand {}", word));
    }
  }
  instruction.opcode = opcode;
  return instruction;
}

/// One kernel's part of a listing. Its instructions are decoded once all its labels are known.
struct Section {
  struct Line {
    std::string_view text;
    std::uint64_t encoding;  // the low half
    int source_line;
  };

  std::vector<Line> lines;
  Labels labels;
};

}  // namespace

std::map<std::string, Code> decode(std::string_view listing) {
  std::map<std::string_view, Section> sections;
  Section* section = nullptr;
  int source_line = 0;
  for (std::string_view line : split(listing, "\n")) {
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
    if (consume(line, ".section\t.text.")) {
      section = &sections[line.substr(0, line.find(','))];
    } else if (section == nullptr) {
      continue;
    } else if (line.starts_with("//## File")) {
      // The last number is that of the outermost call, where code was inlined.
      source_line = static_cast<int>(parse_integer(split(line, " ").back()).value());
    } else if (line.ends_with(':')) {
      section->labels[line.substr(0, line.size() - 1)] = std::ssize(section->lines) * instruction_bytes;
    } else if (const std::size_t end = line.find(';'); line.starts_with("/*") && end != npos) {
      const std::size_t start = line.find_first_not_of(' ', line.find("*/") + 2);
      const std::string_view text = line.substr(start, std::min(end, line.find("(*")) - start);
      const std::int64_t encoding = parse_integer(split(line.substr(end), "; /*").at(0)).value();
      section->lines.push_back(
          {text.substr(0, text.find_last_not_of(' ') + 1), static_cast<std::uint64_t>(encoding), source_line});
    }
  }

  std::map<std::string, Code> kernels;
  for (const auto& [name, each] : sections) {
    Code& code = kernels[std::string(name)];
    for (const Section::Line& line : each.lines)
      code.emplace_back(decode_instruction(line.text, line.encoding, each.labels)).source_line = line.source_line;
  }
  return kernels;
}

}  // namespace machine_code
