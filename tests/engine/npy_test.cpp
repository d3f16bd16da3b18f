// What needs no NumPy. tests/numpy holds the format against NumPy itself.
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "support/test.hpp"
#include "weft/backends/cpu/host_compiler.hpp"

using detail::read_file;
using detail::cpu::TemporaryFolder;

namespace {

std::string with_header(const std::string& header, const std::string& data = "") {
  return std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header + data;
}

}  // namespace

TEST_CASE("an array comes back from its .npy file, or the error names the cause") {
  const TemporaryFolder folder;
  const std::string path = folder.path("a \"b\"\n{}.npy");
  const auto matrix = run(use({1.F, 2.F, 3.F, 4.F, 5.F, 6.F}, extents(2, 3)));
  save_npy(path, matrix);
  CHECK(load_npy<float, Extents<dyn, 3>>(path) == matrix);
  CHECK(npy_info(path).dtype == "float32");
  CHECK(npy_info(path).shape == std::vector<i64>{2, 3});

  CHECK_ERROR(FileError, "holds float32, but float64 was asked for", load_npy<double, Dims<2>>(path));
  CHECK_ERROR(ShapeError, "has rank 2, but rank 1", load_npy<float>(path));
  CHECK_ERROR(ShapeError, "static extent 4", load_npy<float, Extents<dyn, 4>>(path));
  CHECK_ERROR(FileError, "No such file", load_npy<float>(folder.path("missing")));
  CHECK_ERROR(FileError, "cannot load", load_npy<float>(folder.path("")));
  CHECK_ERROR(FileError, "zip archive", load_npy<float>(folder.write("zip", "PK\3\4....")));
  CHECK_ERROR(FileError, "does not start as a .npy file", load_npy<float>(folder.write("text", "1, 2, 3\n")));
  const std::string whole = read_file(path).value();
  for (std::size_t kept = 1; kept != whole.size(); ++kept)
    CHECK_ERROR(FileError, "cut short", load_npy<float, Dims<2>>(folder.write("cut", whole.substr(0, kept))));
}

TEST_CASE("a header that claims more than its file holds allocates nothing") {
  const TemporaryFolder folder;
  const auto load = [&](const char* shape) {
    return load_npy<float, Dims<2>>(
        folder.write("big", with_header(fmt::format("{{'descr': '<f4', 'fortran_order': True, 'shape': {}}}", shape))));
  };
  CHECK_ERROR(FileError, "needs 4000000000000000 bytes, but 0 are left", load("(1000000000, 1000000)"));
  CHECK_ERROR(FileError, "2^56", load("(4294967296, 4294967296)"));
  CHECK_ERROR(FileError, "an extent from 0", load("(-1, 2)"));
  CHECK_ERROR(FileError, "an extent from 0", load("(99999999999999999999, 2)"));
  CHECK_ERROR(FileError, "'bf16', which NumPy does not have",
              load_npy_as<float>(folder.write(
                  "sizeless", with_header("{'descr': '<bf16', 'fortran_order': False, 'shape': (9999,)}"))));
}

TEST_CASE("a failed save leaves the old file whole, and nothing beside it") {
  const TemporaryFolder folder;
  const std::string path = folder.path("kept.npy");
  save_npy(path, Array<int>(extents(2), {1, 2}));

  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{1000, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = message_of<FileError>([&] { save_npy(path, Array<int>(extents(1000))); });
  ::setrlimit(RLIMIT_FSIZE, &limit);
  static_cast<void>(std::signal(SIGXFSZ, handler));

  CHECK(message.ends_with("File too large"));
  CHECK(load_npy<int>(path).to_vector() == std::vector{1, 2});
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path("")), {}) == 1);
}

TEST_CASE("a mutated header is read rightly or refused") {
  const TemporaryFolder folder;
  const std::string letters = std::string("{}()[],:'\" \n-0123456789LuTF<>|\xff") + '\0';
  std::mt19937 random(1);
  int read = 0;
  constexpr int tries = 5000;
  for (int round = 0; round != tries; ++round) {
    std::string header = "{'descr': '<u1', 'fortran_order': False, 'shape': (2, 3), }\n";
    for (auto edits = 1 + random() % 3; edits-- != 0;)
      header.replace(random() % header.size(), random() % 3, random() % 3, letters[random() % letters.size()]);
    try {
      const auto array = load_npy<u8, Dims<2>>(folder.write("mutant", with_header(header, "abcdef")));
      REQUIRE(std::string("abcdef").starts_with(std::string(array.begin(), array.end())));
      ++read;
    } catch (const FileError&) {
    } catch (const ShapeError&) {
    }
  }
  CHECK((read > tries / 100 && read < tries / 2));
}

namespace {

struct Ion {
  i8 charge;
  std::array<double, 2> place;

  bool operator==(const Ion&) const = default;
};
WEFT_RECORD(Ion, charge, place)

}  // namespace

TEST_CASE("a record takes its fields by name, and numbers convert only where that is asked") {
  const TemporaryFolder folder;
  const std::string path = folder.path("ions.npy");
  const Array<Ion> ions(extents(2), {Ion{-1, {0.5, 2}}, Ion{1, {3, 4}}});
  save_npy(path, ions);
  CHECK(load_npy<Ion>(path) == ions);
  CHECK(npy_info(path).dtype == "{charge: int8, place: float64[2]}");
  CHECK_ERROR(FileError, "structured type {charge", load_npy<float>(path));

  const auto with_fields = [&](const char* fields) {
    return folder.write(
        "fields",
        with_header(fmt::format("{{'descr': [{}], 'fortran_order': False, 'shape': (1,)}}", fields), "\1\2\3\4\5"));
  };
  const std::string mixed = with_fields("('place', '|u1', (2,)), ('', '|V1'), ('charge', '>i2')");
  CHECK_ERROR(FileError, "its field 'charge' holds int16, but int8 was asked for", load_npy<Ion>(mixed));
  CHECK(load_npy_as<Ion>(mixed)(0) == Ion{5, {1, 2}});
  CHECK_ERROR(FileError, "no field 'place', but only {charge: int8}", load_npy<Ion>(with_fields("('charge', '|i1')")));
  CHECK_ERROR(FileError, "'place' has extents [], but [2]",
              load_npy<Ion>(with_fields("('charge', '|i1'), ('place', '<f8')")));
  CHECK_ERROR(FileError, "larger than 2 GiB", load_npy<Ion>(with_fields("('a', '<f8', (999999, 999999))")));

  save_npy(path, Array<double>(extents(3), {-2.7, 1e9, 0.1}));
  CHECK(load_npy_as<i16>(path) == run(cast<i16>(use(load_npy<double>(path)))));
  CHECK(load_npy_as<bfloat16>(path) == run(cast<bfloat16>(use(load_npy<double>(path)))));
}
