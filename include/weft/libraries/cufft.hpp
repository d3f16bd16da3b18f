// Fourier transforms by cuFFT, which is loaded when the first is run.
//
// It takes complex numbers with their parts side by side. So one kernel joins the fields before it, and another parts
// and scales them afterwards. Its work area comes from weft's pool, so a plan holds little and serves any stream.
#pragma once

#include "weft/backends/cuda/libraries.hpp"
#include "weft/core/recent_map.hpp"
#include "weft/exec/library.hpp"
#include "weft/kernel/builder.hpp"
#include "weft/libraries/transform.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

// clang-format off
#define WEFT_CUFFT_FUNCTIONS(F) \
  F(cufftCreate, int*) \
  F(cufftDestroy, int) \
  F(cufftSetAutoAllocation, int, int) \
  F(cufftMakePlanMany64, int, int, long long*, long long*, long long, long long, long long*, long long, long long, int, \
    long long, std::size_t*) \
  F(cufftSetStream, int, void*) \
  F(cufftSetWorkArea, int, void*) \
  F(cufftXtExec, int, void*, void*, int)
// clang-format on

inline constexpr int fft_allocation_failed = 2, fft_forward = -1, fft_inverse = 1;

/// The toolkit's cufftType.
constexpr int fft_type(FourierKind kind, ScalarType type) {
  return (kind == FourierKind::from_real ? 0x2a
          : kind == FourierKind::to_real ? 0x2c
                                         : 0x29) +
         (type == ScalarType::f64 ? 0x40 : 0);
}

class Fft {
 public:
  /// Null if no cuFFT is installed that can serve this GPU. One that has dropped it still loads, but makes no plan.
  static Fft* of(const Libraries& gpu) {
    return static_cast<Fft*>(gpu.optional(Libraries::Optional::fft, [&]() -> std::shared_ptr<void> {
      // cuFFT's own version is one behind the toolkit's.
      for (const std::string& path : gpu.paths_of("libcufft", "WEFT_CUFFT", 1)) {
        void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (library == nullptr) continue;
        try {
          auto fft = share<Fft>(new Fft(gpu.context, library));
          fft->plan_for({fft_type(FourierKind::forward, ScalarType::f32), 8, 1, 1, 8, 8});
          return fft;
        } catch (const DeviceError& error) {
          if (!error.call().empty() && !error.call().starts_with("cufft")) throw;
        }
      }
      return nullptr;
    }));
  }

  void run(const Transform& transform, const LibraryCall& call) {
    const auto buffer = [&](std::int64_t length, int parts) {
      return call.stream.allocate(static_cast<std::size_t>(transform.outer * transform.inner * length * parts *
                                                           size_of(transform.part_type())));
    };
    const Slice taken = buffer(transform.taken_length(), transform.input_parts());
    const Slice results = buffer(transform.output_length, transform.output_parts());
    convert(transform, Conversion::join, {call.memory.inputs, {taken}}, call);
    {
      // A plan has one stream and one work area at a time.
      const std::scoped_lock lock(mutex_);
      const std::shared_ptr<const Plan> plan = plan_for(
          {fft_type(transform.direction(), transform.part_type()), transform.points(),
           transform.outer * transform.inner, stride_of(transform), transform.taken_length(), transform.output_length});
      const Slice work = call.stream.allocate(std::max<std::size_t>(plan->work_bytes, 1));
      const auto pointer = [](const Slice& slice) { return std::bit_cast<void*>(address_of(slice)); };
      invoke(cufftSetStream, plan->handle, call.stream.queue().native());
      invoke(cufftSetWorkArea, plan->handle, pointer(work));
      const bool is_forward =
          transform.direction() == FourierKind::forward || transform.direction() == FourierKind::from_real;
      call.launcher.submit_foreign({{}, {taken, results, work}}, [&] {
        invoke(cufftXtExec, plan->handle, pointer(taken), pointer(results), is_forward ? fft_forward : fft_inverse);
      });
    }
    convert(transform, Conversion::part, {{results}, call.memory.outputs}, call);
  }

 private:
  enum class Conversion : std::uint8_t { join, part };

  struct Plan {
    explicit Plan(const Fft& owner) : fft(owner) { fft.invoke(fft.cufftCreate, &handle); }
    Plan(const Plan&) = delete;
    Plan& operator=(const Plan&) = delete;
    /// Queued transforms still read the plan's tables.
    ~Plan() {
      fft.context_->finish_queues();
      fft.context_->destroy(fft.cufftDestroy, handle);
    }

    const Fft& fft;
    int handle = 0;
    std::size_t work_bytes = 0;
  };

  static constexpr int threads = 256;
  static constexpr std::size_t cached_plans = 16;

  Fft(std::shared_ptr<const Context> context, void* library) : context_(std::move(context)) {
    WEFT_CUFFT_FUNCTIONS(WEFT_LOAD)
  }

  template <class... Parameters>
  void invoke(const Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) const {
    const int status = context_->attempt(entry, arguments...);
    if (status == 0) return;
    const std::string message = format_text("{} failed on {} with status {}", entry.name, context_->name, status);
    if (status == fft_allocation_failed) throw OutOfMemory(message + ": it could not allocate memory");
    throw DeviceError(message, entry.name, status, context_->name);
  }

  /// One plan can step between the lines by one distance only. So they keep their places if they are the rows or the
  /// columns of a matrix, and are made rows otherwise.
  static std::int64_t stride_of(const Transform& transform) { return transform.outer == 1 ? transform.inner : 1; }

  struct PlanShape {
    int type;
    long long points, lines, stride, taken, given;  // The last two are the lengths of a line before and after.
  };

  std::shared_ptr<const Plan> plan_for(PlanShape shape) {
    const Key key{to_bits(shape.type), static_cast<Bits>(shape.points), static_cast<Bits>(shape.lines),
                  static_cast<Bits>(shape.stride)};
    if (std::shared_ptr<const Plan> known = plans_.find(key)) return known;
    const auto make = [&] {
      const std::shared_ptr<Plan> plan = share<Plan>(new Plan(*this));
      invoke(cufftSetAutoAllocation, plan->handle, 0);
      invoke(cufftMakePlanMany64, plan->handle, 1, &shape.points, &shape.taken, shape.stride,
             shape.stride == 1 ? shape.taken : 1, &shape.given, shape.stride, shape.stride == 1 ? shape.given : 1,
             shape.type, shape.lines, &plan->work_bytes);
      return plans_.add(key, plan);
    };
    try {
      return make();
    } catch (const OutOfMemory&) {
      context_->reclaim_memory();
      return make();
    }
  }

  /// A thread takes one element. Its arguments are the elements of the side-by-side array, the lengths of a line there
  /// and in the fields, the extent `inner`, the stride of cuFFT's lines, the points, and the bits of the scale.
  static Kernel build_conversion(const Transform& transform, Conversion conversion) {
    const bool joins = conversion == Conversion::join;
    const ScalarType type = transform.part_type();
    const Id parts = static_cast<Id>(joins ? transform.input_parts() : transform.output_parts());
    Builder b(joins ? "weft_join_parts" : "weft_split_parts", threads);
    Values arguments;
    while (arguments.size() != 7)
      arguments.push_back(b.scalar_parameter(Role::argument, arguments.size(), ScalarType::i64));
    const Value length = arguments[1];
    const Value own_length = arguments[2];
    const Value inner = arguments[3];
    const Pointer side_by_side = b.pointer_parameter({joins ? Role::output : Role::input, 0, type, !joins});
    SmallVector<Pointer> fields;
    for (Id part = 0; part != parts; ++part)
      fields.push_back(b.pointer_parameter({joins ? Role::input : Role::output, part, type, joins}));
    const Value cell = b.special(Special::block) * threads + b.index(b.special(Special::thread));
    b.when(cell < arguments[0], [&] {
      const Value outer = cell / inner / length;
      const Value k = cell / inner % length;
      const Value own = (outer * own_length + k) * inner + cell % inner;
      const Value place =
          b.select(same(arguments[4], inner), cell, (outer * inner + cell % inner) * length + k) * parts;
      for (Id part = 0; part != parts; ++part) {
        // The first term of an inverse real transform, and the middle one, are their own conjugates.
        const Value is_dropped = b.truth(transform.direction() == FourierKind::to_real && part == 1) &
                                 (same(k, 0) | same(k * 2, arguments[5]));
        if (joins) b.store(side_by_side, place + part, b.load_if((k < own_length) & ~is_dropped, fields[part], own));
        if (!joins)
          b.store(fields[part], own,
                  b.load(side_by_side, place + part) * b.convert(type, b.reinterpret(ScalarType::f64, arguments[6])));
      }
    });
    return b.finish();
  }

  static void convert(const Transform& transform, Conversion conversion, const LaunchMemory& memory,
                      const LibraryCall& call) {
    const bool joins = conversion == Conversion::join;
    const std::shared_ptr<const LoadedKernel> kernel =
        call.backend.load_named(format_text("\nfourier {} {} {}", joins, transform.kind, transform.type), {},
                                [&] { return build_conversion(transform, conversion); });
    const std::int64_t length = joins ? transform.taken_length() : transform.output_length;
    const std::int64_t cells = transform.outer * length * transform.inner;
    const std::array arguments{to_bits(cells),
                               to_bits(length),
                               to_bits(joins ? transform.input_length : length),
                               to_bits(transform.inner),
                               to_bits(stride_of(transform)),
                               to_bits(transform.points()),
                               to_bits(transform.scale())};
    call.launcher.launch(*kernel, {ceil_div(cells, threads)}, arguments, memory, nullptr);
    call.launcher.flush();  // The kernel must outlive its batch.
  }

  WEFT_CUFFT_FUNCTIONS(WEFT_ENTRY)
  std::shared_ptr<const Context> context_;
  Mutex mutex_;
  RecentMap<const Plan> plans_{cached_plans};
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
