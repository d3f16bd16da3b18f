#include "machine_code/cubin.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <cstring>
#include <sstream>

#include "weft/backends/cpu/process.hpp"
#include "weft/runtime/disk_cache.hpp"

namespace machine_code {
namespace {

template <class T>
T read_at(std::string_view bytes, std::size_t offset) {
  if (offset + sizeof(T) > bytes.size()) throw Fault("a CUBIN is cut short");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

class ElfFile {
 public:
  /// The driver is not told an image's size, so that is taken from where its tables end.
  explicit ElfFile(const void* start) {
    if (std::strncmp(static_cast<const char*>(start), ELFMAG, SELFMAG) != 0)
      throw Fault("a module is not a CUBIN; PTX cannot be interpreted");
    const auto header = read_at<Elf64_Ehdr>({static_cast<const char*>(start), sizeof(Elf64_Ehdr)}, 0);
    image = {static_cast<const char*>(start), std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                                                       header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr))};
    for (std::size_t k = 0; k != header.e_shnum; ++k)
      sections_.push_back(read_at<Elf64_Shdr>(image, header.e_shoff + k * sizeof(Elf64_Shdr)));
    for (std::size_t k = 0; k != sections_.size(); ++k)
      numbers_[&image.at(sections_[header.e_shstrndx].sh_offset + sections_[k].sh_name)] = k;
  }

  /// A section that is absent has the number 0, whose section is empty.
  [[nodiscard]] std::size_t number_of(const std::string& name) const {
    return numbers_.contains(name) ? numbers_.at(name) : 0;
  }
  [[nodiscard]] std::size_t size_of(const std::string& name) const { return sections_[number_of(name)].sh_size; }

  [[nodiscard]] std::vector<std::string> sections_like(std::string_view prefix) const {
    std::vector<std::string> names;
    for (const auto& [name, number] : numbers_) {
      if (name.starts_with(prefix)) names.push_back(name);
    }
    return names;
  }

  /// Empty for a section that starts as zeros.
  [[nodiscard]] std::string_view contents(const std::string& name) const {
    const Elf64_Shdr& section = sections_[number_of(name)];
    return section.sh_type == SHT_NOBITS ? "" : image.substr(section.sh_offset, section.sh_size);
  }

  /// The section as it is in memory.
  [[nodiscard]] Bytes load(const std::string& name) const {
    Bytes bytes(size_of(name));
    std::ranges::copy(std::as_bytes(std::span(contents(name))), bytes.begin());
    return bytes;
  }

  [[nodiscard]] Elf64_Sym symbol(std::size_t number) const {
    return read_at<Elf64_Sym>(contents(".symtab"), number * sizeof(Elf64_Sym));
  }
  [[nodiscard]] std::string symbol_name(std::size_t number) const {
    return &contents(".strtab").at(symbol(number).st_name);
  }

  std::string_view image;

 private:
  std::vector<Elf64_Shdr> sections_;
  std::map<std::string, std::size_t> numbers_;
};

/// nvdisasm prints these under the names EIATTR_MAX_THREADS and so on.
enum class Attribute : std::uint8_t { max_threads = 0x05, min_stack_size = 0x12, parameter = 0x17, registers = 0x2f };

/// The payloads of one attribute in an .nv.info section. A record has a format, an attribute and 16 more bits, which in
/// format 4 are the size of a payload that follows.
std::vector<std::string_view> payloads(std::string_view records, Attribute wanted) {
  std::vector<std::string_view> found;
  while (!records.empty()) {
    const std::size_t size = records[0] == 4 ? read_at<std::uint16_t>(records, 2) : 0;
    if (read_at<Attribute>(records, 1) == wanted) found.push_back(records.substr(4, size));
    records = records.substr(4 + size);
  }
  return found;
}

void read_resources(const ElfFile& file, Kernel& kernel) {
  const auto module_attribute = [&](Attribute wanted) -> std::uint32_t {
    for (const std::string_view payload : payloads(file.contents(".nv.info"), wanted)) {
      if (file.symbol_name(read_at<std::uint32_t>(payload, 0)) == kernel.name)
        return read_at<std::uint32_t>(payload, 4);
    }
    throw Fault(fmt::format("the CUBIN lacks attribute {:#x} of {}", static_cast<int>(wanted), kernel.name));
  };
  kernel.registers = module_attribute(Attribute::registers);
  kernel.stack_bytes = module_attribute(Attribute::min_stack_size);
  kernel.static_shared_bytes = std::max(reserved_shared_bytes, file.size_of(".nv.shared." + kernel.name));

  const std::string_view records = file.contents(".nv.info." + kernel.name);
  for (const std::string_view bounds : payloads(records, Attribute::max_threads))
    kernel.max_threads = read_at<unsigned>(bounds, 0) * read_at<unsigned>(bounds, 4) * read_at<unsigned>(bounds, 8);
  const std::vector<std::string_view> parameters = payloads(records, Attribute::parameter);
  kernel.parameters.resize(parameters.size());
  for (const std::string_view parameter : parameters) {
    kernel.parameters.at(read_at<std::uint16_t>(parameter, 4)) = {read_at<std::uint16_t>(parameter, 6),
                                                                  read_at<std::uint32_t>(parameter, 8) >> 18};
  }
}

using Globals = std::map<std::size_t, std::shared_ptr<Bytes>>;  // by the number of their section

/// Bank 4 holds the addresses of the module's variables, which a driver fills in when it loads the module.
Bytes relocated_addresses(const ElfFile& file, const Globals& globals) {
  Bytes bank = file.load(".nv.constant4");
  const std::string_view relocations = file.contents(".rela.nv.constant4");
  for (std::size_t at = 0; at != relocations.size(); at += sizeof(Elf64_Rela)) {
    const auto relocation = read_at<Elf64_Rela>(relocations, at);
    const Elf64_Sym symbol = file.symbol(ELF64_R_SYM(relocation.r_info));
    if (!globals.contains(symbol.st_shndx)) continue;  // a function's address, which only an unknown call would use
    const std::byte* const address = globals.at(symbol.st_shndx)->data() + symbol.st_value + relocation.r_addend;
    std::memcpy(&bank.at(relocation.r_offset), &address, sizeof address);
  }
  return bank;
}

std::string disassembler() { return weft::detail::environment("WEFT_NVDISASM").value_or("nvdisasm"); }
std::string cache_key(std::string_view image) { return fmt::format("{}\n{}", disassembler(), image); }

/// nvdisasm's analysis of data flow only adds annotations that the decoder ignores.
std::string listing_of(std::string_view input, weft::detail::SmallVector<std::string> options) {
  const weft::detail::cpu::TemporaryFolder folder;
  options.insert(0, disassembler());
  options.append(
      std::array<std::string, 3>{"--no-dataflow", "--print-instruction-encoding", folder.write("code", input)});
  const weft::detail::cpu::ProgramResult result = weft::detail::cpu::run_program(options);
  if (!result.succeeded) throw Fault(fmt::format("{} failed:\n{}", disassembler(), result.errors));
  return result.output;
}

/// nvdisasm takes longer than NVRTC does, so its listings are kept in the kernel cache.
std::string disassemble(std::string_view image) {
  return weft::detail::DiskCache::get(cache_key(image), [&] {
    return listing_of(image, {"--print-code", "--print-line-info-inline"});
  });
}

/// The name of a file's only section of code, if its bytes alone say what that does; or else an empty one.
std::string plain_code_section(const ElfFile& file) {
  const std::vector<std::string> names = file.sections_like(".text.");
  const bool is_plain =
      names.size() == 1 &&
      file.size_of(".rela" + names[0]) + file.size_of(".rel" + names[0]) + file.size_of(".debug_line") == 0;
  return is_plain ? names[0] : "";
}

}  // namespace

// The code is laid end to end at an address that no other number in a listing resembles. Each kernel's part of the
// listing then has its addresses made relative again.
void disassemble_together(const std::vector<std::string>& images) {
  constexpr std::uint64_t base = 0x7a53'0000'0000;
  constexpr std::string_view prefix = "0x7a53";
  constexpr std::size_t address_length = 14;
  const weft::detail::DiskCache cache;
  std::vector<ElfFile> files;
  std::string code;
  for (const std::string& image : images) {
    const ElfFile file(image.data());
    if (plain_code_section(file).empty() || cache.find(cache_key(file.image))) continue;
    code += file.contents(plain_code_section(files.emplace_back(file)));
  }
  if (files.empty()) return;
  std::istringstream lines(listing_of(code, {"--binary", "SM90", "--base-address", fmt::format("{:#x}", base)}));
  std::uint64_t start = base;
  for (const ElfFile& file : files) {
    const std::string name = plain_code_section(file);
    std::string listing = fmt::format(".section\t{},\n", name);
    std::string line;
    for (std::size_t done = 0; done != file.size_of(name);) {
      if (!std::getline(lines, line)) throw Fault("a listing is cut short");
      if (line.find(';') == std::string::npos || line.find("/*") == std::string::npos) continue;
      for (std::size_t at = 0; (at = line.find(prefix, at + 1)) < line.find(';');) {
        if (line.find_first_not_of("0123456789abcdef", at + 2) == at + address_length)
          line.replace(at, address_length, fmt::format("{:#x}", std::stoull(line.substr(at), nullptr, 16) - start));
      }
      listing += line + '\n';
      done += instruction_bytes;
    }
    cache.store({cache_key(file.image)}, listing);
    start += file.size_of(name);
  }
}

std::map<std::string, Kernel> load_cubin(const void* image) {
  const ElfFile file(image);
  Globals globals;
  for (const char* name : {".nv.global", ".nv.global.init"}) {
    if (file.size_of(name) != 0) globals[file.number_of(name)] = std::make_shared<Bytes>(file.load(name));
  }
  const Bytes addresses = relocated_addresses(file, globals);

  std::map<std::string, Kernel> kernels;
  for (auto& [name, code] : decode(disassemble(file.image))) {
    Kernel& kernel = kernels[name];
    kernel.name = name;
    kernel.code = std::move(code);
    read_resources(file, kernel);
    kernel.constant_banks = {{0, file.load(".nv.constant0." + name)},
                             {2, file.load(".nv.constant2." + name)},
                             {3, file.load(".nv.constant3")},
                             {4, addresses}};
    for (const auto& [section, memory] : globals) kernel.globals.push_back(memory);
  }
  return kernels;
}

}  // namespace machine_code
