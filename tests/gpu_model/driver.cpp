// Puts a recorder behind the driver double's entry points, as an H100. Programs run unchanged and at full size, since
// most of their launches are only sampled.
#include <cmath>
#include <optional>

#include "driver_double/state.hpp"
#include "gpu_model/memory.hpp"
#include "gpu_model/sampler.hpp"
#include "machine_code/module.hpp"

namespace gpu_model {
namespace {

using driver_double::Command, driver_double::state;

/// The double's lock guards it.
class Recorder final : public driver_double::Executor {
 public:
  static Recorder& instance() {
    static auto* const recorder = new Recorder;
    return *recorder;
  }

  void* allocate(std::size_t bytes, bool pinned) override {
    if (pinned) return Executor::allocate(bytes, pinned);
    if (!memory_) memory_.emplace(scenario);
    return memory_->map(bytes);
  }

  void release(void* memory, std::size_t bytes, bool pinned) override {
    pinned ? Executor::release(memory, bytes, pinned) : PatternMemory::unmap(memory, bytes);
  }

  void run(const Command& command, const std::function<void()>& effect) override {
    if (++commands_ == most_commands)
      driver_double::violation("the program does not end; its control may depend on a launch that does not run");
    if (trace) trace->push_back({command});
    if (takes_effect(command)) effect();
  }

  void waited(std::size_t behind) override {
    if (!trace || trace->empty()) return;
    trace->back().is_awaited = true;
    trace->back().queued_behind = behind;
  }

  Scenario scenario;
  std::optional<std::vector<Event>> trace;

 private:
  static constexpr long most_commands = 2'000'000;

  /// Counters and flags must be cleared and copied, whereas whole arrays would only cost pages. A kernel decides for
  /// itself.
  [[nodiscard]] bool takes_effect(const Command& command) const {
    using enum Command::Kind;
    if (scenario.running == Running::all || command.kind == kernel || command.kind == upload) return true;
    return command.kind != product && command.kind != transform &&
           command.bytes <= (command.kind == fill ? 16 : 2) * PatternMemory::period;
  }

  std::optional<PatternMemory> memory_;
  long commands_ = 0;
};

/// Launches of a kernel are alike if their sizes and their numbers are within a fifth of each other, and the same
/// arguments share memory.
std::vector<int> likeness(const machine_code::Launch& launch) {
  const auto magnitude = [](std::uint64_t number) {
    return static_cast<int>(4 * std::log2(static_cast<double>(number) + 1));
  };
  std::vector<int> key{magnitude(block_count(launch))};
  std::vector<const driver_double::Block*> blocks;
  for (const machine_code::Bytes& argument : launch.arguments) {
    std::uint64_t word = 0;
    std::memcpy(&word, argument.data(), std::min(sizeof word, argument.size()));
    const auto block = driver_double::block_at(word, 0);
    key.push_back(magnitude(block ? block->bytes : word));
    blocks.push_back(block.get());
    key.push_back(static_cast<int>(std::ranges::find(blocks, block.get()) - blocks.begin()));
  }
  return key;
}

class SampledFunction final : public machine_code::InterpretedFunction {
 public:
  using InterpretedFunction::InterpretedFunction;

 private:
  void interpret(const machine_code::Launch& launch) const override {
    Recorder& recorder = Recorder::instance();
    const Running running = recorder.scenario.running;
    if (recorder.trace) describe(launch, running, recorder.trace->back());
    if (running == Running::all || (running == Running::single_blocks && block_count(launch) == 1))
      execute(kernel(), launch);
  }

  /// Where data is real, it may decide how much a launch does, and so each is sampled anew.
  void describe(const machine_code::Launch& launch, Running running, Event& event) const {
    const auto [place, is_new] = known_.try_emplace(likeness(launch));
    Findings& findings = place->second;
    if (is_new || running != Running::none) findings = sample_launch(kernel(), launch);
    event.name = kernel().name;
    event.code = this;
    event.blocks = block_count(launch);
    event.threads = launch.block[0] * launch.block[1] * launch.block[2];
    event.sample = findings.sample;
    event.failure = findings.failure;
    event.command.bytes = static_cast<std::size_t>(findings.bytes(event.blocks));
  }

  mutable std::map<std::vector<int>, Findings> known_;
};

/// The program did not ask for this, so it does not count as a wait.
void finish_streams() {
  state().legacy_stream->run_up_to(state().legacy_stream->end());
  for (const auto& [handle, stream] : state().streams) stream->run_up_to(stream->end());
}

driver_double::Executor& executor() { return Recorder::instance(); }

}  // namespace

void set_scenario(const Scenario& scenario) {
  const std::scoped_lock lock(state().mutex);
  Recorder::instance().scenario = scenario;
}

void start_trace() {
  const std::scoped_lock lock(state().mutex);
  finish_streams();
  Recorder::instance().trace.emplace();
}

std::vector<Event> finish_trace() {
  const std::scoped_lock lock(state().mutex);
  finish_streams();
  return std::exchange(Recorder::instance().trace, std::nullopt).value_or(std::vector<Event>());
}

DriverUse driver_use() {
  const std::scoped_lock lock(state().mutex);
  finish_streams();
  return {state().calls, state().time_in_calls};
}

}  // namespace gpu_model

const driver_double::Hardware driver_double::hardware{"Driver double, as a model of an H100",
                                                      gpu_model::multiprocessors,
                                                      227 << 10,
                                                      std::size_t{78} << 30,
                                                      machine_code::load_module<gpu_model::SampledFunction>,
                                                      gpu_model::executor};
