#include "programs/cost.hpp"

#include "programs/h100.hpp"

namespace whole {
namespace {

using gpu_model::Event;
using Kind = driver_double::Command::Kind;

/// An expert would upload a program's inputs too.
bool is_bulk_upload(const Event& event) { return event.command.kind == Kind::upload && event.command.bytes > 1024; }

/// A download is a part of the wait that follows it.
bool is_launch(const Event& event) {
  return event.command.kind != Kind::graph && event.command.kind != Kind::download && !is_bulk_upload(event);
}

bool ends_in_wait(const Event& event) { return event.is_awaited && !is_bulk_upload(event); }

struct Bound {
  double microseconds;
  const char* cause;
};

Bound greatest(std::initializer_list<Bound> bounds) {
  return *std::ranges::max_element(bounds, {}, &Bound::microseconds);
}

double resident_blocks(const Event& event) {
  const unsigned warps = (event.threads + 31) / 32, warp_registers = (event.sample.registers + 7) / 8 * 8 * 32;
  return std::min({h100::most_blocks, h100::most_warps / warps, h100::registers / warp_registers / warps,
                   h100::shared_bytes / static_cast<unsigned>(event.sample.shared_bytes)});
}

Bound body_of(const Event& event) {
  using namespace h100;
  const auto bytes = static_cast<double>(event.command.bytes);
  const double rate = event.command.operand_bytes == 2 ? narrow_flops_a_microsecond : flops_a_microsecond;
  const Bound plain = greatest({{bytes / bytes_a_microsecond, "bytes"}, {event.command.flops / rate, "flops"}});
  const gpu_model::Sample& block = event.sample;
  if (block.issued == 0) return plain;
  const auto blocks = static_cast<double>(event.blocks);
  const double share = std::ceil(blocks / gpu_model::multiprocessors), cycle = share / cycles_a_microsecond;
  const double chain = bytes > cached_bytes ? block.chain.from_memory : block.chain.from_l2;
  return greatest({plain,
                   {cycle * block.issued / issues_a_cycle, "issue"},
                   {cycle * block.integer / integers_a_cycle, "integer"},
                   {cycle * block.l1_passes, "L1"},
                   {cycle * block.doubles / doubles_a_cycle, "fp64"},
                   {cycle * block.special / specials_a_cycle, "special"},
                   {cycle * block.tensor / products_a_cycle, "tensor"},
                   {32 * block.distinct_sectors * blocks / l2_bytes_a_microsecond, "L2"},
                   {block.atomics * blocks / atomics_a_microsecond, "atomics"},
                   {std::ceil(share / resident_blocks(event)) * chain / cycles_a_microsecond, "latency"}});
}

double launch_cost(const Event& event) {
  if (!is_launch(event)) return 0;
  return std::max(event.command.in_graph ? 0 : h100::launch_microseconds,
                  h100::node_microseconds + body_of(event).microseconds);
}

/// The work that is queued behind the first of `events` hides the round trip of a wait for it.
double wait_cost(std::span<const Event> events) {
  if (!ends_in_wait(events.front())) return 0;
  double left = h100::round_trip_microseconds;
  for (const Event& next : events.subspan(1, std::min(events.front().queued_behind, events.size() - 1)))
    left -= launch_cost(next);
  return std::max(left, 0.0);
}

double cost_of(const Expert& expert) {
  using namespace h100;
  const double body = std::max(expert.bytes / bytes_a_microsecond, expert.compute_microseconds);
  return std::max(launch_microseconds, body + expert.launches * node_microseconds) +
         expert.waits * round_trip_microseconds;
}

std::string name_of(const Event& event) {
  const driver_double::Command& command = event.command;
  switch (command.kind) {
    case Kind::kernel: return event.name;
    case Kind::product: return fmt::format("cuBLAS {} of {} bits", command.shape, 8 * command.operand_bytes);
    case Kind::transform: return "cuFFT " + command.shape;
    case Kind::fill: return "memset";
    case Kind::copy: return "copy";
    case Kind::upload: return is_bulk_upload(event) ? "upload of an input" : "upload";
    case Kind::download: return "download";
    case Kind::graph: return "graph";
  }
  return {};
}

std::string describe_launch(const Event& event) {
  if (!event.failure.empty()) return "NO SAMPLE: " + event.failure;
  if (event.command.kind != Kind::kernel) return event.command.flops != 0 ? body_of(event).cause : "";
  const gpu_model::Sample& block = event.sample;
  return fmt::format("{:<7} {:>7}x{:<4} registers {:<3} instructions {:<6.0f} integer {:2.0f}% local {:.0f}",
                     body_of(event).cause, event.blocks, event.threads, block.registers,
                     32 * block.issued / event.threads, 100 * block.integer / block.issued, block.local_accesses);
}

}  // namespace

Figures figures_of(std::span<const Event> events, const Expert& expert) {
  Figures figures{.expert_cost = cost_of(expert)};
  for (; !events.empty(); events = events.subspan(1)) {
    const Event& event = events.front();
    figures.launches += is_launch(event) ? 1 : 0;
    figures.launches_in_graphs += is_launch(event) && event.command.in_graph ? 1 : 0;
    figures.graphs += event.command.kind == Kind::graph ? 1 : 0;
    figures.waits += ends_in_wait(event) ? 1 : 0;
    figures.drains += ends_in_wait(event) && event.queued_behind == 0 ? 1 : 0;
    figures.bytes_over_floor += is_launch(event) ? static_cast<double>(event.command.bytes) / expert.bytes : 0;
    figures.cost += launch_cost(event) + wait_cost(events);
    figures.failed_samples += event.failure.empty() ? 0 : 1;
  }
  return figures;
}

std::string describe_kernels(std::span<const Event> events) {
  struct Line {
    std::string name;
    const Event* shown;
    double count = 0, cost = 0, bytes = 0;
  };
  std::vector<Line> lines;
  double waits = 0, cost_of_waits = 0;
  for (; !events.empty(); events = events.subspan(1)) {
    const Event& event = events.front();
    const std::string name = name_of(event);
    auto line =
        std::ranges::find_if(lines, [&](const Line& one) { return one.shown->code == event.code && one.name == name; });
    if (line == lines.end()) line = lines.insert(line, {name, &event});
    const auto rank = [](const Event& one) { return std::pair(!one.failure.empty(), body_of(one).microseconds); };
    if (rank(event) > rank(*line->shown)) line->shown = &event;
    ++line->count;
    line->cost += launch_cost(event);
    line->bytes += static_cast<double>(event.command.bytes);
    waits += ends_in_wait(event) ? 1 : 0;
    cost_of_waits += wait_cost(events);
  }
  std::string text;
  for (const auto& [name, shown, count, cost, bytes] : lines)
    text += fmt::format("    {:<40} x{:<5} cost {:>9.1f} {:>9.2f} MB each  {}\n", name, count, cost,
                        bytes / count / 1e6, describe_launch(*shown));
  if (waits != 0) text += fmt::format("    {:<40} x{:<5} cost {:>9.1f}\n", "wait", waits, cost_of_waits);
  return text;
}

}  // namespace whole
