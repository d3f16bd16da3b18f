// Compiles the kernels of recorded programs, and writes their table as C++ source.
#pragma once

#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "weft/backends/cpu/kernel_source.hpp"
#include "weft/backends/cuda/nvrtc.hpp"
#include "weft/engine/precompiled/collection.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail::precompiled {

class TableWriter {
 public:
  /// `device` is `cpu`, or a name such as `sm_90`.
  void add(const std::string& device, const Recorder& recorder) {
    const std::optional<std::uint64_t> capability =
        device.starts_with("sm_") ? parse_number(device.substr(3), 70, 999) : std::nullopt;
    if (capability) return add_gpu(device, static_cast<int>(*capability), recorder);
    if (device != "cpu")
      throw_error<DeviceError>("cannot precompile for \"{}\": the devices are cpu, and sm_70 or later as sm_N", device);
#ifdef __x86_64__
    add_cpu(64, recorder);
    add_cpu(32, recorder);
#endif
    add_cpu(16, recorder);
  }

  [[nodiscard]] std::string table() const {
    SmallVector<TableEntry> sorted = entries_;
    std::sort(sorted.begin(), sorted.end(), [](const TableEntry& a, const TableEntry& b) { return a.key < b.key; });
    const std::uint64_t count = sorted.size();
    for (TableEntry& entry : sorted) entry.offset += sizeof count + count * sizeof entry;
    return std::string(reinterpret_cast<const char*>(&count), sizeof count) +
           std::string(reinterpret_cast<const char*>(sorted.data()), count * sizeof(TableEntry)) + contents_;
  }

  /// A file that defines the table under this name, and needs no header.
  [[nodiscard]] std::string source(const std::string& symbol) const {
    std::string text = format_text(
        "// The kernels that weft_precompile has made.\nextern \"C\" __attribute__((visibility(\"hidden\"))) const "
        "char {}[] =",
        symbol);
    const std::string bytes = table();
    for (std::size_t first = 0; first < bytes.size(); first += 256) {
      text += "\n\"";
      for (const char byte : std::string_view(bytes).substr(first, 256))
        text += format_text("\\{:o}", static_cast<unsigned char>(byte));
      text += "\"";
    }
    return text + ";\n";
  }

 private:
  /// Kernels that are compiled to one binary.
  struct Unit {
    const Collection::Needed* first;
    KernelText text = {};
    SmallVector<std::uint64_t> keys = {};
    std::string binary = {};
  };

  /// A library is loaded when one of its kernels is first launched, and each takes several pages of its own.
  static constexpr std::size_t most_text_per_library = std::size_t{256} << 10;

  static Collection collect(std::string_view architecture, const Target& device, const Recorder& recorder) {
    Collection collection(architecture, device);
    for (const std::shared_ptr<Recording>& recording : recorder.recordings()) collection.add(*recording);
    return collection;
  }

  void add_cpu(int vector_bytes, const Recorder& recorder) {
    Target device{Target::Kind::cpu, 8};
    device.tunings.cpu_vector_bytes = vector_bytes;
    device.tunings.cpu_stream_mebibytes = vector_bytes > 16 ? 32 : device.tunings.cpu_stream_mebibytes;
    const Collection collection = collect(cpu::architecture_of(vector_bytes), device, recorder);
    SmallVector<Unit> units;
    for (const Collection::Needed& needed : collection.kernels) {
      const cpu::Printed printed = cpu::print_kernel(needed.kernel, vector_bytes);
      const std::uint64_t key = collection.keys.kernel(needed.options, printed.text.body);
      if (!kernels_.insert(key).is_new) continue;
      // A hand-written kernel has flags and symbols of its own.
      const Unit* const open = units.find_if([&](const Unit& unit) {
        return !needed.kernel.title && !unit.first->kernel.title && unit.text.body.size() < most_text_per_library &&
               collection.keys.kernel(unit.first->options, "") == collection.keys.kernel(needed.options, "");
      });
      Unit& unit = open != nullptr ? units.begin()[open - units.begin()] : units.push_back({&needed});
      unit.text.add(printed.text);
      unit.keys.push_back(key);
    }
    const cpu::HostCompiler compiler;
    if (!compiler.is_installed()) throw DeviceError("cannot precompile for cpu with no C++ compiler; set WEFT_CXX");
    finish(collection, units, [&](const Unit& unit) {
      cpu::HostCompiler::Flags flags =
          cpu::flags_for(unit.first->options, unit.first->kernel, vector_bytes, cpu::Processor::any_of_its_width);
      flags.common.push_back("-s");
      const std::string source = cpu::print_host(unit.text, vector_bytes);
      return DiskCache::get(compiler.cache_key(source, flags), [&] { return compiler.build(source, flags); });
    });
  }

  /// The most that a block may have, in KiB. That of an sm_75 is the least of any GPU.
  static std::size_t shared_kibibytes_of(int capability) {
    if (capability == 70 || capability == 72) return 96;
    if (capability == 80 || capability == 87) return 163;
    if (capability == 86 || capability == 89 || capability == 120 || capability == 121) return 99;
    return capability == 90 || capability == 100 || capability == 103 || capability == 110 ? 227 : 64;
  }

  static cuda::Nvrtc nvrtc_for(int capability) {
    constexpr int any_driver = 20'000;
    try {
      cuda::Nvrtc nvrtc = cuda::Nvrtc::find(any_driver, capability);
      if (!nvrtc.architecture_for(capability).ptx) return nvrtc;
    } catch (const DeviceError&) {
      // Its message is about a driver, and the build needs none.
    }
    throw_error<DeviceError>(
        "cannot precompile for sm_{}: there is no NVRTC that knows it; install a CUDA toolkit that does, or set "
        "WEFT_NVRTC",
        capability);
  }

  void add_gpu(const std::string& name, int capability, const Recorder& recorder) {
    const cuda::Nvrtc nvrtc = nvrtc_for(capability);
    Target device{Target::Kind::gpu, 108, shared_kibibytes_of(capability) << 10};
    device.tunings.has_tensor_cores = capability >= 80 ? 1 : 0;
    const Collection collection = collect(name, device, recorder);
    SmallVector<Unit> units;
    for (const Collection::Needed& needed : collection.kernels) {
      needed.kernel.require_shared_memory(device.shared_bytes, name);
      const std::string text = print_cuda(needed.kernel);
      const std::uint64_t key = collection.keys.kernel(needed.options, text);
      if (kernels_.insert(key).is_new) units.push_back({&needed, {text, {}, {}}, {key}});
    }
    finish(collection, units, [&](const Unit& unit) {
      return nvrtc.compile_cached(unit.text.body, {capability, false}, unit.first->options);
    });
  }

  void finish(const Collection& collection, SmallVector<Unit>& units, FunctionRef<std::string(const Unit&)> compile) {
    SmallVector<std::exception_ptr> errors(units.size());
    ThreadPool::instance().run(std::ssize(units), [&](std::int64_t number) {
      try {
        units.begin()[number].binary = compile(units.begin()[number]);
      } catch (...) {
        errors.begin()[number] = std::current_exception();
      }
    });
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
    for (const Unit& unit : units) add_entries(unit.keys, unit.binary);
    for (const Collection::Entry& entry : collection.entries)
      add_entries({entry.key}, {reinterpret_cast<const char*>(entry.words.data()), entry.words.size() * sizeof(Bits)});
  }

  void add_entries(const SmallVector<std::uint64_t>& keys, std::string_view contents) {
    for (const std::uint64_t key : keys) entries_.push_back({key, contents_.size(), contents.size()});
    contents_ += contents;
  }

  SmallVector<TableEntry> entries_;  // with offsets into `contents_`
  std::string contents_;
  KeySet kernels_;
};

/// What each WEFT_PRECOMPILE of the generator's sources does.
inline SmallVector<void (*)()>& rehearsals() {
  static SmallVector<void (*)()> all;
  return all;
}

/// The generator's own `main`. Its arguments are the file to write, the table's name, and the devices.
inline int generate(std::span<char*> arguments) try {
  if (arguments.size() < 4) throw Error("the generator needs a file, a symbol and a device");
  if (rehearsals().empty()) throw Error("its SOURCES have no WEFT_PRECOMPILE");
  const Recorder recorder;
  for (void (*const rehearse)() : rehearsals()) rehearse();
  TableWriter writer;
  for (const char* const device : arguments.subspan(3)) writer.add(device, recorder);
  const std::string draft = format_text("{}.draft", arguments[1]);
  if (!write_file(draft, writer.source(arguments[2])) || std::rename(draft.c_str(), arguments[1]) != 0)
    throw_error<FileError>("cannot write {}: {}", arguments[1], std::generic_category().message(errno));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "weft_precompile: {}\n", error.what());
  return 1;
}

}  // namespace weft::inline WEFT_ABI::detail::precompiled
