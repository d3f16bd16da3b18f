// Prints an Array: whole, or as a summary.
#pragma once

#include <iosfwd>
#include <string>

#include "weft/api/array.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// `format` is a whole format string, such as "{:.3f}", for each scalar.
template <Element T>
std::string format_element(const T& element, const char* format) {
  if constexpr (Compound<T>) {
    std::string text;
    apply_parts(element, [&](const auto&... part) {
      ((text += (!text.empty() ? ", " : is_std_array<T> ? "[" : "(") + format_element(part, format)), ...);
    });
    return text + (is_std_array<T> ? "]" : ")");
  } else {
    const std::conditional_t<ShortFloating<T>, float, T> value = element;
    return format_erased(format, fmt::make_format_args(value));
  }
}

struct ArrayStyle {
  const char* format = "{}";
  std::int64_t corner =
      0;  // Unless this is 0, a long axis shows only so many positions at each end, and rows get lines.
};

/// The elements from `first` on, as nested lists that are `depth` deep already.
inline std::string format_elements(FunctionRef<std::string(std::int64_t)> element,
                                   std::span<const std::int64_t> extents, std::int64_t first, const ArrayStyle& style,
                                   std::size_t depth) {
  if (extents.empty()) return element(first);
  const std::string separator = style.corner == 0 || extents.size() == 1 ? ", " : ",\n" + std::string(depth + 1, ' ');
  std::string text = "[";
  for (std::int64_t k = 0; k != extents[0]; ++k) {
    if (style.corner != 0 && k == style.corner && extents[0] > 2 * k) {
      text += separator + "...";
      k = extents[0] - k;
    }
    text += (k == 0 ? "" : separator) + format_elements(element, extents.subspan(1),
                                                        (first + k) * (extents.size() > 1 ? extents[1] : 1), style,
                                                        depth + 1);
  }
  return text + "]";
}

template <class T, class E>
std::string format_array(const Array<T, E>& array, const ArrayStyle& style) {
  const auto element = [&](std::int64_t position) { return format_element(array.data()[position], style.format); };
  return array.data() == nullptr ? "[]" : format_elements(element, array.extents().values(), 0, style, 0);
}

/// The specification applies to each scalar of each element. One that ends in `s` applies to the text of the whole.
class ElementsFormatter : public TextFormatter {
 public:
  template <class ParseContext>
  constexpr auto parse(ParseContext& context) {
    auto end = context.begin();
    while (end != context.end() && *end != '}' && *end != '{') ++end;
    // A width from another argument could not be passed on to the elements, so it is for the whole too.
    if (end != context.end() && (*end == '{' || (end != context.begin() && end[-1] == 's')))
      return TextFormatter::parse(context);
    specification_ = {context.begin(), static_cast<std::size_t>(end - context.begin())};
    return end;
  }

 protected:
  [[nodiscard]] std::string of_scalar() const { return "{:" + std::string(specification_) + "}"; }

 private:
  std::string_view specification_;
};

}  // namespace detail

/// As nested lists: `[[1, 2], [3, 4]]`.
template <class Traits, class T, class E>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Array<T, E>& array) {
  return out << detail::format_array(array, {});
}

/// The shape, and then the elements with a line for each row. Of an axis longer than 6, the three positions at each end
/// are shown.
template <class T, class E>
std::string summary(const Array<T, E>& array) {
  return detail::format_text("shape {}\n{}", detail::format_shape(array.extents().values()),
                             detail::format_array(array, {.corner = 3}));
}

}  // namespace weft::inline WEFT_ABI

template <class T, class E, class Char>
struct fmt::is_range<weft::Array<T, E>, Char> : std::false_type {};

template <class T, class E>
struct fmt::formatter<weft::Array<T, E>> : weft::detail::ElementsFormatter {
  template <class Context>
  auto format(const weft::Array<T, E>& array, Context& context) const {
    return write(weft::detail::format_array(array, {of_scalar().c_str()}), context);
  }
};
