// A GPU whose modules are CUDA source, as the double of NVRTC leaves it. The host's compiler builds each, and its
// threads run as fibers.
#include "driver_double/fibers.hpp"
#include "driver_double/state.hpp"
#include "shim_text.hpp"
#include "weft/backends/cpu/host_compiler.hpp"

namespace driver_double {
namespace {

constexpr std::string_view launch_bounds = "__launch_bounds__(";

class CompiledFunction final : public Function {
 public:
  CompiledFunction(const std::string& source, const std::string& name)
      : is_dynamic_(source.find("extern __shared__") != std::string::npos) {
    static const weft::detail::cpu::HostCompiler compiler;
    library_ = compiler.load(
        fmt::format("#define DOUBLE_KERNEL\n{}{}\n{}\nDOUBLE_ENTRY({})\n",
                    is_dynamic_ ? fmt::format("#define DOUBLE_DYNAMIC_SHARED {}\n", hardware.shared_bytes) : "",
                    shim_text, source, name),
        {{"-std=c++17", "-w", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions", "-fno-threadsafe-statics",
          "-fsanitize=alignment,signed-integer-overflow,shift,integer-divide-by-zero,bounds",
          "-fsanitize-undefined-trap-on-error", "-nodefaultlibs", "-lm", "-lc", "-lgcc"}},
        fmt::format("describe_{}", name));
    DoubleKernel (*describe)() = nullptr;
    weft::detail::load_symbol(library_.get(), fmt::format("describe_{}", name).c_str(), describe);
    kernel_ = describe();
    for (const int size : std::span(kernel_.sizes, static_cast<std::size_t>(kernel_.count))) {
      const auto magnitude = static_cast<std::size_t>(std::abs(size));
      parameters.push_back(size < 0 ? Parameter{sizeof(Pointer), magnitude} : Parameter{magnitude});
    }
    max_threads = static_cast<unsigned>(std::atoi(&source.at(source.find(launch_bounds) + launch_bounds.size())));
  }

  void run(const LaunchShape& shape, std::span<Argument> arguments) const override {
    if (shape.block != std::array{max_threads, 1U, 1U} || shape.grid[1] * shape.grid[2] != 1)
      violation("a block is not of the size that its kernel was built for");
    if (shape.shared_bytes != (is_dynamic_ ? max_dynamic_shared_bytes : 0))
      violation("a launch does not have the shared memory that its kernel asked for");
    std::vector<void*> pointers;
    pointers.reserve(arguments.size());
    for (Argument& argument : arguments) pointers.push_back(argument.data());
    Grid::run(kernel_, pointers.data(), shape.grid[0], shape.block[0]);
  }

 private:
  bool is_dynamic_;
  weft::detail::cpu::Library library_;
  DoubleKernel kernel_{};
};

class SourceModule final : public Module {
 public:
  explicit SourceModule(const std::string& source) {
    const std::size_t start = source.find(") ", source.find(launch_bounds)) + 2;
    name_ = source.substr(start, source.find('(', start) - start);
    function_ = std::make_shared<CompiledFunction>(source, name_);
  }

  [[nodiscard]] std::shared_ptr<Function> function(const std::string& name) const override {
    return name == name_ ? function_ : nullptr;
  }

 private:
  std::string name_;
  std::shared_ptr<Function> function_;
};

/// The first line names the architecture. A CUBIN runs on later GPUs of its major version, unless it is for a Tegra;
/// PTX runs on any later GPU, unless it is newer than the driver.
std::shared_ptr<Module> load(const void* image, int capability, int& status) {
  const std::string source = static_cast<const char*>(image);
  const int number = std::atoi(&source.at(source.find('_') + 1));
  const bool is_ptx = source.starts_with("// compute_");
  const bool is_tegra = number == 72 || number == 87 || number == 101 || number == 110;
  const bool suits =
      number == capability || (number < capability && (is_ptx || (number / 10 == capability / 10 && !is_tegra)));
  const bool too_new = is_ptx && setting("DOUBLE_NVRTC_VERSION", 13000) > setting("DOUBLE_DRIVER_VERSION", 13000);
  status = !suits ? 209 : too_new ? 222 : 0;
  return status == 0 ? std::make_shared<SourceModule>(source) : nullptr;
}

}  // namespace

// Its shared memory is that of an sm_75, the least that weft must fit.
const Hardware hardware{"Driver double", 2, 64 << 10, std::size_t{1} << 30, load};

}  // namespace driver_double
