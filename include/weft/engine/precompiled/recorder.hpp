// Notes each program that the generator compiles or runs, and the host values of its runs.
#pragma once

#include <bit>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/engine/sources.hpp"
#include "weft/exec/device_state.hpp"

namespace weft::inline WEFT_ABI::detail::precompiled {

using HostValueList = SmallVector<Bits, 16>;

struct Recording {
  ArrayProgram traced;
  Options options;
  SmallVector<HostValueList> guesses;  // They serve if it never runs.
  SmallVector<HostValueList> runs = {};
};

/// The host values of calls of a Program that are likely to need the variants which its real calls do. In each, all
/// extents are equal, since that passes most checks. An expression has the values that it was built with.
inline SmallVector<HostValueList> guess_runs(const Trace& trace) {
  KeySet extents;
  int rank = 1;
  for (const Node* const source : trace.sources()) {
    int own = 0;
    for (const NodeRef& extent : source->operands[ArrayView::shape_position]->operands)
      own += extent->op == Op::host_value && input_of(*source).is_parameter && extents.insert(extent.get()).is_new;
    rank = std::max(rank, own);
  }
  struct Size {
    int cells_log2, more;
  };
  SmallVector<HostValueList> runs;
  for (const auto [cells_log2, more] : {Size{20, 0}, Size{8, 0}, Size{24, 0}, Size{20, 1}, Size{14, 0}}) {
    HostValueList& values = runs.push_back(trace.current_host_values());
    for (std::size_t k = 0; k != values.size(); ++k) {
      const Node& value = *trace.host_values()[k];
      if (!value.source || origin_of(value).unsettled) continue;
      const std::int64_t side = (std::int64_t{1} << (cells_log2 + rank - 1) / rank) + more;
      values[k] = convert_scalar(value.type, ScalarType::i64, to_bits(extents.contains(&value) ? side : 32));
    }
  }
  return runs;
}

class Recorder final : public EmbeddedKernels {
 public:
  Recorder() { Preparers::embedded = this; }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() { Preparers::embedded = nullptr; }

  [[nodiscard]] const SmallVector<std::shared_ptr<Recording>>& recordings() const { return recordings_; }

 private:
  static constexpr std::size_t most_runs = 512;

  class Recorded final : public Executable {
   public:
    Recorded(std::shared_ptr<const Executable> program, std::shared_ptr<Recording> recording)
        : program_(std::move(program)), recording_(std::move(recording)) {}

    void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
      {
        const std::scoped_lock lock(mutex_);
        SmallVector<HostValueList>& runs = recording_->runs;
        if (runs.size() != most_runs && !runs.contains(bindings.host_values)) runs.push_back(bindings.host_values);
      }
      program_->run(bindings, stream, results);
    }

   private:
    std::shared_ptr<const Executable> program_;
    std::shared_ptr<Recording> recording_;
    mutable Mutex mutex_;
  };

  std::shared_ptr<const Executable> prepare(Backend& backend, const Trace& trace, const Options& options) override {
    if (backend.distributor() != nullptr) return nullptr;
    const auto recording = share<Recording>(new Recording{trace.program(), options, guess_runs(trace)});
    auto program = share<const Executable>(new Recorded(backend.prepare(trace, options), recording));
    const std::scoped_lock lock(mutex_);
    recordings_.push_back(recording);
    return program;
  }

  bool has(std::string_view /*architecture*/) override { return false; }
  std::string_view binary(std::string_view /*architecture*/, const Options& /*options*/,
                          std::string_view /*text*/) override {
    return {};
  }
  std::shared_ptr<void> loaded(std::string_view /*binary*/, FunctionRef<std::shared_ptr<void>()> load) override {
    return load();
  }

  Mutex mutex_;
  SmallVector<std::shared_ptr<Recording>> recordings_;
};

}  // namespace weft::inline WEFT_ABI::detail::precompiled
