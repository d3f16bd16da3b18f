// The model's device memory. Each allocation maps one small pattern over and over, so its size costs nothing until it
// is written.
#pragma once

#include "gpu_model/trace.hpp"

namespace gpu_model {

class PatternMemory {
 public:
  static constexpr std::size_t period = 4 << 20;

  explicit PatternMemory(const Scenario& scenario);
  PatternMemory(const PatternMemory&) = delete;
  PatternMemory& operator=(const PatternMemory&) = delete;
  ~PatternMemory();

  [[nodiscard]] void* map(std::size_t bytes) const;
  static void unmap(void* memory, std::size_t bytes);

 private:
  int file_;
};

}  // namespace gpu_model
