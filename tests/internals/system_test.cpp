// What weft reads of the machine and its settings.
#include <filesystem>

#include "support/test.hpp"
#include "weft/backends/cpu/process.hpp"
#include "weft/core/recent_map.hpp"
#include "weft/runtime/control_group.hpp"

namespace {

/// The cores and the bytes of a process on a machine that has just these files.
std::pair<u64, u64> limits_under(const std::vector<std::pair<std::string, std::string>>& files) {
  const detail::cpu::TemporaryFolder root;
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
    static_cast<void>(root.write(name, contents));
  }
  const detail::ControlGroup group(root.path(""));
  return {group.cores(), group.memory_bytes()};
}

}  // namespace

TEST_CASE("the least limit of the groups around the process holds") {
  using Pair = std::pair<u64, u64>;
  constexpr u64 none = detail::ControlGroup::no_limit;
  CHECK(limits_under({}) == Pair(none, none));
  CHECK(limits_under({{"proc/self/cgroup", "0::/\n"},
                      {"sys/fs/cgroup/cpu.max", "150000 100000\n"},
                      {"sys/fs/cgroup/memory.max", "max\n"}}) == Pair(2, none));
  CHECK(limits_under({{"proc/self/cgroup", "0::/pod/job\n"},
                      {"sys/fs/cgroup/pod/job/cpu.max", "max 100000\n"},
                      {"sys/fs/cgroup/pod/cpu.max", "5000 100000\n"},
                      {"sys/fs/cgroup/pod/job/memory.max", "1048576\n"},
                      {"sys/fs/cgroup/pod/memory.max", "4194304\n"}}) == Pair(1, 1 << 20));
  CHECK(limits_under({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/a1\n3:memory:/docker/a1\n0::/\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
                      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}}) == Pair(3, 8192));
}

TEST_CASE("a number of bytes is read whole, or not at all") {
  CHECK(detail::parse_bytes("123") == 123U);
  for (const char* text : {"1G", "1g", "1GB", "1 GiB", "1024M"}) CHECK(detail::parse_bytes(text) == u64{1} << 30);
  for (const char* text : {"G", "1.5G", "-1", "1e9", "1GG", "1iB", "99999999999T"}) CHECK(!detail::parse_bytes(text));
}

TEST_CASE("a cache keeps what is in use, and forgets the rest") {
  detail::RecentMap<u64> cache(10);
  cache.add(u64{0}, std::make_shared<u64>(0));
  const std::weak_ptr<u64> unused = cache.add(u64{1}, std::make_shared<u64>(1));
  for (u64 key = 2; key != 100; ++key) {
    cache.add(key, std::make_shared<u64>(key));
    REQUIRE(cache.find(u64{0}));
  }
  CHECK(unused.expired());
  CHECK(*cache.find(u64{95}) == 95);
}
