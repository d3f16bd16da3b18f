#include "gpu_model/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <random>

namespace gpu_model {
namespace {

/// A sample may stray past its allocation. With nothing near it, what it finds does not depend on where the system puts
/// mappings.
constexpr std::size_t margin = std::size_t{1} << 30;

std::vector<std::uint32_t> make_pattern(const Scenario& scenario) {
  std::mt19937 random;
  const auto below = [&](unsigned bound) { return static_cast<std::uint32_t>(random() % bound); };
  std::vector<std::uint32_t> words(PatternMemory::period / sizeof(std::uint32_t));
  for (std::size_t k = 0; k != words.size(); ++k) {
    if (scenario.integer_bytes != 0) {
      words[k] = k * sizeof(std::uint32_t) % scenario.integer_bytes == 0 ? below(scenario.bound) : 0;
    } else {
      // A float between 0 and 2, whose low bits are a half between 1 and 2.
      const float number = 0.01F + static_cast<float>(below(1'980'000)) * 1e-6F;
      words[k] = (std::bit_cast<std::uint32_t>(number) & 0xffff0000) | (0x3c00 + below(0x400));
    }
  }
  return words;
}

void* checked(void* mapping) {
  if (mapping == MAP_FAILED) driver_double::violation("the model cannot map its memory");
  return mapping;
}

}  // namespace

PatternMemory::PatternMemory(const Scenario& scenario) : file_(::memfd_create("pattern", MFD_CLOEXEC)) {
  if (::write(file_, make_pattern(scenario).data(), period) != period)
    driver_double::violation("the model cannot make its memory");
}

PatternMemory::~PatternMemory() { ::close(file_); }

void* PatternMemory::map(std::size_t bytes) const {
  constexpr int flags = MAP_PRIVATE | MAP_NORESERVE;
  auto* const start =
      margin +
      static_cast<char*>(checked(::mmap(nullptr, bytes + 2 * margin, PROT_NONE, flags | MAP_ANONYMOUS, -1, 0)));
  for (std::size_t at = 0; at < bytes; at += period)
    checked(::mmap(start + at, std::min(period, bytes - at), PROT_READ | PROT_WRITE, flags | MAP_FIXED, file_, 0));
  return start;
}

void PatternMemory::unmap(void* memory, std::size_t bytes) {
  ::munmap(static_cast<char*>(memory) - margin, bytes + 2 * margin);
}

}  // namespace gpu_model
