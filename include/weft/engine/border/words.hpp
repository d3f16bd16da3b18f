// Lets kernels read and write the caller's memory as it lies. That memory is an array of words, of which a generate
// makes fields, and into which a spread turns them back. Fusion does the rest.
#pragma once

#include "weft/algorithms/spread.hpp"
#include "weft/builders/arrays.hpp"
#include "weft/engine/border/copies.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What the device holds of an array in the caller's memory.
enum class Form : std::uint8_t {
  fields,  // An array for each field, as of any other. The host converts them, unless the view is of dense scalars.
  dense_words,  // The view's extents, and one more axis for the words of an element.
  // These two are a vector of all the words from the first element to the last.
  pitched_words,
  scattered_words,
};

constexpr bool is_spaced(Form form) { return form == Form::pitched_words || form == Form::scattered_words; }

/// The form in which the device has no gaps between elements.
inline Form dense_form(const HostView& view, std::size_t rank) {
  return view.element->word && !view.element->is_scalar() && rank < max_rank ? Form::dense_words : Form::fields;
}

/// The form that mirrors the caller's memory.
inline Form form_in_place(const HostView& view, std::size_t rank) {
  if (view.spacing == Spacing::dense || !view.element->word || rank == max_rank) return dense_form(view, rank);
  return view.spacing == Spacing::pitched ? Form::pitched_words : Form::scattered_words;
}

/// The host values that a spaced form needs: its length, and then the extent and the stride of each axis, in words.
inline SmallVector<Bits, 8> numbers_of(const HostView& view, Form form) {
  if (!is_spaced(form)) return {};
  const std::int64_t word = static_cast<std::int64_t>(view.element->bytes) / view.element->words();
  SmallVector<Bits, 8> numbers{range_of(view).bytes / to_bits(word)};
  for (std::size_t axis = 0; axis != view.extents.size(); ++axis) {
    numbers.push_back(to_bits(view.extents[axis]));
    numbers.push_back(to_bits(view.strides[axis] / word));
  }
  return numbers;
}

inline HostData words_in(const HostView& view) {
  return {view.data,
          static_cast<std::int64_t>(range_of(view).bytes / (view.element->bytes / to_bits(view.element->words())))};
}

class WordView {
 public:
  /// `number` makes the host value for each of `numbers_of`, in turn.
  WordView(const HostView& view, Form form, FunctionRef<NodeRef(Bits)> number)
      : element_(*view.element), word_(element_.word.value_or(ScalarType::u8)), form_(form) {
    for (const Bits bits : numbers_of(view, form)) numbers_.push_back(number(bits));
  }

  /// The source of the words.
  [[nodiscard]] NodeRef source(const NodeList& shape, std::shared_ptr<const Source> data) const {
    return make_source({word_}, is_spaced(form_) ? NodeList{numbers_.front()} : joined(shape, {count()}),
                       std::move(data));
  }

  [[nodiscard]] NodeRef unpack(const NodeRef& words, const NodeRef& shape) const {
    const Frame frame(shape->operands.size());
    const NodeList index = frame.indices();
    NodeList fields;
    for (const std::size_t offset : element_.offsets) {
      const NodeRef which = make_index_constant(static_cast<std::int64_t>(offset) / size_of(word_));
      const NodeList at = is_spaced(form_) ? NodeList{position_of(index) + which} : joined(index, {which});
      fields.push_back(field_in(make_read(words, at).front(), fields.size()));
    }
    return make_node({Op::generate, {}, 0, is_spaced(form_) ? generate_unflattens : Bits{0}, element_.fields},
                     joined({shape, make_list({})}, fields), frame.binder());
  }

  /// One evaluation of an element gives all its words.
  [[nodiscard]] NodeRef pack(const NodeRef& array) const {
    const NodeList& shape = shape_of(array);
    const Frame frame(shape.size());
    NodeList values = words_of(frame.element(array));
    const NodeRef first = is_spaced(form_) ? position_of(frame.indices()) : dense_position(frame, shape);
    for (std::int64_t k = 0; k != element_.words(); ++k) values.push_back(first + make_index_constant(k));
    const NodeRef cells = make_node({Op::generate, {}, 0, generate_is_prologue, types_of(values)},
                                    joined({shape_node(array), make_list({})}, values), frame.binder());
    NodeList operands{cells, make_list({count(), make_index_constant(1)})};
    const NodeList extents =
        is_spaced(form_) ? NodeList{operands.push_back(checked_length(shape))} : joined(shape, {count()});
    const NodeRef spread = make_node({Op::spread, {}, 0, 0, {word_}, &spread_definition}, std::move(operands));
    return make_node({Op::result, {}, 0, 0, {word_}}, {make_list(extents), make_list({}), spread});
  }

 private:
  /// The length of a spaced form, if the view has these extents.
  [[nodiscard]] NodeRef checked_length(const NodeList& shape) const {
    NodeList own;
    while (own.size() != shape.size()) own.push_back(numbers_[1 + 2 * own.size()]);
    const NodeRef length = checked(all_equal(shape, own), numbers_.front(),
                                   make_fail(FaultKind::destination, unknown_location, shape, own));
    // The array that is packed has the assertions of its extents among its checks.
    return make_alias(length, {});
  }

  [[nodiscard]] NodeRef dense_position(const Frame& frame, const NodeList& shape) const {
    NodeRef position = make_index_constant(0);
    for (std::size_t axis = 0; axis != shape.size(); ++axis) position = position * shape[axis] + frame.index(axis);
    return position * count();
  }

  [[nodiscard]] NodeRef count() const { return make_index_constant(element_.words()); }

  /// Of the first word of an element.
  [[nodiscard]] NodeRef position_of(const NodeList& index) const {
    NodeRef position = index.back() * (form_ == Form::pitched_words ? count() : numbers_.back());
    for (std::size_t axis = 0; axis + 1 != index.size(); ++axis)
      position = index[axis] * numbers_[2 + 2 * axis] + position;
    return position;
  }

  [[nodiscard]] NodeRef shift_of(std::size_t field) const {
    return make_constant(word_, 8 * (element_.offsets[field] % static_cast<std::size_t>(size_of(word_))));
  }

  [[nodiscard]] NodeRef field_in(const NodeRef& word, std::size_t field) const {
    const ScalarType type = element_.fields[field];
    if (type == word_) return word;
    const NodeRef bits = make_convert(integer_type(size_of(type), false), word >> shift_of(field));
    return type == ScalarType::boolean ? make_convert(type, bits) : make_reinterpret(type, bits);
  }

  /// Padding is zeros.
  [[nodiscard]] NodeList words_of(const NodeList& fields) const {
    NodeList words(static_cast<std::size_t>(element_.words()));
    for (std::size_t field = 0; field != fields.size(); ++field) {
      NodeRef part = fields[field];
      if (part->type != word_) {
        if (part->type != ScalarType::boolean) part = make_reinterpret(integer_type(size_of(part->type), false), part);
        part = make_convert(word_, part) << shift_of(field);
      }
      NodeRef& word = words[element_.offsets[field] / static_cast<std::size_t>(size_of(word_))];
      word = word ? word | part : part;
    }
    for (NodeRef& word : words) word = word ? word : make_constant(word_, 0);
    return words;
  }

  const ElementLayout& element_;
  ScalarType word_;
  Form form_;
  NodeList numbers_;
};

}  // namespace weft::inline WEFT_ABI::detail
