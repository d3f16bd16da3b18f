// A device over several ranks. Its own platform is the host, where only the data of `use` passes through; every array
// is in the memory of the ranks' devices. A launch has finished when it returns.
#pragma once

#include <unistd.h>

#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "weft/distribution/layout/intents.hpp"
#include "weft/distribution/sharder.hpp"
#include "weft/distribution/transport/group_transport.hpp"
#include "weft/engine/groups.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class DistributedBackend final : public Backend, Distributor {
 public:
  DistributedBackend(std::unique_ptr<Transport> transport, std::int64_t least_split)
      : Backend(transport->members.front().place.device->backend->driver),
        transport_(std::move(transport)),
        least_split_(least_split) {
    Counts own;
    for (const Member& member : transport_->members) {
      if (!devices.contains(member.place.device)) devices.push_back(member.place.device);
      own.push_back(static_cast<std::int64_t>(hash_of_arithmetic(info_of(*member.place.device))));
    }
    transport_->rounds_alike = plain_cluster().all_gather(own, 1) == Counts(transport_->ranks, own.front());
  }

  [[nodiscard]] Distributor* distributor() override { return this; }

  std::shared_ptr<const Executable> prepare(const Trace& trace, const Options& options) override {
    return share<const Executable>(new Prepared(*this, trace, options));
  }

  ArrayRef upload_shard(const Place& place, FunctionRef<ArrayRef(const Place&)> upload) override {
    if (transport_->is_local()) return upload(place);
    DeviceArray array{place.device, {}, {}, {}, {}, place.stream->now()};
    together([&] {
      const ArrayRef own = upload(transport_->members.front().place);
      await_array(*own);
      agree_on_shard(*transport_, *own);
      const Layout layout = Layout::joined(own->extents, 0, plain_cluster().all_gather({own->extents.front()}, 1));
      checked_size(layout.extents);
      array.types = own->types;
      array.extents = layout.extents;
      array.shards = share<Shards>(new Shards{layout, {own->size() != 0 ? own : nullptr}, calls_ + 1, 1});
    });
    return std::make_shared<const DeviceArray>(std::move(array));
  }

  ArrayRef allocate(const Place& place, const Fields& fields, const ArrayExtents& extents) override {
    NodeList shape;
    for (const std::int64_t extent : extents) shape.push_back(LocalProgram::number(extent));
    return launch_arrays(place, {}, {make_zeros(shape, fields)}, true).front();
  }

  /// Of an array that all hold, each rank has an even share.
  [[nodiscard]] ArrayRef own_shard(const ArrayRef& array) const override {
    if (transport_->is_local()) return array;
    const auto& [rank, place] = transport_->members.front();
    const Layout& layout = array->shards->layout;
    const Counts cuts =
        layout.is_whole() ? Layout::even_cuts(array->extents.front(), transport_->ranks) : layout.cuts();
    const Box rows = Box::all_of(array->extents).with(0, {cuts[rank], cuts[rank + 1]});
    if (rows.is_empty()) return allocate_array(place, array->types, rows.extents());
    DeviceArray part = *array->shards->parts.front();
    for (std::size_t field = 0; field != part.fields.size(); ++field)
      part.fields[field] = slice_at(part, field, layout.boxes[rank].position_of(rows));
    part.extents = rows.extents();
    return std::make_shared<const DeviceArray>(std::move(part));
  }

 private:
  class Prepared final : public Executable {
   public:
    Prepared(DistributedBackend& backend, const Trace& trace, const Options& options)
        : backend_(backend), program_(trace, options) {}

    void run(Bindings& bindings, StreamState& /*stream*/, std::span<DeviceArray> results) const override {
      backend_.together([&] { backend_.run(program_, bindings, results); });
    }

   private:
    DistributedBackend& backend_;
    Program program_;
  };

  /// What decides how a device groups the terms of a sum, and whose math functions it has. On `cpu`, the number of
  /// threads does not.
  static std::uint64_t hash_of_arithmetic(const DeviceInfo& info) {
    std::array<char, 64> c_library{};
    ::confstr(_CS_GNU_LIBC_VERSION, c_library.data(), c_library.size());
    return hash_of_bytes(format_text("{} {} {} {} {}", static_cast<int>(info.kind), info.model, info.compute_capability,
                                     info.kind == DeviceKind::cpu ? 0 : info.processors, c_library.data()));
  }

  [[nodiscard]] Cluster plain_cluster() { return {*transport_, totals_, {}, no_extents_, nullptr}; }

  /// Does what all ranks do at once, and ends with the same error on all of them if it fails on any.
  void together(FunctionRef<void()> work) {
    const std::scoped_lock lock(transport_->mutex());
    try {
      work();
      agree_on_end(*transport_);
      ++calls_;
    } catch (...) {
      std::rethrow_exception(transport_->share(std::current_exception()));
    }
  }

  void run(const Program& program, Bindings& bindings, std::span<DeviceArray> results) {
    SmallVector<SourceData> sources;
    std::shared_ptr<Shards>* shards = bindings.shards.begin();
    for (const Slices& fields : bindings.sources) {
      SourceData& source = sources.push_back({});
      for (const Slice& field : fields) source.on_host.push_back(host_pointer(address_of(field)));
      if (fields.empty()) source.shards = **shards++;
    }
    bindings.shards.clear();
    if (!transport_->is_local()) agree_on_run(*transport_, program, bindings.host_values, sources);

    const Cluster cluster(*transport_, totals_, program.options, program.static_extents, nullptr);
    Placer placer(cluster, least_split_);
    const ValueRefs values = Sharder(program, bindings.host_values, std::move(sources), placer).run();
    for (std::size_t k = 0; k != results.size(); ++k) {
      results[k].extents = values[k]->extents();
      results[k].shards = share<Shards>(new Shards{values[k]->layout, values[k]->parts, calls_ + 1, k + 1});
      for (std::size_t member = 0; member != cluster.members.size(); ++member)
        detach(results[k].shards->parts[member], *cluster.members[member].place.stream);
    }
  }

  /// Copies each field that is a view of host data, or that would keep much more memory alive. Buffers may share
  /// memory, since none is written while another holds it.
  static void detach(ArrayRef& part, const StreamState& stream) {
    if (!part) return;
    DeviceArray array = *part;
    for (std::size_t field = 0; field != array.fields.size(); ++field) {
      Slice& slice = array.fields[field];
      if (!slice.memory->is_ours() || slice.memory->capacity() / 8 > array.bytes(field) + allocation_granule)
        slice = stream.duplicate(slice, array.bytes(field));
    }
    part = std::make_shared<const DeviceArray>(std::move(array));
  }

  HostFields download(const DeviceArray& array) override {
    HostFields fields;
    together([&] {
      const Layout& layout = array.shards->layout;
      const Cluster cluster = plain_cluster();
      agree_on_download(*transport_, array.types, *array.shards);
      if (!layout.is_whole() && !transport_->is_local()) cluster.count_all_gather(array.types, layout, "");
      fields = cluster.collect(array.types, layout, array.shards->parts);
    });
    return fields;
  }

  Report explain(const Trace& trace, const Options& options) override {
    const Program program(trace, options);
    SmallVector<SourceData> sources;
    for (const Node* node : trace.sources()) {
      const ArrayRef array = input_of(*node).borrowed.lock();
      SourceData& source = sources.push_back({{}, SmallVector<const std::byte*>(node->fields.size())});
      if (array && array->shards && array->shards->layout.ranks() == transport_->ranks)
        source.shards = {array->shards->layout, SmallVector<ArrayRef>(transport_->members.size())};
    }
    Account account;
    const Cluster cluster(*transport_, totals_, options, program.static_extents, &account);
    Placer placer(cluster, least_split_);
    const SmallVector<Bits, 16> host_values = trace.current_host_values();
    try {
      static_cast<void>(Sharder(program, host_values, std::move(sources), placer).run());
    } catch (const Error&) {
      if (!account.has_guessed()) throw;
      account.unwind();
      account.add_line("the rest depends on the data");
    }
    return std::move(account).finish(transport_->name);
  }

  std::exception_ptr share_error(std::exception_ptr error) override {
    const std::scoped_lock lock(transport_->mutex());
    return transport_->share(std::move(error));
  }

  [[nodiscard]] DeviceStatistics statistics() const override {
    DeviceStatistics statistics{.bytes_sent = totals_.bytes, .messages_sent = totals_.messages};
    for (const DeviceRef& device : devices) {
      const DeviceStatistics own = statistics_of(*device);
      statistics.kernels_compiled += own.kernels_compiled;
      statistics.kernels_launched += own.kernels_launched;
      statistics.bytes_in_use += own.bytes_in_use;
      statistics.peak_bytes_in_use += own.peak_bytes_in_use;
      statistics.bytes_cached += own.bytes_cached;
      for (std::uint64_t Traffic::*const count :
           {&Traffic::requested_bytes, &Traffic::transactions, &Traffic::moved_bytes, &Traffic::shared_accesses,
            &Traffic::bank_conflicts})
        statistics.traffic.*count += own.traffic.*count;
    }
    return statistics;
  }

  std::unique_ptr<Transport> transport_;
  std::int64_t least_split_;
  std::uint64_t calls_ = 0;  // that have succeeded, which they do on all ranks or on none
  SentTotals totals_;
  KeySet no_extents_;
};

WEFT_API DeviceRef make_distributed_device(std::unique_ptr<Transport> transport, std::int64_t least_split) {
  DeviceInfo info = info_of(*transport->members.front().place.device);
  info.name = transport->name;
  auto platform = share<Platform>(new HostPlatform(info));
  platform->info = info;
  return make_device(std::move(platform), share<Backend>(new DistributedBackend(std::move(transport), least_split)));
}

}  // namespace weft::inline WEFT_ABI::detail::distribution

namespace weft::inline WEFT_ABI::detail {

WEFT_API DeviceRef make_device_group(const SmallVector<DeviceRef>& devices, std::int64_t least_split) {
  return distribution::make_distributed_device(
      std::unique_ptr<distribution::Transport>(new distribution::GroupTransport(devices)), least_split);
}

}  // namespace weft::inline WEFT_ABI::detail
