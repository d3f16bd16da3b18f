// The table of kernels that a program carries: what its entries are, and their keys.
//
// It is a count, that many entries in the order of their keys, and then their contents. Each key is a hash of all that
// its contents depend on, weft's version among it, so a table from any other build has nothing that is asked for.
#pragma once

#include <cstring>
#include <optional>
#include <string_view>

#include "weft/core/hash.hpp"
#include "weft/exec/planned_program.hpp"
#include "weft/ir/structure.hpp"

namespace weft::inline WEFT_ABI::detail::precompiled {

struct TableEntry {
  std::uint64_t key, offset, bytes;
};

inline std::optional<std::string_view> find_in(const char* table, std::uint64_t key) {
  std::uint64_t low = 0, high = 0;
  std::memcpy(&high, table, sizeof high);
  while (low != high) {
    const std::uint64_t middle = (low + high) / 2;
    TableEntry entry{};
    std::memcpy(&entry, table + sizeof high + middle * sizeof entry, sizeof entry);
    if (entry.key == key) return std::string_view(table + entry.offset, entry.bytes);
    entry.key < key ? low = middle + 1 : high = middle;
  }
  return std::nullopt;
}

inline SmallVector<Bits> words_in(std::string_view contents) {
  SmallVector<Bits> words(contents.size() / sizeof(Bits));
  contents.copy(reinterpret_cast<char*>(words.data()), contents.size());
  return words;
}

/// The keys of one architecture's entries.
class Keys {
 public:
  explicit Keys(std::string_view architecture)
      : own_(hash_of_bytes(format_text("weft {}.{}.{} {}", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH,
                                       architecture))) {}

  /// Its one word is the shared memory that the plans count on.
  [[nodiscard]] std::uint64_t architecture() const { return own_; }

  /// Its words are the host values of each run that has a plan of its own, one run after another.
  [[nodiscard]] std::uint64_t program(const ArrayProgram& traced, const Options& options) const {
    return hash_of_structure(traced, mixed(mixed(own_, 1), options_key(options)));
  }

  /// It has no entry, and stands for the nest in the keys of its variants.
  [[nodiscard]] std::uint64_t family(const FlatNest& nest, const Options& options) const {
    std::uint64_t hash = mixed(mixed(own_, 2), kernel_key(options));
    for (const std::uint64_t word : nest.key()) hash = mixed(hash, word);
    return hash;
  }

  /// Its entry is empty, and says that the variant's kernel is in the table.
  static std::uint64_t variant(std::uint64_t family, const Variant& variant) {
    const auto& [flags, width, slopes, period, fits, known_arguments, non_temporal, loops_in_lanes, is_general] =
        variant.findings;
    std::uint64_t hash = mixed(family, variant.candidate);
    const auto add = [&](const auto& numbers) {
      hash = mixed(hash, std::size(numbers));
      for (const auto number : numbers) hash = mixed(hash, static_cast<std::uint64_t>(number));
    };
    add(variant.config.words), add(flags), add(slopes), add(fits);
    add(std::array<int, 5>{width, period, non_temporal, loops_in_lanes, is_general});
    for (const Findings::KnownArgument& known : known_arguments)
      hash = mixed(mixed(hash, known.number), to_bits(known.value));
    return hash;
  }

  /// Its contents are a shared library or a CUBIN.
  [[nodiscard]] std::uint64_t kernel(const Options& options, std::string_view text) const {
    return mixed(mixed(own_, 3 + to_bits(options.fast_math) + 2 * to_bits(options.contract)), hash_of_bytes(text));
  }

 private:
  std::uint64_t own_;
};

/// A device's target without whatever differs among the machines of one architecture, and could change a kernel.
inline Target common_target(const Target& device, std::size_t shared_bytes, const Options& options) {
  Target target = with_options(device, options);
  target.is_precompiled = true;
  target.shared_bytes = shared_bytes;
  target.tunings.cpu_byte_products = false;
  target.driver = nullptr;
  return target;
}

/// The numbers of the nests that a run of the plan may launch.
inline Ids launched_nests(Plan& plan) {
  Ids nests;
  for_each_kernel(plan, [&](const KernelStep& step) {
    const bool is_launched = step.is_view() ? step.purpose == KernelStep::Purpose::defaults
                                            : step.purpose != KernelStep::Purpose::allocation;
    if (is_launched && !nests.contains(static_cast<Id>(step.flat))) nests.push_back(static_cast<Id>(step.flat));
  });
  return nests;
}

}  // namespace weft::inline WEFT_ABI::detail::precompiled
