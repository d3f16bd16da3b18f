// The `cpu` device: kernels as C++ loops, compiled by the host's compiler and run on all cores.
#pragma once

#include <exception>
#include <memory>
#include <string>

#include "weft/backends/backends.hpp"
#include "weft/backends/cpu/block.hpp"
#include "weft/backends/cpu/kernel_source.hpp"
#include "weft/core/made_once.hpp"
#include "weft/exec/interpreted_kernel.hpp"
#include "weft/exec/planned.hpp"
#include "weft/runtime/host_platform.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class HostModule final : public Module {
 public:
  HostModule(Library library, const Kernel& kernel, const std::string& name)
      : library_(std::move(library)),
        dealing_(kernel.title || kernel.cooperates() ? ThreadPool::Dealing::in_order : ThreadPool::Dealing::in_shares),
        tile_bytes_(static_cast<std::size_t>(kernel.tile_offsets().back())) {
    load_symbol(library_.get(), name.c_str(), entry_);
  }

  void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const override {
    auto& host = static_cast<HostQueue&>(queue);
    const std::scoped_lock lock(host.running);
    if (blocks == 1) return run_alone(1, values, host.tiles(tile_bytes_));
    ThreadPool::instance().run(
        blocks, tile_bytes_, [&](std::int64_t block, void* tiles) { entry_(values.data(), block, blocks, tiles); },
        dealing_);
  }

  void run_alone(std::int64_t blocks, std::span<Bits> values, void* tiles) const override {
    run_blocks(0, blocks, blocks, values, tiles);
  }
  void run_blocks(std::int64_t first, std::int64_t end, std::int64_t blocks, std::span<Bits> values,
                  void* tiles) const override {
    for (std::int64_t block = first; block != end; ++block) entry_(values.data(), block, blocks, tiles);
  }
  [[nodiscard]] std::size_t tile_bytes() const override { return tile_bytes_; }

 private:
  Library library_;
  ThreadPool::Dealing dealing_;
  std::size_t tile_bytes_;
  void (*entry_)(const Bits*, std::int64_t, std::int64_t, void*) = nullptr;
};

class CooperativeModule final : public Module {
 public:
  CooperativeModule(Library library, const Kernel& kernel, const std::string& symbol)
      : library_(std::move(library)), kernel_(library_.get(), kernel, symbol) {}

  void launch(Queue& /*queue*/, std::int64_t blocks, std::span<Bits> values) const override {
    std::atomic<bool> failed{false};
    std::exception_ptr first;
    ThreadPool::instance().run(blocks, [&](std::int64_t block) {
      try {
        if (!failed) kernel_.run_block(values.data(), block, blocks);
      } catch (...) {
        if (!failed.exchange(true)) first = std::current_exception();
      }
    });
    if (first) std::rethrow_exception(first);
  }

 private:
  Library library_;
  CooperativeKernel kernel_;
};

class KernelCompiler final : public KernelDriver {
 public:
  /// A program that has come with kernels seeks no compiler until it needs another.
  explicit KernelCompiler(int vector_bytes)
      : vector_bytes_(vector_bytes),
        architecture_(runs_common_code(vector_bytes) ? architecture_of(vector_bytes) : ""),
        need_(Preparers::have_kernels_for(architecture_) ? HostCompiler::Need::optional
                                                         : HostCompiler::Need::required) {
    if (need_ == HostCompiler::Need::required) compiler();
  }

  [[nodiscard]] std::string_view architecture() const override { return architecture_; }

  [[nodiscard]] std::shared_ptr<const Module> compile(const Kernel& kernel, const Options& options) const override {
    const Printed printed = print_kernel(kernel, vector_bytes_);
    Library library = library_for(kernel, printed, options);
    if (!library) return interpret(kernel);
    if (kernel.title && kernel.cooperates())
      return share<const Module>(new CooperativeModule(std::move(library), kernel, printed.symbol));
    return share<const Module>(new HostModule(std::move(library), kernel, printed.symbol));
  }

  [[nodiscard]] bool compiles_together() const override { return compiler().is_installed(); }

  /// The kernels that are not on disk are dealt out to one file for each thread. Each kernel's entry in the cache is
  /// then the library of its whole file, so any other program finds it as if it had been compiled alone.
  [[nodiscard]] SmallVector<std::shared_ptr<const Module>> compile_together(const SmallVector<Kernel>& kernels,
                                                                            const Options& options) const override {
    const HostCompiler::Flags flags = flags_for(options, Kernel{}, vector_bytes_, Processor::own);
    const DiskCache cache;
    SmallVector<std::shared_ptr<const Module>> modules(kernels.size());
    SmallVector<SourceFile> files(std::max(static_cast<std::size_t>(ThreadPool::instance().threads()),
                                           kernels.size() / Tunings::cpu_kernels_per_file));
    for (std::size_t k = 0; k != kernels.size(); ++k) {
      const Printed printed = print_kernel(kernels[k], vector_bytes_);
      const std::string key = compiler().cache_key(print_host(printed.text, vector_bytes_), flags);
      if (const std::optional<std::string> binary = cache.find(key)) {
        modules[k] = share<const Module>(
            new HostModule(HostCompiler::load(*binary, {printed.symbol}), kernels[k], printed.symbol));
        continue;
      }
      SourceFile* shortest = files.begin();
      for (SourceFile& file : files) shortest = file.text.body.size() < shortest->text.body.size() ? &file : shortest;
      shortest->add(k, printed, key);
    }
    for_each_file(files, [&](SourceFile& file) {
      const std::string binary = compiler().build(print_host(file.text, vector_bytes_), flags);
      const Library library = HostCompiler::load(binary, file.symbols);
      cache.store(file.keys, binary);
      for (std::size_t k = 0; k != file.kernels.size(); ++k)
        modules[file.kernels[k]] =
            share<const Module>(new HostModule(library, kernels[file.kernels[k]], file.symbols[k]));
    });
    return modules;
  }

 private:
  /// Kernels that are compiled together.
  struct SourceFile {
    KernelText text;
    SmallVector<std::size_t> kernels;
    SmallVector<std::string> symbols, keys;

    void add(std::size_t kernel, const Printed& printed, const std::string& key) {
      if (!symbols.contains(printed.symbol)) text.add(printed.text);
      kernels.push_back(kernel);
      symbols.push_back(printed.symbol);
      keys.push_back(key);
    }
  };

  const HostCompiler& compiler() const {
    return compiler_.get([this] { return new HostCompiler(need_); });
  }

  /// It is null if that would take a compiler, and there is none.
  [[nodiscard]] Library library_for(const Kernel& kernel, const Printed& printed, const Options& options) const {
    const std::string_view binary = Preparers::binary(architecture_, options, printed.text.body);
    if (!binary.empty())
      return Preparers::embedded.load()->loaded(binary, [&] { return HostCompiler::load(binary, {}); });
    return compiler().load(print_host(printed.text, vector_bytes_),
                           flags_for(options, kernel, vector_bytes_, Processor::own), printed.symbol);
  }

  /// If a file fails, each of its kernels is compiled alone when it is launched, and that reports what is wrong.
  static void for_each_file(SmallVector<SourceFile>& files, FunctionRef<void(SourceFile&)> step) {
    ThreadPool::instance().run(static_cast<std::int64_t>(files.size()), [&](std::int64_t number) {
      SourceFile& file = files[static_cast<std::size_t>(number)];
      try {
        if (!file.kernels.empty()) step(file);
      } catch (const std::exception&) {
        file.kernels.clear();
      }
    });
  }

  static std::shared_ptr<const Module> interpret(const Kernel& kernel) {
    static std::atomic<bool> has_warned{false};
    if (!has_warned.exchange(true)) {
      fmt::print(stderr,
                 "weft: cpu is slowly interpreting kernels that are neither precompiled nor in its cache, since no C++ "
                 "compiler "
                 "(g++, c++ or clang++) is on PATH; install one, or set WEFT_CXX\n");
    }
    return share<const Module>(new InterpretedKernel(kernel));
  }

  int vector_bytes_;
  std::string architecture_;
  HostCompiler::Need need_;
  MadeOnce<HostCompiler> compiler_;
};

inline int chosen_vector_bytes() {
  const std::optional<std::string> text = environment("WEFT_VECTOR_BYTES");
  if (!text) return host_vector_bytes();
  const std::optional<std::uint64_t> bytes = parse_number(*text, 16, 64);
  if (!bytes || !std::has_single_bit(*bytes))
    throw_error<DeviceError>("WEFT_VECTOR_BYTES is \"{}\", but must be 16, 32 or 64", *text);
  return static_cast<int>(*bytes);
}

WEFT_API void keep_to(int threads) { ThreadPool::instance().keep_to(threads); }

WEFT_API std::shared_ptr<DeviceState> open() {
  const int vector_bytes = chosen_vector_bytes();
  const auto compiler = share<const KernelDriver>(new KernelCompiler(vector_bytes));
  const int threads = ThreadPool::instance().threads();
  Target target{Target::Kind::cpu, threads};
  target.tunings.cpu_vector_bytes = vector_bytes;
  target.tunings.cpu_byte_products = vector_bytes == host_vector_bytes() && has_byte_products();
  // A core has 4 MiB of the last cache, and a few cores have the 32 MiB of their die.
  if (has_fast_non_temporal_stores()) target.tunings.cpu_stream_mebibytes = std::max(32, 4 * threads);
  return make_device(
      share<Platform>(new HostPlatform({DeviceKind::cpu, "cpu", HostCompiler::processor_line("model name"), threads})),
      make_planned_backend(target, compiler));
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
