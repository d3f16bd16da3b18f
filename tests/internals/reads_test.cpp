// The classification of reads, and the rewriter.
#include "weft/ir/reads.hpp"

#include "internals/graphs.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/ir/trace.hpp"

namespace {

/// How the last operation of `program` reads its operands, in the order of their nodes.
template <class T, class E>
std::string reads_of(const Acc<T, E>& program) {
  const ArrayProgram traced = Trace({program.weft_node()}).program();
  const Graph& graph = traced.graph;
  std::vector<std::string> kinds;
  for (const Id id : graph.scalars_under(GenerateView(graph[traced.results.front()]).values)) {
    if (!is_array_access(graph[id].op)) continue;
    const ReadPattern read = classify_read(graph, graph[id], E::rank());
    kinds.push_back(fmt::format("{}{}", name_of(read.kind), read.ignores_an_axis ? "*" : ""));
  }
  return fmt::to_string(fmt::join(kinds, " "));
}

}  // namespace

TEST_CASE("each layout operation reads in its own way") {
  const auto v = use({1, 2, 3, 4, 5, 6});
  const auto m = reshape(v, extents(2, 3));
  CHECK(reads_of(m + 1) == "identity");
  CHECK(reads_of(transpose(m)) == "permutation");
  CHECK(reads_of(replicate(v, 4, all)) == "broadcast*");
  CHECK(reads_of(v + maximum(v)) == "identity broadcast*");
  CHECK(reads_of(slice(m, 1, all)) == "offset");
  CHECK(reads_of(stencil(m, boundary::wrap, [](auto at) { return at(0, 0) + at(1, -1); })) == "identity offset");
  CHECK(reads_of(concat(v, v + 1)) == "identity offset");
  CHECK(reads_of(slice(v, range(0, 6, 2))) == "strided");
  CHECK(reads_of(reverse(v)) == "strided");
  CHECK(reads_of(generate(2, [&](auto i) { return m(i, i); })) == "strided");
  CHECK(reads_of(generate(extents(2, 3), [&](auto i, auto) { return v(2 * i + 1); })) == "strided*");
  CHECK(reads_of(generate(extents(2, 3), [&](auto i, auto j) { return v(i + j); })) == "arbitrary");
  CHECK(reads_of(generate(2, [&](auto i) { return v(v(i)); })) == "identity arbitrary");
  CHECK(reads_of(m) == "arbitrary");
  CHECK(reads_of(generate(extents(2, 3), [&](auto i, auto j) { return m(i + j - j, lit<3> * j - j * lit<2>); })) ==
        "identity");
}

TEST_CASE("an index has one form however it is grouped, and the form has its value") {
  std::mt19937_64 random(1);
  for (int attempt = 0; attempt != 200; ++attempt) {
    Graph graph;
    GraphMaker make(graph);
    const Id axis = graph.add({Op::index, ScalarType::i64, 0});
    const auto number = [&] {
      return random() % 2 == 0 ? make.argument(static_cast<Id>(random() % 3))
                               : add_index_constant(graph, static_cast<i64>(random() % 9) - 4);
    };
    const Id a = number(), b = number(), c = number();
    const auto apply = [&](Primitive primitive, Id x, Id y) { return make.apply(primitive, x, y); };
    using enum Primitive;
    const Id factored = apply(multiply, apply(subtract, a, apply(multiply, axis, b)), c);
    const Id moved = apply(add, axis, a);
    const Id expanded = apply(subtract, apply(multiply, c, moved),
                              apply(add, apply(multiply, apply(multiply, c, axis), b), apply(multiply, axis, c)));
    const LinearForm form(graph, factored);
    REQUIRE(form == LinearForm(graph, expanded));
    const auto value_of = [&](Id id) {
      return graph[id].op == Op::constant ? static_cast<i64>(graph[id].bits) : 10 + i64{graph[id].attribute};
    };
    const auto computed = [&](const LinearForm& part) {
      return static_cast<i64>(
          graph[part.add_to(graph, [&](Id id) { return add_index_constant(graph, value_of(id)); })].bits);
    };
    REQUIRE(computed(form.base()) == value_of(a) * value_of(c));
    REQUIRE(computed(form.stride(axis)) == -value_of(b) * value_of(c));
  }
}

TEST_CASE("a rewrite visits each node once, and stops at leaves") {
  Graph from;
  GraphMaker make(from);
  const Id x = make.argument(0);
  const Id leaf = make.apply(Primitive::add, make.argument(1), x);
  Id power = make.apply(Primitive::subtract, leaf, x);
  for (int k = 0; k != 100'000; ++k) power = make.apply(Primitive::multiply, power, power);

  Graph to;
  std::size_t visits = 0;
  const auto rule = [&](Rewritten& node) {
    ++visits;
    if (node.original == leaf) return add_index_constant(to, 3);
    return node.original == x ? add_index_constant(to, 4) : add_simplified(to, node.operation, node.operands);
  };
  const Ids roots = rewrite(from, {power, leaf}, rule, [&](Id id) { return id == leaf; });
  CHECK(visits == 100'003);
  CHECK(to.is_constant(roots.front(), 1));
  CHECK(to.is_constant(roots.back(), 3));
}
