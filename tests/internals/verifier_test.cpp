// The verifiers of graphs and of plans reject what a faulty pass would make.
#include <set>

#include "internals/graphs.hpp"
#include "weft/exec/planner.hpp"
#include "weft/fft.hpp"
#include "weft/plan/verify.hpp"

namespace {

/// A program with every kind of collective and of step.
NodeList varied_program() {
  const auto xs = use({3, 1, 2, 5});
  const auto m = reshape(cast<float>(xs), extents(2, 2));
  const auto smooth = [](Acc<int> a) { return stencil(a, boundary::clamp, [](auto at) { return at(-1) + at(1); }); };
  const auto spread = replicate(sum(exp(m), axis<1>), all, m.extent(1));
  const auto count_up = [](auto x) { return for_loop(x, 0, [](auto i, auto total) { return total + cast<int>(i); }); };
  return roots_of(sum(xs), scanl(xs, 0, std::plus{}), fold_seg(xs, use({1, 3}), 0, std::plus{}),
                  scanl1_seg(xs, use({4}), std::plus{}), sort(xs), sort(m), histogram(xs, 4), cumsum(m, axis<0>),
                  filter(xs, [](auto x) { return x > 1; }), matmul(m, m), rfft(m), m / spread, weft::map(xs, count_up),
                  acond(xs.size() > 2, xs, xs + 1) * xs, top_k(xs, 2), iterate(4, xs, smooth), update(-xs, 0, 1),
                  sweepl(xs, 0, std::minus{}),
                  call_kernel(Launch1D<1, 1>(), kernel("set", [](Out<int> out) { out(0) = 1; }), xs));
}

std::string complaint_about(const Plan& plan) {
  return message_of<InternalError>([&] { PlanVerifier(plan).run(); });
}

template <class Action>
Action& first_step(Plan& plan) {
  Action* found = nullptr;
  for_each_block(plan.steps, [&](Block& block) {
    for (Step& step : block) found = found != nullptr ? found : step.action.get_if<Action>();
  });
  REQUIRE(found != nullptr);
  return *found;
}

}  // namespace

TEST_CASE("the verifier rejects every operation with an operand too few, or with an operand of the wrong kind") {
  const NodeList roots = varied_program();
  ArrayProgram program = Trace(roots).program();
  Graph& graph = program.graph;
  const Id size = graph.size();
  const Id scalar = add_constant(graph, ScalarType::u16, 7);  // No operation of the program takes this type.
  const Id list = graph.add({Op::list}, {scalar});
  std::set<Op> tried;
  for (Id id = 0; id != size; ++id) {
    const GraphNode& node = graph[id];
    CAPTURE(format_node(graph, id));
    REQUIRE(Verifier(graph).accepts(node));
    if (node.op == Op::list || node.op == Op::valid_shape || node.operands.empty()) continue;
    tried.insert(node.op);
    GraphNode shorter = node;
    shorter.operands.pop_back();
    CHECK_FALSE(Verifier(graph).accepts(shorter));
    for (std::size_t k = 0; k != node.operands.size(); ++k) {
      GraphNode mistaken = node;
      mistaken.operands[k] = graph[node.operands[k]].op == Op::list ? scalar : list;
      CAPTURE(k);
      CHECK_FALSE(Verifier(graph).accepts(mistaken));
    }
  }
  for (std::size_t op = 0; op != std::size(operation_rows); ++op) {
    CAPTURE(operation_rows[op].name);
    // Only a plan has a spread.
    CHECK((!is_array_level(static_cast<Op>(op)) || static_cast<Op>(op) == Op::spread ||
           tried.contains(static_cast<Op>(op))));
  }
}

TEST_CASE("the verifier rejects mixed types, and names the node") {
  const auto complaint = [](const std::function<Id(GraphMaker&)>& build) {
    Graph graph;
    GraphMaker make(graph);
    const Id root = build(make);
    return message_of<Error>([&] { verify(graph, {root}); });
  };
  CHECK(complaint([](GraphMaker& make) { return make.apply(Primitive::add, make.argument(0), make.argument(0)); }) ==
        "nothing was thrown");
  CHECK(complaint([](GraphMaker& make) {
          const Id wide = make.argument(0);
          return make.apply(Primitive::add, wide, make.argument(1, ScalarType::i32));
        }) == "internal error in weft: ill-formed IR: %2: i64 = add %0 %1");
  CHECK(complaint([](GraphMaker& make) {
          return make.cond(make.argument(0), make.argument(0), make.argument(0));
        }).ends_with("cond %0 %0 %0"));
  CHECK(complaint([](GraphMaker& make) {
          return make.graph.add({Op::source, {}, 0, 0, {ScalarType::f32}}, {make.list({make.index(0)}), make.list({})});
        }).find("= source") != std::string::npos);
  CHECK(complaint([](GraphMaker& make) {
          return make.graph.add({Op::counter, ScalarType::i64}, {make.graph.add({Op::state})});
        }) == "weft: a loop's state is used outside the loop that it belongs to.");
}

TEST_CASE("the verifier of plans rejects steps that do not fit together") {
  const NodeList roots = varied_program();
  const auto complaint_after = [&](const std::function<void(Plan&)>& spoil) {
    Plan plan = make_plan(Trace(roots), {});
    spoil(plan);
    return complaint_about(plan);
  };
  const auto check = [&](const char* expected, const std::function<void(Plan&)>& spoil) {
    const std::string complaint = complaint_after(spoil);
    CAPTURE(complaint, expected);
    CHECK(complaint.find(expected) != std::string::npos);
  };
  check("nothing was thrown", [](Plan&) {});
  check("an input is not computed yet", [](Plan& plan) { plan.steps.insert(0, {first_step<LibraryCallStep>(plan)}); });
  check("or is released", [](Plan& plan) { plan.steps.front().releases = plan.slots_of(plan.sources.front()); });
  check("a result is not computed",
        [](Plan& plan) { plan.steps.back().releases.append(plan.slots_of(plan.program.results.front())); });
  check("differ in type from its nest's", [](Plan& plan) { first_step<KernelStep>(plan).inputs.pop_back(); });
  check("it updates an empty slot",
        [](Plan& plan) { first_step<KernelStep>(plan).outputs.front().kind = Output::Kind::update; });
  check("does not leave the step's outputs", [](Plan& plan) { first_step<BranchStep>(plan).if_true.clear(); });
  check("does not leave the step's outputs",
        [](Plan& plan) { first_step<AlternativesStep>(plan).separate.pop_back(); });
  check("a block releases an outer slot", [](Plan& plan) {
    first_step<BranchStep>(plan).if_true.back().releases.append(plan.slots_of(plan.sources.front()));
  });
}

TEST_CASE("the verifier of nests rejects scalars that do not fit their axes") {
  const auto check = [](const char* expected, const std::function<void(Nest&, FoldPattern&)>& spoil) {
    Graph program;
    Nest nest;
    const Id row = nest.add_axes(at_row, {add_index_constant(program, 4)}).front();
    nest.element = nest.add_axes(at_column, {add_index_constant(program, 5)});
    nest.results = add_index_constant(nest.graph, 4);
    const Id total = nest.graph.add({Op::operand, ScalarType::i64, 0});
    FoldPattern fold{{{total}}, {row, {total}}};
    spoil(nest, fold);
    nest.pattern = fold;
    std::string complaint = "nothing was thrown";
    try {
      verify(nest, program);
    } catch (const weft::InternalError& error) {
      complaint = error.what();
    }
    CAPTURE(complaint, expected);
    CHECK(complaint.find(expected) != std::string::npos);
  };
  check("nothing was thrown", [](Nest&, FoldPattern&) {});
  check("an index is of no axis", [](Nest& nest, FoldPattern&) { nest.axes.pop_back(); });
  check("an extent is no index", [](Nest& nest, FoldPattern&) { nest.axes.back().extent = 9; });
  check("an operator depends on the cell", [](Nest& nest, FoldPattern& fold) { fold.op.combine = nest.element; });
  check("an axis that it folds", [](Nest& nest, FoldPattern& fold) { fold.epilogue.values = nest.element; });
  check("for i1 < @1  // column", [](Nest& nest, FoldPattern&) { nest.results = nest.element.front(); });
}
