// Reads whose indices no analysis can bound, as in a gather. The ranks first compute the indices alone. If each needs
// only a narrow band of rows, as for a banded matrix, it is sent those. Otherwise it asks the owners for each element.
#pragma once

#include <utility>

#include "weft/builders/folds.hpp"
#include "weft/distribution/rules/reads.hpp"
#include "weft/distribution/transport/routing.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// What an inspection found. It holds again for the same cells and rows if the indices do not change.
struct Inspection {
  Boxes cells, held;
  std::optional<Layout> band;  // if that sends less than requests would
};

class Inspector {
 public:
  /// The sites that the indices of `site` need are bound, to `inputs`. `source` is split on its first axis.
  Inspector(Placer& placer, const Reads& reads, const ValueRefs& inputs, std::size_t site, const Layout& cells,
            ValueRef source)
      : placer_(placer), cells_(cells), source_(std::move(source)) {
    const Function& function = *reads.function;
    const Ids indices = function.sites[site].indices;
    Reads own = reads;
    ValueRefs needed;
    KeySet renumbered;
    for (const Id id : function.nodes_under(indices)) {
      if (!function.has_site(id)) continue;
      const std::size_t other = function.site_of(id);
      const KeySet::Insertion entry = renumbered.insert(reads.bindings[other].input);
      if (entry.is_new) needed.push_back(inputs[reads.bindings[other].input]);
      own.bindings[other].input = entry.number;
    }
    inputs_ = std::move(needed);
    positions_ = [own = std::move(own), indices, extents = source_->extents()](const Part& part, const Box& box) {
      const LocalFunction local(own, part.program, box, part.inputs.data(), LocalFunction::Mode::speculative);
      return make_flatten(part.program.generate(box.extents(), [&](const Frame& frame) {
        const NodeList index = local(indices, frame);
        NodeRef position = index.front();
        NodeRef is_valid = is_inside(position, LocalProgram::number(extents.front()));
        for (std::size_t axis = 1; axis != index.size(); ++axis) {
          const NodeRef extent = LocalProgram::number(extents[axis]);
          position = position * extent + index[axis];
          is_valid = is_valid & is_inside(index[axis], extent);
        }
        const NodeRef none = make_index_constant(-1);
        return make_cond(is_valid, NodeList{index.front(), position}, NodeList{none, none});
      }));
    };
  }

  [[nodiscard]] Inspection inspect() const {
    Inspection found{cells_.boxes, source_->layout.boxes, {}};
    const ValueRef summary = placer_.pending(Fields(3, ScalarType::i64), Layout::vector_of(cells_.holders()), inputs_,
                                             [positions = positions_, found](const Part& part) {
                                               return summarise(part, positions(part, found.cells[part.rank]),
                                                                found.held[part.rank].spans.front());
                                             });
    placer_.realise({summary});
    if (Account* const account = placer_.cluster.account) return account->guess(), found;

    const SmallVector<Counts> numbers = placer_.cluster.collect_numbers(*summary);
    SmallVector<Box> band(placer_.ranks, Box::all_of(source_->extents()));
    std::int64_t requests = 0;
    std::int64_t band_elements = 0;
    for (std::size_t rank = 0, k = 0; rank != placer_.ranks; ++rank) {
      const bool has_cells = !cells_.boxes[rank].is_empty();
      band[rank].spans.front() = has_cells ? Span{numbers[0][k], numbers[1][k] + 1} : Span{};
      requests += has_cells ? numbers[2][k++] : 0;
      band_elements += band[rank].size() - band[rank].within(found.held[rank]).size();
    }
    const int width = bytes_of(source_->fields);
    if (band_elements * width <= requests * (width + size_of(ScalarType::i64)))
      found.band = Layout::windows(source_->extents(), std::move(band));
    return found;
  }

  /// The element that each cell reads, or zero where its index is outside the array.
  [[nodiscard]] ValueRef replies() const {
    const Layout flat = Layout::vector_of(cells_.sizes());
    const Counts starts = Layout::cuts_after(source_->layout.sizes());
    const auto address = [positions = positions_, cells = cells_.boxes, starts](const Part& part) {
      const NodeRef wanted = positions(part, cells[part.rank]);
      const NodeRef cuts = part.program.table(starts);
      return make_generate(shape_node(wanted), {}, [&](const Frame& frame) {
        const NodeRef position = frame.element(wanted).back();
        return NodeList{position, frame.index(0),
                        make_cond(is_negative(position), position, owner_of(cuts, cells.size(), position))};
      });
    };
    const Route route(placer_, placer_.pending(Fields(3, ScalarType::i64), flat, inputs_, address));
    ValueRef requests = route.forward(first_field_of(*route.ordered), "a gather asks the owners for its elements");
    const Layout asked = requests->layout;
    const ValueRef answers =
        placer_.pending(source_->fields, asked, {std::move(requests), source_}, [starts](const Part& part) {
          const NodeRef own = make_flatten(part.input(1));
          return part.generate([&](const Frame& frame) {
            return make_read(own, {frame.element(part.input(0)).front() - LocalProgram::number(starts[part.rank])});
          });
        });
    placer_.realise({answers});
    const ValueRefs returned{route.backward(*answers, flat, "the owners answer a gather"), route.ordered};
    return placer_.pending(source_->fields, cells_, returned, [](const Part& part) {
      const NodeRef indexed = make_generate(shape_node(part.input(0)), {}, [&](const Frame& frame) {
        return joined(frame.element(part.input(0)), {frame.element(part.input(1)).back()});
      });
      return part.reshape(make_indexed_update(make_undefined(shape_node(indexed), part.input(0)->fields), indexed));
    });
  }

 private:
  /// The first row, the last row, and how many reads are of rows that are not `held`.
  static NodeRef summarise(const Part& part, const NodeRef& positions, Span held) {
    const NodeRef beyond = make_index_constant(max_elements);
    const NodeRef each = make_map(positions, [&](const NodeList& element) {
      const NodeRef& row = element.front();
      const NodeRef is_held = is_inside(row - LocalProgram::number(held.begin), LocalProgram::number(held.size()));
      return NodeList{make_cond(is_negative(row), beyond, row), row,
                      make_convert(ScalarType::i64, ~is_negative(row) & ~is_held)};
    });
    const auto combine = [](const NodeList& a, const NodeList& b) {
      return NodeList{minimum_of(a[0], b[0]), maximum_of(a[1], b[1]), a[2] + b[2]};
    };
    return part.reshape(make_vector_fold(each, {}, combine, unknown_location));
  }

  static Value first_field_of(const Value& value) {
    Value narrow{{value.fields.front()}, value.layout, value.parts};
    for (ArrayRef& part : narrow.parts) {
      if (!part) continue;
      DeviceArray array = *part;
      array.types.resize(1);
      array.fields.truncate(1);
      part = std::make_shared<const DeviceArray>(std::move(array));
    }
    return narrow;
  }

  Placer& placer_;
  const Layout& cells_;
  ValueRef source_;
  ValueRefs inputs_;
  /// A vector with the row and the row-major position that each cell of a box reads, or -1 for both.
  std::function<NodeRef(const Part&, const Box&)> positions_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
