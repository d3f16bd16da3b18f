#include <weft/weft.hpp>

[[gnu::visibility("default")]] const void* make_buffer() {
  static const weft::Buffer<int> buffer = weft::upload(weft::default_device(), {1, 2});
  return &buffer;
}
