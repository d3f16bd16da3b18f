// What the ranks compare before they start on something together, and how it is put in words if they differ.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "weft/distribution/sharder.hpp"
#include "weft/ir/print.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// For what is small enough to be put in words each time.
inline void agree_on(Transport& transport, const std::string& facts) {
  std::uint64_t hash = 0;
  for (const std::uint64_t word : text_key(facts)) hash = mixed(hash, word);
  const auto tell = [&] { return facts; };
  transport.agree({hash, tell});
}

inline void agree_on_end(Transport& transport) { agree_on(transport, "has finished its call"); }

inline void agree_on_shard(Transport& transport, const DeviceArray& own) {
  agree_on(transport, format_text("calls upload_shard\nuploads rows of extents {} of {}",
                                  format_shape(std::span(own.extents.data(), own.extents.size()).subspan(1)),
                                  format_fields(own.types)));
}

inline std::uint64_t hash_of_cuts(const Layout& layout) {
  std::uint64_t hash = 0;
  for (const std::int64_t size : layout.sizes()) hash = mixed(hash, to_bits(size));
  return hash;
}

inline void agree_on_download(Transport& transport, const Fields& fields, const Layout& layout) {
  if (transport.is_local()) return;
  agree_on(transport, format_text("downloads a buffer\ndownloads extents {} of {}\nhas it in shards with hash {:x}",
                                  format_shape(layout.extents), format_fields(fields), hash_of_cuts(layout)));
}

/// Of host data, only the first and the last 4 KiB of each field count, so that no rank reads all of a large array.
inline std::uint64_t hash_of_source(const SourceData& source, const Fields& fields, std::int64_t size) {
  if (source.shards) return hash_of_cuts(source.shards->layout);
  constexpr std::size_t sampled = 4096;
  std::uint64_t hash = 0;
  for (std::size_t field = 0; field != fields.size(); ++field) {
    const std::string_view all(reinterpret_cast<const char*>(source.on_host[field]),
                               static_cast<std::size_t>(size * size_of(fields[field])));
    for (const std::string_view end :
         {all.substr(0, sampled), all.substr(all.size() - std::min(all.size(), sampled))}) {
      for (const std::uint64_t word : text_key(end)) hash = mixed(hash, word);
    }
  }
  return hash;
}

inline void agree_on_run(Transport& transport, const Program& program, std::span<const Bits> host_values,
                         const SmallVector<SourceData>& sources) {
  const Graph& graph = program.code.graph;
  SmallVector<ArrayExtents> extents;
  SmallVector<std::uint64_t> contents;
  std::uint64_t hash = program.structure;
  for (const Id source : program.sources) {
    ArrayExtents& own = extents.push_back({});
    for (const Id extent : graph.shape(source))
      own.push_back(static_cast<std::int64_t>(graph[extent].op == Op::constant ? graph[extent].bits
                                                                               : host_values[graph[extent].bits]));
    hash = mixed(
        hash, contents.push_back(hash_of_source(sources[contents.size()], graph[source].fields, size_of_extents(own))));
  }
  for (std::size_t k = 0; k != host_values.size(); ++k) hash = mixed(hash, program.is_site[k] ? 0 : host_values[k]);
  const auto tell = [&] {
    std::string facts = format_text("runs a program\nruns one with {} inputs and {} results\n", sources.size(),
                                    program.code.results.size());
    for (std::size_t k = 0; k != sources.size(); ++k) {
      facts += format_text("gives input {} extents {} of {}\n", k + 1, format_shape(extents[k]),
                           format_fields(graph[program.sources[k]].fields));
    }
    facts +=
        format_text("runs {} operations, which with the options have hash {:x}\n", graph.size(), program.structure);
    for (std::size_t k = 0; k != host_values.size(); ++k) {
      if (!program.is_site[k])
        facts +=
            format_text("gives the program the number {}\n", format_scalar(program.value_types[k], host_values[k]));
    }
    for (std::size_t k = 0; k != sources.size(); ++k) {
      facts +=
          format_text("gives input {} {} with hash {:x}\n", k + 1,
                      sources[k].shards ? "shards" : "host data (upload_shard takes a rank's own rows)", contents[k]);
    }
    return facts;
  };
  transport.agree({hash, tell});
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
