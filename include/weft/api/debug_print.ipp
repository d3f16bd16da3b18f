// An array is printed by a `call`, which downloads it. A scalar is printed by a `fail` of a kind that is no fault: a
// kernel adds it to a log behind the fault record, and the host empties that after each launch.
#pragma once

#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "weft/api/debug_print.hpp"
#include "weft/builders/control.hpp"
#include "weft/core/hash.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/ir/run_observer.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The value of a printer's one field.
struct Shown {
  FunctionRef<std::string(const char* of_scalar)> text;
};

}  // namespace weft::inline WEFT_ABI::detail

template <>
struct fmt::formatter<weft::detail::Shown> : weft::detail::ElementsFormatter {
  template <class Context>
  auto format(const weft::detail::Shown& shown, Context& context) const {
    return write(shown.text(of_scalar().c_str()), context);
  }
};

namespace weft::inline WEFT_ABI::detail {

/// A large array is abridged, as `summary` does it.
inline std::string line_of(const PrintFormat& printer, std::span<const std::byte* const> fields,
                           std::span<const std::int64_t> extents) {
  const auto text = [&](const char* of_scalar) {
    const auto element = [&](std::int64_t position) { return printer.show(fields, position, of_scalar); };
    return format_elements(element, extents, 0, {of_scalar, checked_size(extents) > 1000 ? 3 : 0}, 0);
  };
  const Shown shown{text};
  return format_erased(printer.format.c_str(), fmt::make_format_args(shown)) + "\n";
}

/// The prints of one run, with all the runs that a group makes for it.
class PrintLog final : RunObserver {
 public:
  PrintLog() : RunObserver(0) { current = this; }
  ~PrintLog() { current = nullptr; }

  WEFT_PROCESS_WIDE static inline thread_local PrintLog* current = nullptr;

  static void keep(std::uint32_t site, const PrintFormat& printer) {
    const std::scoped_lock lock(printers().mutex);
    printers().by_site.find_or_add(site, printer);
  }

  /// Whether a site may print once more.
  bool admits(std::uint32_t site) { return counts_[site]++ < most_prints; }

  static void write(const std::string& line) { static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr)); }

  /// Prints what the kernels have logged so far.
  void drain() {
    if (!status_) return;
    const Slice count{status_->record.memory, status_->record.offset + sizeof(FaultRecord)};
    std::int64_t logged = 0;
    stream_->download(&logged, count, sizeof logged);
    if (logged == 0) return;
    SmallVector<FaultRecord> records(static_cast<std::size_t>(std::min(logged, most_logged_prints)));
    stream_->download(records.data(), {count.memory, count.offset + sizeof logged},
                      records.size() * sizeof(FaultRecord));
    stream_->zero(count, sizeof logged);
    for (const FaultRecord& record : records) print(record);
  }

 private:
  static constexpr int most_prints = 100;

  struct Printers {
    Mutex mutex;
    KeyMap<PrintFormat> by_site;
  };

  /// It is never destroyed, since programs may run from other destructors.
  WEFT_PROCESS_WIDE static Printers& printers() {
    static auto* const all = new Printers;
    return *all;
  }

  void watch(std::shared_ptr<FaultStatus>& status, Platform& platform, StreamState& stream) override {
    status_ = share<FaultStatus>(new FaultStatus);
    stream_ = &stream;
    status_->record = stream.allocate_zeros((1 + most_logged_prints) * sizeof(FaultRecord) + sizeof(std::int64_t));
    stream.copy(status_->record, status->record, sizeof(FaultRecord));
    RunObserver::watch(status = status_, platform, stream);
  }

  void checkpoint() override {
    drain();
    RunObserver::checkpoint();
  }

  /// The host is little-endian, so each word starts with its field.
  void print(const FaultRecord& record) override {
    const auto site = static_cast<std::uint32_t>(record[1]);
    if (!admits(site)) return;
    SmallVector<const std::byte*, 16> fields;
    for (std::size_t k = 2; k != record.size(); ++k) fields.push_back(reinterpret_cast<const std::byte*>(&record[k]));
    const std::scoped_lock lock(printers().mutex);
    write(line_of(printers().by_site.at(site), fields, {}));
  }

  KeyMap<int> counts_;  // by site
  std::shared_ptr<FaultStatus> status_;
  StreamState* stream_ = nullptr;
};

class ArrayPrinter final : public Callee {
 public:
  ArrayPrinter(PrintFormat printer, std::uint32_t site) : printer_(std::move(printer)), site_(site) {}

  /// Printers of one format and type share their plans, and no other callee has such a number.
  [[nodiscard]] Bits number() const { return Bits{1} << 62 | site_; }
  static bool has_number(Bits number) { return number >> 62 == 1; }

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    DeviceArray& array = results.front();
    array.fields = std::move(bindings.sources.front());
    if (!bindings.statuses.empty()) array.status = bindings.statuses.front();
    if (!PrintLog::current->admits(site_)) return;
    try {
      if (array.status) throw_if_faulted(*array.status, stream);
    } catch (const DeviceError&) {
      throw;
    } catch (const Error&) {
      throw DeferredFault{std::current_exception()};
    }
    SmallVector<SmallVector<std::byte>> copies;
    SmallVector<const std::byte*, 16> fields;
    for (const Slice& field : array.fields) {
      SmallVector<std::byte>& copy = copies.push_back(SmallVector<std::byte>(array.bytes(fields.size())));
      stream.download(copy.data(), field, copy.size());
      fields.push_back(copy.data());
    }
    PrintLog::write(line_of(printer_, fields, array.extents));
  }

  [[nodiscard]] std::string_view name() const override { return "debug_print"; }
  [[nodiscard]] std::string describe(const Target& /*target*/) const override { return "debug_print"; }
  [[nodiscard]] std::optional<Kernel> lower(const Target& /*target*/) const override { return std::nullopt; }

 private:
  PrintFormat printer_;
  std::uint32_t site_;
};

class PrintingProgram final : public Executable {
 public:
  explicit PrintingProgram(std::shared_ptr<const Executable> program) : program_(std::move(program)) {}

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    std::optional<PrintLog> own;
    if (PrintLog::current == nullptr) own.emplace();
    program_->run(bindings, stream, results);
  }

  [[nodiscard]] std::size_t kernel_count() const override { return program_->kernel_count(); }

 private:
  std::shared_ptr<const Executable> program_;
};

class Printing final : public Preparer {
 public:
  /// Checks the format, and gives the site of all printers that are like this one.
  static std::uint32_t enrol(const PrintFormat& printer, std::size_t field_count) {
    static constinit Printing preparer;
    Preparers::of_prints = &preparer;
    try {
      const Bits zero = 0;
      line_of(printer, SmallVector<const std::byte*, 16>(field_count, reinterpret_cast<const std::byte*>(&zero)), {});
    } catch (const fmt::format_error& error) {
      throw_error<Error>("debug_print cannot use the format \"{}\": {}", printer.format, error.what());
    }
    return site_numbers({printer.format, printer.type});
  }

  /// Without fusion each scalar function runs once for each cell, and no loop is compiled whole.
  std::shared_ptr<const Executable> prepare(Backend& backend, const Trace& trace, const Options& given) override {
    const auto prints_scalar = [](const Node* node) { return node->op == Op::fail && is_print(node->attribute); };
    const auto prints_array = [](const Node* node) {
      return node->op == Op::call && ArrayPrinter::has_number(node->bits);
    };
    Options options = given;
    if (trace.nodes().any(prints_scalar)) {
      options.fuse = false;
      options.weft_instruments |= logs_prints;
    } else if (!trace.nodes().any(prints_array)) {
      return nullptr;
    }
    return share<const Executable>(new PrintingProgram(backend.prepare(trace, options)));
  }
};

WEFT_API NodeRef make_printed_array(const PrintFormat& printer, const NodeRef& array) {
  const NodeRef given = make_map(array, as_constants);
  const std::uint32_t site = Printing::enrol(printer, array->fields.size());
  const auto callee = share<const ArrayPrinter>(new ArrayPrinter(printer, site));
  const NodeRef call = make_node({.op = Op::call, .bits = callee->number()},
                                 {make_list({}), make_list({given}), make_list({given})}, 0, callee);
  const NodeRef printed = results_of_call(call).front();
  // A call has no derivative, so the result is differentiated as the array itself is.
  return make_generate(shape_node(array), {}, [&](const Frame& frame) {
    NodeList fields = frame.element(printed);
    const NodeList like = frame.element(array);
    for (std::size_t k = 0; k != fields.size(); ++k)
      fields[k] = is_floating(like[k]->type) ? make_surrogate(fields[k], like[k]) : fields[k];
    return fields;
  });
}

WEFT_API NodeList make_printed_scalar(const PrintFormat& printer, NodeList fields) {
  const std::uint32_t site = Printing::enrol(printer, fields.size());
  PrintLog::keep(site, printer);
  NodeList words;
  for (const NodeRef& field : as_constants(fields))
    words.push_back(is_floating(field->type) ? signed_bits(field) : field);
  const NodeRef print = make_fail_at(FaultKind::print, make_host_value(ScalarType::i64, site), words);
  for (NodeRef& field : fields) field = make_cond(print, make_constant(field->type, 0), field);
  return fields;
}

}  // namespace weft::inline WEFT_ABI::detail
