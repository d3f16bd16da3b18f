// Sends each element of a vector to a rank that the data chooses. Sorts, scatters and gathers are built on this.
#pragma once

#include <utility>

#include "weft/builders/sorts.hpp"
#include "weft/distribution/layout/placer.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// The rank whose span of `cuts` has `index`.
inline NodeRef owner_of(const NodeRef& cuts, std::size_t ranks, const NodeRef& index) {
  return bisect(make_index_constant(0), LocalProgram::number(static_cast<std::int64_t>(ranks) - 1),
                [&](const NodeRef& rank) { return make_read(cuts, {rank + 1}, read_repeated)[0] <= index; });
}

class Route {
 public:
  /// The last field of `addressed` is the rank that the rest of the element goes to, or a negative number for none.
  Route(Placer& placer, ValueRef addressed) : placer_(placer), cluster_(placer.cluster) {
    const std::size_t ranks = placer.ranks;
    const Fields fields(addressed->fields.begin(), addressed->fields.end() - 1);
    Fields keyed_fields = fields;
    keyed_fields.push_back(ranks < 256 ? ScalarType::u8 : ranks < 65536 ? ScalarType::u16 : ScalarType::u32);
    const Layout layout = addressed->layout;
    ValueRef keyed = placer.pending(keyed_fields, layout, {std::move(addressed)}, [=](const Part& part) {
      return part.generate([&](const Frame& frame) {
        const NodeList element = frame.element(part.input());
        const NodeRef none = LocalProgram::number(static_cast<std::int64_t>(ranks));
        return with_last(
            element, make_convert(keyed_fields.back(), make_cond(is_negative(element.back()), none, element.back())));
      });
    });
    Counts widths = layout.holders();
    for (std::int64_t& width : widths) width *= static_cast<std::int64_t>(ranks);
    // The counts and the order must see the very same keys, however those are computed.
    ValueRef keys = placer.pending({keyed_fields.back()}, layout, {keyed}, [width = fields.size()](const Part& part) {
      return make_store(select_fields(part.input(), width, 1));
    });
    ValueRefs roots;
    roots.push_back(placer.pending({ScalarType::i64}, Layout::vector_of(widths), {keys}, [](const Part& part) {
      return make_histogram(part.input(), part.shape().front());
    }));
    roots.push_back(
        placer.pending(fields, layout, {std::move(keys), std::move(keyed)}, [width = fields.size()](const Part& part) {
          const NodeRef payload = select_fields(part.input(1), 0, width);
          return select_fields(make_radix_sort(part.input(0), payload, false, unknown_location), 1, width);
        }));
    placer.realise(roots);
    ordered = roots.back();
    exchange_counts(*roots.front());
  }

  /// Sends `elements`, which are laid out as `ordered` is. Each rank gets its own in the order of the senders.
  [[nodiscard]] ValueRef forward(const Value& elements, const char* reason) const {
    return send(elements, sent_, received_, arrived_, reason);
  }

  /// Sends one answer for each element that has arrived back to where that came from in `ordered`. The places of the
  /// elements that went nowhere are left at zero.
  [[nodiscard]] ValueRef backward(const Value& answers, const Layout& senders, const char* reason) const {
    return send(answers, received_, sent_, senders, reason);
  }

  /// The elements in the order of their ranks, with those that go nowhere last.
  ValueRef ordered;

 private:
  void exchange_counts(const Value& histogram) {
    const std::size_t ranks = cluster_.ranks;
    if (cluster_.account != nullptr) return guess_counts();
    for (std::size_t k = 0; k != cluster_.members.size(); ++k) {
      Counts& counts = sent_.push_back(Counts(ranks));
      if (const ArrayRef& part = histogram.parts[k])
        cluster_.members[k].place.stream->download(counts.data(), part->fields.front(), part->bytes(0));
    }
    received_ = cluster_.transport.all_to_all(sent_);
    Counts totals;
    for (const Counts& counts : received_) totals.push_back(Layout::cuts_after(counts).back());
    arrived_ = Layout::vector_of(cluster_.all_gather(totals, 1));
  }

  /// `explain` takes the elements to be spread evenly.
  void guess_counts() {
    cluster_.account->guess();
    const auto ranks = static_cast<std::int64_t>(cluster_.ranks);
    Counts shares = ordered->layout.sizes();
    for (std::int64_t& share : shares) share /= ranks;
    for (const Member& member : cluster_.members) {
      sent_.push_back(Counts(cluster_.ranks, shares[member.rank]));
      received_.push_back(shares);
    }
    arrived_ = Layout::even({ordered->size()}, 0, cluster_.ranks);
  }

  [[nodiscard]] ValueRef send(const Value& source, const SmallVector<Counts>& sent, const SmallVector<Counts>& received,
                              const Layout& layout, const char* reason) const {
    std::uint64_t bytes = 0;
    std::uint64_t messages = 0;
    for (std::size_t k = 0; k != sent.size(); ++k) {
      for (Rank to = 0; to != cluster_.ranks; ++to) {
        if (to == cluster_.members[k].rank || sent[k][to] == 0) continue;
        bytes += static_cast<std::uint64_t>(sent[k][to] * bytes_of(source.fields));
        messages += source.fields.size();
      }
    }
    cluster_.count(bytes, messages, reason);
    SmallVector<ArrayRef> parts(sent.size());
    if (cluster_.account == nullptr) {
      for (std::size_t k = 0; k != parts.size(); ++k) parts[k] = room_for(source.fields, layout, k, received[k]);
      cluster_.transport.start(messages_for(source, sent, received, parts))->finish();
    }
    return placer_.stored(source.fields, layout, std::move(parts));
  }

  [[nodiscard]] ArrayRef room_for(const Fields& fields, const Layout& layout, std::size_t member,
                                  const Counts& received) const {
    const auto& [rank, place] = cluster_.members[member];
    const std::int64_t size = layout.boxes[rank].size();
    if (size == 0) return nullptr;
    ArrayRef array = allocate_array(place, fields, ArrayExtents{size});
    const std::int64_t filled = Layout::cuts_after(received).back();
    for (std::size_t field = 0; field != fields.size(); ++field)
      place.stream->zero(slice_at(*array, field, filled),
                         static_cast<std::size_t>((size - filled) * size_of(fields[field])));
    return array;
  }

  [[nodiscard]] SmallVector<Message> messages_for(const Value& source, const SmallVector<Counts>& sent,
                                                  const SmallVector<Counts>& received,
                                                  const SmallVector<ArrayRef>& targets) const {
    SmallVector<Counts> sent_cuts;
    SmallVector<Counts> received_cuts;
    for (const Counts& counts : sent) sent_cuts.push_back(Layout::cuts_after(counts));
    for (const Counts& counts : received) received_cuts.push_back(Layout::cuts_after(counts));
    const std::size_t elsewhere = cluster_.members.size();
    SmallVector<Message> messages;
    const auto add = [&](Rank from, Rank to) {
      const std::size_t sender = cluster_.transport.member_of(from);
      const std::size_t receiver = cluster_.transport.member_of(to);
      const std::int64_t count = sender != elsewhere ? sent[sender][to] : received[receiver][from];
      for (std::size_t field = 0; count != 0 && field != source.fields.size(); ++field) {
        Message message{from, to, {}, {}, static_cast<std::size_t>(count * size_of(source.fields[field]))};
        if (sender != elsewhere) message.source = slice_at(*source.parts[sender], field, sent_cuts[sender][to]);
        if (receiver != elsewhere) message.target = slice_at(*targets[receiver], field, received_cuts[receiver][from]);
        if (from == to) {
          cluster_.members[sender].place.stream->copy(message.target, message.source, message.bytes);
        } else {
          messages.push_back(std::move(message));
        }
      }
    };
    for (const Member& member : cluster_.members) {
      for (Rank other = 0; other != cluster_.ranks; ++other) {
        add(other, member.rank);
        if (cluster_.transport.member_of(other) == elsewhere) add(member.rank, other);
      }
    }
    return messages;
  }

  Placer& placer_;
  const Cluster& cluster_;
  SmallVector<Counts> sent_, received_;  // by member, and then by the other rank
  Layout arrived_;
};

/// The elements of `addressed`, without their last field, on the ranks that it names.
inline ValueRef routed(Placer& placer, ValueRef addressed, const char* reason) {
  const Route route(placer, std::move(addressed));
  return route.forward(*route.ordered, reason);
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
