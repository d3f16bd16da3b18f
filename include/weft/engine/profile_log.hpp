// What one Profiler has seen.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "weft/engine/engine_api.hpp"
#include "weft/exec/planned_program.hpp"
#include "weft/ir/structure.hpp"

namespace weft::inline WEFT_ABI::detail {

class ProfileLog final : TimeLog {
 public:
  using Kind = Activity::Kind;

  /// The host's time for a group is that of its members' programs.
  explicit ProfileLog(const DeviceRef& device) {
    const Distributor* const distributor = device->backend->distributor();
    devices_ = distributor != nullptr ? distributor->devices : SmallVector<DeviceRef>{device};
    for (const DeviceRef& each : devices_) each->backend->time_logs.open(*this);
  }
  ProfileLog(const ProfileLog&) = delete;
  ProfileLog& operator=(const ProfileLog&) = delete;
  ~ProfileLog() {
    for (const DeviceRef& each : devices_) each->backend->time_logs.close(*this);
  }

  [[nodiscard]] std::vector<KernelTime> kernels() const {
    const std::scoped_lock lock(mutex_);
    std::vector<KernelTime> all(times_.begin(), times_.end());
    for (std::size_t row = 0; row != all.size(); ++row) {
      for (const std::string& line : lines_of(row)) all[row].lines.push_back(line);
    }
    return all;
  }

  [[nodiscard]] double seconds_of(Kind kind) const {
    const std::scoped_lock lock(mutex_);
    return totals_[static_cast<std::size_t>(kind)];
  }

  [[nodiscard]] double host_seconds() const {
    return seconds_of(Kind::planning) + seconds_of(Kind::downloading) +
           std::max(seconds_of(Kind::running) - seconds_of(Kind::kernel), 0.0);
  }

  /// Each thread has a track for its own work, and one for its kernels.
  [[nodiscard]] std::string trace() const {
    constexpr const char* names[]{"", "compile", "plan", "run", "download"};
    const std::scoped_lock lock(mutex_);
    std::string text = R"({"traceEvents":[
{"ph":"M","pid":1,"name":"process_name","args":{"name":"host"}},
{"ph":"M","pid":2,"name":"process_name","args":{"name":"kernels"}})";
    // Stages take turns, and report together when they have ended. A track must show them one after another.
    KeyMap<double> next_starts;
    for (std::size_t k = events_.size(); k-- > 0;) {
      const Event& event = events_[k];
      const bool is_kernel = event.kind == Kind::kernel;
      double start = event.end - event.seconds;
      std::string lines;
      if (is_kernel) {
        double& next = next_starts.find_or_add(to_bits(event.thread), event.end);
        start = next = std::min(next, event.end) - event.seconds;
        for (const std::string& line : lines_of(event.row)) lines += (lines.empty() ? "" : " ") + line;
      }
      text +=
          format_text(R"(,{}{{"ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"name":{},"args":{{"lines":{}}}}})",
                      '\n', is_kernel ? 2 : 1, event.thread, std::max(start, 0.0) * 1e6, event.seconds * 1e6,
                      json_string(is_kernel ? times_[event.row].name : names[static_cast<std::size_t>(event.kind)]),
                      json_string(lines));
    }
    return text + "]}\n";
  }

 private:
  static constexpr std::size_t most_events = std::size_t{1} << 20;

  struct Event {
    Kind kind;
    int thread;
    Id row;
    double end, seconds;
  };

  static std::string json_string(std::string_view text) {
    std::string escaped = "\"";
    for (const char c : text) {
      const bool is_plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
      escaped += is_plain ? std::string(1, c) : format_text("\\u{:04x}", static_cast<int>(c));
    }
    return escaped + "\"";
  }

  [[nodiscard]] SmallVector<std::string> lines_of(std::size_t row) const {
    const SmallVector<std::string>* const lines = lines_.find(origins_[row]);
    return lines != nullptr ? *lines : SmallVector<std::string>();
  }

  void add(const Activity& activity) override {
    const double now = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    const std::scoped_lock lock(mutex_);
    totals_[static_cast<std::size_t>(activity.kind)] += activity.seconds;
    const Id row = activity.kind == Kind::kernel ? rows_.insert(activity.identity).number : no_id;
    if (row == times_.size()) {
      times_.push_back({std::string(activity.name)});
      origins_.push_back(activity.origin);
    }
    if (row != no_id) {
      ++times_[row].launches;
      times_[row].seconds += activity.seconds;
      times_[row].bytes += activity.bytes;
    }
    if (events_.size() != most_events) events_.push_back({activity.kind, ::gettid(), row, now, activity.seconds});
  }

  void meet(const PlannedProgram& program) override {
    const std::scoped_lock lock(mutex_);
    if (programs_.insert(program.serial).is_new)
      note_lines(program, sites_of_users(program.plan.program.graph), program.plan.steps);
  }

  void note_lines(const PlannedProgram& program, const Ids& users, const Block& block) {
    const Plan& plan = program.plan;
    for (const Step& step : block) {
      const StepParts parts = parts_of(step);
      for (const Block* const inner : parts.blocks) note_lines(program, users, *inner);
      const LoopStep* const loop = step.as<LoopStep>();
      const LibraryCallStep* const library = step.as<LibraryCallStep>();
      const std::uint64_t origin = parts.kernel != nullptr ? program.families[parts.kernel->flat]->serial
                                   : library != nullptr    ? TimeLogs::origin_of(library->use.routine)
                                   : loop != nullptr       ? TimeLogs::origin_of(loop->whole.get())
                                                           : 0;
      if (origin != 0) note_lines(lines_[origin], plan, users, parts);
    }
  }

  /// A step computes its outputs, and every array between those and its inputs.
  static void note_lines(SmallVector<std::string>& lines, const Plan& plan, const Ids& users, const StepParts& parts) {
    const Graph& graph = plan.program.graph;
    const auto arrays_in = [&](const Slots& slots) {
      Ids arrays;
      for (const Slot slot : slots) {
        if (plan.slots[slot].array != no_id) arrays.push_back(plan.slots[slot].array);
      }
      return arrays;
    };
    const Ids outputs = arrays_in(parts.outputs), inputs = arrays_in(parts.inputs);
    const auto is_given = [&](Id id) {
      return !outputs.contains(id) && (inputs.contains(id) || graph[id].op == Op::source || graph[id].op == Op::result);
    };
    constexpr std::string_view before = " (at ";
    for (const Id id : graph.reachable(outputs, is_given)) {
      if (!is_array_level(graph[id].op) || is_given(id)) continue;
      const std::string suffix = site_suffix(graph[id].site != 0 || !outputs.contains(id) ? graph[id].site : users[id]);
      if (!suffix.starts_with(before)) continue;
      std::string line = suffix.substr(before.size(), suffix.size() - before.size() - 1);
      if (!lines.contains(line)) lines.push_back(std::move(line));
    }
  }

  SmallVector<DeviceRef> devices_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  mutable Mutex mutex_;
  std::array<double, 5> totals_{};  // by kind
  SmallVector<Event> events_;
  KeySet programs_;
  KeyMap<SmallVector<std::string>> lines_;  // by origin

  // These three go together.
  KeySet rows_;  // of identities
  SmallVector<KernelTime> times_;
  SmallVector<std::uint64_t> origins_;
};

}  // namespace weft::inline WEFT_ABI::detail
