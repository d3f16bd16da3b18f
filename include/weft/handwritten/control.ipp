// Defines the functions of control.hpp that are not templates.
#pragma once

#include "weft/handwritten/control.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

WEFT_API KernelExp<int> coordinate(Verb verb, Id axis) {
  return in_kernel<int>(Tracer::current().add({verb, {}, axis}, {ScalarType::i32}));
}

WEFT_API KernelExp<std::int64_t> global_index(Id axis) {
  const auto first = cast<std::int64_t>(coordinate(Verb::block_index, axis));
  const auto size = cast<std::int64_t>(coordinate(Verb::block_size, axis));
  return first * size + cast<std::int64_t>(coordinate(Verb::thread_index, axis));
}

}  // namespace detail

WEFT_API Exp<int> warp_size() { return lit<detail::warp_size>; }

WEFT_API Exp<int> lockstep_width() { return lit<1>; }

WEFT_API detail::KernelExp<int> lane_idx() {
  return detail::coordinate(detail::Verb::thread_index, 3) & lit<detail::warp_size - 1>;
}

WEFT_API detail::KernelExp<std::int64_t> named_size(std::string_view name, std::int64_t otherwise) {
  detail::Tracer& tracer = detail::Tracer::current();
  detail::NamedSizes& sizes = tracer.script.sizes;
  std::size_t at = 0;
  while (at != sizes.size() && sizes[at].name < name) ++at;
  if (at == sizes.size() || sizes[at].name != name) sizes.insert(at, {std::string(name), otherwise});
  if (sizes[at].value != otherwise)
    detail::throw_error<Error>("the size \"{}\" has two defaults, {} and {}", name, sizes[at].value, otherwise);
  tracer.script.size_names.push_back(std::string(name));
  return detail::in_kernel<std::int64_t>(
      tracer.add({detail::Verb::size, {}, static_cast<detail::Id>(tracer.script.size_names.size() - 1)},
                 {detail::ScalarType::i64}));
}

WEFT_API detail::KernelExp<std::int64_t> clock64() {
  return detail::in_kernel<std::int64_t>(
      {detail::Tracer::current().perform(detail::Code::clock, detail::ScalarType::i64)});
}

}  // namespace weft::inline WEFT_ABI
