// Loading, the disk cache, exit and fork: each seen from outside a process.
#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "weft/backends/cpu/host_compiler.hpp"

namespace {

namespace fs = std::filesystem;
using weft::detail::cpu::TemporaryFolder;

std::string quoted(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

std::string beside_us(const char* name) { return fs::read_symlink("/proc/self/exe").replace_filename(name); }

/// What the probe prints, to either stream, and its status unless that is 0.
std::string probe(const std::string& settings, const std::string& scenario = "sum") {
  const std::string command =
      fmt::format("env -u WEFT_DEVICE {} {} {} 2>&1", settings, quoted(beside_us("probe")), scenario);
  std::FILE* pipe = ::popen(command.c_str(), "r");
  std::string output(1 << 14, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  const int status = ::pclose(pipe);
  return status == 0 ? output : fmt::format("{} [status {}]", output, status);
}

std::string on_double() {
  return fmt::format("WEFT_DEVICE=cuda WEFT_CUDA_DRIVER={0} WEFT_NVRTC={0} ", quoted(beside_us("libdriver_double.so")));
}

void check_says(const std::string& output, const std::string& expected) {
  CAPTURE(output);
  CHECK(output.find(expected) != std::string::npos);
}

/// Leaves out the entry that shows that the compiler works.
std::vector<fs::path> entries(const std::string& folder) {
  std::vector<fs::path> all{fs::directory_iterator(folder), fs::directory_iterator()};
  std::erase_if(all, [](const fs::path& path) {
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str().find("weft_probe") != std::string::npos;
  });
  return all;
}

/// A program in `folder` that does `action` where the source is a kernel's, and is otherwise the C++ compiler.
std::string compiler_that(const TemporaryFolder& folder, const std::string& action) {
  std::string path = folder.write(
      "g++", fmt::format("#!/bin/sh\ncase \"$*\" in *' -c '*-ffp-contract*) {};; esac\nexec c++ \"$@\"\n", action));
  fs::permissions(path, fs::perms::owner_all);
  return path;
}

ino_t inode(const fs::path& path) {
  struct stat status {};
  ::stat(path.c_str(), &status);
  return status.st_ino;
}

}  // namespace

TEST_CASE("each reason for having no GPU is named") {
  check_says(probe("WEFT_DEVICE=cuda WEFT_CUDA_DRIVER=/missing/libcuda.so.1"),
             "DeviceError: WEFT_DEVICE: no CUDA driver: /missing/libcuda.so.1");
  check_says(probe("WEFT_DEVICE=cuda WEFT_CUDA_DRIVER=libm.so.6"), "cannot find cuInit");
  check_says(probe(on_double() + "DOUBLE_INIT_STATUS=34"), "the toolkit's stub");
  check_says(probe(on_double() + "DOUBLE_INIT_STATUS=100"), "finds no GPU");
  check_says(probe(on_double() + "DOUBLE_INIT_STATUS=803"), "does not match");
  check_says(probe(on_double() + "WEFT_DEVICE=cuda:1"), "there is no cuda:1: the driver finds 1 GPU");
  check_says(probe(on_double() + "WEFT_NVRTC=/missing/libnvrtc.so"), "no NVRTC");
  check_says(probe(on_double() + "DOUBLE_CAPABILITY=61"), "is an sm_61");
  check_says(probe(on_double() + "DOUBLE_CAPABILITY=70"), "NVRTC 13.0 cannot compile for sm_70");
  check_says(probe("WEFT_DEVICE=tpu"), "unknown device \"tpu\"");
  check_says(probe("WEFT_DEVICE=cpu WEFT_THREADS=0"), "WEFT_THREADS is \"0\"");
}

TEST_CASE("an NVRTC newer than the driver works, or the error names both") {
  CHECK(probe(on_double() + "DOUBLE_NVRTC_VERSION=13020") == "5050");
  CHECK(probe(on_double() + "DOUBLE_CAPABILITY=120") == "5050");
  check_says(probe(on_double() + "DOUBLE_NVRTC_VERSION=13020 DOUBLE_CAPABILITY=120"),
             "for CUDA 13.0, cannot load what NVRTC 13.2 made");
  check_says(probe(on_double() + "DOUBLE_DRIVER_VERSION=12040"), "NVRTC 13.0 does not suit a driver for CUDA 12.4");
}

TEST_CASE("a GPU that NVRTC does not know gets PTX, since the nearest CUBIN may be a Tegra's") {
  CHECK(probe(on_double() + "DOUBLE_CAPABILITY=103") == "5050");
}

TEST_CASE("NVRTC is found where conda and pip put it, and one that has dropped the GPU is passed over") {
  const TemporaryFolder toolkit;
  fs::create_directory(toolkit.path("lib"));
  for (const char* name : {"lib/libnvrtc.so.14", "lib/libnvrtc.so.15"})
    fs::copy_file(beside_us("libdriver_double.so"), toolkit.path(name));
  for (const char* variable : {"CUDA_HOME", "CONDA_PREFIX"}) {
    CHECK(probe(fmt::format("{} WEFT_NVRTC= {}={} DOUBLE_DRIVER_VERSION=15000 DOUBLE_CAPABILITY=75", on_double(),
                            variable, quoted(toolkit.path("")))) == "5050");
  }
}

TEST_CASE("a GPU that cannot be used hides no other, and is not passed over in silence") {
  const std::string unchosen = on_double() + "WEFT_DEVICE= ";
  const std::string second = probe(unchosen + "DOUBLE_CAPABILITY='61 90'", "default");
  check_says(second, "weft: passing over a GPU");
  check_says(second, "cuda:0 is an sm_61");
  CHECK(second.ends_with("cuda:1"));
  CHECK(probe(on_double() + "DOUBLE_CAPABILITY='90 61 80'", "gpus") == "cuda:0 cuda:2 ");
  for (const char* cause : {"WEFT_NVRTC=/missing", "DOUBLE_INIT_STATUS=803"}) {
    const std::string output = probe(unchosen + cause, "default");
    check_says(output, "weft: passing over a GPU");
    CHECK(output.find("passing over") == output.rfind("passing over"));
    CHECK(output.ends_with("cpu"));
  }
  CHECK(probe(unchosen + "DOUBLE_INIT_STATUS=100", "default") == "cpu");
  const std::string old = probe(unchosen + "WEFT_CUDA_DRIVER=" + quoted(beside_us("libold_driver.so")), "default");
  check_says(old, "weft: passing over a GPU");
  check_says(old, "is for CUDA 11.8, but weft needs 12.0 or later");
}

TEST_CASE("the default device is the first that works") {
  CHECK(probe(on_double() + "WEFT_DEVICE=", "default") == "cuda:0");
  CHECK(probe("WEFT_CUDA_DRIVER=/missing", "default") == "cpu");
  const std::string fallen_back = probe("WEFT_CUDA_DRIVER=/missing WEFT_CXX=/missing");
  check_says(fallen_back, "slow reference device");
  check_says(fallen_back, "WEFT_CXX names \"/missing\"");
  CHECK(fallen_back.ends_with("5050"));
}

TEST_CASE("buffers may live until the process ends") {
  for (const std::string& settings :
       std::vector<std::string>{on_double(), "WEFT_DEVICE=cpu", "WEFT_DEVICE=simulator", "WEFT_DEVICE=reference"})
    CHECK(probe(settings, "exit") == "[2, 3]");
}

TEST_CASE("a forked child can use the cpu, and is told that it cannot use CUDA") {
  CHECK(probe("WEFT_DEVICE=cpu WEFT_THREADS=4", "fork") == "499999500000");
  check_says(probe(on_double(), "fork"), "forked after CUDA started");
}

TEST_CASE("the disk cache is used, and survives damage") {
  const TemporaryFolder folder;
  const std::string cache = folder.path("a 'cache'; $(with) */ odd\nname");
  const std::string settings = fmt::format("WEFT_DEVICE=cpu WEFT_CACHE_DIR={0} TMPDIR={0}", quoted(cache));
  fs::create_directories(cache);
  fs::permissions(cache, fs::perms::owner_all);
  REQUIRE(probe(settings) == "5050");
  REQUIRE(entries(cache).size() == 1);
  const fs::path entry = entries(cache)[0];
  const std::uintmax_t size = fs::file_size(entry);
  const ino_t first = inode(entry);
  CHECK(probe(settings) == "5050");
  CHECK(inode(entry) == first);

  const auto check_heals = [&] {
    const ino_t damaged = inode(entry);
    CHECK(probe(settings) == "5050");
    CHECK(inode(entry) != damaged);
    CHECK(fs::file_size(entry) == size);
  };
  for (const std::uintmax_t kept : {std::uintmax_t{0}, size / 2}) {
    fs::resize_file(entry, kept);
    check_heals();
  }
  std::fstream(entry, std::ios::in | std::ios::out | std::ios::binary).seekp(-3000, std::ios::end).put('\x5a');
  check_heals();
}

TEST_CASE("whatever affects a binary is in its key") {
  const TemporaryFolder folder;
  const std::string settings = fmt::format("{} WEFT_CACHE_DIR={} ", on_double(), quoted(folder.path("cache")));
  std::size_t known = 0;
  for (const auto& [change, scenario] : {std::pair("", "sum"),
                                         {"", "fast_sum"},
                                         {"DOUBLE_NVRTC_VERSION=13010", "sum"},
                                         {"DOUBLE_CAPABILITY=80", "sum"}}) {
    CAPTURE(change, scenario);
    CHECK(probe(settings + change, scenario) == "5050");
    CHECK(entries(folder.path("cache")).size() > std::exchange(known, entries(folder.path("cache")).size()));
  }
  CHECK(fs::status(folder.path("cache")).permissions() == fs::perms::owner_all);
}

TEST_CASE("processes may race to fill the cache") {
  const TemporaryFolder folder;
  const std::string settings = "WEFT_DEVICE=cpu WEFT_CACHE_DIR=" + quoted(folder.path("cache"));
  std::vector<std::future<std::string>> outputs(8);
  for (auto& output : outputs) output = std::async(std::launch::async, [&] { return probe(settings); });
  for (auto& output : outputs) CHECK(output.get() == "5050");
  REQUIRE(entries(folder.path("cache")).size() == 1);
  const ino_t entry = inode(entries(folder.path("cache"))[0]);
  CHECK(probe(settings) == "5050");
  CHECK(inode(entries(folder.path("cache"))[0]) == entry);
}

TEST_CASE("a cache that cannot be used costs only a compile") {
  const TemporaryFolder folder;
  CHECK(probe("WEFT_DEVICE=cpu WEFT_CACHE_DIR=" + quoted(folder.write("file", "") + "/cache")) == "5050");
  CHECK(probe("WEFT_DEVICE=cpu WEFT_CACHE_DIR=/proc/self") == "5050");
  fs::create_directory(folder.path("open"));
  fs::permissions(folder.path("open"), fs::perms::all);
  CHECK(probe("WEFT_DEVICE=cpu WEFT_CACHE_DIR=" + quoted(folder.path("open"))) == "5050");
  CHECK(entries(folder.path("open")).empty());
}

TEST_CASE("the cache keeps to its cap, and removes only its own files") {
  const TemporaryFolder folder;
  const std::string other = folder.write("notes.txt", std::string(100'000, 'x'));
  const std::string settings = "WEFT_DEVICE=cpu WEFT_CACHE_DIR=" + quoted(folder.path(""));
  REQUIRE(probe(settings) == "5050");
  const std::vector<fs::path> before = entries(folder.path(""));
  const fs::path oldest = before[before[0] == other ? 1 : 0];
  CHECK(probe(fmt::format("{} WEFT_CACHE_BYTES={}", settings, fs::file_size(oldest) * 3 / 2), "fast_sum") == "5050");
  CHECK(entries(folder.path("")).size() == 2);
  CHECK(!fs::exists(oldest));
  CHECK(fs::exists(other));
}

TEST_CASE("strict mode reports a handle that was dropped unconsumed") {
  CHECK(probe("WEFT_DEVICE=reference", "drop").empty());
  CHECK(probe("WEFT_DEVICE=reference WEFT_STRICT=1", "drop") ==
        "weft: a handle to [2] of i32 on reference was dropped without being consumed\n");
}

TEST_CASE("matmul needs no cuBLAS") { CHECK(probe(on_double() + "WEFT_CUBLAS=/missing", "matmul") == "[[12]]"); }

TEST_CASE("a launch's profile is held against the device") {
  CHECK(probe(on_double(), "profile").empty());
  check_says(probe(on_double() + "DOUBLE_CAPABILITY=80", "profile"), "LimitError: a launch needs an sm_90");
}

TEST_CASE("WEFT_DUMP shows the passes that it lists") {
  const std::string one = probe("WEFT_DEVICE=simulator WEFT_DUMP=fuse");
  check_says(one, "weft: pass fuse took");
  check_says(one, "fold");
  CHECK(one.find("pass trace") == std::string::npos);
  const std::string times = probe("WEFT_DEVICE=simulator WEFT_DUMP=times");
  check_says(times, "weft: pass trace took");
  check_says(times, "weft: pass mark_releases took");
  CHECK(times.find("fold") == std::string::npos);
}

TEST_CASE("a program's kernels are compiled together, and each is cached as if it had been alone") {
  const TemporaryFolder folder;
  const std::string compiler = compiler_that(folder, R"(echo >>"$0.runs")");
  const std::string settings = fmt::format("WEFT_DEVICE=cpu WEFT_THREADS=1 WEFT_CXX={} WEFT_CACHE_DIR={}",
                                           quoted(compiler), quoted(folder.path("cache")));
  const std::string expected = probe("WEFT_DEVICE=reference", "pipeline");
  CHECK(probe(settings, "pipeline") == expected);
  const std::uintmax_t runs = fs::file_size(compiler + ".runs");
  CHECK(runs <= 2);  // What follows a filter is compiled for a guessed length.
  CHECK(entries(folder.path("cache")).size() >= 4);
  CHECK(probe(settings, "pipeline") == expected);
  CHECK(fs::file_size(compiler + ".runs") == runs);
}

TEST_CASE("with a warm cache, a process runs no compiler") {
  const TemporaryFolder folder;
  const std::string compiler = compiler_that(folder, R"(echo >>"$0.runs";; *) echo >>"$0.runs")");
  const std::string settings =
      fmt::format("WEFT_DEVICE=cpu WEFT_CXX={} WEFT_CACHE_DIR={}", quoted(compiler), quoted(folder.path("cache")));
  REQUIRE(probe(settings) == "5050");
  REQUIRE(fs::remove(compiler + ".runs"));
  CHECK(probe(settings) == "5050");
  CHECK(!fs::exists(compiler + ".runs"));
}

TEST_CASE("with a warm cache, a process needs no compiler, and interprets what the cache lacks") {
  const TemporaryFolder folder;
  const std::string settings = "WEFT_CUDA_DRIVER=/missing WEFT_CACHE_DIR=" + quoted(folder.path("cache"));
  check_says(probe(settings + " PATH=/missing", "default"), "no C++ compiler");
  REQUIRE(probe(settings) == "5050");
  CHECK(probe(settings + " PATH=/missing", "default") == "cpu");
  CHECK(probe(settings + " PATH=/missing") == "5050");
  const std::string interpreted = probe(settings + " PATH=/missing", "pipeline");
  check_says(interpreted, "slowly interpreting");
  CHECK(interpreted.ends_with(probe("WEFT_DEVICE=reference", "pipeline")));
}

TEST_CASE("a setting is read whole, or the error names it") {
  const TemporaryFolder folder;
  const std::string settings = "WEFT_DEVICE=cpu WEFT_CACHE_DIR=" + quoted(folder.path("cache"));
  CHECK(probe(settings + " WEFT_CACHE_BYTES=1G") == "5050");
  CHECK(entries(folder.path("cache")).size() == 1);
  check_says(probe(settings + " WEFT_CACHE_BYTES=1.5G", "pipeline"), "WEFT_CACHE_BYTES is \"1.5G\"");
  check_says(probe(settings + " WEFT_VECTOR_BYTES=24"), "WEFT_VECTOR_BYTES is \"24\"");
  CHECK(probe("WEFT_DEVICE=reference WEFT_STRICT=false", "drop").empty());
}

TEST_CASE("cpu opens only if it works") {
  CHECK(probe("WEFT_CUDA_DRIVER=/missing TMPDIR=/missing", "default") == "cpu");

  const TemporaryFolder folder;
  const std::string old = folder.write("g++", "#!/bin/sh\necho 'unrecognized option -std=c++20' >&2\nexit 1\n");
  fs::permissions(old, fs::perms::owner_all);
  CHECK(probe(fmt::format("WEFT_DEVICE=cpu PATH={}:\"$PATH\"", quoted(folder.path("")))) == "5050");
  check_says(probe("WEFT_DEVICE=cpu WEFT_CXX=" + quoted(old), "default"), "unrecognized option -std=c++20");
}

TEST_CASE("cpu works with the threads that it can start") {
  const std::string output =
      probe("WEFT_DEVICE=cpu WEFT_THREADS=4096 prlimit --as=4294967296 --stack=8388608", "pipeline");
  check_says(output, "could not start 4096 (WEFT_THREADS)");
  CHECK(output.ends_with(probe("WEFT_DEVICE=reference", "pipeline")));
}

TEST_CASE("a child does not wait for a thread that it has not inherited") {
  CHECK(probe("WEFT_DEVICE=cpu WEFT_CACHE_DIR=/dev/null", "fork_beside_a_thread") == "50");
}

TEST_CASE("a compiler that is killed is said to be, and an interrupt leaves nothing behind") {
  const TemporaryFolder folder;
  fs::create_directory(folder.path("tmp"));
  const auto with = [&](const std::string& action) {
    return probe(fmt::format("WEFT_DEVICE=cpu WEFT_CACHE_DIR=/dev/null TMPDIR={} WEFT_CXX={}",
                             quoted(folder.path("tmp")), quoted(compiler_that(folder, action))));
  };
  check_says(with("kill -KILL $$"), "ended by signal 9 (Killed)");
  check_says(with("kill -TERM $PPID; exit 1"), "[status ");
  check_says(with(":;; *-shared*-ffp-contract*) kill -TERM $PPID; exit 1"), "[status ");
  CHECK(entries(folder.path("tmp")).empty());
}

TEST_CASE("a buffer of a device that has been opened anew says so") {
  check_says(probe("WEFT_DEVICE=cpu", "after_runtime"), "cannot be used on cpu: a weft::Runtime ended");
}

TEST_CASE("cpu loads no numerical library unasked, and shares no state with one that is named") {
  CHECK(probe("WEFT_DEVICE=cpu WEFT_FFTW=", "libraries").empty());
  check_says(probe("WEFT_DEVICE=cpu WEFT_FFTW=/missing", "libraries"), "WEFT_FFTW names no library that loads");
  if (::dlopen("libfftw3.so.3", RTLD_NOW) == nullptr) return;
  CHECK(probe("WEFT_DEVICE=cpu WEFT_FFTW=libfftw3.so.3", "libraries") == "fftw");
  CHECK(probe("WEFT_DEVICE=cpu WEFT_FFTW=libfftw3.so.3", "fftw_cleanup") == "true");
}

TEST_CASE("a compiler that fails unseen leaves nothing in the cache") {
  const TemporaryFolder folder;
  const std::string cache = folder.path("cache");
  const auto with = [&](const std::string& action) {
    return probe(fmt::format("WEFT_DEVICE=cpu WEFT_CACHE_DIR={} WEFT_CXX={}", quoted(cache),
                             quoted(compiler_that(folder, action))),
                 "ignoring_children");
  };
  check_says(with("kill -KILL $$"), "It wrote nothing");
  check_says(with("exec c++ \"$@\" </dev/null"), "cannot find weft_");
  CHECK(entries(cache).empty());
  CHECK(with(":") == "5050");
}

TEST_CASE("an interrupt that the program handles does not end its compiler") {
  const TemporaryFolder folder;
  CHECK(probe("WEFT_DEVICE=cpu WEFT_CACHE_DIR=/dev/null WEFT_CXX=" + quoted(compiler_that(folder, "kill -INT -$PPID")),
              "handling_interrupts") == "5050");
}

TEST_CASE("the cache is the user's alone under any umask, and an entry that others could write is a miss") {
  const TemporaryFolder folder;
  const std::string settings = "WEFT_DEVICE=cpu WEFT_CACHE_DIR=" + quoted(folder.path("a/b/cache"));
  REQUIRE(probe(settings, "open_umask") == "5050");
  for (const char* made : {"a", "a/b", "a/b/cache"})
    CHECK(fs::status(folder.path(made)).permissions() == fs::perms::owner_all);
  const fs::path entry = entries(folder.path("a/b/cache")).at(0);
  fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  CHECK(probe(settings) == "5050");
  CHECK(fs::status(entry).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("a forked child has threads of its own, and traces what another thread was tracing") {
  CHECK(probe("WEFT_DEVICE=cpu WEFT_THREADS=4", "workers_in_a_fork") == "3 workers");
  CHECK(probe("WEFT_DEVICE=reference", "fork_during_a_trace") == "[2, 3]");
}

TEST_CASE("cpu has all cores where OpenMP binds the first thread to one") {
  if (::dlopen("libgomp.so.1", RTLD_NOW) == nullptr) return;
  // AddressSanitizer would otherwise insist on being loaded first.
  CHECK(probe("WEFT_DEVICE=cpu OMP_PROC_BIND=true LD_PRELOAD=libgomp.so.1 ASAN_OPTIONS=verify_asan_link_order=0",
              "workers") == probe("WEFT_DEVICE=cpu", "workers"));
}

TEST_CASE("tiles need no room on the caller's stack") {
  for (const char* threads : {"1", "2"})
    CHECK(probe(fmt::format("WEFT_DEVICE=cpu WEFT_THREADS={}", threads), "small_stack") == "549755289600 100");
}
