#include <weft/precompile.hpp>

static weft::Acc<int> successors(const weft::Acc<int>& x) { return x + 1; }
WEFT_PRECOMPILE(successors)

[[gnu::visibility("default")]] int read_buffer(const void* buffer) {
  return weft::download(weft::synchronize(weft::compile(successors)(*static_cast<const weft::Buffer<int>*>(buffer))))(
      1);
}
