# Writes OUTPUT, a test of the code in PAGES.
#
# Each table row that ends with an example and its result is checked. The `cpp` blocks of a page are run in order, each
# seeing the variables of those before it; one that defines a function is put outside.
# Brackets and semicolons mean something in CMake's lists, so the text is never split into one.
set(checks "")
set(tests "")
foreach(page IN LISTS PAGES)
  file(READ "${page}" text)
  string(REGEX REPLACE "\n\\|[^\n]* \\| `([^`\n]+\\)|[a-z]+\\([^`\n]+)` \\| `([-0-9[(t][^`\n]*)` \\|" "\n@CHECK(shown(\\1) == \"\\2\");" rows "${text}")
  string(REGEX REPLACE "\n[^@\n][^\n]*" "" rows "\n${rows}")
  string(REGEX REPLACE "\n+@" "\n  " rows "${rows}")
  string(APPEND checks "${rows}")

  cmake_path(GET page STEM name)
  string(MAKE_C_IDENTIFIER "${name}" name)
  set(definitions "")
  set(statements "")
  set(braces "")
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    set(text "${CMAKE_MATCH_2}")
    string(REGEX REPLACE "#include [^\n]*\n" "" block "${CMAKE_MATCH_1}")
    if(block MATCHES "\n}\n$" AND NOT block MATCHES "^try")
      string(APPEND definitions "${block}")
    else()
      string(APPEND statements "{\n${block}")
      string(APPEND braces "}")
    endif()
    if(block MATCHES "int main\\(\\)")
      string(APPEND statements "main();\n")
    endif()
  endwhile()
  string(REPLACE "int main()" "void main()" definitions "${definitions}")
  string(APPEND tests "namespace page_${name} {\n${definitions}TEST_CASE(\"${name}\") {\n${statements}${braces}\n}\n}\n")
endforeach()

file(WRITE "${OUTPUT}" "#include \"support/test.hpp\"
#include <weft/autodiff.hpp>
#include <weft/fft.hpp>
#include <weft/linalg.hpp>
#include <weft/special.hpp>
#undef assert
#define assert(...) CHECK((__VA_ARGS__))
#pragma GCC diagnostic ignored \"-Wunused-variable\"
#pragma GCC diagnostic ignored \"-Wunused-but-set-variable\"
TEST_CASE(\"the manual's examples give their results\") {
  const auto shown = [](const auto& program) { return fmt::format(\"{}\", run(program)); };
  const auto v = use({3, 1, 2});
  const auto p = use({1.0, 2.0});
  const auto m = use({1, 2, 3, 4, 5, 6}, extents(2, 3));${checks}}
${tests}")
