// Arrays in NumPy's .npz archives. They need libzip when the program runs, but not when it is built.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "weft/weft.hpp"
// It comes after the header that sets how the engine is compiled.
#include "weft/files/zip.hpp"

namespace weft::inline WEFT_ABI {

/// For `save_npz`: as `numpy.savez`, or as `numpy.savez_compressed`.
enum class Compression : std::uint8_t { stored, deflated };

namespace detail {

struct NpzEntry {
  std::string name;
  NpyContents contents;
};

inline constexpr std::string_view npy_suffix = ".npy";

inline void read_npz(const std::string& path, const std::string& name, const NpyRequest& request) {
  on_file(format_text("load \"{}\" from \"{}\"", name.c_str(), path.c_str()), [&] {
    const ZipArchive archive = ZipArchive::for_reading(path);
    const std::vector<std::string> names = archive.names();
    // An entry that was appended under an old name replaces the earlier one, as it does for NumPy.
    auto found = std::find(names.rbegin(), names.rend(), name + std::string(npy_suffix));
    if (found == names.rend()) found = std::find(names.rbegin(), names.rend(), name);
    if (found == names.rend()) {
      constexpr std::size_t most_listed = 20;
      std::string known = names.empty() ? "none" : "";
      for (std::size_t k = 0; k != std::min(names.size(), most_listed); ++k) known += (k == 0 ? "" : ", ") + names[k];
      throw_error<FileError>("it has no array of that name; its entries are {}{}", known,
                             names.size() > most_listed ? ", ..." : "");
    }
    archive.read_entry(static_cast<std::size_t>(names.rend() - found - 1),
                       [&](ByteSource& entry) { read_npy(entry, request); });
  });
}

inline void write_npz(const std::string& path, const std::vector<NpzEntry>& entries, Compression compression) {
  on_file(format_text("save \"{}\"", path.c_str()), [&] {
    std::vector<NpyImage> images;
    for (const NpzEntry& entry : entries) {
      if (entry.name.find('\0') != std::string::npos)
        throw_error<FileError>("the name \"{}\" has a null character", entry.name.c_str());
      if (std::ranges::count(entries, entry.name, &NpzEntry::name) > 1)
        throw_error<FileError>("two arrays have the name \"{}\"", entry.name);
      images.push_back(make_npy_image(entry.contents));
    }
    replace_file(path, [&](const OpenFile& draft) {
      ZipArchive archive = ZipArchive::for_writing(draft);
      for (std::size_t k = 0; k != entries.size(); ++k)
        archive.add(entries[k].name + std::string(npy_suffix), images[k].header, images[k].elements,
                    compression == Compression::deflated ? zip_deflated : zip_stored);
      archive.finish();
    });
  });
}

inline Compression collect_entries(std::vector<NpzEntry>& /*entries*/, Compression compression = Compression::stored) {
  return compression;
}

template <class T, class E, class... Rest>
Compression collect_entries(std::vector<NpzEntry>& entries, const std::string& name, const Array<T, E>& array,
                            const Rest&... rest) {
  entries.push_back({name, contents_of(array)});
  return collect_entries(entries, rest...);
}

}  // namespace detail

/// The names of the arrays, each once, in the order in which they were first saved.
inline std::vector<std::string> npz_names(const std::string& path) {
  std::vector<std::string> names;
  detail::on_file(detail::format_text("load \"{}\"", path.c_str()),
                  [&] { names = detail::ZipArchive::for_reading(path).names(); });
  std::unordered_set<std::string> seen;
  std::vector<std::string> distinct;
  for (std::string& name : names) {
    if (name.ends_with(detail::npy_suffix)) name.resize(name.size() - detail::npy_suffix.size());
    if (seen.insert(name).second) distinct.push_back(name);
  }
  return distinct;
}

/// One array of an archive, as `load_npy` reads it.
template <Element T, ExtentsType E = Dims<1>>
Array<T, E> load_npz(const std::string& path, const std::string& name) {
  detail::require_numpy_type<T>();
  return detail::load_by<T, E>(detail::Casting::refused,
                               [&](const detail::NpyRequest& request) { detail::read_npz(path, name, request); });
}

/// `save_npz(path, "a", a, "b", b)`, and then perhaps a Compression. If it fails, a file that was there stays whole.
template <class T, class E, class... Rest>
void save_npz(const std::string& path, const std::string& name, const Array<T, E>& array, const Rest&... rest) {
  std::vector<detail::NpzEntry> entries;
  const Compression compression = detail::collect_entries(entries, name, array, rest...);
  detail::write_npz(path, entries, compression);
}

}  // namespace weft::inline WEFT_ABI
