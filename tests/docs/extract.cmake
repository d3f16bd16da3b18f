# Writes OUTPUT, a test of every table row in PAGES that ends with an example and its result.
set(checks "")
foreach(page IN LISTS PAGES)
  file(READ "${page}" text)
  # Brackets and semicolons mean something in CMake's lists, so rows are rewritten in place and never split.
  string(REGEX REPLACE "\n\\|[^\n]* \\| `([^`\n]+\\)|[a-z]+\\([^`\n]+)` \\| `([-0-9[(t][^`\n]*)` \\|" "\n@CHECK(shown(\\1) == \"\\2\");" text "${text}")
  string(REGEX REPLACE "\n[^@\n][^\n]*" "" text "\n${text}")
  string(REGEX REPLACE "\n+@" "\n  " text "${text}")
  string(APPEND checks "${text}")
endforeach()
file(WRITE "${OUTPUT}" "#include \"support/test.hpp\"
TEST_CASE(\"the manual's examples give their results\") {
  const auto shown = [](const auto& program) { return fmt::format(\"{}\", run(program)); };
  const auto v = use({3, 1, 2});
  const auto m = use({1, 2, 3, 4, 5, 6}, extents(2, 3));${checks}}
")
