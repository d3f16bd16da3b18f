// The `simulator` device: a small GPU. Its queues run nothing until someone waits, and then only what that wait depends
// on, so a missing dependency shows.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/backends/backends.hpp"
#include "weft/backends/simulator/memory.hpp"
#include "weft/core/float_mode.hpp"
#include "weft/core/mutex.hpp"
#include "weft/exec/planned.hpp"
#include "weft/kernel/simulate/machine.hpp"
#include "weft/runtime/host_platform.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::simulator {

struct Hardware {
  RecursiveMutex mutex;
  GlobalMemory memory;
  Traffic traffic;
  std::uint32_t seed = 0;
  int multiprocessors = 1;
};

class SimulatedQueue final : public Queue, public std::enable_shared_from_this<SimulatedQueue> {
 public:
  using Command = std::function<void(Hardware&)>;

  explicit SimulatedQueue(std::shared_ptr<Hardware> hardware) : hardware_(std::move(hardware)) {}

  void enqueue(Command command) {
    const std::scoped_lock lock(hardware_->mutex);
    commands_.push_back(std::move(command));
    if (commands_.size() > max_deferred) run_up_to(done_ + 1);
  }

  void upload(Address to, const void* from, std::size_t bytes) override {
    const auto* first = static_cast<const std::byte*>(from);
    enqueue([to, data = SmallVector<std::byte>(first, first + bytes)](Hardware& hardware) {
      hardware.memory.write(to, data.data(), data.size());
    });
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    enqueue([=](Hardware& hardware) {
      SmallVector<std::byte> data(bytes);
      hardware.memory.read(data.data(), from, bytes);
      hardware.memory.write(to, data.data(), bytes);
    });
  }

  void zero(Address to, std::size_t bytes) override { upload(to, SmallVector<std::byte>(bytes).data(), bytes); }
  void shed() noexcept override {
    const std::scoped_lock lock(hardware_->mutex);
    if (commands_.empty()) has_finished(submitted());
  }

  [[nodiscard]] bool checks_accesses() const override { return true; }
  void renew(Address address, std::size_t bytes) override {
    enqueue([=](Hardware& hardware) { hardware.memory.renew(address, bytes); });
  }

 private:
  static constexpr std::size_t max_deferred = 1024;

  void run_up_to(std::uint64_t count) {
    while (done_ < count) {
      const Command command = std::move(commands_.front());
      commands_.pop_front();
      ++done_;
      command(*hardware_);
    }
  }

  void fetch(std::span<const Download> pieces) override {
    const std::scoped_lock lock(hardware_->mutex);
    drain();
    for (const Download& piece : pieces) hardware_->memory.read(piece.to, piece.from, piece.bytes);
  }

  void drain() override {
    const std::scoped_lock lock(hardware_->mutex);
    run_up_to(done_ + commands_.size());
  }

  /// Time passes while the host looks.
  bool is_drained() override {
    const std::scoped_lock lock(hardware_->mutex);
    const bool drained = commands_.empty();
    run_up_to(done_ + (commands_.size() + 1) / 2);
    return drained;
  }

  void wait_for(Queue& other) override {
    const std::scoped_lock lock(hardware_->mutex);
    const auto earlier = static_cast<SimulatedQueue&>(other).shared_from_this();
    enqueue([earlier, count = earlier->done_ + earlier->commands_.size()](Hardware&) { earlier->run_up_to(count); });
  }

  std::shared_ptr<Hardware> hardware_;
  std::deque<Command> commands_;
  std::uint64_t done_ = 0;
};

class SimulatedPlatform final : public Platform {
 public:
  static constexpr std::size_t shared_bytes = std::size_t{227} << 10;

  SimulatedPlatform(const std::string& name, std::uint32_t seed, int multiprocessors) {
    info = {DeviceKind::simulator, name, "simulated GPU", multiprocessors, host_memory_bytes() / 8, 90, shared_bytes};
    hardware_->seed = seed;
    hardware_->multiprocessors = multiprocessors;
  }

  [[nodiscard]] Traffic traffic() const override {
    const std::scoped_lock lock(hardware_->mutex);
    return hardware_->traffic;
  }

  [[nodiscard]] std::int64_t* live_word(Address address) override {
    const std::scoped_lock lock(hardware_->mutex);
    const auto [region, offset] = hardware_->memory.find(address, sizeof(std::int64_t));
    return reinterpret_cast<std::int64_t*>(region->bytes.data() + offset);
  }

  Address allocate(std::size_t bytes) override {
    const std::scoped_lock lock(hardware_->mutex);
    return hardware_->memory.allocate(bytes);
  }
  void free(Address address) noexcept override {
    const std::scoped_lock lock(hardware_->mutex);
    hardware_->memory.free(address);
  }
  std::shared_ptr<Queue> make_queue() override { return share<SimulatedQueue>(new SimulatedQueue(hardware_)); }

 private:
  std::shared_ptr<Hardware> hardware_ = share<Hardware>(new Hardware);
};

class SimulatedModule final : public Module {
 public:
  explicit SimulatedModule(const Kernel& kernel) : image_(share<const machine::Image>(new machine::Image(kernel))) {}

  void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const override {
    static_cast<SimulatedQueue&>(queue).enqueue(
        [image = image_, blocks, copied = SmallVector<Bits>(values.begin(), values.end())](Hardware& hardware) {
          run(*image, blocks, copied, hardware);
        });
  }

 private:
  /// A bug in a hand-written kernel becomes its fault, and so reaches whoever waits for its results.
  static void run(const machine::Image& image, std::int64_t blocks, std::span<const Bits> values, Hardware& hardware) {
    const auto find = [&](Address address) {
      const auto [region, offset] = hardware.memory.find(address, 0);
      return machine::View{region, offset, address};
    };
    SmallVector<std::string> findings;
    try {
      const std::size_t resident_blocks = 3 * static_cast<std::size_t>(hardware.multiprocessors);
      machine::run(image, values, blocks, {find, &hardware.traffic, hardware.seed, resident_blocks});
    } catch (const KernelError& error) {
      if (!image.kernel.title) throw;
      findings = {error.what()};
    }
    if (!image.kernel.title) return;
    const SmallVector<Parameter>& parameters = image.kernel.parameters;
    const auto is_record = [](const Parameter& parameter) { return parameter.role == Role::faults; };
    const Address address = values[static_cast<std::size_t>(parameters.find_if(is_record) - parameters.begin())];
    FaultRecord record{};
    hardware.memory.read(record.data(), address, sizeof record);
    if (record[0] == 0 && findings.empty()) return;
    if (record[0] == 0) record = {FaultCode{FaultKind::diagnosis, 0, 0}.packed(), site_numbers(findings)};
    hardware.memory.write(address, record.data(), sizeof record);
    // What a failed kernel left unwritten is no second bug.
    for (std::size_t k = 0; k != parameters.size(); ++k) {
      if (parameters[k].role != Role::output) continue;
      SmallVector<std::uint8_t>& written = find(values[k]).region->written;
      std::fill(written.begin(), written.end(), 1);
    }
  }

  std::shared_ptr<const machine::Image> image_;
};

class Loader final : public KernelDriver {
 public:
  [[nodiscard]] std::shared_ptr<const Module> compile(const Kernel& kernel, const Options& /*options*/) const override {
    kernel.require_shared_memory(SimulatedPlatform::shared_bytes, "simulator");
    return share<const Module>(new SimulatedModule(kernel));
  }
};

WEFT_API std::shared_ptr<DeviceState> open(const std::string& name) {
  require_exact_floats(name);
  const std::size_t colon = name.find(':');
  const std::string text =
      colon != std::string::npos ? name.substr(colon + 1) : environment("WEFT_SIMULATOR_SEED").value_or("1");
  const auto seed = parse_number(text, 0, ~std::uint32_t{0});
  if (!seed)
    throw_error<DeviceError>("{} is \"{}\", but must be a number below 2^32",
                             colon != std::string::npos ? "the simulator's seed" : "WEFT_SIMULATOR_SEED", text);
  const std::string count = environment("WEFT_SIMULATOR_MULTIPROCESSORS").value_or("1");
  const auto multiprocessors = static_cast<int>(parse_number(count, 1, 1024).value_or(0));
  if (multiprocessors == 0)
    throw_error<DeviceError>("WEFT_SIMULATOR_MULTIPROCESSORS is \"{}\", but must be a number from 1 to 1024", count);
  return make_device(share<Platform>(new SimulatedPlatform(name, static_cast<std::uint32_t>(*seed), multiprocessors)),
                     make_planned_backend({Target::Kind::gpu, multiprocessors, SimulatedPlatform::shared_bytes},
                                          share<const KernelDriver>(new Loader)));
}

}  // namespace weft::inline WEFT_ABI::detail::simulator
