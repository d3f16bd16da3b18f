// Runs a test program on a group in place of a single device.
#pragma once

#include <cstdint>
#include <string>

#include "weft/api/device.hpp"
#include "weft/engine/groups.hpp"
#include "weft/runtime/system.hpp"

/// A group of `count` times `member`, which splits every array of `least_split` elements. With the usual limit, few
/// arrays of a test would be split.
inline weft::Device group_of(std::size_t count, const weft::Device& member, std::int64_t least_split = 2) {
  return weft::Device(weft::detail::make_device_group(
      weft::detail::SmallVector<weft::detail::DeviceRef>(count, member.weft_state()), least_split));
}

/// If TEST_GROUP is a number, the default device becomes a group of so many. TEST_SPLIT is its `least_split`, and
/// TEST_LAST names another device for its last rank.
inline void use_group_if_asked() {
  const auto count = weft::detail::environment("TEST_GROUP");
  if (!count) return;
  const std::int64_t least_split = std::stoll(weft::detail::environment("TEST_SPLIT").value_or("2"));
  weft::detail::SmallVector<weft::detail::DeviceRef> members(std::stoul(*count), weft::default_device().weft_state());
  if (const auto last = weft::detail::environment("TEST_LAST")) members.back() = weft::device(*last).weft_state();
  weft::detail::impose_default_device(weft::detail::make_device_group(members, least_split));
}
