// An array with no elements may still have a huge extent, which nothing may walk along.
#include "support/test.hpp"

TEST_CASE("an operation on 2^40 empty rows, or columns, returns at once", "[one_device]") {
  constexpr i64 huge = i64{1} << 40;
  for (const auto& shape : {extents(huge, i64{0}), extents(i64{0}, huge)}) {
    const auto none = use(std::vector<int>(), shape);
    CHECK(run(cumsum(none)).extents() == shape);
    CHECK(run(cumsum(none, axis<0>)).extents() == shape);
    CHECK(run(scanr1(none, std::plus{})).extents() == shape);
    CHECK(run(sort(none)).extents() == shape);
    CHECK(run(transpose(none + 1)).empty());
  }
}
