#include "counts/vectors.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include "machine_code/cubin.hpp"

namespace {

/// The bytes that each line of a kernel's body moves at once, for those that name a type such as weft_vector<f32, 4>.
std::map<int, unsigned> vector_accesses(const std::string& source) {
  std::map<int, unsigned> bytes_by_line;
  std::istringstream lines(source);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    unsigned bits = 0, count = 0;
    const std::size_t type = line.find("weft_vector<");
    if (type != std::string::npos && line.find("weft_bits<weft_vector") == std::string::npos &&
        std::sscanf(&line[type], "weft_vector<%*[a-z]%u, %u>", &bits, &count) == 2)
      bytes_by_line[number] = bits / 8 * count;
  }
  return bytes_by_line;
}

}  // namespace

int count_split_vectors(const weft::detail::cuda::Nvrtc& nvrtc, const std::string& source) {
  const std::map<int, unsigned> asked = vector_accesses(source);
  if (asked.empty()) return 0;
  const std::string cubin = nvrtc.compile_cached(source, {90, false}, {}, std::array{"--generate-line-info"});

  // Where only some words of a vector are used, the compiler loads just those. That is no split, as any narrower store
  // is.
  std::set<int> found;
  std::map<int, unsigned> bytes_in_pieces;
  for (const auto& [name, kernel] : machine_code::load_cubin(cubin.data())) {
    for (const machine_code::Instruction& instruction : kernel.code) {
      const auto access = asked.find(instruction.source_line);
      if (access == asked.end() || instruction.opcode == nullptr) continue;
      if (instruction.opcode->name != "LDG" && instruction.opcode->name != "STG") continue;
      found.insert(access->first);
      if (const unsigned bytes = instruction.access_type().bytes; bytes < access->second)
        bytes_in_pieces[access->first] += instruction.opcode->name == "LDG" ? bytes : access->second;
    }
  }
  if (found.empty()) throw std::runtime_error("no instruction could be traced to a vector access of the source");
  return static_cast<int>(
      std::ranges::count_if(bytes_in_pieces, [&](const auto& line) { return line.second >= asked.at(line.first); }));
}
