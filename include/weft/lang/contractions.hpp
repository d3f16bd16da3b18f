// Matrix products, and sums of products in Einstein's notation.
#pragma once

#include <string_view>
#include <utility>

#include "weft/builders/contractions.hpp"
#include "weft/lang/reductions.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <class T>
constexpr void require_multipliable() {
  if constexpr (!Complex<T>) in_domain<PrimitiveRow::Domain::number, T>();
}

template <class A, class B>
consteval auto product_extents() {
  static_assert(A::rank() != 0 && B::rank() != 0,
                "weft: matmul needs arrays of rank 1 or more; multiply by a scalar with *.");
  if constexpr (A::rank() == 0 || B::rank() == 0) {
    return all_dynamic<0>;
  } else {
    constexpr std::size_t of_a = std::max<std::size_t>(A::rank(), 2) - 2;
    constexpr std::size_t of_b = std::max<std::size_t>(B::rank(), 2) - 2;
    static_assert(ExtentsType<Merged<Extents<A::static_extent(A::rank() - 1)>, Extents<B::static_extent(of_b)>>>);
    constexpr auto leading = broadcast_extents<ExtentsFrom<tabulate<of_a>(A::static_extent)>,
                                               ExtentsFrom<tabulate<of_b>(B::static_extent)>>();
    constexpr std::size_t with_rows = leading.size() + (A::rank() > 1 ? 1 : 0);
    return tabulate<with_rows + (B::rank() > 1 ? 1 : 0)>([&](std::size_t axis) {
      return std::cmp_less(axis, leading.size()) ? leading[axis]
             : axis < with_rows                  ? A::static_extent(of_a)
                                                 : B::static_extent(B::rank() - 1);
    });
  }
}

/// A string literal as a template's argument. It holds the text alone, since nvcc hands such an argument to the host
/// compiler as a list of its members.
template <std::size_t Size>
struct FixedString {
  consteval FixedString(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }

  char text[Size]{};
};

/// The text of an `einsum`, taken apart. Without an arrow, the result has the letters that occur once, in alphabetical
/// order.
template <std::size_t Size>
struct Subscripts {
  consteval explicit Subscripts(const char (&text)[Size]) {
    bool is_past_arrow = false;
    for (std::size_t k = 0; k + 1 != Size; ++k) {
      const char c = text[k];
      if (c == '-' && text[k + 1] == '>' && !is_past_arrow) {
        is_past_arrow = true;
        ++k;
      } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c == ',' && !is_past_arrow)) {
        (is_past_arrow ? outputs[output_count++] : inputs[input_count++]) = c;
      } else if (c != ' ') {
        is_well_written = false;
      }
    }
    for (char c = 'A'; !is_past_arrow && c <= 'z'; ++c) {
      if (std::count(inputs, inputs + input_count, c) == 1) outputs[output_count++] = c;
    }
  }

  [[nodiscard]] constexpr bool outputs_fit() const {
    return std::all_of(outputs, outputs + output_count, [this](char c) {
      return std::count(outputs, outputs + output_count, c) == 1 && std::count(inputs, inputs + input_count, c) != 0;
    });
  }

  char inputs[Size]{}, outputs[Size]{};
  std::size_t input_count = 0, output_count = 0;
  bool is_well_written = true;
};

template <FixedString Text>
inline constexpr Subscripts<sizeof Text.text> subscripts_of{Text.text};

/// What the operands' types say of each letter.
struct LabelledExtents {
  std::array<std::int64_t, 128> extents{};
  bool ranks_fit = true, extents_fit = true;
};

template <class... E, std::size_t Size>
consteval LabelledExtents labelled_extents(const Subscripts<Size>& subscripts) {
  LabelledExtents found;
  found.extents.fill(dyn);
  std::size_t at = 0;
  const auto take = [&](const auto& own) {
    for (const std::int64_t extent : own) {
      found.ranks_fit = found.ranks_fit && at < subscripts.input_count && subscripts.inputs[at] != ',';
      if (!found.ranks_fit) return;
      std::int64_t& known = found.extents[static_cast<unsigned char>(subscripts.inputs[at++])];
      found.extents_fit = found.extents_fit && (known == dyn || extent == dyn || known == extent);
      known = std::max(known, extent);
    }
    found.ranks_fit = found.ranks_fit &&
                      (at == subscripts.input_count || (at < subscripts.input_count && subscripts.inputs[at] == ','));
    ++at;
  };
  (take(static_extents<E>), ...);
  found.ranks_fit = found.ranks_fit && at == subscripts.input_count + 1;
  return found;
}

template <FixedString Text, class... E>
consteval auto einsum_extents() {
  constexpr Subscripts subscripts = subscripts_of<Text>;
  constexpr LabelledExtents found = labelled_extents<E...>(subscripts);
  static_assert(subscripts.is_well_written,
                "weft: einsum's subscripts are letters, commas and one arrow; name each axis in place of an ellipsis.");
  static_assert(!subscripts.is_well_written || found.ranks_fit,
                "weft: einsum needs one letter for each axis of each array.");
  static_assert(!found.ranks_fit || found.extents_fit, WEFT_STATIC_MISMATCH);
  static_assert(subscripts.outputs_fit(),
                "weft: each letter of einsum's result must occur there once, and in an operand.");
  return tabulate<subscripts.output_count>(
      [&](std::size_t axis) { return found.extents[static_cast<unsigned char>(subscripts.outputs[axis])]; });
}

}  // namespace detail

/// The matrix product over the last two axes, while those before them broadcast. A vector is a row on the left and a
/// column on the right, and that axis is not in the result. Products and sums of floats may be contracted.
/// Integers give the type of `sum`.
template <class T, class A, class U, class B>
auto matmul(Acc<T, A> a, Acc<U, B> b, const detail::CallSite& where = {}) {
  detail::require_same_element<T, U>();
  detail::require_multipliable<T>();
  using Wide = detail::SumOf<T>;
  using Result = std::conditional_t<detail::ShortFloating<T>, T, Wide>;
  const detail::NodeRef product = detail::make_matmul(detail::stretchable(weft::cast<Wide>(std::move(a))),
                                                      detail::stretchable(weft::cast<Wide>(std::move(b))), where);
  return weft::cast<Result>(Acc<Wide, detail::ExtentsFrom<detail::product_extents<A, B>()>>(detail::Adopt{}, product));
}

/// The sum of the operands' products over each letter that the result lacks: `einsum<"bik,bkj->bij">(a, b)`. It
/// multiplies and adds in the type of `sum`.
template <detail::FixedString Text, class T, class E, class... U, class... F>
auto einsum(Acc<T, E> first, Acc<U, F>... rest) {
  (detail::require_same_element<T, U>(), ...);
  using Wide = detail::SumOf<T>;
  detail::require_multipliable<Wide>();
  const detail::NodeList operands{weft::cast<Wide>(std::move(first)).weft_node(),
                                  weft::cast<Wide>(std::move(rest)).weft_node()...};
  const auto& subscripts = detail::subscripts_of<Text>;
  const std::string_view inputs(subscripts.inputs, subscripts.input_count);
  const std::string_view outputs(subscripts.outputs, subscripts.output_count);
  return Acc<Wide, detail::ExtentsFrom<detail::einsum_extents<Text, E, F...>()>>(
      detail::Adopt{}, detail::make_einsum(inputs, outputs, operands, detail::operands_of("einsum")));
}

}  // namespace weft::inline WEFT_ABI
