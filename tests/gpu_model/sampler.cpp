#include "gpu_model/sampler.hpp"

#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "machine_code/step.hpp"

namespace gpu_model {
namespace {

using machine_code::Instruction, machine_code::Operand, machine_code::Step;

constexpr std::uint64_t sector_bytes = 32, most_instructions = 60'000'000;

/// Assumed cycles from the issue of an instruction until its result can be used.
namespace latency {
constexpr double arithmetic = 4, branch = 6, doubles = 8, special = 18, barrier = 20, shared = 27, l1 = 33, tensor = 33,
                 l2 = 270, memory = 650;
}

enum class Unit : std::uint8_t { arithmetic, doubles, special, tensor, shared, load, store, atomic, branch, fence };

Unit unit_of(const Instruction& instruction) {
  using enum Unit;
  static const std::unordered_map<std::string_view, Unit> units{
      {"DADD", doubles}, {"DMUL", doubles}, {"DFMA", doubles}, {"DSETP", doubles}, {"MUFU", special}, {"I2F", special},
      {"F2I", special},  {"F2F", special},  {"LDS", shared},   {"ATOMS", shared},  {"LDL", shared},   {"LDC", shared},
      {"SHFL", shared},  {"MATCH", shared}, {"S2R", shared},   {"LDG", load},      {"LD", load},      {"STG", store},
      {"ST", store},     {"ATOMG", atomic}, {"REDG", atomic},  {"ATOM", atomic},   {"BRA", branch},   {"MEMBAR", fence},
      {"LDSM", shared},  {"LDGSTS", load},  {"MOVM", shared},  {"HMMA", tensor},   {"IMMA", tensor}};
  const auto found = units.find(instruction.opcode->name);
  return found == units.end() ? arithmetic : found->second;
}

Chain later(Chain a, Chain b) { return {std::max(a.from_l2, b.from_l2), std::max(a.from_memory, b.from_memory)}; }
Chain operator+(Chain a, Chain b) { return {a.from_l2 + b.from_l2, a.from_memory + b.from_memory}; }
Chain cycles(double count) { return {count, count}; }

/// When a warp issues, if it issues in order and waits only for its own operands.
class Scoreboard {
 public:
  void issue(const Instruction& instruction, Unit unit, Chain delay) {
    const std::string_view name = instruction.opcode->name;
    const auto& operands = instruction.operands;
    const bool writes = !operands.empty() && operands[0].kind == Operand::Kind::reg && !name.ends_with("SETP");
    const std::size_t written_predicates = unit == Unit::branch ? 0 : instruction.leading_predicates;
    for (std::size_t k = writes ? 1 : 0; k != operands.size(); ++k) {
      const unsigned words = unit != Unit::tensor || operands[k].reg == machine_code::zero_register ? 1
                             : k == 2                                                               ? 2
                                                                                                    : 4;
      for (unsigned word = 0; word != words; ++word) now = later(now, registers_[operands[k].reg + word]);
    }
    now = later(now, predicates_[instruction.guard.number]);
    for (std::size_t k = written_predicates; k < instruction.predicates.size(); ++k)
      now = later(now, predicates_[instruction.predicates[k].number]);

    if (name == "LDGSTS") copies_ = later(copies_, now + delay);
    if (name == "DEPBAR") now = later(now, copies_);
    if (writes && operands[0].reg != machine_code::zero_register) {
      const unsigned words = unit == Unit::tensor     ? 4
                             : name == "LDSM"         ? instruction.matrices()
                             : name.starts_with("LD") ? std::max(1U, instruction.access_type().bytes / 4)
                                                      : 1;
      std::fill_n(&registers_[operands[0].reg], words, now + delay);
    }
    for (std::size_t k = 0; k != written_predicates; ++k) predicates_[instruction.predicates[k].number] = now + delay;
    predicates_[machine_code::true_predicate] = {};
    now = now + cycles(unit == Unit::branch ? latency::branch : unit == Unit::fence ? latency::l2 : 1);
  }

  Chain now;

 private:
  Chain copies_;  // when those to shared memory will have arrived
  std::array<Chain, machine_code::register_count + 4> registers_;
  std::array<Chain, machine_code::predicate_count> predicates_;
};

bool holds(std::span<const std::byte> memory, std::uint64_t address) {
  return address - std::bit_cast<std::uint64_t>(memory.data()) < memory.size();
}

/// Whether the address is in shared or local memory, or in one of the module's own tables.
bool is_private(const machine_code::Kernel& kernel, std::uint64_t address) {
  return address >> 32 == machine_code::shared_window || address >> 32 == machine_code::local_window ||
         std::ranges::any_of(kernel.globals, [&](const auto& variables) { return holds(*variables, address); });
}

/// Notes the sectors that blocks touch, and at its end puts back those that they wrote.
class Footprint {
 public:
  explicit Footprint(const machine_code::Launch& launch) : launch_(launch) {}
  Footprint(const Footprint&) = delete;
  Footprint& operator=(const Footprint&) = delete;
  ~Footprint() {
    for (const auto& [address, bytes] : originals_) std::ranges::copy(bytes, std::bit_cast<std::byte*>(address));
  }

  /// Returns whether the step touches a sector that its block has not. An address may come from data that no launch has
  /// really computed, so a lane that strays outside all memory is left out.
  bool touch(Step& step, bool writes) {
    // A copy to shared memory names its source last.
    const auto& operands = step.instruction.operands;
    const Operand& operand = *std::find_if(operands.rbegin(), operands.rend(),
                                           [](const Operand& one) { return one.kind == Operand::Kind::address; });
    const auto bases = step.read_pair(operand.reg);
    bool is_new = false;
    machine_code::for_each_lane(step.lanes, [&](unsigned lane) {
      const std::uint64_t address = bases[lane] + static_cast<std::uint64_t>(operand.value);
      if (!holds(allocation_, address)) allocation_ = launch_.find_allocation(address);
      if (!holds(allocation_, address)) {
        if (!is_private(step.block.kernel, address)) step.lanes &= ~(1U << lane);
      } else if (const std::uint64_t sector = address & ~(sector_bytes - 1); of_block_[writes].insert(sector).second) {
        is_new = true;
        ++sectors_[{allocation_.data(), allocation_.size(), writes}];
        if (writes) originals_.try_emplace(sector, *std::bit_cast<const Sector*>(sector));
      }
    });
    return is_new;
  }

  void forget_block() { of_block_ = {}; }

  [[nodiscard]] std::vector<Traffic> traffic(double blocks) const {
    std::vector<Traffic> all;
    all.reserve(sectors_.size());
    for (const auto& [key, count] : sectors_)
      all.push_back({count * sector_bytes / blocks, static_cast<double>(std::get<std::size_t>(key))});
    return all;
  }

 private:
  using Sector = std::array<std::byte, sector_bytes>;

  const machine_code::Launch& launch_;
  std::span<std::byte> allocation_;                            // It is the last that was touched.
  std::array<std::unordered_set<std::uint64_t>, 2> of_block_;  // read, and written
  std::map<std::tuple<const std::byte*, std::size_t, bool>, double> sectors_;
  std::unordered_map<std::uint64_t, Sector> originals_;
};

class Sampler final : public machine_code::Watcher {
 public:
  explicit Sampler(const machine_code::Launch& launch)
      : footprint(launch),
        boards_((launch.block[0] * launch.block[1] * launch.block[2] - 1) / machine_code::warp_size + 1) {}

  void before(Step& step) override {
    if (step.block.counts.issued > most_instructions) throw machine_code::Fault("the sample is too long");
    const Unit unit = unit_of(step.instruction);
    totals.doubles += unit == Unit::doubles ? 1 : 0;
    totals.special += unit == Unit::special ? 1 : 0;
    totals.tensor += unit == Unit::tensor ? 1 : 0;
    boards_[step.warp.first_thread / machine_code::warp_size].issue(step.instruction, unit, delay_of(step, unit));
  }

  void after_barrier() override {
    const Chain met = latest() + cycles(latency::barrier);
    for (Scoreboard& board : boards_) board.now = met;
  }

  void after_block() override {
    totals.chain = totals.chain + latest();
    std::ranges::fill(boards_, Scoreboard());
    footprint.forget_block();
  }

  Sample totals;
  Footprint footprint;

 private:
  Chain delay_of(Step& step, Unit unit) {
    if (unit == Unit::load || unit == Unit::store || unit == Unit::atomic) {
      const bool misses = footprint.touch(step, unit != Unit::load) || unit == Unit::atomic;
      return misses ? Chain{latency::l2, latency::memory} : cycles(latency::l1);
    }
    return cycles(unit == Unit::shared    ? latency::shared
                  : unit == Unit::special ? latency::special
                  : unit == Unit::tensor  ? latency::tensor
                  : unit == Unit::doubles ? latency::doubles
                                          : latency::arithmetic);
  }

  [[nodiscard]] Chain latest() const {
    Chain last;
    for (const Scoreboard& board : boards_) last = later(last, board.now);
    return last;
  }

  std::vector<Scoreboard> boards_;
};

/// Two blocks, away from the ends and from the middle, where edge cases lie.
std::vector<std::uint64_t> choose_blocks(std::uint64_t blocks) {
  if (blocks == 1) return {0};
  return {blocks * 380 / 1000, blocks * 711 / 1000};
}

}  // namespace

double Findings::bytes(std::uint64_t blocks) const {
  double total = 0;
  for (const auto& [each, limit] : traffic) total += std::min(each * static_cast<double>(blocks), limit);
  return total;
}

Findings sample_launch(const machine_code::Kernel& kernel, machine_code::Launch launch) try {
  const std::vector<std::uint64_t> chosen = choose_blocks(block_count(launch));
  Sampler sampler(launch);
  launch.chosen_blocks = chosen;
  launch.watcher = &sampler;
  const machine_code::LaunchCounts run = machine_code::execute(kernel, launch);

  const auto blocks = static_cast<double>(chosen.size());
  const auto mean = [&](auto total) { return static_cast<double>(total) / blocks; };
  Findings findings{{.issued = mean(run.counts.issued),
                     .integer = mean(run.counts.integer_pipe),
                     .doubles = mean(sampler.totals.doubles),
                     .special = mean(sampler.totals.special),
                     .tensor = mean(sampler.totals.tensor),
                     .l1_passes = mean(run.counts.l1_passes),
                     .local_accesses = mean(run.counts.local_accesses),
                     .atomics = mean(run.counts.global_atomics),
                     .chain = {mean(sampler.totals.chain.from_l2), mean(sampler.totals.chain.from_memory)},
                     .registers = run.registers,
                     .shared_bytes = run.shared_bytes},
                    sampler.footprint.traffic(blocks),
                    {}};
  for (const Traffic& each : findings.traffic) findings.sample.distinct_sectors += each.bytes_of_a_block / sector_bytes;
  return findings;
} catch (const machine_code::Fault& fault) {
  return {{}, {}, fault.what()};
}

}  // namespace gpu_model
