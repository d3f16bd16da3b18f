// Moves stored arrays from one layout to another. Each rank is sent just the pieces of its box that it lacks.
//
// A piece that is one run of memory on both sides goes straight from one array to the other. Otherwise a kernel packs
// or unpacks it. A box that only adds rows to what a rank holds grows in place if there is room around the array, as
// ghost cells do; where there was none, the rank's later arrays are given some.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "weft/core/tunings.hpp"
#include "weft/distribution/cluster.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Exchange {
 public:
  /// Whether kernels run while the messages are under way. Those are then sent from copies, so that the kernels may
  /// overwrite the arrays that they come from.
  enum class Timing : std::uint8_t { waited_for, overlapped };

  /// Starts to fill `targets`, each of which is an exchange whose input is stored.
  Exchange(const Cluster& cluster, ValueRefs targets, Timing timing = Timing::waited_for)
      : cluster_(cluster), members_(cluster.members), timing_(timing) {
    for (ValueRef& target : targets) {
      const Value& source = *target->inputs.front();
      if (target->layout.is_whole() && source.size() * bytes_of(source.fields) <= Tunings::collected_bytes) {
        gather_through_host(*target);
      } else {
        add_messages(arrivals_.push_back({std::move(target)}));
      }
    }
    for (const Arrival& arrival : arrivals_) arrival.target->inputs.clear();
    if (cluster_.account == nullptr && !arrivals_.empty()) transfer_ = cluster_.transport.start(std::move(messages_));
  }

  void finish() {
    if (transfer_) transfer_->finish();
    transfer_ = nullptr;
    for (Arrival& arrival : arrivals_) {
      for (Packed& packed : arrival.packed) unpack(*arrival.target, arrival.parts[packed.member], packed);
      arrival.target->store(std::move(arrival.parts));
    }
  }

 private:
  /// A part of one rank's box that another holds. They differ where the box goes past the ends of an axis.
  struct Piece {
    Box in_source, in_target;
  };

  struct Packed {
    std::size_t member;
    Box box;
    ArrayRef array;
  };

  struct Arrival {
    ValueRef target;
    SmallVector<ArrayRef> parts = {};
    SmallVector<bool> grew_in_place = {};
    SmallVector<Packed> packed = {};
    std::uint64_t bytes = 0, messages = 0;
  };

  static SmallVector<Piece> pieces_between(const Layout& source, Rank from, const Layout& target, Rank to) {
    const std::int64_t extent = source.extents[source.axis];
    const Span span = target.boxes.span(to, source.axis);
    const bool is_apart =
        Span{0, extent}.contains(span) && span.within(source.boxes.span(from, source.axis)).size() == 0;
    if (is_apart || target.boxes.size_of(to) == 0 || (source.is_whole() && from != to)) return {};
    const Box wanted = target.boxes[to];
    SmallVector<Piece> pieces;
    for (std::int64_t start = floor_quotient(span.begin, extent) * extent; start < span.end; start += extent) {
      if (span.shifted(-start).within(source.boxes.span(from, source.axis)).size() == 0) continue;
      const Box held = wanted.with(source.axis, span.shifted(-start)).within(source.boxes[from]);
      if (!held.is_empty()) pieces.push_back({held, held.with(source.axis, held.spans[source.axis].shifted(start))});
    }
    return pieces;
  }

  void gather_through_host(Value& target) const {
    const Value& source = *target.inputs.front();
    cluster_.count_all_gather(source.fields, source.layout, target.reason);
    SmallVector<ArrayRef> parts(members_.size());
    if (cluster_.account == nullptr) {
      const HostFields fields = cluster_.collect(source.fields, source.layout, source.parts);
      for (std::size_t k = 0; k != members_.size(); ++k) parts[k] = cluster_.uploaded(k, target, fields);
    }
    target.store(std::move(parts));
  }

  /// The array for `wanted` in the memory of `held` and around it, or null if that cannot be.
  [[nodiscard]] static ArrayRef grown(const ArrayRef& array, const Box& held, const Box& wanted, StreamState& stream) {
    if (!array || held.within(wanted).is_empty()) return nullptr;
    if (held.contains(wanted) ? !held.has_run(wanted) : held.with(0, wanted.spans.front()) != wanted) return nullptr;
    DeviceArray view = *array;
    view.extents = wanted.extents();
    const std::int64_t first = held.position_of(wanted);
    bool has_room = true;
    for (std::size_t field = 0; field != view.fields.size(); ++field) {
      Slice& slice = view.fields[field];
      const std::int64_t width = size_of(view.types[field]);
      const std::int64_t offset = static_cast<std::int64_t>(slice.offset) + first * width;
      slice.offset = static_cast<std::size_t>(offset);
      if (held.contains(wanted)) continue;
      // Memory that only this array and the view hold has nothing else of value in it.
      if (array.use_count() != 1 || slice.memory.use_count() != 2 || !slice.memory->is_ours()) return nullptr;
      if (offset >= 0 && slice.offset + view.bytes(field) <= slice.memory->size()) continue;
      has_room = false;
      stream.widen_margins(static_cast<std::size_t>(std::max(-first, first + wanted.size() - held.size()) * width),
                           array->bytes(field));
    }
    return has_room ? std::make_shared<const DeviceArray>(std::move(view)) : nullptr;
  }

  void add_messages(Arrival& arrival) {
    const Value& target = *arrival.target;
    const Value& source = *target.inputs.front();
    for (std::size_t k = 0; k != members_.size(); ++k) {
      const auto& [rank, place] = members_[k];
      const Box& wanted = target.layout.boxes[rank];
      const bool is_needed = cluster_.account == nullptr && !wanted.is_empty();
      ArrayRef part = is_needed && timing_ == Timing::waited_for
                          ? grown(source.parts[k], source.layout.boxes[rank], wanted, *place.stream)
                          : nullptr;
      arrival.grew_in_place.push_back(part != nullptr);
      arrival.parts.push_back(is_needed && !part ? allocate_array(place, target.fields, wanted.extents()) : part);
    }
    for (const Member& member : members_) {
      for (Rank other = 0; other != cluster_.ranks; ++other) {
        add_messages(arrival, other, member.rank);
        if (cluster_.transport.member_of(other) == members_.size()) add_messages(arrival, member.rank, other);
      }
    }
    if (cluster_.ranks != 1) cluster_.count(arrival.bytes, arrival.messages, target.reason);
  }

  void add_messages(Arrival& arrival, Rank from, Rank to) {
    const Value& target = *arrival.target;
    const Value& source = *target.inputs.front();
    const std::size_t sender = cluster_.transport.member_of(from);
    const std::size_t receiver = cluster_.transport.member_of(to);
    for (const Piece& piece : pieces_between(source.layout, from, target.layout, to)) {
      const std::int64_t size = piece.in_source.size();
      if (sender != members_.size() && from != to) {
        arrival.bytes += static_cast<std::uint64_t>(size * bytes_of(source.fields));
        arrival.messages += source.fields.size();
      }
      if (cluster_.account != nullptr) continue;
      if (from == to && arrival.grew_in_place[receiver] && piece.in_source == piece.in_target) continue;
      const Slices sent = sender != members_.size() ? run_to_send(source, sender, piece.in_source) : Slices();
      const Slices received =
          receiver != members_.size() ? run_to_receive(arrival, receiver, piece.in_target) : Slices();
      for (std::size_t field = 0; field != source.fields.size(); ++field) {
        const auto bytes = static_cast<std::size_t>(size * size_of(source.fields[field]));
        if (from == to) {
          members_[sender].place.stream->copy(received[field], sent[field], bytes);
          continue;
        }
        Message& message = messages_.push_back(
            {from, to, sent.empty() ? Slice() : sent[field], received.empty() ? Slice() : received[field], bytes});
        if (timing_ == Timing::overlapped && !sent.empty())
          message.source = members_[sender].place.stream->duplicate(message.source, bytes);
      }
    }
  }

  static Slices slices_from(const DeviceArray& array, std::int64_t position) {
    Slices slices;
    while (slices.size() != array.fields.size()) slices.push_back(slice_at(array, slices.size(), position));
    return slices;
  }

  [[nodiscard]] Slices run_to_send(const Value& source, std::size_t member, const Box& piece) const {
    const Box& held = source.layout.boxes[members_[member].rank];
    if (held.has_run(piece)) return slices_from(*source.parts[member], held.position_of(piece));
    LocalProgram program = cluster_.new_program();
    const LocalArray all{program.stored(source.fields, held.extents(), source.parts[member], false), held};
    return cluster_.launch(member, {program.part(all, piece)}).front()->fields;
  }

  Slices run_to_receive(Arrival& arrival, std::size_t member, const Box& piece) const {
    const Box& wanted = arrival.target->layout.boxes[members_[member].rank];
    if (wanted.has_run(piece)) return slices_from(*arrival.parts[member], wanted.position_of(piece));
    const ArrayRef packed = allocate_array(members_[member].place, arrival.target->fields, piece.extents());
    return arrival.packed.push_back({member, piece, packed}).array->fields;
  }

  void unpack(const Value& target, ArrayRef& part, Packed& packed) const {
    const Box& wanted = target.layout.boxes[members_[packed.member].rank];
    LocalProgram program = cluster_.new_program();
    NodeList roots;
    roots.push_back(program.patched(
        {program.stored(target.fields, wanted.extents(), std::move(part), true), wanted},
        {program.stored(target.fields, packed.box.extents(), std::move(packed.array), true), packed.box}));
    part = cluster_.launch(packed.member, std::move(roots)).front();
  }

  const Cluster& cluster_;
  const SmallVector<Member>& members_;
  Timing timing_;
  SmallVector<Arrival> arrivals_;
  SmallVector<Message> messages_;
  std::unique_ptr<Transfer> transfer_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
