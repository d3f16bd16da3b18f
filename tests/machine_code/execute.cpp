#include "machine_code/execute.hpp"

#include <fmt/format.h>

#include <cfenv>

#include "machine_code/step.hpp"

namespace machine_code {
namespace {

/// Fills bank 0 as the driver does for sm_90.
void pass_arguments(Block& block) {
  constexpr std::size_t block_shape = 0x0, grid_shape = 0xc, local_base = 0x20, stack_top = 0x28, parameters = 0x210;
  Bytes& bank = block.constant_banks.at(0);
  const auto put = [&](std::size_t offset, const auto& value) { std::memcpy(&bank.at(offset), &value, sizeof value); };
  put(block_shape, block.launch.block);
  put(grid_shape, block.launch.grid);
  put(local_base, std::uint64_t{local_window} << 32);
  put(stack_top, static_cast<std::uint32_t>(block.kernel.stack_bytes));
  for (std::size_t k = 0; k != block.kernel.parameters.size(); ++k)
    std::ranges::copy(block.launch.arguments[k], &bank.at(parameters + block.kernel.parameters[k].offset));
}

void issue(Step& step) {
  const Instruction& instruction = step.instruction;
  if (instruction.opcode == nullptr) throw Fault(instruction.unknown + " is not known");
  ++step.block.counts.issued;
  if (instruction.opcode->pipe == Pipe::integer && !instruction.uniform) ++step.block.counts.integer_pipe;
  step.lanes &= step.holds(instruction.guard);
  if (Watcher* const watcher = step.block.launch.watcher) watcher->before(step);
  if (step.lanes == 0) return;
  if (instruction.rounding == FE_TONEAREST) return instruction.opcode->execute(step);
  std::fesetround(instruction.rounding);
  instruction.opcode->execute(step);
  std::fesetround(FE_TONEAREST);
}

/// Runs a warp until it ends, waits or has had its share. Returns whether it issued anything.
bool take_turn(Warp& warp, Block& block) {
  constexpr int share = 4096;
  int issued = 0;
  for (bool ends_turn = false; !ends_turn && issued != share && warp.schedule(); ++issued) {
    const std::uint32_t number = warp.running.next++;
    Step step{block.kernel.code.at(number), warp, block, warp.running.lanes};
    try {
      issue(step);
    } catch (const std::exception& error) {
      throw Fault(fmt::format("{}, at {:#x} of {}, in warp {} of block {}: {}", error.what(),
                              number * instruction_bytes, block.kernel.name, warp.first_thread / warp_size,
                              block.index[0], step.instruction.text));
    }
    ends_turn = step.ends_turn;
  }
  return issued != 0;
}

void run_block(std::vector<Warp>& warps, unsigned threads, Block& block) {
  Watcher* const watcher = block.launch.watcher;
  // Nothing that a kernel computes may depend on what shared memory holds at first.
  std::ranges::fill(block.shared, std::byte{0xa5});
  for (Warp& warp : warps) warp.start(all_lanes >> (warp_size - std::min(warp_size, threads - warp.first_thread)));
  while (std::ranges::any_of(warps, &Warp::alive)) {
    bool progress = false;
    for (Warp& warp : warps) progress |= take_turn(warp, block);
    if (std::ranges::all_of(warps, &Warp::waits_for_block)) {
      for (Warp& warp : warps) warp.pass_block_barrier();
      block.closed_tally = std::exchange(block.open_tally, {});
      if (watcher != nullptr) watcher->after_barrier();
    } else if (!progress) {
      throw Fault(fmt::format("a deadlock in {}: lanes wait for others that never come", block.kernel.name));
    }
  }
  if (watcher != nullptr) watcher->after_block();
}

}  // namespace

LaunchCounts execute(const Kernel& kernel, const Launch& launch) {
  const unsigned threads = launch.block[0] * launch.block[1] * launch.block[2];
  const std::size_t shared_bytes = (kernel.static_shared_bytes + 15) / 16 * 16 + launch.dynamic_shared_bytes;
  Block block{kernel, launch, kernel.constant_banks, Bytes(shared_bytes)};
  pass_arguments(block);
  std::vector<Warp> warps((threads + warp_size - 1) / warp_size);
  for (unsigned k = 0; k != warps.size(); ++k) {
    warps[k].first_thread = k * warp_size;
    warps[k].stacks.resize(warp_size * kernel.stack_bytes);
  }
  const std::uint64_t row = launch.grid[0], layer = row * launch.grid[1];
  const bool runs_all = launch.chosen_blocks.empty();
  for (std::uint64_t k = 0; k != (runs_all ? layer * launch.grid[2] : launch.chosen_blocks.size()); ++k) {
    const std::uint64_t place = runs_all ? k : launch.chosen_blocks[k];
    block.index = {static_cast<unsigned>(place % row), static_cast<unsigned>(place % layer / row),
                   static_cast<unsigned>(place / layer)};
    run_block(warps, threads, block);
  }
  return {kernel.name, threads, kernel.registers, shared_bytes, block.counts};
}

}  // namespace machine_code
