// What needs no NumPy. tests/numpy holds the format against NumPy itself.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "support/test.hpp"
#include "weft/backends/cpu/host_compiler.hpp"
#include "weft/files/file.hpp"

using detail::read_file;
using detail::cpu::TemporaryFolder;

namespace {

std::string with_header(const std::string& header, const std::string& data = "") {
  return std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header + data;
}

/// A file of one element, which has the bytes of `value`.
template <class T>
std::string file_of(const TemporaryFolder& folder, const std::string& descr, const T& value) {
  return folder.write("one.npy",
                      with_header(fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': (1,)}}", descr),
                                  std::string(reinterpret_cast<const char*>(&value), sizeof value)));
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
        with_header(fmt::format("{{'descr': [{}], 'fortran_order': False, 'shape': (1,)}}", fields), {1, 2, 3, 0, 5}));
  };
  const std::string mixed = with_fields("('place', '|u1', (2,)), ('', '|V1'), ('charge', '>i2')");
  CHECK_ERROR(FileError, "its field 'charge' holds int16, but int8 was asked for", load_npy<Ion>(mixed));
  CHECK(load_npy_as<Ion>(mixed)(0) == Ion{5, {1, 2}});
  CHECK_ERROR(FileError, "no field 'place', but only {charge: int8}", load_npy<Ion>(with_fields("('charge', '|i1')")));
  CHECK_ERROR(FileError, "'place' has extents [], but [2]",
              load_npy<Ion>(with_fields("('charge', '|i1'), ('place', '<f8')")));
  CHECK_ERROR(FileError, "larger than 2 GiB", load_npy<Ion>(with_fields("('a', '<f8', (999999, 999999))")));

  save_npy(path, Array<double>(extents(3), {-2.7, 32767.5, 0.1}));
  CHECK(load_npy_as<i16>(path) == run(cast<i16>(use(load_npy<double>(path)))));
  CHECK(load_npy_as<bfloat16>(path) == run(cast<bfloat16>(use(load_npy<double>(path)))));
}

TEST_CASE("a number that the type has no room for is refused with its value") {
  const TemporaryFolder folder;
  CHECK_ERROR(FileError, "holds 5000000000, which is outside the range of int32",
              load_npy_as<int>(file_of(folder, "'<i8'", i64{5'000'000'000})));
  CHECK_ERROR(FileError, "holds 5000000000,", load_npy_as<int>(file_of(folder, "'<f8'", 5e9)));
  CHECK_ERROR(FileError, "holds -1,", load_npy_as<u64>(file_of(folder, "'<i4'", -1)));
  CHECK_ERROR(FileError, "holds 18446744073709551615,", load_npy_as<i64>(file_of(folder, "'<u8'", ~u64{0})));
  CHECK_ERROR(FileError, "range of int64", load_npy_as<i64>(file_of(folder, "'<f8'", 0x1p63)));
  CHECK_ERROR(FileError, "holds nan,", load_npy_as<int>(file_of(folder, "'<f8'", std::nan(""))));
  CHECK_ERROR(FileError, "holds 1e+300,", load_npy_as<float>(file_of(folder, "'<f8'", 1e300)));
  CHECK_ERROR(FileError, "holds 70000,", load_npy_as<half>(file_of(folder, "'<i4'", 70'000)));
  CHECK_ERROR(FileError, "its field 'f0' holds 128,",
              load_npy_as<std::tuple<i8>>(file_of(folder, "[('f0', '<i4')]", 128)));
  CHECK(load_npy_as<i64>(file_of(folder, "'<f8'", -0x1p63))(0) == std::numeric_limits<i64>::min());
  CHECK(load_npy_as<i8>(file_of(folder, "'<i4'", -128))(0) == -128);
  CHECK(std::isinf(load_npy_as<float>(file_of(folder, "'<f8'", HUGE_VAL))(0)));
}

namespace {

struct Measured {
  int größe;  // NOLINT(readability-identifier-naming)
};
WEFT_RECORD(Measured, größe)

}  // namespace

TEST_CASE("every spelling of a type loads, and so do names in Latin-1") {
  const TemporaryFolder folder;
  for (const char* descr : {"'<d'", "'d'", "'float64'", "'double'", "'=f8'"})
    CHECK(load_npy<double>(file_of(folder, descr, 2.5))(0) == 2.5);
  CHECK(load_npy<i8>(file_of(folder, "'b'", i8{-3}))(0) == -3);
  CHECK(load_npy<bool>(file_of(folder, "'?'", true))(0));
  CHECK(load_npy_as<float>(file_of(folder, "'<V2'", bfloat16(1.5F)))(0) == 1.5F);
  CHECK(load_npy_as<u64>(file_of(folder, "'<f16'", 0x1p63L + 1))(0) == (u64{1} << 63) + 1);
  CHECK(load_npy_as<std::complex<double>>(file_of(folder, "'<c32'", std::array{1.5L, -2.L}))(0) ==
        std::complex(1.5, -2.));
  CHECK_ERROR(FileError, "holds float128, but float64", load_npy<double>(file_of(folder, "'<f16'", 1.L)));
  CHECK(load_npy<Measured>(file_of(folder, "[('gr\366\337e', '<i4')]", 7))(0).größe == 7);

  // A field that is skipped still has its size.
  const std::array pair{1, 2};
  CHECK(std::get<0>(load_npy<std::tuple<int>>(file_of(folder, "[('a', 'f'), ('f0', 'i')]", pair))(0)) == 2);
  CHECK_ERROR(FileError, "the type 'i2,i2'",
              load_npy<std::tuple<int>>(file_of(folder, "[('a', 'i2,i2'), ('f0', 'i')]", pair)));
}

TEST_CASE("a save keeps the owner, the permissions and the links of a file") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const std::string path = folder.path("data.npy");
  const std::string link = folder.path("link.npy");
  const Array<int> longer(extents(3), {1, 2, 3});
  const Array<int> shorter(extents(1), {4});
  fs::create_symlink("data.npy", link);
  save_npy(link, shorter);
  CHECK(load_npy<int>(path) == shorter);

  const uid_t owner = ::chown(path.c_str(), 1234, 1234) == 0 ? 1234 : ::geteuid();
  ::chmod(path.c_str(), 0640);
  save_npy(link, longer);
  struct stat status {};
  ::stat(path.c_str(), &status);
  CHECK(status.st_uid == owner);
  CHECK((status.st_mode & 0777) == 0640);
  CHECK(fs::is_symlink(link));
  CHECK(load_npy<int>(path) == longer);

  fs::create_hard_link(path, folder.path("twin.npy"));
  save_npy(path, shorter);
  CHECK(load_npy<int>(folder.path("twin.npy")) == shorter);
  CHECK(std::cmp_equal(fs::file_size(path), status.st_size - 8));
  CHECK(std::distance(fs::directory_iterator(folder.path("")), {}) == 3);
}

TEST_CASE("a process that is ended during a save leaves no draft") {
  const TemporaryFolder folder;
  const pid_t child = ::fork();
  if (child == 0) {
    static_cast<void>(std::signal(SIGTERM, SIG_DFL));
    detail::replace_file(folder.path("cut.npy"), [](const detail::OpenFile& draft) {
      draft.write("half");
      static_cast<void>(std::raise(SIGTERM));
    });
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  CHECK(WIFSIGNALED(status));
  // A file system with no unnamed files gets the finished one.
  std::filesystem::remove(folder.path("cut.npy"));
  CHECK(std::filesystem::is_empty(folder.path("")));
}
