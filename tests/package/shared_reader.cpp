#include <weft/weft.hpp>

[[gnu::visibility("default")]] int read_buffer(const void* buffer) {
  return weft::run(weft::use(*static_cast<const weft::Buffer<int>*>(buffer)) + 1)(1);
}
