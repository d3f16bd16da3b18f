// Loads each .npy file, of rank 0 to 3, and saves it again beside itself with ".copy" added. Usage: npy_copy FILE...
#include "weft/api/npy.hpp"

namespace {

template <class T, std::size_t... Rank>
bool copy_as(const std::string& path, const weft::NpyInfo& info, std::index_sequence<Rank...> /*ranks*/) {
  if (info.dtype != weft::detail::npy_type_of<T>().name()) return false;
  return ((info.shape.size() == Rank &&
           (weft::save_npy(path + ".copy", weft::load_npy<T, weft::Dims<Rank>>(path)), true)) ||
          ...);
}

template <class... T>
bool copy(const std::string& path) {
  return (copy_as<T>(path, weft::npy_info(path), std::make_index_sequence<4>()) || ...);
}

}  // namespace

int main(int argc, char** argv) try {
  for (const char* path : std::span(argv + 1, argv + argc)) {
    if (!copy<bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
              std::uint64_t, weft::half, float, double, std::complex<float>, std::complex<double>>(path))
      throw std::runtime_error(fmt::format("{} holds {}", path, weft::npy_info(path).dtype));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
