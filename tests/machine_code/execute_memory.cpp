// Loads, stores and atomics. Each access is checked against its allocation and its alignment, and its traffic counted.
#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "machine_code/step.hpp"

namespace machine_code {
namespace {

using std::uint32_t, std::uint64_t;

enum class Space : std::uint8_t { global, shared, local, generic };

constexpr unsigned sector_bytes = 32, line_bytes = 128, bank_count = 32;

bool holds(std::span<const std::byte> memory, uint64_t address, std::size_t bytes) {
  const uint64_t offset = address - reinterpret_cast<uint64_t>(memory.data());
  return offset < memory.size() && bytes <= memory.size() - offset;
}

std::byte* in_global_memory(Block& block, uint64_t address, std::size_t bytes) {
  if (!holds(block.last_allocation, address, bytes)) {
    block.last_allocation = block.launch.find_allocation(address);
    for (const std::shared_ptr<Bytes>& variables : block.kernel.globals) {
      if (holds(*variables, address, bytes)) block.last_allocation = *variables;
    }
    if (!holds(block.last_allocation, address, bytes))
      throw Fault(fmt::format("{} bytes at {:#x} are outside every allocation", bytes, address));
  }
  return std::bit_cast<std::byte*>(address);
}

std::byte* in_window(std::span<std::byte> memory, uint64_t offset, std::size_t bytes) {
  if (offset + bytes > memory.size())
    throw Fault(fmt::format("{} bytes at {:#x} are outside the {} that are there", bytes, offset, memory.size()));
  return &memory[offset];
}

/// The memory that one address operand names in each running lane.
class Access {
 public:
  Access(Step& step, std::size_t operand, Space space, std::size_t bytes) : step_(step), space_(space), bytes_(bytes) {
    const Operand& address = step.operand(operand);
    const auto offset = static_cast<uint64_t>(address.value);
    if (space == Space::shared || space == Space::local) {
      const auto &base = step.read_register(address.reg), &uniform = step.read_register(address.uniform_offset);
      addresses_ = tabulate([&](unsigned lane) { return (base[lane] + uniform[lane] + offset) & window_mask; });
    } else {
      if (address.uniform_offset != zero_register) throw Fault("a global address with two registers is not known");
      const auto base = step.read_pair(address.reg);
      addresses_ = tabulate([&](unsigned lane) { return base[lane] + offset; });
    }
    if (space == Space::generic) resolve_window();
    count();
  }

  [[nodiscard]] Space space() const { return space_; }

  [[nodiscard]] std::byte* operator[](unsigned lane) const {
    const uint64_t address = addresses_[lane];
    if ((address & (bytes_ - 1)) != 0) throw Fault(fmt::format("{} bytes at {:#x} are misaligned", bytes_, address));
    if (space_ == Space::global) return in_global_memory(step_.block, address, bytes_);
    if (space_ == Space::shared) return in_window(step_.block.shared, address, bytes_);
    const std::size_t stack_bytes = step_.block.kernel.stack_bytes;
    return in_window(std::span(step_.warp.stacks).subspan(lane * stack_bytes, stack_bytes), address, bytes_);
  }

 private:
  static constexpr uint64_t window_mask = 0xffffff;

  /// The first lane decides the space. A lane that disagrees is then outside it, and faults.
  void resolve_window() {
    const uint64_t window = addresses_[first_lane(step_.lanes)] >> 32;
    space_ = window == shared_window ? Space::shared : window == local_window ? Space::local : Space::global;
    if (space_ == Space::global) return;
    for (uint64_t& address : addresses_) address -= window << 32;
  }

  void count() const {
    Counts& counts = step_.block.counts;
    if (space_ == Space::local) return static_cast<void>(++counts.local_accesses);
    PerLane<uint64_t> sorted;
    std::size_t size = 0;
    for_each_lane(step_.lanes, [&](unsigned lane) { sorted[size++] = addresses_[lane]; });
    const std::span used(sorted.data(), size);
    if (!std::ranges::is_sorted(used)) std::ranges::sort(used);
    const auto for_each_distinct = [&](unsigned unit_bytes, auto f) {
      for (std::size_t k = 0; k != size; ++k) {
        if (k == 0 || used[k] / unit_bytes != used[k - 1] / unit_bytes) f(used[k] / unit_bytes);
      }
    };
    if (space_ == Space::global) {
      for_each_distinct(sector_bytes, [&](uint64_t) { ++counts.sectors; });
      for_each_distinct(line_bytes, [&](uint64_t) { ++counts.l1_passes; });
      return;
    }
    // A bank serves one word in each pass, to all the lanes that want it.
    std::array<unsigned, bank_count> words_in_bank{};
    for_each_distinct(4, [&](uint64_t word) {
      for (std::size_t k = 0; 4 * k < bytes_; ++k) ++words_in_bank[(word + k) % bank_count];
    });
    counts.l1_passes += std::ranges::max(words_in_bank);
  }

  Step& step_;
  Space space_;
  std::size_t bytes_;
  PerLane<uint64_t> addresses_{};
};

/// Writes the first operand from each lane's memory. A narrow value is extended, and a wide one fills several
/// registers.
template <std::invocable<unsigned> Locate>
void load_registers(Step& step, Locate locate) {
  const DataType type = step.instruction.access_type();
  PerLane<const std::byte*> places{};
  for_each_lane(step.lanes, [&](unsigned lane) { places[lane] = locate(lane); });
  const auto load_word = [&]<class T>(T value, unsigned word) {
    PerLane<uint32_t> values{};
    for_each_lane(step.lanes, [&](unsigned lane) {
      std::memcpy(&value, places[lane] + 4 * word, sizeof value);
      values[lane] = static_cast<uint32_t>(value);  // NOLINT(bugprone-signed-char-misuse): it extends the sign
    });
    step.write_register(step.operand(0).reg, word, values);
  };
  const bool is_signed = type.kind == DataType::Kind::signed_integer;
  if (type.bytes == 1) is_signed ? load_word(std::int8_t{}, 0) : load_word(std::uint8_t{}, 0);
  if (type.bytes == 2) is_signed ? load_word(std::int16_t{}, 0) : load_word(std::uint16_t{}, 0);
  for (unsigned word = 0; word != type.bytes / 4; ++word) load_word(uint32_t{}, word);
}

template <Space In>
void load(Step& step) {
  const Access access(step, 1, In, step.instruction.access_type().bytes);
  load_registers(step, [&](unsigned lane) { return access[lane]; });
}

/// Eight lanes give the rows of each matrix, which take a pass of their own through the banks.
void load_matrices(Step& step) {
  if (step.lanes != all_lanes) throw Fault("only a whole warp can load matrices");
  std::array<PerLane<uint32_t>, 4> matrices{};
  for (unsigned k = 0; k != step.instruction.matrices(); ++k) {
    step.lanes = 0xffU << 8 * k;
    const Access rows(step, 1, Space::shared, 16);
    for (unsigned row = 0; row != 8; ++row) std::memcpy(&matrices[k][4 * row], rows[8 * k + row], 16);
  }
  step.lanes = all_lanes;
  for (unsigned k = 0; k != step.instruction.matrices(); ++k)
    step.write_register(step.operand(0).reg, k, step.has("MT88") ? transposed_matrix(matrices[k]) : matrices[k]);
}

void load_constant(Step& step) {
  const Operand& address = step.operand(1);
  const PerLane<uint32_t> offsets = step.read_register(address.reg);
  const std::byte* const first = step.constant(address.bank, 0, 1);
  const std::size_t size = step.block.constant_banks.at(address.bank).size();
  const std::size_t bytes = step.instruction.access_type().bytes;
  load_registers(step, [&](unsigned lane) {
    const uint32_t offset = offsets[lane] + static_cast<uint32_t>(address.value);
    if (offset + bytes > size) throw Fault("a constant is outside its bank");
    return first + offset;
  });
}

template <Space In>
void store(Step& step) {
  const unsigned bytes = step.instruction.access_type().bytes;
  const Access access(step, 0, In, bytes);
  const unsigned source = step.operand(1).reg;
  for_each_lane(step.lanes, [&](unsigned lane) {
    std::byte* const place = access[lane];
    if (bytes < 4) std::memcpy(place, &step.read_register(source)[lane], bytes);
    for (unsigned word = 0; word != bytes / 4; ++word)
      std::memcpy(place + 4 * word, &step.read_register(source, word)[lane], 4);
  });
  step.block.idle_yields = 0;
}

/// What an atomic leaves in memory. Only a compare-and-swap has a `second` value.
template <std::unsigned_integral Bits>
Bits updated(const Step& step, Bits old, Bits value, Bits second) {
  using Float = std::conditional_t<sizeof(Bits) == 8, double, float>;
  using Signed = std::make_signed_t<Bits>;
  const DataType::Kind kind = step.instruction.access_type().kind;
  if (kind == DataType::Kind::floating) {
    if (!step.has("ADD")) throw Fault("the only atomic on floats that is known is ADD");
    const auto flush = [&](Float x) {
      return step.has("FTZ") && std::abs(x) < std::numeric_limits<Float>::min() ? std::copysign(Float{0}, x) : x;
    };
    return std::bit_cast<Bits>(flush(flush(std::bit_cast<Float>(old)) + flush(std::bit_cast<Float>(value))));
  }
  const bool less =
      kind == DataType::Kind::signed_integer ? static_cast<Signed>(old) < static_cast<Signed>(value) : old < value;
  if (step.has("POPC")) return old + 1;
  if (step.has("ADD")) return old + value;
  if (step.has("MIN")) return less ? old : value;
  if (step.has("MAX")) return less ? value : old;
  if (step.has("AND")) return old & value;
  if (step.has("OR")) return old | value;
  if (step.has("XOR")) return old ^ value;
  if (step.has("INC")) return old >= value ? 0 : old + 1;
  if (step.has("DEC")) return old == 0 || old > value ? value : old - 1;
  if (step.has("EXCH")) return value;
  return old == value ? second : old;
}

/// A reduction is an atomic with no result. CAST gives whether it swapped, in place of the old value.
template <std::unsigned_integral Bits>
void update_atomically(Step& step, Space space) {
  const std::size_t address = step.operand(0).kind == Operand::Kind::address ? 0 : 1;
  const Access access(step, address, space, sizeof(Bits));
  const auto read_if_given = [&](std::size_t k) {
    return k < step.instruction.operands.size() ? step.read<Bits>(k) : PerLane<Bits>{};
  };
  const auto values = read_if_given(address + 1), seconds = read_if_given(address + 2);
  PerLane<Bits> results{};
  for_each_lane(step.lanes, [&](unsigned lane) {
    Bits old = 0;
    std::memcpy(&old, access[lane], sizeof old);
    const Bits next = updated(step, old, values[lane], seconds[lane]);
    std::memcpy(access[lane], &next, sizeof next);
    if (next != old) step.block.idle_yields = 0;
    results[lane] = step.has("CAST") ? Bits{old == values[lane]} : old;
  });
  if (address != 0) step.write(results);
  // A generic atomic's predicate says whether its address was one that it can serve.
  if (step.instruction.leading_predicates != 0) step.write_predicate(0, all_lanes);
  if (access.space() == Space::global)
    step.block.counts.global_atomics += static_cast<unsigned>(std::popcount(step.lanes));
}

template <Space In>
void atomic(Step& step) {
  step.instruction.access_type().bytes == 8 ? update_atomically<uint64_t>(step, In)
                                            : update_atomically<uint32_t>(step, In);
}

// Asynchronous copies finish at once.

void copy_to_shared(Step& step) {
  const unsigned bytes = step.instruction.access_type().bytes;
  const Access to(step, 0, Space::shared, bytes), from(step, 1, Space::global, bytes);
  for_each_lane(step.lanes, [&](unsigned lane) { std::memcpy(to[lane], from[lane], bytes); });
}

void bulk_copy_to_shared(Step& step) {
  const std::size_t bytes = std::size_t{16} * (step.read<uint32_t>(2)[0] & 0xffff);
  std::memcpy(in_window(step.block.shared, step.read_register(step.operand(0).reg)[0], bytes),
              in_global_memory(step.block, step.read_pair(step.operand(1).reg)[0], bytes), bytes);
  step.block.counts.sectors += (bytes + sector_bytes - 1) / sector_bytes;
  step.block.counts.l1_passes += (bytes + line_bytes - 1) / line_bytes;
}

/// Initialises an mbarrier, arrives at one, or tests whether the phase of a given parity has ended.
void transaction_barrier(Step& step) {
  const std::size_t place = step.has("EXCH") || step.has("ARRIVE") ? 1 : 0;
  const unsigned lane = first_lane(step.lanes);
  const uint64_t address =
      step.read_register(step.operand(place).reg)[lane] + static_cast<uint64_t>(step.operand(place).value);
  const uint32_t value = step.read<uint32_t>(place + 1)[lane];
  if (step.has("EXCH")) {
    step.block.transaction_barriers[address] = {(0 - (value >> 1)) & 0xfffff};  // the count is kept negated
    return;
  }
  Block::TransactionBarrier& barrier = step.block.transaction_barriers.at(address);
  if (step.has("ARRIVE")) {
    barrier.arrivals += static_cast<unsigned>(std::popcount(step.lanes));
    return;
  }
  const bool ended = barrier.arrivals / barrier.expected % 2 != value >> 31;
  step.write_predicate(0, ended ? all_lanes : 0);
  if (!ended) step.yield();
}

/// Every store is visible at once here, and there are no caches to fill or to invalidate.
void no_effect(Step& /*step*/) {}

constexpr std::string_view accesses = "E U8 S8 U16 S16 64 128 CONSTANT STRONG SM GPU SYS LU EF EL";
constexpr std::string_view atomics =
    "E ADD MIN MAX AND OR XOR INC DEC EXCH CAS CAST SPIN POPC 32 64 S32 S64 F32 F64 FTZ RN STRONG SM GPU SYS";

constexpr std::array opcodes{
    Opcode{"LDG", Pipe::other, accesses, load<Space::global>},
    Opcode{"LDS", Pipe::other, accesses, load<Space::shared>},
    Opcode{"LDSM", Pipe::other, "16 M88 MT88 2 4", load_matrices},
    Opcode{"LDL", Pipe::other, accesses, load<Space::local>},
    Opcode{"LD", Pipe::other, accesses, load<Space::generic>},
    Opcode{"LDC", Pipe::other, "U8 S8 U16 S16 64", load_constant},
    Opcode{"STG", Pipe::other, accesses, store<Space::global>},
    Opcode{"STS", Pipe::other, accesses, store<Space::shared>},
    Opcode{"STL", Pipe::other, accesses, store<Space::local>},
    Opcode{"ST", Pipe::other, accesses, store<Space::generic>},
    Opcode{"ATOMG", Pipe::other, atomics, atomic<Space::global>},
    Opcode{"REDG", Pipe::other, atomics, atomic<Space::global>},
    Opcode{"ATOMS", Pipe::other, atomics, atomic<Space::shared>},
    Opcode{"ATOM", Pipe::other, atomics, atomic<Space::generic>},
    Opcode{"LDGSTS", Pipe::other, "E 64 128 BYPASS", copy_to_shared},
    Opcode{"UBLKCP", Pipe::other, "S G", bulk_copy_to_shared},
    Opcode{"SYNCS", Pipe::other, "EXCH 64 ARRIVE TRANS64 PHASECHK TRYWAIT", transaction_barrier},
    Opcode{"MEMBAR", Pipe::other, "SC ALL CTA GPU SYS", no_effect},
    Opcode{"FENCE", Pipe::other, "VIEW ASYNC S", no_effect},
    Opcode{"CCTL", Pipe::other, "E PF1 PF2 IVALL", no_effect},
    Opcode{"ERRBAR", Pipe::other, "", no_effect},
    Opcode{"CGAERRBAR", Pipe::other, "", no_effect},
    Opcode{"DEPBAR", Pipe::other, "LE", no_effect},
    Opcode{"LDGDEPBAR", Pipe::other, "", no_effect},
};

}  // namespace

std::span<const Opcode> memory_opcodes() { return opcodes; }

}  // namespace machine_code
