// What an .npz archive refuses. tests/numpy holds the format against NumPy itself.
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <weft/interop/npz.hpp>

#include "support/test.hpp"
#include "weft/backends/cpu/host_compiler.hpp"

using detail::read_file;
using detail::cpu::TemporaryFolder;

TEST_CASE("arrays come back from an archive, or the error names the cause") {
  const TemporaryFolder folder;
  const std::string path = folder.path("a \"b\".npz");
  const Array<int> numbers(extents(3), {1, 2, 3});
  const Compression compression = GENERATE(Compression::stored, Compression::deflated);
  save_npz(path, "numbers", numbers, "../none", Array<float, Dims<2>>(), compression);
  CHECK(npz_names(path) == std::vector<std::string>{"numbers", "../none"});
  CHECK(load_npz<int>(path, "numbers") == numbers);
  CHECK(load_npz<float, Dims<2>>(path, "../none").empty());
  const NpzFile archive(path);
  CHECK(archive.names() == npz_names(path));
  CHECK(archive.load_as<double>("numbers") == Array<double>(extents(3), {1, 2, 3}));
  CHECK_ERROR(FileError, "load \"numbers\" from", archive.load<float>("numbers"));
  CHECK(archive.load<int>("numbers") == numbers);

  CHECK_ERROR(FileError, "no array of that name; its entries are numbers.npy, ../none.npy", load_npz<int>(path, "x"));
  CHECK_ERROR(FileError, "holds int32, but float32 was asked for", load_npz<float>(path, "numbers"));
  CHECK_ERROR(ShapeError, "has rank 1, but rank 2", load_npz<int, Dims<2>>(path, "numbers"));
  CHECK_ERROR(FileError, "No such file", npz_names(folder.path("missing")));
  CHECK_ERROR(FileError, "two arrays have the name", save_npz(path, "a", numbers, "a", numbers));
  save_npy(folder.path("plain"), numbers);
  CHECK_ERROR(FileError, "load it with load_npy", npz_names(folder.path("plain")));

  const std::string whole = read_file(path).value();
  for (std::size_t kept = 2; kept < whole.size(); kept += 7)
    CHECK_ERROR(FileError, "cut short", load_npz<int>(folder.write("cut", whole.substr(0, kept)), "numbers"));
  for (std::size_t at = 0; at != whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x24;
    try {
      const Array<int> loaded = load_npz<int>(folder.write("damaged", damaged), "numbers");
      REQUIRE(loaded == numbers);
    } catch (const Error& error) {
      REQUIRE(std::string(error.what()).starts_with("cannot load"));
    }
  }
  std::string boastful = whole;
  boastful.replace(boastful.find("PK\1\2") + 24, 4, "\xf0\xff\xff\x7f");
  CHECK_ERROR(FileError, "claims 2147483632 bytes", load_npz<int>(folder.write("boastful", boastful), "numbers"));
  boastful[boastful.find("PK\1\2") + 10] = 12;  // The method is now bzip2.
  CHECK_ERROR(FileError, "by method 12, but must be stored or deflated",
              load_npz<int>(folder.write("boastful", boastful), "numbers"));
}

TEST_CASE("a failed save leaves the old archive whole, and nothing beside it") {
  const TemporaryFolder folder;
  const std::string path = folder.path("kept.npz");
  save_npz(path, "old", Array<int>(extents(2), {1, 2}));

  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{1000, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = message_of<FileError>([&] { save_npz(path, "new", Array<int>(extents(10'000))); });
  ::setrlimit(RLIMIT_FSIZE, &limit);
  static_cast<void>(std::signal(SIGXFSZ, handler));

  CHECK(message.ends_with("File too large"));
  CHECK(npz_names(path) == std::vector<std::string>{"old"});
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path("")), {}) == 1);
}

TEST_CASE("an array that is larger than the host's memory is refused before any is taken") {
  const TemporaryFolder folder;
  const std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (2000000000000,)}";
  const std::string path =
      folder.write("sparse.npy", std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header);
  std::filesystem::resize_file(path, 2'000'000'001'000);
  CHECK_ERROR(FileError, "bytes of memory that there are", load_npy<u8>(path));
}

TEST_CASE("an entry that was appended under the same name replaces the old one") {
  const TemporaryFolder folder;
  const std::string path = folder.path("grown.npz");
  const Array<int> fresh(extents(2), {3, 4});
  save_npz(path, "first", Array<int>(extents(1), {1}), "other", fresh, "later", fresh);
  std::string bytes = read_file(path).value();
  for (std::size_t at = 0; (at = bytes.find("later")) != std::string::npos;) bytes.replace(at, 5, "first");
  CHECK(load_npz<int>(folder.write("grown.npz", bytes), "first") == fresh);
  CHECK(npz_names(path) == std::vector<std::string>{"first", "other"});
}
