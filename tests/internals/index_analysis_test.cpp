// The index analysis deletes bounds checks and makes accesses vectors. Here each of its claims is tried at every cell.
#include "weft/schedules/index_analysis.hpp"

#include "internals/graphs.hpp"
#include "weft/ir/evaluate.hpp"

namespace {

constexpr std::uint32_t rows_argument = 0, columns_argument = 1, argument_count = 5;

/// A map with one load, whose position and guard are random integer arithmetic.
class RandomLoad : GraphMaker {
 public:
  RandomLoad(FlatNest& nest, Dice& dice) : GraphMaker(nest.graph), dice_(dice) {
    nest.rows = argument(rows_argument);
    nest.columns = nest.results = argument(columns_argument);
    const Id own = apply(Primitive::add, apply(Primitive::multiply, index(at_row), nest.columns), index(at_column));
    position = dice.one_in(2) ? apply(Primitive::add, own, integer(1)) : integer(3);
    guard = dice.one_in(3) ? truth(true) : test(2);
    load = graph.add({Op::load, ScalarType::f32, 0}, {position, guard});
    nest.element = {load};
    nest.pattern = FoldPattern{{{graph.add({Op::operand, ScalarType::f32, 0})}}, {index(at_result), {}}};
    nest.inputs = {ScalarType::f32};
    nest.arguments = Fields(argument_count, ScalarType::i64);
  }

  Id position, guard, load;

 private:
  Id leaf() {
    switch (dice_.below(5)) {
      case 0: return index(at_row);
      case 1: return constant(dice_.between(-2, 8));
      case 2: return argument(static_cast<std::uint32_t>(dice_.below(argument_count)));
      default: return index(at_column);
    }
  }

  Id test(int depth) {
    if (depth > 0 && dice_.one_in(4)) {
      const Id first = test(depth - 1);
      return apply(Primitive::and_bits, first, test(depth - 1));
    }
    const Id value = integer(depth);
    return apply(dice_.pick({Primitive::inside, Primitive::inside, Primitive::not_equal}), value, integer(1));
  }

  Id integer(int depth) {
    using enum Primitive;
    if (depth == 0 || dice_.one_in(5)) return leaf();
    const Id a = integer(depth - 1);
    const Id b = integer(depth - 1);
    const Primitive primitive =
        dice_.pick({add, add, subtract, multiply, min, max, and_bits, divide, modulo, shift_right});
    const Id extent = argument(dice_.pick({rows_argument, columns_argument}));
    switch (dice_.below(9)) {
      case 0: return cond(test(depth - 1), a, b);
      case 1: {
        const ScalarType narrow =
            dice_.pick({ScalarType::i8, ScalarType::u8, ScalarType::i32, ScalarType::u32, ScalarType::u64});
        const Id left = convert(narrow, a);
        return convert(ScalarType::i64, apply(primitive, left, convert(narrow, b)));
      }
      case 2: {
        const std::int64_t offset = dice_.between(-3, 3);
        const Id moved = index(dice_.pick({at_row, at_column}));
        return neighbour(moved, extent, offset, static_cast<Edge>(dice_.below(4)));
      }
      case 3: {
        // A position that is taken apart is never negative.
        const Id whole = apply(add, index(at_column), apply(multiply, index(at_row), constant(dice_.between(0, 8))));
        const Id outer = graph.add({Op::quotient, ScalarType::i64}, {whole, extent, extent, extent});
        return dice_.one_in(2) ? outer : graph.add({Op::residue, ScalarType::i64}, {whole, extent, outer});
      }
      default: return apply(primitive, a, b);
    }
  }

  Dice& dice_;
};

/// The value of every integer node at one cell, by the arithmetic of the reference device.
std::vector<Bits> evaluate_cell(const Graph& graph, const std::vector<Bits>& arguments, std::int64_t row,
                                std::int64_t column) {
  std::vector<Bits> values(graph.size());
  for (Id id = 0; id != graph.size(); ++id) {
    const GraphNode& node = graph[id];
    const auto in = [&](std::size_t k) { return values[node.operands[k]]; };
    const auto number = [&](std::size_t k) { return static_cast<std::int64_t>(in(k)); };
    switch (node.op) {
      case Op::constant: values[id] = node.bits; break;
      case Op::argument: values[id] = arguments[node.attribute]; break;
      case Op::index: values[id] = to_bits(node.attribute == at_row ? row : column); break;
      case Op::primitive:
        values[id] = apply_primitive(node.primitive(), graph[node.operands[0]].type, in(0), in(1));
        break;
      case Op::convert: values[id] = convert_scalar(node.type, graph[node.operands[0]].type, in(0)); break;
      case Op::cond: values[id] = in(in(0) != 0 ? 1 : 2); break;
      case Op::quotient: values[id] = to_bits(number(0) / number(1)); break;
      case Op::residue: values[id] = to_bits(number(0) % number(1)); break;
      case Op::neighbour:
        values[id] = to_bits(resolve_edge(NeighbourView(node).edge, number(0) + NeighbourView(node).offset, number(1)));
        break;
      default: break;
    }
  }
  return values;
}

/// Schedules use vectors only where this holds.
bool is_clear_of_edges(const NestTraits& traits, const std::vector<Bits>& values) {
  return traits.neighbours.all([&](Id id) {
    const NeighbourView neighbour(traits.nest.graph[id]);
    return values[neighbour.index] + to_bits(neighbour.offset) < values[neighbour.extent];
  });
}

}  // namespace

TEST_CASE("every test that the index analysis drops is true, and every vector is contiguous and aligned") {
  int dropped = 0;
  int vectors = 0;
  for (std::uint64_t seed = 0; seed != 20'000; ++seed) {
    Dice dice(seed);
    FlatNest nest;
    const RandomLoad made(nest, dice);
    const std::int64_t rows = dice.between(1, 4);
    const std::int64_t columns = dice.pick({1, 3, 4, 8, 12, 13});
    std::vector<Bits> arguments{to_bits(rows), to_bits(columns)};
    while (arguments.size() != argument_count)
      arguments.push_back(to_bits(dice.one_in(6)
                                      ? dice.pick<i64>({Limits<i64>::max(), Limits<i64>::min(), 1LL << 31, 127, 255})
                                      : dice.between(-4, 60)));
    const std::array<Bits, 1> address{1024 + 4 * dice.below(4)};

    const Target target;
    const NestTraits traits(nest, target);
    Findings findings;
    IndexAnalysis(traits).analyse({arguments, address, {}}, findings);
    const bool holds = findings.has(made.guard, Findings::holds);
    const bool is_vector = findings.width > 1 && findings.has(made.load, Findings::rising | Findings::falling);
    dropped += holds && nest.graph[made.guard].op != Op::constant ? 1 : 0;
    vectors += is_vector ? 1 : 0;

    bool is_sound = holds || !is_vector;
    for (std::int64_t row = 0; row != rows; ++row) {
      std::vector<std::vector<Bits>> cells;
      for (std::int64_t column = 0; column != columns; ++column) {
        cells.push_back(evaluate_cell(nest.graph, arguments, row, column));
        is_sound = is_sound && (!holds || cells.back()[made.guard] == 1);
      }
      const auto width = static_cast<std::size_t>(findings.width);
      for (std::size_t first = 0; is_vector && first + width <= cells.size(); first += width) {
        const auto run = std::span(cells).subspan(first, width);
        if (!std::ranges::all_of(run, [&](const auto& cell) { return is_clear_of_edges(traits, cell); })) continue;
        const bool falls = findings.has(made.load, Findings::falling);
        const Bits lowest = (falls ? run.back() : run.front())[made.position];
        is_sound = is_sound && (address[0] + 4 * lowest) % 16 == 0;
        for (std::size_t lane = 0; lane != width; ++lane)
          is_sound = is_sound && run[falls ? width - 1 - lane : lane][made.position] == lowest + lane;
      }
    }
    if (!is_sound)
      FAIL(fmt::format("seed {}, arguments {}:\n{}", seed, fmt::join(arguments, " "), format_graph(nest.graph)));
  }
  // An analysis that claimed nothing would pass the above.
  CHECK(dropped > 500);
  CHECK(vectors > 200);
}
