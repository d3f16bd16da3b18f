// Removes from a kernel the values, variables, blocks, memories and parameters that have no effect.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail {

inline SmallVector<bool> live_instructions(const Kernel& kernel) {
  const SmallVector<Instruction>& code = kernel.code;
  // What an instruction needs beside its operands: its block; and for a variable its assignments, for a block its
  // exits.
  SmallVector<Ids> needs(code.size());
  Ids open;
  Ids pending;
  for (Id id = 0; id != code.size(); ++id) {
    const Code kind = code[id].code;
    if (!open.empty()) needs[id].push_back(open.back());
    if (opens_block(kind)) {
      open.push_back(id);
    } else if (kind == Code::end || kind == Code::begin_else) {
      needs[open.back()].push_back(id);
      if (kind == Code::end) open.pop_back();
    } else if (kind == Code::leave) {
      needs[innermost_loop(kernel, open)].push_back(id);
    } else if (kind == Code::set) {
      needs[code[id].operands[0]].push_back(id);
    } else if (has_effect(kind) || (kernel.title && is_warp_collective(kind))) {
      pending.push_back(id);
    }
  }
  SmallVector<bool> live(code.size());
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    if (live[id]) continue;
    live[id] = true;
    pending.append(needs[id]);
    pending.append(code[id].operands);
  }
  return live;
}

inline Kernel prune(const Kernel& kernel) {
  const SmallVector<bool> live = live_instructions(kernel);
  SmallVector<bool> used_parameters;
  for (const Parameter& parameter : kernel.parameters) used_parameters.push_back(parameter.kept);
  SmallVector<bool> used_memories(kernel.memories.size());
  for (Id id = 0; id != kernel.code.size(); ++id) {
    const Instruction& instruction = kernel.code[id];
    if (live[id] && instruction.code == Code::parameter) used_parameters[instruction.attribute] = true;
    if (!live[id] || !touches_memory(instruction.code)) continue;
    used_memories[instruction.attribute] = true;
    const Memory& memory = kernel.memories[instruction.attribute];
    if (memory.space == Space::global) used_parameters[static_cast<std::size_t>(memory.size)] = true;
  }
  const auto keep = []<class T>(const SmallVector<T>& all, const SmallVector<bool>& used, SmallVector<T>& kept) {
    Ids numbers(all.size());
    for (std::size_t k = 0; k != all.size(); ++k) {
      numbers[k] = static_cast<Id>(kept.size());
      if (used[k]) kept.push_back(all[k]);
    }
    return numbers;
  };
  Kernel result{kernel.name,      kernel.threads,    {}, {}, {}, kernel.title, kernel.block_shape,
                kernel.may_spill, kernel.on_matrices};
  const Ids parameters = keep(kernel.parameters, used_parameters, result.parameters);
  const Ids memories = keep(kernel.memories, used_memories, result.memories);
  const Ids values = keep(kernel.code, live, result.code);
  for (Memory& memory : result.memories) {
    if (memory.space == Space::global) memory.size = parameters[static_cast<std::size_t>(memory.size)];
  }
  for (Instruction& instruction : result.code) {
    for (Id& operand : instruction.operands) operand = values[operand];
    if (instruction.code == Code::parameter) instruction.attribute = parameters[instruction.attribute];
    if (touches_memory(instruction.code)) instruction.attribute = memories[instruction.attribute];
  }
  return result;
}

}  // namespace weft::inline WEFT_ABI::detail
