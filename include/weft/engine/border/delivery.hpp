// Brings the results of one run into the caller's memory: by lending that to the kernels that compute them, or else by
// a copy when the run has ended.
#pragma once

#include <span>

#include "weft/engine/binding.hpp"
#include "weft/engine/border/words.hpp"
#include "weft/exec/host_values.hpp"

namespace weft::inline WEFT_ABI::detail {

using Forms = SmallVector<Form, 8>;

class Delivery final : Lender {
 public:
  Delivery(std::span<const HostView> destinations, std::span<const Form> forms)
      : destinations_(destinations), forms_(forms) {}

  void run(Invocation& invocation, const Executable& executable) {
    bool lends = invocation.device().platform->is_host;
    for (const HostView& destination : destinations_) {
      const ByteRange range = range_of(destination);
      const auto overlaps = [&](const ByteRange& other) { return other.overlaps(range); };
      lends = lends && !invocation.foreign_sources.any(overlaps) && !ranges_.any(overlaps);
      ranges_.push_back(range);
    }
    if (lends) invocation.bindings.lender = this;
    finish(invocation.compute(executable));
  }

  void finish(const DeviceArray& array) {
    ranges_.push_back(range_of(destinations_.front()));
    DeviceArray own = array;
    finish({&own, 1});
  }

 private:
  /// Whether a result's one array is the destination's bytes.
  [[nodiscard]] bool is_image(std::size_t k) const {
    const HostView& view = destinations_[k];
    return is_spaced(forms_[k]) ||
           (view.spacing == Spacing::dense && (forms_[k] == Form::dense_words || view.element->is_scalar()));
  }

  /// The length of a spaced form faults unless the extents fit.
  [[nodiscard]] bool fits(std::size_t k, ArrayExtents extents) const {
    if (forms_[k] == Form::dense_words) extents.pop_back();
    const HostView& view = destinations_[k];
    return is_spaced(forms_[k]) ||
           (view.takes_any_shape ? checked_size(extents) == count_of(view) : extents == view.extents);
  }

  Slice lend(const Plan& plan, HostValues& values, Slot slot, std::size_t bytes) override {
    if (homes_.empty()) find_homes(plan);
    const std::size_t k = homes_.index_of(slot);
    if (k == homes_.size() || !is_image(k) || bytes == 0 || bytes != ranges_[k].bytes) return {};
    // The extents of a result are known when its own kernel is due, even if they depend on data.
    const bool is_due = homes_.size() == 1 && slot == plan.first_slots.at(plan.program.results.front());
    return all_fit(plan, values, is_due) ? foreign_slice(ranges_[k].first, nullptr, Mutability::writable) : Slice();
  }

  /// A result that is a view has its home in the array that it views.
  void find_homes(const Plan& plan) {
    for (const Id result : plan.program.results) homes_.push_back(plan.first_slots.at(result));
    for (std::size_t number = plan.steps.size(); number-- > 0;) {
      const KernelStep* const step = plan.steps[number].as<KernelStep>();
      if (step == nullptr || !step->is_view() || step->purpose == KernelStep::Purpose::defaults) continue;
      for (const Output& output : step->outputs) {
        for (Slot& home : homes_) home = home == output.slot ? step->inputs[output.viewed_input] : home;
      }
    }
  }

  /// Nothing is lent unless every destination is known to fit. If there is an error, the run will meet it.
  bool all_fit(const Plan& plan, HostValues& values, bool is_due) const try {
    const Graph& graph = plan.program.graph;
    for (std::size_t k = 0; k != destinations_.size(); ++k) {
      const Id result = plan.program.results[k];
      if (!is_due && graph[ArrayView(graph[result]).shape].reaches_arrays) return false;
      if (!fits(k, values.extents(result))) return false;
    }
    return true;
  } catch (const Error&) {
    return false;
  }

  void finish(std::span<DeviceArray> results) const {
    for (const DeviceArray& result : results) await_array(result);
    for (std::size_t k = 0; k != results.size(); ++k) {
      if (!fits(k, results[k].extents)) refuse(k, results[k].extents);
      if (results[k].device->platform->is_host && !is_in_place(k, results[k])) move_clear(results[k]);
    }
    for (std::size_t k = 0; k != results.size(); ++k) {
      if (ranges_[k].bytes != 0 && !is_in_place(k, results[k])) write(k, results[k]);
    }
  }

  [[noreturn]] void refuse(std::size_t k, const ArrayExtents& extents) const {
    const std::span<const std::int64_t> own(extents.data(), extents.size() - (forms_[k] == Form::dense_words ? 1 : 0));
    throw_error<ShapeError>("a result of extents {} does not fit a destination of {}", format_shape(own),
                            format_shape(destinations_[k].extents));
  }

  [[nodiscard]] bool is_in_place(std::size_t k, const DeviceArray& result) const {
    return result.device->platform->is_host && !result.shards && is_image(k) &&
           address_of(result.fields.front()) == ranges_[k].first;
  }

  /// A result may be a view of an input that a destination is about to replace.
  void move_clear(DeviceArray& result) const {
    for (std::size_t field = 0; field != result.fields.size(); ++field) {
      const ByteRange own{address_of(result.fields[field]), result.bytes(field)};
      if (ranges_.any([&](const ByteRange& range) { return range.overlaps(own); }))
        result.fields[field] = channel_of(result).duplicate(result.fields[field], own.bytes);
    }
  }

  void write(std::size_t k, const DeviceArray& result) const {
    const HostView& view = destinations_[k];
    HostFields downloaded;
    SmallVector<const std::byte*, 16> fields;
    if (result.shards || (!result.device->platform->is_host && !is_image(k))) {
      const ArrayRef unowned(ArrayRef(), &result);
      downloaded = download_arrays({&unowned, 1}, Ownership::shared).front();
      for (const std::shared_ptr<std::byte>& field : downloaded) fields.push_back(field.get());
    }
    const TimeLogs::Span span(result.device->backend->time_logs, Activity::Kind::downloading);
    for (std::size_t field = fields.size(); field != result.types.size(); ++field) {
      result.fields[field].memory->require_readable();
      if (!result.device->platform->is_host)
        return channel_of(result).download(view.data, result.fields.front(), result.bytes(0));
      fields.push_back(host_pointer(address_of(result.fields[field])));
    }
    if (forms_[k] == Form::fields) return merge_fields(view, fields);
    const std::size_t bytes = view.element->bytes;
    for_each_run(view, [&](Stripe<std::byte> run, std::size_t position, std::size_t count) {
      using From = Stripe<const std::byte>;
      const From from = is_spaced(forms_[k]) ? From{fields.front() + (run.first - view.data), run.stride}
                                             : From{fields.front() + position * bytes, bytes};
      copy_cells(run, from, count, bytes);
    });
  }

  // These are by result.
  std::span<const HostView> destinations_;
  std::span<const Form> forms_;
  SmallVector<ByteRange, 4> ranges_;
  Slots homes_;
};

}  // namespace weft::inline WEFT_ABI::detail
