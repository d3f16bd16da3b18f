// A small array as one scalar for each of its cells, for each row of a kernel.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/plan/loops/loop_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An array has either all the axes of the rows, in their order, or none. Its other axes are unrolled.
struct Cells {
  static constexpr std::int64_t of_rows = -1;

  Ids shape;
  SmallVector<std::int64_t> lengths;  // by axis
  Fields fields;
  Ids values = {};  // by cell, and then by field

  [[nodiscard]] std::size_t count() const {
    std::int64_t cells = 1;
    for (const std::int64_t length : lengths) cells *= length == of_rows ? 1 : length;
    return static_cast<std::size_t>(cells);
  }

  [[nodiscard]] bool has_rows() const { return lengths.contains(of_rows); }
};

/// The rows are the cells of the generate whose function is being made.
class Rows {
 public:
  Rows(LoopPass& pass, Ids extents) : shape(std::move(extents)), pass_(pass) {}

  /// Cells with no values yet.
  [[nodiscard]] Cells layout(Ids extents, const Fields& fields) const {
    bool leads = extents.size() >= shape.size();
    for (std::size_t k = 0; leads && k != shape.size(); ++k) leads = pass_.agree(extents[k], shape[k]);
    Cells cells{std::move(extents), {}, fields};
    std::size_t taken = 0;
    for (Id& extent : cells.shape) {
      const std::optional<std::int64_t> length =
          leads && taken != shape.size() ? std::nullopt : pass_.small(extent, pass_.tunings.unrolled_extent);
      refuse_unless(length || (taken != shape.size() && pass_.agree(extent, shape[taken++])));
      extent = length ? pass_.number(*length) : shape[taken - 1];
      cells.lengths.push_back(length.value_or(Cells::of_rows));
    }
    refuse_unless((taken == 0 || taken == shape.size()) && std::cmp_less_equal(cells.count(), most_cells));
    return cells;
  }

  [[nodiscard]] Ids index_of(const Cells& cells, std::size_t cell) const {
    Ids index(cells.shape.size());
    auto rest = static_cast<std::int64_t>(cell);
    for (std::size_t k = index.size(), row_axis = shape.size(); k-- > 0;) {
      const std::int64_t length = cells.lengths[k];
      index[k] =
          length == Cells::of_rows ? pass_.axis(--row_axis) : pass_.number(std::exchange(rest, rest / length) % length);
    }
    return index;
  }

  /// An index that is not known yet chooses among the cells. One that is out of range gives any of them.
  [[nodiscard]] Id at(const Cells& cells, std::size_t field, Ids index) const {
    for (std::size_t k = 0, row_axis = 0; k != index.size(); ++k) {
      if (cells.lengths[k] == Cells::of_rows) refuse_unless(pass_.is_axis(index[k], row_axis++));
    }
    if (cells.count() == 0) return add_constant(pass_.graph, cells.fields[field], 0);
    return pick(cells, field, index, 0, 0);
  }

  /// Arrays of one cell for each row can be maps, which fuse with others. A long function is better on its own.
  enum class Kernel : std::uint8_t { any, own };

  /// The arrays whose cells these are, which one kernel computes. Their values may share a scalar loop.
  [[nodiscard]] Ids publish(const SmallVector<Cells>& arrays, Kernel kernel = Kernel::any) const {
    const bool are_plain = kernel == Kernel::any && arrays.all([&](const Cells& one) {
      return one.shape.size() == shape.size() && one.count() == 1;
    });
    Ids values;
    Ids widths;
    SmallVector<Cells> stored = arrays;
    for (Cells& one : stored) {
      refuse_unless(one.count() != 0);
      for (std::size_t k = 0; !shape.empty() && !arrays[widths.size() / 2].has_rows() && k != shape.size(); ++k)
        one.shape.insert(k, shape[k]), one.lengths.insert(k, Cells::of_rows);
      refuse_unless(one.shape.size() <= max_rank);
      values.append(one.values);
      for (std::size_t cell = 0; !are_plain && cell != one.count(); ++cell) values.push_back(position_of(one, cell));
      for (const std::size_t width : {one.count(), one.fields.size()})
        widths.push_back(pass_.number(static_cast<std::int64_t>(width)));
    }
    std::size_t outputs = 0;
    for (const Cells& one : arrays) outputs += one.fields.size();
    pass_.require_room_for(values, outputs);
    const Id record = pass_.generate(shape, values, are_plain ? Bits{0} : generate_is_prologue);
    const Ids all = pass_.elements(record);
    const Id spread =
        pass_.graph.add({Op::spread, {}, 0, 0, arrays.front().fields, pass_.adds.spread}, {record, pass_.list(widths)});
    Ids made;
    const Id* first = all.begin();
    for (const Cells& one : stored) {
      const Cells& wanted = arrays[made.size()];
      Id array = are_plain ? pass_.generate(shape, {first, first + one.fields.size()})
                           : pass_.result(spread, made.size(), one.fields, one.shape);
      first += one.fields.size();
      // Every row has computed an array that has none.
      if (one.shape.size() != wanted.shape.size()) {
        Ids index(shape.size(), pass_.number(0));
        index.append(pass_.axes(0, wanted.shape.size()));
        array = pass_.generate(wanted.shape, pass_.read_all(array, index));
      }
      made.push_back(array);
    }
    return made;
  }

  const Ids shape;

 private:
  static constexpr int most_cells = 512;

  [[nodiscard]] Id pick(const Cells& cells, std::size_t field, const Ids& index, std::size_t axis,
                        std::int64_t cell) const {
    if (axis == index.size()) return cells.values[static_cast<std::size_t>(cell) * cells.fields.size() + field];
    const std::int64_t length = cells.lengths[axis];
    if (length == Cells::of_rows) return pick(cells, field, index, axis + 1, cell);
    const auto inner = [&](std::int64_t k) { return pick(cells, field, index, axis + 1, cell * length + k); };
    if (const std::optional<std::int64_t> known = pass_.value(index[axis]))
      return inner(std::clamp<std::int64_t>(*known, 0, length - 1));
    const Interval possible = pass_.range(index[axis]);
    const std::int64_t first = std::clamp<std::int64_t>(possible.low, 0, length - 1);
    Id chosen = inner(first);
    for (std::int64_t k = first + 1; k != length && k <= possible.high; ++k) {
      const Id test = pass_.equal(index[axis], pass_.number(k));
      chosen = pass_.choose(test, inner(k), chosen);
    }
    return chosen;
  }

  /// The part that follows the row comes first, so that a row's stores are seen to be constants apart.
  [[nodiscard]] Id position_of(const Cells& cells, std::size_t cell) const {
    const Ids index = index_of(cells, cell);
    Id parts[]{pass_.number(0), pass_.number(0)};
    Id stride = pass_.number(1);
    for (std::size_t k = index.size(); k-- > 0; stride = pass_.times(stride, cells.shape[k])) {
      Id& part = parts[cells.lengths[k] == Cells::of_rows ? 0 : 1];
      part = pass_.plus(part, pass_.times(index[k], stride));
    }
    return pass_.plus(parts[0], parts[1]);
  }

  LoopPass& pass_;
};

}  // namespace weft::inline WEFT_ABI::detail
