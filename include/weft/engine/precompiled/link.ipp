// Runs precompiled programs. They are planned and run as any others are, but choose only among the plans and the
// variants whose kernels are in a table. The general plan and the general variants serve when no others do.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "weft/engine/precompiled/link.hpp"
#include "weft/engine/precompiled/table.hpp"

namespace weft::inline WEFT_ABI::detail::precompiled {

class Tables final : public EmbeddedKernels {
 public:
  /// It is never destroyed, since programs may run from other destructors.
  WEFT_PROCESS_WIDE static Tables& instance() {
    static auto* const tables = new Tables;
    return *tables;
  }

  void add(const char* table) {
    const std::scoped_lock lock(mutex_);
    tables_.push_back(table);
    Preparers::embedded = this;
  }

  /// Another library may come to lie at the table's address.
  void remove(const char* table) {
    const std::scoped_lock lock(mutex_);
    tables_.erase(tables_.index_of(table));
    if (!tables_.contains(table)) libraries_ = {};
  }

  std::optional<std::string_view> find(std::uint64_t key) {
    const std::scoped_lock lock(mutex_);
    for (const char* const table : tables_) {
      if (const std::optional<std::string_view> found = find_in(table, key)) return found;
    }
    return std::nullopt;
  }

  bool has(std::string_view architecture) override { return find(Keys(architecture).architecture()).has_value(); }

  std::string_view binary(std::string_view architecture, const Options& options, std::string_view text) override {
    return find(Keys(architecture).kernel(options, text)).value_or("");
  }

  std::shared_ptr<void> loaded(std::string_view binary, FunctionRef<std::shared_ptr<void>()> load) override {
    {
      const std::scoped_lock lock(mutex_);
      if (const std::shared_ptr<void>* const known = libraries_.find(binary.data())) return *known;
    }
    const std::shared_ptr<void> library = load();
    const std::scoped_lock lock(mutex_);
    return libraries_.find_or_add(binary.data(), library);
  }

  std::shared_ptr<const Executable> prepare(Backend& backend, const Trace& trace, const Options& options) override;

 private:
  Mutex mutex_;
  SmallVector<const char*> tables_;
  KeyMap<std::shared_ptr<void>> libraries_;  // by the address of the binary
};

class EmbeddedVariants final : public Repertoire {
 public:
  explicit EmbeddedVariants(std::uint64_t family) : family_(family) {}

  [[nodiscard]] bool has(const Variant& variant) const {
    return Tables::instance().find(Keys::variant(family_, variant)).has_value();
  }

  /// A stage is cut as the variant with no streaming stores is, so that one decides between the two kinds.
  [[nodiscard]] Selection select(const ScheduleSelector& selector, const Call& call) const override {
    Selection own = selector.select(call);
    if (!own.variant.findings.non_temporal) return has(own.variant) ? own : selector.select_general(call);
    Call staged = call;
    staged.is_staged = true;
    Selection plain = select(selector, staged);
    return !plain.variant.findings.is_general && has(own.variant) ? own : plain;
  }

 private:
  std::uint64_t family_;
};

class PrecompiledProgram final : public Executable {
 public:
  /// Adds a plan, unless the table lacks some of its kernels, as it does if only this machine or only the build's has
  /// LAPACK. With no host values it is the general plan, which must come last. Returns whether it was added.
  bool add(Backend& backend, const ArrayProgram& traced, std::span<const Bits> host_values, const Options& options,
           const Target& target) {
    const Keys keys(backend.driver->architecture());
    Plan plan = make_plan([&] { return traced; }, host_values, options, target);
    const Ids launched = launched_nests(plan);
    const auto program = share<PlannedProgram>(new PlannedProgram(backend, std::move(plan), options));
    for (const std::shared_ptr<const FlatNest>& nest : program->plan.flat_nests) {
      const std::uint64_t key = keys.family(*nest, options);
      const auto variants = share<const EmbeddedVariants>(new EmbeddedVariants(key));
      if (!families_.contains(key))
        families_[key] = share<KernelFamily>(new KernelFamily(nest, target, options, variants));
      const bool is_launched = launched.contains(static_cast<Id>(program->families.size()));
      const ScheduleSelector& selector = program->families.push_back(families_.at(key))->selector;
      if (is_launched &&
          !selector.general_variants().all([&](const Variant& variant) { return variants->has(variant); }))
        return false;
    }
    plans_.push_back(program);
    return true;
  }

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    const std::shared_ptr<const PlannedProgram>* chosen = plans_.begin();
    while (chosen != &plans_.back() && (*chosen)->plan.assumptions &&
           !(*chosen)->plan.assumptions->hold_for(bindings.host_values))
      ++chosen;
    (*chosen)->run(bindings, stream, results);
  }

  [[nodiscard]] std::size_t kernel_count() const override { return families_.size(); }
  [[nodiscard]] bool is_precompiled() const override { return true; }

 private:
  SmallVector<std::shared_ptr<const PlannedProgram>> plans_;
  KeyMap<std::shared_ptr<KernelFamily>> families_;
};

inline std::shared_ptr<const Executable> Tables::prepare(Backend& backend, const Trace& trace, const Options& options) {
  const Keys keys(backend.driver->architecture());
  const std::optional<std::string_view> architecture = find(keys.architecture());
  if (backend.target() == nullptr || !architecture) return nullptr;
  const ArrayProgram traced = trace.program();
  const std::optional<std::string_view> entry = find(keys.program(traced, options));
  const std::size_t shared_bytes = words_in(*architecture).front();
  if (!entry || shared_bytes > backend.target()->shared_bytes) return nullptr;

  const Target target = common_target(*backend.target(), shared_bytes, options);
  auto program = share<PrecompiledProgram>(new PrecompiledProgram);
  const SmallVector<Bits> runs = words_in(*entry);
  const std::size_t each = trace.host_values().size();
  for (std::size_t first = 0; each != 0 && first + each <= runs.size(); first += each)
    program->add(backend, traced, {runs.data() + first, each}, options, target);
  if (!program->add(backend, traced, {}, options, target)) return nullptr;
  return program;
}

WEFT_API TableLink::TableLink(const char* table) : table_(table) { Tables::instance().add(table); }
WEFT_API TableLink::~TableLink() { Tables::instance().remove(table_); }

}  // namespace weft::inline WEFT_ABI::detail::precompiled
