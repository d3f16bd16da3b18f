// Carries out the script of one group of stages on the host's threads.
#pragma once

#include <chrono>
#include <cstring>
#include <exception>

#include "weft/exec/stages/stage_group.hpp"
#include "weft/exec/staging.hpp"
#include "weft/runtime/host_platform.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A waiting launch with its memory and its kernel.
struct ReadyLaunch {
  ReadyLaunch(const StageGroup& group, const WaitingLaunch& waiting, Backend& backend, bool is_read_soon) {
    KernelCall call{*waiting.step, waiting.family->selector.traits().nest, 1, waiting.arguments};
    for (std::size_t k = 0; k != waiting.arrays.size(); ++k) {
      const WaitingLaunch::Array& array = waiting.arrays[k];
      (k < waiting.input_count() ? call.memory.inputs : call.memory.outputs)
          .push_back({group.blocks[array.block], array.offset});
    }
    Call values = call.values();
    values.is_staged = is_read_soon;
    const KernelFamily::Choice choice = waiting.family->choose(values);
    memory = std::move(call.memory);
    launch = choice.launch;
    kernel = launch.blocks == 0 ? nullptr : &waiting.family->load(*choice.member, backend);
  }

  LaunchMemory memory;
  Launch launch;
  const LoadedKernel* kernel;  // It is null if there are no blocks.
};

class GroupRun {
 public:
  GroupRun(const StageGroup& group, const StageHost& host)
      : group_(group), host_(host), stream_(*host.stream), first_faulted_(static_cast<Id>(group.launches.size())) {
    for (std::size_t number = 0; number != group.launches.size(); ++number) prepare(number);
    if (group.script->store != 0) store_ = stream_.allocate(static_cast<std::size_t>(group.script->store));
  }

  void run() {
    SmallVector<Allocation*> reads;
    SmallVector<Allocation*> writes;
    for (const Prepared& stage : stages_) {
      for (const Slice& slice : stage.ready.memory.inputs) reads.push_back(slice.memory.get());
      for (const Slice& slice : stage.ready.memory.outputs) writes.push_back(slice.memory.get());
    }
    if (host_.status) writes.push_back(host_.status->record.memory.get());
    stream_.submit(reads, writes, [this] {
      auto* const record =
          host_.status ? reinterpret_cast<FaultRecord*>(host_pointer(address_of(host_.status->record))) : nullptr;
      if (record != nullptr && record->front() != 0) stages_[first_faulted_ = 0].faults = *record;
      for (const SmallVector<StageScript::Task>& round : group_.script->rounds) run_round(round);
      if (record != nullptr && first_faulted_ != stages_.size()) *record = stages_[first_faulted_].faults;
    });
    for (const WaitingLaunch& launch : group_.launches)
      host_.backend.kernels_launched.fetch_add(launch.plane == 0 ? 1 : 0, std::memory_order_relaxed);
    const double threads = group_.shares_calls ? 1 : ThreadPool::instance().threads();
    for (std::size_t k = 0; is_timed_ && k != stages_.size(); ++k) {
      const LoadedKernel& kernel = *stages_[k].ready.kernel;
      host_.backend.time_logs.add(kernel.module->serial, kernel.name,
                                  static_cast<double>(stages_[k].nanoseconds) * 1e-9 / threads,
                                  group_.launches[k].bytes, kernel.family);
    }
  }

 private:
  struct Prepared {
    ReadyLaunch ready;
    KernelArguments values = {};  // Those that differ from call to call are missing.
    Ids varying = {};             // the numbers of those
    Slices scratch = {};
    SmallVector<std::uint32_t, 2> counters = {};
    FaultRecord faults = {};  // Each stage has its own, so that the fault which is reported is the first stage's.
    std::int64_t nanoseconds = 0;
  };

  /// What one task holds.
  struct Own {
    Slice room, scratch;
    SmallVector<Address> bases;  // by block
    KernelArguments values;
    SmallVector<Bits> zeroed;
  };

  [[nodiscard]] const WaitingLaunch::Array& array_of(std::size_t number, const Parameter& parameter) const {
    const WaitingLaunch& launch = group_.launches[number];
    return launch.arrays[parameter.index + (parameter.role == Role::output ? launch.input_count() : 0)];
  }

  /// A result that no later stage reads may bypass the cache.
  [[nodiscard]] bool is_read_soon(std::size_t number) const {
    const WaitingLaunch& launch = group_.launches[number];
    for (std::size_t k = launch.input_count(); k != launch.arrays.size(); ++k) {
      const auto is_same = [&](const WaitingLaunch::Array& array) { return array.block == launch.arrays[k].block; };
      if (group_.lengths[launch.arrays[k].block] != 0 || group_.launches.any([&](const WaitingLaunch& other) {
            return &other != &launch && other.arrays.any(is_same);
          }))
        return true;
    }
    return false;
  }

  void prepare(std::size_t number) {
    const WaitingLaunch& waiting = group_.launches[number];
    Prepared& stage = stages_.push_back({{group_, waiting, host_.backend, is_read_soon(number)}});
    const Launch& launch = stage.ready.launch;
    tile_bytes_ = std::max(tile_bytes_, stage.ready.kernel->module->tile_bytes());
    for (const Parameter& parameter : stage.ready.kernel->parameters) {
      const bool is_array = parameter.role == Role::input || parameter.role == Role::output;
      Bits& value = stage.values.push_back(0);
      if (parameter.role == Role::argument) {
        value = waiting.arguments[parameter.index];
      } else if (parameter.role == Role::geometry && parameter.index < Launch::geometry_words) {
        value = to_bits(launch.word(parameter.index));
      } else if (is_array && group_.lengths[array_of(number, parameter).block] == 0) {
        value = address_of(
            (parameter.role == Role::input ? stage.ready.memory.inputs : stage.ready.memory.outputs)[parameter.index]);
      } else if (parameter.role == Role::scratch && waiting.stage.cut.way != Cut::Way::rows) {
        const std::int64_t count = launch.scratch + waiting.stage.cut.scratch;
        value = address_of(
            stage.scratch.push_back(stream_.allocate(static_cast<std::size_t>(count * size_of(parameter.type)))));
      } else {
        if (parameter.role == Role::counters) stage.counters.resize(1);
        stage.varying.push_back(static_cast<Id>(stage.values.size() - 1));
      }
    }
  }

  void run_round(const SmallVector<StageScript::Task>& tasks) {
    if (group_.shares_calls) return run_task(tasks.front(), nullptr);
    SmallVector<std::exception_ptr> errors(tasks.size());
    const auto attempt = [&](std::int64_t number, void* tiles) {
      try {
        run_task(tasks.begin()[number], tiles);
      } catch (...) {
        errors.begin()[number] = std::current_exception();
      }
    };
    ThreadPool::instance().run(std::ssize(tasks), tile_bytes_, attempt, ThreadPool::Dealing::in_shares);
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
  }

  void run_task(const StageScript::Task& task, void* tiles) {
    Own own;
    own.bases.resize(group_.blocks.size());
    if (task.room != 0) own.room = stream_.allocate(static_cast<std::size_t>(task.room));
    for (const StageAction& action : task.actions) {
      const auto at = [&](Address base) { return host_pointer(base + to_bits(action.span.begin)); };
      const auto bytes = static_cast<std::size_t>(action.span.size());
      const auto stored = [&] { return host_pointer(address_of(store_) + to_bits(action.to)); };
      switch (action.kind) {
        case StageAction::Kind::call: call(action.number, action.span, own, tiles); break;
        case StageAction::Kind::fill: std::memcpy(at(own.bases[action.number]), stored(), bytes); break;
        case StageAction::Kind::spill: std::memcpy(stored(), at(own.bases[action.number]), bytes); break;
        case StageAction::Kind::slide: {
          const Address old = std::exchange(own.bases[action.number], address_of(own.room) + to_bits(action.to));
          if (bytes != 0) std::memmove(at(own.bases[action.number]), at(old), bytes);
        }
      }
    }
  }

  void call(Id number, const Span& units, Own& own, void* tiles) {
    Prepared& stage = stages_[number];
    const auto start = is_timed_ ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
    const Launch::Part part = stage.ready.launch.part(group_.launches[number].stage.cut, units.begin, units.end,
                                                      group_.shares_calls ? host_.backend.target()->processors : 1);
    // After a fault, later stages share its record, which stops their scalar loops.
    FaultRecord& faults = stages_[std::min(number, first_faulted_.load())].faults;
    own.values.clear();
    own.values.append(stage.values);
    for (const Id which : stage.varying) {
      const Parameter& parameter = stage.ready.kernel->parameters[which];
      own.values[which] =
          parameter.role == Role::faults ? host_address(faults.data()) : value_of(number, parameter, part, own);
    }
    const Module& code = *stage.ready.kernel->module;
    const auto run_blocks = [&](std::int64_t first, std::int64_t end, void* memory) {
      code.run_blocks(part.first_block + first, part.first_block + end, part.of_blocks, own.values, memory);
    };
    if (group_.shares_calls) {
      ThreadPool::instance().run(
          part.blocks, code.tile_bytes(),
          [&](std::int64_t block, void* memory) { run_blocks(block, block + 1, memory); },
          ThreadPool::Dealing::in_shares);
    } else {
      run_blocks(0, part.blocks, tiles);
    }
    if (std::atomic_ref(faults.front()).load(std::memory_order_relaxed) != 0) {
      for (Id known = first_faulted_; number < known && !first_faulted_.compare_exchange_weak(known, number);) {
      }
    }
    if (is_timed_)
      std::atomic_ref(stage.nanoseconds) += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }

  Bits value_of(Id number, const Parameter& parameter, const Launch::Part& part, Own& own) {
    const Launch& launch = stages_[number].ready.launch;
    if (parameter.role == Role::geometry) return to_bits(part.share.word(parameter.index - Launch::geometry_words));
    if (parameter.role == Role::counters) return host_address(stages_[number].counters.data());
    if (parameter.role == Role::zeroed) {
      own.zeroed.assign(static_cast<std::size_t>(launch.zeroed), 0);
      return host_address(own.zeroed.data());
    }
    if (parameter.role != Role::scratch)
      return own.bases[array_of(number, parameter).block] + array_of(number, parameter).offset;
    const auto bytes = static_cast<std::size_t>(launch.scratch / launch.blocks * part.blocks * size_of(parameter.type));
    if (!own.scratch.memory || own.scratch.memory->size() < bytes)
      own.scratch = {}, own.scratch = stream_.allocate(bytes);
    return address_of(own.scratch);
  }

  const StageGroup& group_;
  const StageHost& host_;
  StreamState& stream_;
  SmallVector<Prepared> stages_;
  std::atomic<Id> first_faulted_;  // or the number of stages
  Slice store_;
  std::size_t tile_bytes_ = 0;
  bool is_timed_ = host_.backend.time_logs.are_open();
};

}  // namespace weft::inline WEFT_ABI::detail
