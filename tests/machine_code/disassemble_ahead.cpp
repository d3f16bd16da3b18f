// Compiles the CUDA sources in a folder, and disassembles them in batches, into the kernel cache. nvdisasm takes a
// third of a second to start, which is ten times what it takes for a kernel. Usage: disassemble_ahead FOLDER
#include <fmt/format.h>

#include <filesystem>

#include "machine_code/cubin.hpp"
#include "weft/backends/cuda/nvrtc.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: disassemble_ahead FOLDER");
  constexpr std::size_t batch = 100;
  const auto nvrtc = weft::detail::cuda::Nvrtc::find(13000, 90);
  std::vector<std::string> images;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(argv[1])) {
    images.push_back(nvrtc.compile_cached(weft::detail::read_file(path).value_or(""), {90, false}, {}));
    if (images.size() == batch) machine_code::disassemble_together(std::exchange(images, {}));
  }
  machine_code::disassemble_together(images);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
