// Placement decides under which guards each node is evaluated.
#include "weft/ir/placement.hpp"

#include <set>

#include "internals/graphs.hpp"

namespace {

/// Evaluates a graph of bools, in which argument k is bit k of `inputs`, and notes each fault that it meets.
struct LazyRun {
  bool value(Id id) {
    const GraphNode& node = graph[id];
    if (node.op == Op::argument) return (inputs >> node.attribute & 1) != 0;
    if (node.op == Op::cond) return value(ChoiceView(node).side(value(ChoiceView(node).test)));
    if (node.op == Op::fail) return faults.insert(id), false;
    const bool left = value(BinaryView(node).left);
    return left != value(BinaryView(node).right);
  }

  const Graph& graph;
  unsigned inputs;
  std::set<Id> faults = {};
};

/// The faults that a kernel would meet, which evaluates the instances in order and each under the tests of its scope.
std::multiset<Id> faults_as_placed(const Graph& graph, const Placement& placement, unsigned inputs) {
  std::multiset<Id> faults;
  for (const Placement::Instance& instance : placement.instances()) {
    bool is_reached = graph[instance.node].op == Op::fail;
    for (Id scope = instance.scope; scope != 0; scope = placement.scopes()[scope].parent) {
      const Placement::Scope& side = placement.scopes()[scope];
      is_reached = is_reached && LazyRun{graph, inputs}.value(side.owner) == (side.kind == Placement::Kind::if_true);
    }
    if (is_reached) faults.insert(instance.node);
  }
  return faults;
}

}  // namespace

TEST_CASE("a placed fault is met exactly when lazy evaluation meets it") {
  constexpr unsigned input_count = 4;
  std::size_t guarded = 0;
  for (std::uint64_t seed = 0; seed != 2000; ++seed) {
    Dice dice(seed);
    Graph graph;
    GraphMaker make(graph);
    std::vector<Id> made;
    for (unsigned k = 0; k != input_count; ++k) made.push_back(make.argument(k, ScalarType::boolean));
    for (int step = 0; step != 14; ++step) {
      const Id test = made[dice.below(made.size())];
      const Id a = made[dice.below(made.size())];
      const Id b = made[dice.below(made.size())];
      made.push_back(dice.one_in(4)   ? make.fail(step)
                     : dice.one_in(4) ? make.apply(Primitive::xor_bits, a, b)
                                      : make.cond(test, a, b));
    }
    const Ids roots{made.back(), made[made.size() - 2]};
    Placement placement(graph, roots, Level::scalar);
    placement.order(roots);

    bool agrees = true;
    for (Id id = 0; id != placement.instances().size(); ++id) {
      const Placement::Instance& instance = placement.instances()[id];
      agrees = agrees && instance.operands.all([id](Id operand) { return operand < id; }) &&
               (instance.scope == 0 || instance.guard < id);
      guarded += instance.scope != 0 ? 1 : 0;
    }
    for (unsigned inputs = 0; inputs != 1U << input_count; ++inputs) {
      LazyRun lazy{graph, inputs};
      for (const Id root : roots) lazy.value(root);
      const std::multiset<Id> placed = faults_as_placed(graph, placement, inputs);
      agrees = agrees && std::set(placed.begin(), placed.end()) == lazy.faults;
    }
    if (!agrees) FAIL(fmt::format("seed {}:\n{}", seed, format_graph(graph)));
  }
  CHECK(guarded > 1000);
}

TEST_CASE("what both sides need, and what has no effect, is placed once and outside") {
  Graph graph;
  GraphMaker make(graph);
  const Id test = make.argument(0, ScalarType::boolean);
  const Id harmless = make.apply(Primitive::xor_bits, test, make.argument(1, ScalarType::boolean));
  const Id on_both = make.fail(1);
  const Id on_one = make.fail(2);
  const Ids roots{make.cond(test, make.apply(Primitive::xor_bits, on_both, harmless),
                            make.apply(Primitive::xor_bits, on_both, on_one))};
  const Placement placement(graph, roots, Level::scalar);
  CHECK(placement.homes(harmless) == Ids{0});
  CHECK(placement.homes(on_both) == Ids{0});
  REQUIRE(placement.homes(on_one).size() == 1);
  CHECK(placement.scopes()[placement.homes(on_one).front()].kind == Placement::Kind::if_false);
}

TEST_CASE("a loop's invariant is hoisted, unless it may fault") {
  Graph graph;
  GraphMaker make(graph);
  const Id state = graph.add({Op::state});
  const Id counter = graph.add({Op::variable, ScalarType::i64, 0}, {state});
  const Id invariant = make.apply(Primitive::multiply, make.argument(0), make.argument(1));
  const Id fault = make.convert(ScalarType::i64, make.fail(1));
  const Id next = make.apply(Primitive::add, make.apply(Primitive::add, counter, invariant), fault);
  const Id test = make.apply(Primitive::less, counter, make.argument(2));
  const Id loop = graph.add({Op::loop}, {state, make.list({make.constant(0)}), test, make.list({next})});
  const Placement placement(graph, {graph.add({Op::loop_result, ScalarType::i64, 0}, {loop})}, Level::scalar);
  const auto kind_of = [&](Id node) { return placement.scopes()[placement.homes(node).front()].kind; };
  CHECK(kind_of(invariant) == Placement::Kind::root);
  CHECK(kind_of(test) == Placement::Kind::head);
  CHECK(kind_of(next) == Placement::Kind::body);
  CHECK(kind_of(fault) == Placement::Kind::body);
}
