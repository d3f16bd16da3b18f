// From the text that nvdisasm prints to instructions.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "machine_code/instruction.hpp"

namespace machine_code {

using Code = std::vector<Instruction>;

/// The code of each kernel in a listing, by name. The listing must show the instructions' encodings.
std::map<std::string, Code> decode(std::string_view listing);

}  // namespace machine_code
