// Every exact primitive and every conversion has the bits in vectors that it has in `reference`, for all pairs of
// awkward values, and in lanes of each size that its type may get.
#include "fuzz/outcomes.hpp"
#include "support/test.hpp"

namespace {

/// The small values come first, so that some whole vectors take the quick paths for those.
std::vector<Bits> awkward_values(ScalarType type) {
  std::vector<Bits> all;
  const auto add = [&](std::int64_t whole, double real) {
    all.push_back(is_floating(type) ? to_floating(type, real) : normalize(type, to_bits(whole)));
  };
  for (int k = 0; k != 16; ++k) add(k * (k / 4 + 1), k < 8 ? 0.25 * k : 0.5 * k);
  for (int k = 0; k != 4; ++k) add(-1 - k * k, -0.5 * k);
  for (const int power : {7, 8, 15, 16, 23, 24, 31, 32, 51, 52, 53, 63}) {
    const Bits bit = Bits{1} << power;
    const double size = std::ldexp(1.0, power);
    add(from_bits<std::int64_t>(bit), size);
    add(from_bits<std::int64_t>(bit - 1), size - 0.5);
    add(from_bits<std::int64_t>(~bit), -size - 1);
    add(from_bits<std::int64_t>(bit + (bit >> 24) + 1), size * (1 - 0x1p-24));
  }
  if (!is_floating(type)) return all;
  for (const double real : {0.49999997, 65520.0, 1e-7, 0x1p127}) add(0, real);
  for (const Bits bits : {Bits{1}, infinity_of(type) - 1, infinity_of(type), nan_of(type)}) {
    all.push_back(bits);
    all.push_back(bits | (nan_of(type) + 1));
  }
  return all;
}

/// Each of `values` `repeats` times, and so on around.
NodeRef array_of(ScalarType type, const std::vector<Bits>& values, std::size_t repeats, std::int64_t count) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(count * size_of(type));
  for (std::int64_t k = 0; k != count; ++k)
    store_scalar(type, bytes->data(), k, values[static_cast<std::size_t>(k) / repeats % values.size()]);
  const auto input = std::make_shared<Input>();
  input->host = {bytes->data(), count, nullptr, bytes};
  return make_source({type}, {make_host_value(ScalarType::i64, to_bits(count))}, input);
}

using Functions = std::vector<std::pair<std::string, std::function<NodeRef(const NodeRef&, const NodeRef&)>>>;

Functions functions_of(ScalarType type) {
  Functions all;
  for (std::size_t number = 0; number != primitive_rows.size(); ++number) {
    const auto primitive = static_cast<Primitive>(number);
    const PrimitiveRow& row = row_of(primitive);
    const bool serves_indices = primitive >= Primitive::inside && primitive <= Primitive::divisor_shift;
    if (!row.accepts(type) || row.is_math() || serves_indices || (is_short_float(type) && row.cost > 1)) continue;
    all.emplace_back(row.name, [=](const NodeRef& a, const NodeRef& b) {
      NodeList operands{a, primitive == Primitive::ldexp ? make_convert(ScalarType::i32, b) : b, a};
      // A remainder by zero is a fault, whose value nobody sees.
      if (is_integer(type) && (primitive == Primitive::modulo || primitive == Primitive::floor_modulo))
        operands[1] = make_cond(equals(b, 0), constant_like(b, 1), b);
      operands.truncate(row_of(primitive).arity);
      return make_primitive(primitive, operands);
    });
  }
  for (int number = 0; number <= static_cast<int>(ScalarType::f64); ++number) {
    const auto to = static_cast<ScalarType>(number);
    all.emplace_back(name_of(to), [=](const NodeRef& /*a*/, const NodeRef& b) { return make_convert(to, b); });
  }
  if (is_integer(type)) {
    all.emplace_back("by 7", [](const NodeRef& /*a*/, const NodeRef& b) { return b / constant_like(b, 7); });
    all.emplace_back("wide product", [](const NodeRef& a, const NodeRef& b) {
      return make_convert(ScalarType::u64, a) * make_convert(ScalarType::u64, b);
    });
  }
  all.emplace_back("cond", [](const NodeRef& a, const NodeRef& b) { return make_cond(equals(a, 0), b, a); });
  return all;
}

}  // namespace

TEST_CASE("primitives and conversions keep their bits in vectors") {
  const auto type =
      static_cast<ScalarType>(GENERATE(Catch::Generators::range(0, static_cast<int>(ScalarType::f64) + 1)));
  const std::vector<Bits> values = awkward_values(type);
  const auto count = std::ssize(values) * std::ssize(values) + 3;
  const NodeRef lefts = array_of(type, values, values.size(), count);
  const NodeRef rights = array_of(type, values, 1, count);
  const NodeRef sample = make_host_value(type, 0);

  // A kernel's types decide its lanes. So the results of the type's own size are taken alone, and then with the others.
  for (const bool is_mixed : {false, true}) {
    Functions functions = functions_of(type);
    std::erase_if(functions, [&](const auto& function) {
      const PrimitiveRow* const row = std::ranges::find(primitive_rows, function.first, &PrimitiveRow::name);
      const bool takes_words =
          row != primitive_rows.end() && (row->name == "ldexp" || (row->cost > 1 && size_of(type) < 4));
      const ScalarType result = type_of(function.second(sample, make_host_value(type, 1)));
      const bool is_other = size_of(result) != size_of(type) && (result != ScalarType::boolean || size_of(type) == 8);
      return !is_mixed && (takes_words || is_other);
    });
    const NodeList roots{make_map({lefts, rights}, {}, [&](const Frame& frame) {
      NodeList results;
      for (const auto& [name, function] : functions)
        results.push_back(function(frame.element(lefts)[0], frame.element(rights)[0]));
      return results;
    })};
    const std::vector<Bits> got = outcome(default_device(), roots).words;
    const std::vector<Bits> wanted = outcome(device("reference"), roots).words;
    REQUIRE(got.size() == 1 + functions.size() * static_cast<std::size_t>(count));
    for (std::size_t k = 0; k != functions.size(); ++k) {
      const auto first = static_cast<std::ptrdiff_t>(1 + k * static_cast<std::size_t>(count));
      const auto [own, other] =
          std::mismatch(got.begin() + first, got.begin() + first + count - 1, wanted.begin() + first);
      const auto at = static_cast<std::size_t>(own - got.begin() - first);
      INFO(fmt::format("{} of the {}s {:#x} and {:#x}, mixed: {}", functions[k].first, name_of(type),
                       values[at / values.size() % values.size()], values[at % values.size()], is_mixed));
      CHECK(*own == *other);
    }
  }
}
