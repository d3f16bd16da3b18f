// Instructions that pass values between lanes, or tell a thread where it is.
#include "machine_code/step.hpp"

namespace machine_code {
namespace {

using std::uint32_t, std::uint64_t;

/// As PTX's shfl. The last operand holds a mask that splits the warp into segments, and a lane at which to clamp.
void shuffle(Step& step) {
  const auto values = step.read<uint32_t>(1), amounts = step.read<uint32_t>(2), bounds = step.read<uint32_t>(3);
  LaneMask in_range = 0;
  step.write(tabulate([&](unsigned lane) {
    const uint32_t amount = amounts[lane] % warp_size, segment = bounds[lane] >> 8 & 31;
    const auto limit = static_cast<int>((lane & segment) | (bounds[lane] & 31 & ~segment));
    const auto source = static_cast<int>(step.has("UP")     ? lane - amount
                                         : step.has("DOWN") ? lane + amount
                                         : step.has("IDX")  ? (lane & segment) | (amount & ~segment)
                                                            : lane ^ amount);
    if (step.has("UP") ? source < limit : source > limit) return values[lane];
    in_range |= 1U << lane;
    // What a lane that is not running gives is undefined, so nothing may depend on it.
    return contains(step.lanes, static_cast<unsigned>(source)) ? values[static_cast<unsigned>(source)] : 0xdeadbeef;
  }));
  step.write_predicate(0, in_range);
  ++step.block.counts.l1_passes;
}

void vote(Step& step) {
  const LaneMask ballot = step.lanes & step.predicate(1);
  if (!step.instruction.operands.empty()) step.write(tabulate([&](unsigned) { return ballot; }));
  step.write_predicate(0, (step.has("ALL") ? ballot == step.lanes : ballot != 0) ? all_lanes : 0);
}

void match(Step& step) {
  const auto write_peers = [&](const auto& values) {
    step.write(tabulate([&](unsigned lane) { return step.lanes & lanes_holding(values, values[lane]); }));
  };
  step.has("U64") ? write_peers(step.read<uint64_t>(1)) : write_peers(step.read<uint32_t>(1));
}

/// With no suffix for its operator, it is AND.
void reduce(Step& step) {
  const auto values = step.read<uint32_t>(1);
  const uint32_t sign = step.has("S32") ? 1U << 31 : 0;
  uint32_t total = values[first_lane(step.lanes)];
  for_each_lane(step.lanes & (step.lanes - 1), [&](unsigned lane) {
    const uint32_t value = values[lane];
    total = step.has("SUM")   ? total + value
            : step.has("MIN") ? std::min(total ^ sign, value ^ sign) ^ sign
            : step.has("MAX") ? std::max(total ^ sign, value ^ sign) ^ sign
            : step.has("OR")  ? total | value
            : step.has("XOR") ? total ^ value
                              : total & value;
  });
  step.write(tabulate([&](unsigned) { return total; }));
}

/// Its predicate marks the lanes whose value is not the one that was taken.
void to_uniform_register(Step& step) {
  const auto values = step.read<uint32_t>(1);
  step.write(values);
  if (!step.instruction.predicates.empty())
    step.write_predicate(0, ~lanes_holding(values, values[first_lane(step.lanes)]));
}

void elect(Step& step) {
  step.write(tabulate([&](unsigned) { return first_lane(step.lanes); }));
  step.write_predicate(0, 1U << first_lane(step.lanes));
}

void read_special_register(Step& step) {
  const std::string_view name = step.operand(1).name;
  const auto give = [&](auto f) { step.write(tabulate([&](unsigned lane) -> uint32_t { return f(lane); })); };
  const auto axis = static_cast<std::size_t>(name.back() - 'X');
  if (name.starts_with("SR_TID.")) {
    const auto [width, height, depth] = step.block.launch.block;
    const std::array strides{1U, width, width * height};
    const unsigned stride = strides.at(axis), extent = step.block.launch.block[axis];
    if (height * depth == 1 && axis == 0) return give([&](unsigned lane) { return step.warp.first_thread + lane; });
    return give([&](unsigned lane) { return (step.warp.first_thread + lane) / stride % extent; });
  }
  if (name.starts_with("SR_CTAID.")) return give([&](unsigned) { return step.block.index.at(axis); });
  if (name == "SR_LANEID") return give([](unsigned lane) { return lane; });
  if (name == "SR_EQMASK") return give([](unsigned lane) { return 1U << lane; });
  if (name == "SR_LTMASK") return give([](unsigned lane) { return ~(all_lanes << lane); });
  if (name == "SR_LEMASK") return give([](unsigned lane) { return ~(all_lanes << lane << 1); });
  if (name == "SR_GEMASK") return give([](unsigned lane) { return all_lanes << lane; });
  if (name == "SR_GTMASK") return give([](unsigned lane) { return all_lanes << lane << 1; });
  if (name == "SR_SWINHI") return give([](unsigned) { return shared_window; });
  if (name == "SR_CgaCtaId") return give([](unsigned) { return 0U; });  // each cluster is one block
  throw Fault("the special register " + step.operand(1).name + " is not known");
}

/// The clock counts the instructions that the launch has issued.
void read_special_pair(Step& step) {
  const std::string& name = step.operand(1).name;
  if (name != "SRZ" && name != "SR_CLOCKLO") throw Fault("the special register " + name + " is not known");
  const uint64_t value = name == "SRZ" ? 0 : step.block.counts.issued;
  step.write(tabulate([&](unsigned) { return value; }));
}

constexpr std::array opcodes{
    Opcode{"SHFL", Pipe::other, "UP DOWN IDX BFLY", shuffle},
    Opcode{"VOTE", Pipe::integer, "ANY ALL", vote},
    Opcode{"VOTEU", Pipe::other, "ANY ALL", vote},
    Opcode{"MATCH", Pipe::other, "ANY U64", match},
    Opcode{"REDUX", Pipe::other, "SUM MIN MAX OR XOR S32", reduce},
    Opcode{"R2UR", Pipe::other, "", to_uniform_register},
    Opcode{"ELECT", Pipe::other, "", elect},
    Opcode{"S2R", Pipe::other, "", read_special_register},
    Opcode{"S2UR", Pipe::other, "", read_special_register},
    Opcode{"CS2R", Pipe::integer, "", read_special_pair},
};

}  // namespace

std::span<const Opcode> warp_opcodes() { return opcodes; }

}  // namespace machine_code
