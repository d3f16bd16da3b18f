// `debug_print`: shows a value from within a running program.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "weft/api/format.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// What is printed, and how.
struct PrintFormat {
  std::string format;
  const char* type;  // It tells apart the functions below.
  /// One element of an array whose fields are at these addresses, with each scalar in the format `of_scalar`.
  std::string (*show)(std::span<const std::byte* const> fields, std::int64_t position, const char* of_scalar);
};

template <Element T>
PrintFormat printer_for(std::string_view format) {
  const auto show = [](std::span<const std::byte* const> fields, std::int64_t position, const char* of_scalar) {
    T element{};
    const std::byte* const* field = fields.data();
    for_each_field(element, [&](auto& scalar) {
      std::memcpy(&scalar, *field++ + static_cast<std::size_t>(position) * sizeof scalar, sizeof scalar);
    });
    return format_element(element, of_scalar);
  };
  return {std::string(format), __PRETTY_FUNCTION__, show};
}

WEFT_API NodeRef make_printed_array(const PrintFormat& printer, const NodeRef& array);
WEFT_API NodeList make_printed_scalar(const PrintFormat& printer, NodeList fields);

}  // namespace detail

/// `x`. Each time that it is computed, up to 100 times in one run, it is also printed on the standard error. The format
/// is fmt's, with one field, whose specification applies to each scalar.
template <class T, class E>
[[nodiscard]] Acc<T, E> debug_print(std::string_view format, const Acc<T, E>& x,
                                    const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::make_printed_array(detail::printer_for<T>(format), x.weft_node())};
}

/// The same for a scalar. A program that has one is not fused.
template <Expression X>
[[nodiscard]] auto debug_print(std::string_view format, const X& x) {
  using T = detail::Natural<X>;
  static_assert(detail::count_fields<T>() <= 2 * detail::max_rank,
                "weft: debug_print takes at most 16 scalars at once.");
  return detail::wrap<T, detail::VariablesOf<X>>(
      detail::make_printed_scalar(detail::printer_for<T>(format), detail::lower(x)));
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/debug_print.ipp"
#endif
