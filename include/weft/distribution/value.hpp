// An array of a distributed run. It starts as a recipe for each rank's part, and is stored only when something must be
// sent or read. All that is pending then goes to each rank's device as one ordinary program, which is fused there.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "weft/builders/updates.hpp"
#include "weft/core/key_map.hpp"
#include "weft/core/share.hpp"
#include "weft/distribution/layout/layout.hpp"
#include "weft/engine/engine_api.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// One rank's part of an array, as a node of that rank's program.
struct LocalArray {
  NodeRef node;
  Box box;
};

using LocalArrays = SmallVector<LocalArray, 2>;

/// Makes the leaves of one rank's program. Sizes and offsets are host values, so that all ranks and rounds share their
/// plans and kernels.
class LocalProgram {
 public:
  /// `static_extents` are those that the distributed program has as constants.
  explicit LocalProgram(const KeySet& static_extents) : static_extents_(static_extents) {}

  static NodeRef number(std::int64_t value) { return make_host_value(ScalarType::i64, to_bits(value)); }
  static NodeRef shifted(const NodeRef& index, std::int64_t by) { return by == 0 ? index : index + number(by); }

  /// Equal extents are one node, which fusion relies on.
  NodeRef extent(std::int64_t value) {
    NodeRef& node = extents_[to_bits(value)];
    if (!node) node = static_extents_.contains(to_bits(value)) ? make_index_constant(value) : number(value);
    return node;
  }

  NodeList shape(const ArrayExtents& extents) {
    NodeList all;
    for (const std::int64_t value : extents) all.push_back(extent(value));
    return all;
  }

  /// The copy of a scalar of the distributed program that the host has evaluated.
  NodeRef host_value(Id scalar, ScalarType type, Bits bits) {
    NodeRef& node = host_values_[Key{scalar, bits}];
    if (!node) node = make_host_value(type, bits);
    return node;
  }

  NodeRef generate(const ArrayExtents& extents, Generator generator) {
    return make_generate(make_list(shape(extents)), {}, generator);
  }

  NodeRef reshape(const NodeRef& array, const ArrayExtents& extents) { return make_reshape(array, shape(extents)); }

  /// The elements of `box`, which lies within that of `array`.
  NodeRef part(const LocalArray& array, const Box& box) {
    if (box == array.box) return array.node;
    return generate(box.extents(), [&](const Frame& frame) {
      NodeList index = frame.indices();
      for (std::size_t axis = 0; axis != index.size(); ++axis)
        index[axis] = shifted(index[axis], box.spans[axis].begin - array.box.spans[axis].begin);
      return make_read(array.node, index);
    });
  }

  /// `array` with the elements of `piece` in their place.
  NodeRef patched(const LocalArray& array, const LocalArray& piece) {
    return make_indexed_update(
        array.node, generate(piece.box.extents(), [&](const Frame& frame) {
          NodeList element = frame.element(piece.node);
          for (std::size_t axis = 0; axis != piece.box.spans.size(); ++axis) {
            element.push_back(shifted(frame.index(axis), piece.box.spans[axis].begin - array.box.spans[axis].begin));
          }
          return element;
        }));
  }

  /// With `is_last_use`, the program may overwrite the array. A null one serves a program that is only explained.
  NodeRef stored(const Fields& fields, const ArrayExtents& extents, ArrayRef array, bool is_last_use) {
    auto* const input = new Input;
    std::shared_ptr<const Source> source = share<const Source>(input);
    input->on_device = true;
    input->borrowed = array;
    if (is_last_use) input->owned = array ? std::move(array) : std::make_shared<const DeviceArray>();
    return make_source(fields, shape(extents), std::move(source));
  }

  NodeRef on_host(ScalarType type, const ArrayExtents& extents, HostData data) {
    auto* const input = new Input;
    std::shared_ptr<const Source> source = share<const Source>(input);
    input->host = std::move(data);
    return make_source({type}, shape(extents), std::move(source));
  }

  NodeRef table(const Counts& numbers) {
    const auto kept = share<const Counts>(new Counts(numbers));
    const auto length = static_cast<std::int64_t>(numbers.size());
    return on_host(ScalarType::i64, {length}, {kept->data(), length, nullptr, kept});
  }

 private:
  const KeySet& static_extents_;
  KeyMap<NodeRef> extents_, host_values_;
};

/// What a recipe is given. It is not called for a rank whose box is empty.
struct Part {
  LocalProgram& program;
  Rank rank;
  const Box& box;
  LocalArrays inputs;

  [[nodiscard]] NodeList shape() const { return program.shape(box.extents()); }
  [[nodiscard]] const NodeRef& input(std::size_t k = 0) const { return inputs[k].node; }
  [[nodiscard]] NodeRef generate(Generator generator) const { return program.generate(box.extents(), generator); }
  [[nodiscard]] NodeRef reshape(const NodeRef& array) const { return program.reshape(array, box.extents()); }
};

struct Value;
using ValueRef = std::shared_ptr<Value>;
using ValueRefs = SmallVector<ValueRef, 2>;

/// Who holds a Value decides whether it is stored and whether its memory may be overwritten, so neither of these
/// functions may capture one.
using Recipe = std::function<NodeRef(const Part&)>;
using Rebuilder = std::function<ValueRef(const ValueRefs& sources, const Layout& wanted)>;

struct Value {
  Fields fields;
  Layout layout;

  /// It is pending while it has no parts. Then it has a recipe, or else it is its one input after an exchange.
  SmallVector<ArrayRef> parts = {};  // by member; null where a box is empty
  ValueRefs inputs = {};
  Recipe recipe = {};
  const char* reason = nullptr;  // of an exchange

  /// An array that computes each element alone can be made again in any layout, from the arrays that it reads.
  Rebuilder rebuild = {};
  ValueRefs sources = {};
  /// Whether that sends less than moving it would, as for a broadcast. It then needs `weight` elements of split arrays.
  bool is_flexible = false;
  std::int64_t weight = 0;
  int flexible_depth = 0;

  /// Whether it is so cheap that each program which needs it computes it anew.
  bool is_recomputed = false;
  /// Whether its recipe gives the same bits on any device.
  bool is_exact = false;
  /// Whether the loop that is running reads it in every round.
  bool is_invariant = false;

  /// The fields of host data, of which every rank has all.
  SmallVector<const std::byte*> on_host = {};
  /// What it has become in other layouts.
  SmallVector<std::weak_ptr<Value>> versions = {};

  std::uint64_t serial = 0;  // Values are numbered after their inputs.
  int depth = 0;             // how many pending values lead to it

  [[nodiscard]] bool is_stored() const { return !parts.empty(); }
  [[nodiscard]] bool is_exchange() const { return !is_stored() && !recipe; }
  [[nodiscard]] const ArrayExtents& extents() const { return layout.extents; }
  [[nodiscard]] std::int64_t size() const { return layout.size(); }

  /// How many elements of split arrays it takes to give some rank all of it.
  [[nodiscard]] std::int64_t cost_of_copy() const { return layout.is_whole() ? 0 : is_flexible ? weight : size(); }

  /// Lets go of all that it was made from.
  void store(SmallVector<ArrayRef> computed) {
    parts = std::move(computed);
    inputs.clear();
    recipe = nullptr;
    depth = 0;
    if (sources.empty()) return;
    sources.clear();
    rebuild = nullptr;
    is_flexible = false;
  }
};

/// What a Buffer on a distributed device holds. It is whole, or split on its first axis.
struct Shards {
  Layout layout;
  SmallVector<ArrayRef> parts;
  /// They are result `result` of the device's call number `call`. Both count from 1, and name them on every rank.
  std::uint64_t call = 0, result = 0;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
