// A kernel that is interpreted on the host's memory, with no search for races.
#pragma once

#include <span>

#include "weft/exec/kernel_driver.hpp"
#include "weft/kernel/simulate/machine.hpp"

namespace weft::inline WEFT_ABI::detail {

class InterpretedKernel final : public Module {
 public:
  explicit InterpretedKernel(const Kernel& kernel) : image_(kernel) {}

  void launch(Queue& /*queue*/, std::int64_t blocks, std::span<Bits> values) const override { run(blocks, values); }
  void run_alone(std::int64_t blocks, std::span<Bits> values, void* /*tiles*/) const override { run(blocks, values); }

 private:
  /// The blocks of a CPU's generated kernel may wait for earlier ones, so they run one at a time.
  void run(std::int64_t blocks, std::span<Bits> values) const {
    const auto on_host = [](Address address) { return machine::View{nullptr, 0, address}; };
    machine::Setup setup{on_host, nullptr, 0};
    if (!image_.kernel.title) setup.resident_blocks = 1;
    machine::run(image_, values, blocks, setup);
  }

  machine::Image image_;
};

}  // namespace weft::inline WEFT_ABI::detail
