// Saves a .npy file of each type and shape, or checks that each loads whole. Usage: saved_files save|load FOLDER
// released.sh builds it against the released headers to save and against today's to load, so it may use only what both
// have.
#include <cstring>
#include <random>
#include <weft/weft.hpp>

namespace {

/// Random bits, which include NaNs and subnormal numbers. The generator's sequence is the same in every build.
template <class T, class E>
weft::Array<T, E> sample(E shape) {
  weft::Array<T, E> array(shape);
  std::mt19937 random(static_cast<unsigned>(shape.size()));
  const std::span bytes(reinterpret_cast<unsigned char*>(array.data()),
                        static_cast<std::size_t>(array.size()) * sizeof(T));
  for (unsigned char& byte : bytes) byte = static_cast<unsigned char>(random() % (std::same_as<T, bool> ? 2 : 256));
  return array;
}

struct Files {
  bool saves;
  std::string folder;
  int count = 0;

  template <class T, class E>
  void visit(E shape) {
    const std::string path = fmt::format("{}/{}.npy", folder, count++);
    const weft::Array<T, E> wanted = sample<T>(shape);
    if (saves) return weft::save_npy(path, wanted);
    const auto got = weft::load_npy<T, E>(path);
    const std::size_t bytes = static_cast<std::size_t>(wanted.size()) * sizeof(T);
    if (got.extents() != shape || (bytes != 0 && std::memcmp(got.data(), wanted.data(), bytes) != 0))
      throw std::runtime_error(
          fmt::format("{}, of {}, does not load as it was saved", path, weft::npy_info(path).dtype));
  }

  template <class... T>
  void visit_types() {
    (visit<T>(weft::extents()), ...);
    (visit<T>(weft::extents(0)), ...);
    (visit<T>(weft::extents(100'003)), ...);
    (visit<T>(weft::extents(3, 0, 2)), ...);
    (visit<T>(weft::extents(7, 1, 33)), ...);
  }
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: saved_files save|load FOLDER");
  Files files{std::string_view(argv[1]) == "save", argv[2]};
  files
      .visit_types<bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                   std::int64_t, std::uint64_t, weft::half, float, double, std::complex<float>, std::complex<double>>();
  fmt::print("{} files were {}\n", files.count, files.saves ? "saved" : "loaded whole");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
