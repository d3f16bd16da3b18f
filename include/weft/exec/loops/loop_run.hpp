// One call of a compiled loop: it hands the function the walk's slots, serves its requests, and takes the state back.
#pragma once

#include <chrono>
#include <cstring>
#include <exception>

#include "weft/exec/loops/lowering.hpp"
#include "weft/exec/whole_loop.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopRun {
 public:
  enum class Share : std::uint8_t {
    whole_loop,
    // They are of a parallel loop, whose other iterations run meanwhile. So it leaves the host as it is, and calls each
    // kernel on its own thread.
    some_iterations,
  };

  LoopRun(const LoopSurvey& survey, const LoopFunction& function, const LoopHost& host, Share share)
      : survey_(survey),
        function_(function),
        host_(host),
        is_alone_(share == Share::whole_loop),
        words_(function.word_count),
        // A step fills its outputs before it empties its inputs, and a count takes one more.
        blocks_(2 * survey.own.size() + survey.outer.size() + 2),
        memory_(blocks_.size()),
        calls_(function.requests.size()),
        counters_(address_of(host.stream.zeros())),
        kernel_faults_(host.status != nullptr ? address_of(host.status->record)
                                              : counters_ + StreamState::counter_bytes) {}

  void call(const Module& kernel, const KernelArguments& scalars, std::int64_t first, std::int64_t end) {
    SmallVector<Bits> arguments{std::bit_cast<Bits>(&serve), host_address(this)};
    arguments.append(scalars);
    arguments.append(SmallVector<Bits, 2>{to_bits(first), to_bits(end)});
    take_slots(arguments);
    const Bits pointers[]{host_address(words_.data()), host_address(blocks_.data()), host_address(host_faults_.data()),
                          kernel_faults_};
    KernelArguments values;
    for (const Parameter& parameter : function_.kernel.parameters)
      values.push_back(parameter.is_pointer() ? pointers[parameter.index] : arguments[parameter.index]);
    const Slice tiles = kernel.tile_bytes() == 0 ? Slice() : host_.stream.allocate(kernel.tile_bytes());
    kernel.run_alone(1, values, tiles.memory ? host_pointer(address_of(tiles)) : nullptr);
    for (std::size_t k = 0; !is_alone_ && host_faults_[1] == LoopFunction::finished && host_faults_.front() == 0 &&
                            k != survey_.taken.size();
         ++k)
      ensure(words_[1 + 2 * k] == address_of(host_.slots[survey_.taken[k]]), "a parallel loop has copied its state");
  }

  /// Throws what the function has met.
  [[nodiscard]] WholeLoop::Outcome outcome() const {
    if (failure_) std::rethrow_exception(failure_);
    if (host_faults_.front() != 0) throw_fault(host_faults_);
    return host_faults_[1] == LoopFunction::finished ? WholeLoop::Outcome::finished : WholeLoop::Outcome::stopped;
  }

  void hand_back(const LoopStep& step) {
    const Bits* word = words_.data();
    host_.values.bind_iteration(step.state, from_bits<std::int64_t>(*word++));
    for (const Slot slot : step.state_slots) {
      const std::shared_ptr<Allocation>& memory = memory_[word[1]].memory;
      host_.slots[slot] = {memory, word[0] - memory->address()};
      word += 2;
    }
    SmallVector<ArrayExtents> shapes;
    for (const std::size_t rank : survey_.ranks.at(step.state)) {
      for (shapes.push_back({}); shapes.back().size() != rank;)
        shapes.back().push_back(from_bits<std::int64_t>(*word++));
    }
    host_.values.set_extents(step.state, std::move(shapes));
  }

  static double seconds_since(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  double seconds_in_calls = 0;  // if the kernels that it calls are timed

 private:
  /// The kernel that a request last called, which serves for as long as the arguments that chose it stay the same.
  struct LastCall {
    SmallVector<Bits, 8> signature;
    Launch launch;
    const LoadedKernel* kernel = nullptr;
    bool is_chosen = false;
  };

  void take_slots(SmallVector<Bits>& arguments) {
    std::size_t used = 0;
    const auto enter = [&](Slice slice, bool is_own) {
      const std::size_t number = slice.memory ? ++used : 0;
      arguments.append(SmallVector<Bits, 2>{slice.memory ? address_of(slice) : 0, number});
      if (!slice.memory) return;
      blocks_[number].count = LoopBlock::per_holder + (is_own || is_exclusive(slice) ? 0 : 1);
      memory_[number] = std::move(slice);
    };
    for (const Slot slot : survey_.outer) enter(host_.slots[slot], false);
    for (const Slot slot : survey_.taken)
      enter(is_alone_ ? std::exchange(host_.slots[slot], {}) : host_.slots[slot], !is_alone_);
  }

  /// No exception may pass through the compiled function.
  static std::int64_t serve(LoopRun* run, std::int64_t number) noexcept {
    try {
      return run->answer(static_cast<std::size_t>(number));
    } catch (...) {
      run->failure_ = std::current_exception();
      return -1;
    }
  }

  std::int64_t answer(std::size_t number) {
    const LoopRequest& request = function_.requests[number];
    switch (request.kind) {
      case LoopRequest::Kind::launch: return launch(*request.step, calls_[number]);
      case LoopRequest::Kind::allocate: return allocate(from_bits<std::int64_t>(words_.front()));
      case LoopRequest::Kind::check_size:
        return checked_size({reinterpret_cast<const std::int64_t*>(words_.data()), request.number});
      case LoopRequest::Kind::apply: break;
    }
    const Graph& graph = host_.plan.program.graph;
    const GraphNode& node = graph[request.number];
    words_.front() = apply_primitive(node.primitive(), graph[node.operands.front()].type, words_.front(),
                                     words_[node.operands.size() - 1]);
    return 0;
  }

  /// If no idle block suits, the large ones go back to the pool first, so the peak is about that of a walk.
  std::int64_t allocate(std::int64_t bytes) {
    const auto is_idle = [](const LoopBlock& block) { return block.count < LoopBlock::per_holder; };
    std::size_t chosen = 0;
    for (std::size_t k = 1; k != blocks_.size(); ++k) {
      const std::int64_t spare = blocks_[k].capacity - bytes;
      if (is_idle(blocks_[k]) && spare >= 0 && spare < bytes + LoopFrame::spare_bytes)
        return static_cast<std::int64_t>(k);
    }
    for (std::size_t k = 1; k != blocks_.size(); ++k) {
      if (!is_idle(blocks_[k])) continue;
      if (blocks_[k].capacity < 0 || blocks_[k].capacity > Tunings::cpu_loop_kept_bytes)
        blocks_[k] = {}, memory_[k] = {};
      if (chosen == 0 || blocks_[k].capacity < blocks_[chosen].capacity) chosen = k;
    }
    ensure(chosen != 0, "a compiled loop holds more blocks than it has slots");
    const std::size_t capacity = MemoryPool::size_class(static_cast<std::size_t>(std::max<std::int64_t>(bytes, 1)));
    memory_[chosen] = host_.stream.allocate(capacity);
    blocks_[chosen] = {0, static_cast<std::int64_t>(capacity), address_of(memory_[chosen])};
    return static_cast<std::int64_t>(chosen);
  }

  /// The `number`th piece of memory that a kernel needs only while it runs.
  std::byte* scratch(std::size_t number, std::size_t bytes) {
    if (scratch_.size() <= number) scratch_.resize(number + 1);
    Slice& own = scratch_[number];
    if (!own.memory || own.memory->size() < bytes) own = {}, own = host_.stream.allocate(bytes);
    return host_pointer(address_of(own));
  }

  void choose(const KernelStep& step, const Call& call, LastCall& last) const {
    KernelFamily& family = *host_.families[step.flat];
    const Ids& heeded = family.heeded();
    bool is_same = last.is_chosen;
    for (std::size_t k = 0; is_same && k != heeded.size(); ++k)
      is_same = last.signature[k] == call.arguments[heeded[k]];
    if (is_same) return;
    const KernelFamily::Choice choice = family.choose(call);
    last = {{}, choice.launch, choice.launch.blocks == 0 ? nullptr : &family.load(*choice.member, host_.backend), true};
    for (const Id number : heeded) last.signature.push_back(call.arguments[number]);
  }

  std::int64_t launch(const KernelStep& step, LastCall& last) {
    const FlatNest& nest = host_.plan.flat_of(step);
    const Bits* const inputs = words_.data() + step.arguments.size();
    const Call call{{words_.data(), step.arguments.size()},
                    {inputs, step.inputs.size()},
                    {inputs + step.inputs.size(), nest.outputs.size()}};
    choose(step, call, last);
    if (last.kernel == nullptr) return 0;
    values_.clear();
    std::size_t pieces = 0;
    for (const Parameter& parameter : last.kernel->parameters)
      values_.push_back(value_of(parameter, call, last.launch, pieces));
    const Module& code = *last.kernel->module;
    const auto start = is_timed_ ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
    if (last.launch.blocks == 1 || !is_alone_) {
      code.run_alone(last.launch.blocks, values_,
                     code.tile_bytes() == 0 ? nullptr : scratch(pieces, code.tile_bytes()));
    } else {
      code.launch(host_.stream.queue(), last.launch.blocks, values_);
    }
    if (is_timed_) {
      const double seconds = seconds_since(start);
      const std::int64_t bytes = nest.cell_count(call.arguments) * bytes_of(nest.inputs) +
                                 nest.output_length(0, call.arguments) * bytes_of(nest.outputs);
      host_.backend.time_logs.add(code.serial, last.kernel->name, seconds, static_cast<std::uint64_t>(bytes),
                                  last.kernel->family);
      seconds_in_calls += seconds_since(start);
    }
    return 0;
  }

  Bits value_of(const Parameter& parameter, const Call& call, const Launch& launch, std::size_t& pieces) {
    switch (parameter.role) {
      case Role::argument: return call.arguments[parameter.index];
      case Role::geometry: return to_bits(launch.word(parameter.index));
      case Role::input: return call.inputs[parameter.index];
      case Role::output: return call.outputs[parameter.index];
      case Role::counters:
        if (!is_alone_) own_counters_.resize(counter_count);
        return is_alone_ ? counters_ : host_address(own_counters_.data());
      case Role::faults: return kernel_faults_;
      case Role::scratch:
        return host_address(scratch(pieces++, static_cast<std::size_t>(launch.scratch * size_of(parameter.type))));
      case Role::zeroed: break;
    }
    const auto bytes = static_cast<std::size_t>(launch.zeroed * size_of(parameter.type));
    return host_address(std::memset(scratch(pieces++, std::max<std::size_t>(bytes, 1)), 0, bytes));
  }

  const LoopSurvey& survey_;
  const LoopFunction& function_;
  const LoopHost& host_;
  bool is_alone_;
  SmallVector<Bits> words_;
  SmallVector<LoopBlock> blocks_;
  Slices memory_;  // by block
  Slices scratch_;
  SmallVector<LastCall> calls_;  // by request
  KernelArguments values_;
  Address counters_, kernel_faults_;
  SmallVector<std::uint32_t> own_counters_;
  FaultRecord host_faults_{};
  std::exception_ptr failure_;
  bool is_timed_ = is_alone_ && host_.backend.time_logs.are_open();
};

}  // namespace weft::inline WEFT_ABI::detail
