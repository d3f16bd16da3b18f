// libFuzzer's target for the .npy and .npz readers, which readers.sh builds and runs. Whatever the bytes are, a reader
// must give an array that the file can hold, or a typed error that names a cause.
#include <sys/mman.h>

#include <weft/interop/npz.hpp>

namespace {

struct Spot {
  float x;
  std::complex<double> z;
};
WEFT_RECORD(Spot, x, z)

struct Particle {
  std::int8_t charge;
  std::array<double, 2> place;
  Spot spot;
  bool alive;
};
WEFT_RECORD(Particle, charge, place, spot, alive)

constexpr std::string_view internal_error = "internal error in weft";

void require(bool holds, std::string_view otherwise) {
  if (holds) return;
  fmt::print(stderr, "readers: {}\n", otherwise);
  std::abort();
}

/// A path whose file holds `bytes` until the next call, and that touches no disk.
const std::string& path_to(std::string_view bytes) {
  static const int file = ::memfd_create("input", 0);
  static const std::string path = fmt::format("/proc/self/fd/{}", file);
  require(::ftruncate(file, 0) == 0 && ::pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input cannot be written");
  return path;
}

/// What `read` gives, or nothing if it refuses the file properly. An exception of any other type ends the process.
template <class F>
auto attempt(F read) -> std::optional<decltype(read())> {
  std::string_view message;
  const auto check = [&] {
    const std::size_t cause = message.find("\": ");
    require(message.starts_with("cannot load \"") && cause != std::string_view::npos && cause + 3 < message.size() &&
                message.find(internal_error) == std::string_view::npos,
            fmt::format("this names no cause: {}", message));
  };
  try {
    return read();
  } catch (const weft::FileError& error) {
    message = error.what();
    check();
  } catch (const weft::ShapeError& error) {
    message = error.what();
    check();
  }
  return std::nullopt;
}

template <class T, class E>
std::string_view bytes_of(const weft::Array<T, E>& array) {
  return {reinterpret_cast<const char*>(array.data()), static_cast<std::size_t>(array.size()) * sizeof(T)};
}

template <class T, std::size_t Rank>
void check_npy(const std::string& path, const weft::NpyInfo& info, std::size_t file_bytes) {
  const auto converted = attempt([&] { return weft::load_npy_as<T, weft::Dims<Rank>>(path); });
  if (converted) {
    require(std::ranges::equal(converted->extents().values(), info.shape), "npy_info gives another shape");
    require(std::cmp_less_equal(converted->size(), file_bytes), "there are more elements than the file has bytes");
  }
  if constexpr (!std::same_as<T, weft::bfloat16>) {
    if (const auto exact = attempt([&] { return weft::load_npy<T, weft::Dims<Rank>>(path); }))
      require(converted && bytes_of(*converted) == bytes_of(*exact), "load_npy_as differs from load_npy");
  }
}

template <class... T>
void check_npy_as(const std::string& path, const weft::NpyInfo& info, std::size_t file_bytes) {
  switch (info.shape.size()) {
    case 0: return check_npy<double, 0>(path, info, file_bytes);
    case 1: return (check_npy<T, 1>(path, info, file_bytes), ...);
    default: return check_npy<std::int32_t, 3>(path, info, file_bytes), check_npy<Particle, 2>(path, info, file_bytes);
  }
}

void check_npz(const std::string& path, const std::vector<std::string>& names) {
  constexpr std::size_t most_entries = 3;
  for (const std::string& name : std::span(names).first(std::min(names.size(), most_entries))) {
    attempt([&] { return weft::load_npz<std::int32_t, weft::Dims<3>>(path, name); });
    attempt([&] { return weft::load_npz<std::uint8_t>(path, name); });
    attempt([&] { return weft::load_npz<Particle>(path, name); });
  }
  attempt([&] { return weft::load_npz<float>(path, "absent"); });
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer gives the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // Errors quote the file, and libFuzzer learns the words for which they are searched.
  if (bytes.find(internal_error) != std::string_view::npos) return 0;
  const std::string& path = path_to(bytes);
  if (const auto names = attempt([&] { return weft::npz_names(path); })) check_npz(path, *names);
  if (const auto info = attempt([&] { return weft::npy_info(path); }))
    check_npy_as<bool, std::uint64_t, weft::half, weft::bfloat16, std::complex<float>, Particle>(path, *info, size);
  return 0;
}
