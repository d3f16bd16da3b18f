// Arrays in NumPy's .npz archives. They need libzip when the program runs, but not when it is built.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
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

template <Element T, ExtentsType E = Dims<1>>
Array<T, E> load_npz(const std::string& path, const std::string& name);

/// An archive that is opened once, for any number of its arrays. One thread at a time may use it.
class NpzFile {
 public:
  explicit NpzFile(std::string path) : NpzFile(std::move(path), "") {}

  /// The names of the arrays, each once, in the order in which they were first saved.
  [[nodiscard]] std::vector<std::string> names() const {
    std::unordered_set<std::string> seen;
    std::vector<std::string> distinct;
    for (std::string name : entries_) {
      if (name.ends_with(detail::npy_suffix)) name.resize(name.size() - detail::npy_suffix.size());
      if (seen.insert(name).second) distinct.push_back(name);
    }
    return distinct;
  }

  /// One array, as `load_npy` reads it.
  template <Element T, ExtentsType E = Dims<1>>
  [[nodiscard]] Array<T, E> load(const std::string& name) const {
    detail::require_numpy_type<T>();
    return detail::load_by<T, E>(detail::Casting::refused,
                                 [&](const detail::NpyRequest& request) { read(name, request); });
  }

  /// One array, as `load_npy_as` reads it.
  template <Element T, ExtentsType E = Dims<1>>
  [[nodiscard]] Array<T, E> load_as(const std::string& name) const {
    return detail::load_by<T, E>(detail::Casting::allowed,
                                 [&](const detail::NpyRequest& request) { read(name, request); });
  }

 private:
  template <Element T, ExtentsType E>
  friend Array<T, E> load_npz(const std::string& path, const std::string& name);

  /// An error in opening it names the array that is `wanted`, if there is one.
  NpzFile(std::string path, const std::string& wanted) : path_(std::move(path)) {
    detail::on_file(wanted.empty() ? detail::format_text("load \"{}\"", path_.c_str()) : loading(wanted),
                    [&] { entries_ = archive_.emplace(detail::ZipArchive::for_reading(path_)).names(); });
    // An entry that was appended under an old name replaces the earlier one, as it does for NumPy.
    for (std::size_t number = 0; number != entries_.size(); ++number) numbers_[entries_[number]] = number;
  }

  [[nodiscard]] std::string loading(const std::string& name) const {
    return detail::format_text("load \"{}\" from \"{}\"", name.c_str(), path_.c_str());
  }

  void read(const std::string& name, const detail::NpyRequest& request) const {
    detail::on_file(loading(name), [&] {
      auto found = numbers_.find(name + std::string(detail::npy_suffix));
      if (found == numbers_.end()) found = numbers_.find(name);
      if (found == numbers_.end()) {
        constexpr std::size_t most_listed = 20;
        std::string known = entries_.empty() ? "none" : "";
        for (std::size_t k = 0; k != std::min(entries_.size(), most_listed); ++k)
          known += (k == 0 ? "" : ", ") + entries_[k];
        detail::throw_error<FileError>("it has no array of that name; its entries are {}{}", known,
                                       entries_.size() > most_listed ? ", ..." : "");
      }
      archive_->read_entry(found->second, [&](detail::ByteSource& entry) { detail::read_npy(entry, request); });
    });
  }

  std::string path_;
  std::optional<detail::ZipArchive> archive_;
  std::vector<std::string> entries_;
  std::unordered_map<std::string, std::size_t> numbers_;
};

inline std::vector<std::string> npz_names(const std::string& path) { return NpzFile(path).names(); }

/// One array of an archive, as `load_npy` reads it.
template <Element T, ExtentsType E>
Array<T, E> load_npz(const std::string& path, const std::string& name) {
  return NpzFile(path, name).load<T, E>(name);
}

/// `save_npz(path, "a", a, "b", b)`, and then perhaps a Compression. If it fails, a file that was there stays whole.
template <class T, class E, class... Rest>
void save_npz(const std::string& path, const std::string& name, const Array<T, E>& array, const Rest&... rest) {
  std::vector<detail::NpzEntry> entries;
  const Compression compression = detail::collect_entries(entries, name, array, rest...);
  detail::write_npz(path, entries, compression);
}

}  // namespace weft::inline WEFT_ABI
