// The engine's containers, beside the standard library's.
#include <map>

#include "internals/graphs.hpp"
#include "weft/core/one_of.hpp"

namespace {

/// The elements share one owner, whose count shows any that leak or are destroyed twice.
template <std::size_t Inline>
void compare_with_std_vector() {
  using Item = std::pair<std::string, std::shared_ptr<int>>;
  const auto owner = std::make_shared<int>();
  Dice dice(Inline);
  SmallVector<Item, Inline> ours;
  std::vector<Item> theirs;
  for (int step = 0; step != 20'000; ++step) {
    const Item item{std::string(dice.below(40), 'a'), owner};
    const std::size_t place = dice.below(theirs.size() + 1);
    const auto at = theirs.begin() + static_cast<std::ptrdiff_t>(place);
    const auto is_long = [](const Item& one) { return one.first.size() > 20; };
    switch (place == theirs.size() ? dice.below(5) : dice.below(9)) {
      case 0: ours.insert(place, item), theirs.insert(at, item); break;
      case 1: ours.assign(place + 1, item), theirs.assign(place + 1, item); break;
      case 2: ours.append(std::array{item, item}), theirs.insert(theirs.end(), {item, item}); break;
      case 3: ours = SmallVector<Item, Inline>(std::move(ours)); break;
      case 4: ours = SmallVector<Item, Inline>(ours); break;
      case 5: ours.push_back(ours[place]), theirs.push_back(theirs[place]); break;
      case 6: ours.erase(place), theirs.erase(at); break;
      case 7: ours.resize(place), theirs.resize(place); break;
      default: ours.erase_if(is_long), std::erase_if(theirs, is_long); break;
    }
    if (!std::ranges::equal(ours, theirs) || owner.use_count() != 2 + 2 * std::ssize(theirs)) FAIL("at step " << step);
  }
  SUCCEED();
}

}  // namespace

TEST_CASE("a SmallVector behaves as a std::vector, with and without inline elements") {
  compare_with_std_vector<0>();
  compare_with_std_vector<3>();
}

TEST_CASE("a OneOf copies, moves and destroys whichever alternative it holds") {
  using Owner = std::shared_ptr<int>;
  using Held = OneOf<char, Owner, std::string>;
  const auto owner = std::make_shared<int>(7);
  Held first;
  CHECK(*first.get_if<char>() == 0);
  first = owner;
  Held second = first;
  CHECK(owner.use_count() == 3);
  CHECK(second.index() == 1);
  CHECK(second.get_if<std::string>() == nullptr);
  first = std::string(100, 'a');
  CHECK(owner.use_count() == 2);
  CHECK(first.visit([](const auto& value) { return sizeof value; }) == sizeof(std::string));
  std::swap(first, second);
  CHECK(**first.get_if<Owner>() == 7);
  first = second;
  CHECK(*first.get_if<std::string>() == std::string(100, 'a'));
  CHECK(owner.use_count() == 1);
}

TEST_CASE("a KeyMap behaves as a std::map, for keys of any length") {
  Dice dice(1);
  KeyMap<int> ours;
  std::map<std::vector<std::uint64_t>, int> theirs;
  for (int step = 0; step != 50'000; ++step) {
    Key key(dice.below(12));
    for (std::uint64_t& word : key) word = dice.below(3) << dice.pick({0, 32});
    const std::vector<std::uint64_t> same(key.begin(), key.end());
    if (ours.contains(key) != theirs.contains(same) ||
        ours.find_or_add(key, step) != theirs.try_emplace(same, step).first->second)
      FAIL("at step " << step);
  }
  CHECK(ours.size() == theirs.size());
  CHECK(ours.at(std::uint64_t{1}) == theirs.at({1}));
  CHECK(text_key("a") != text_key(std::string_view("a\0", 2)));
}

TEST_CASE("a reference to a node of a graph outlasts the nodes that are added after it") {
  Graph graph;
  const Ids& items = graph.items(graph.add({Op::list}, {add_index_constant(graph, 7)}));
  for (int k = 0; k != 5000; ++k) graph.add({Op::list}, {add_index_constant(graph, k + 8)});
  REQUIRE(items.size() == 1);
  CHECK(graph.is_constant(items.front(), 7));
}
