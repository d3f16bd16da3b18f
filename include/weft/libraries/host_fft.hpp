// Transforms the lines of an array in the host's memory.
//
// A task copies a few neighbouring lines into a buffer, transforms each, and copies them back. That joins and parts the
// real and imaginary fields, scales, and uses whole cache lines on any axis, all in one pass over memory.
#pragma once

#include <vector>

#include "weft/core/recent_map.hpp"
#include "weft/core/tunings.hpp"
#include "weft/libraries/fftw.hpp"
#include "weft/libraries/plain_fft.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class HostFft : std::uint8_t { plain, fftw };

/// Gives memory that starts at a cache line, and lasts until the transform ends. If it is null, the heap serves.
using Workspace = FunctionRef<void*(std::size_t bytes)>;

/// The fields of an array. A real one has no second.
struct Parts {
  void *real, *imaginary;
};

template <class T>
class HostTransform {
 public:
  HostTransform(const Transform& transform, HostFft method)
      : transform_(transform),
        line_(plan_for(transform, method)),
        group_(std::clamp<std::int64_t>(
            Tunings::cpu_fft_group_bytes / pitch_of(2 * transform.points()) / std::int64_t{sizeof(T)}, 1,
            std::min(transform.inner, Tunings::cpu_fft_group_lines))),
        input_pitch_(pitch_of(transform.taken_length() * transform.input_parts())),
        output_pitch_(pitch_of(transform.output_length * transform.output_parts())) {}

  /// With `threads` of 1, the pool of threads is not started.
  void run(Parts input, Parts output, std::int64_t threads, Workspace workspace) const {
    const std::int64_t strips = ceil_div(transform_.inner, group_);
    const std::int64_t groups = transform_.outer * strips;
    const std::int64_t cells = transform_.outer * transform_.inner * transform_.points();
    const std::int64_t tasks = std::min({threads, groups, ceil_div(cells, Tunings::cpu_fft_task)});
    const std::size_t bytes =
        static_cast<std::size_t>(group_ * (input_pitch_ + output_pitch_)) * sizeof(T) + line_->work_bytes;
    const std::size_t lines = bytes / sizeof(CacheLine) + 1;
    const std::size_t all_lines = static_cast<std::size_t>(tasks) * lines;
    const std::unique_ptr<CacheLine[]> own(workspace ? nullptr : new CacheLine[all_lines]);
    CacheLine* const buffers =
        workspace ? static_cast<CacheLine*>(workspace(all_lines * sizeof(CacheLine))) : own.get();
    std::atomic<std::int64_t> next{0};
    const std::int64_t share = ceil_div(groups, 16 * tasks);
    const auto work = [&](std::int64_t task) {
      T* const buffer = reinterpret_cast<T*>(&buffers[static_cast<std::size_t>(task) * lines]);
      for (std::int64_t first = 0; (first = next.fetch_add(share)) < groups;) {
        for (std::int64_t group = first; group != std::min(first + share, groups); ++group)
          run_group(input, output, group / strips, group % strips * group_, buffer);
      }
    };
    tasks == 1 ? work(0) : ThreadPool::instance().run(tasks, work);
  }

 private:
  static constexpr std::size_t cached_plans = 16;

  /// An odd number of cache lines, so that the lines of a group fall in different sets.
  static std::int64_t pitch_of(std::int64_t scalars) {
    constexpr std::int64_t per_line = 64 / sizeof(T);
    return ((ceil_div(scalars, per_line) + 1) | 1) * per_line;
  }

  WEFT_PROCESS_WIDE static std::shared_ptr<const LineTransform> plan_for(const Transform& transform, HostFft method) {
    static auto* const mutex = new Mutex;
    static auto* const plans = new RecentMap<const LineTransform>(cached_plans);
    const Key key{to_bits(transform.kind), to_bits(transform.points()), static_cast<Bits>(method)};
    const std::scoped_lock lock(*mutex);
    if (std::shared_ptr<const LineTransform> known = plans->find(key)) return known;
    return plans->add(
        key, method == HostFft::fftw
                 ? cpu::Fftw<T>::instance()->plan(transform.direction(), transform.points())
                 : share<const LineTransform>(new PlainTransform<T>(transform.direction(), transform.points())));
  }

  void run_group(Parts input, Parts output, std::int64_t outer, std::int64_t first, T* taken) const {
    const std::int64_t inner = transform_.inner;
    const std::int64_t count = std::min(group_, inner - first);
    const std::int64_t length = std::min(transform_.input_length, transform_.taken_length());
    T* const results = taken + group_ * input_pitch_;
    const std::int64_t from = outer * transform_.input_length * inner + first;
    gather(input, from, length, count, taken);
    for (std::int64_t line = 0; line != count; ++line) {
      T* const own = taken + line * input_pitch_;
      if (transform_.direction() == FourierKind::to_real) {
        std::fill(own + 2 * length, own + 2 * transform_.taken_length(), T{0});
        // These terms are their own conjugates.
        own[1] = 0;
        if (transform_.points() % 2 == 0) own[transform_.points() + 1] = 0;
      }
      line_->run(own, results + line * output_pitch_, results + group_ * output_pitch_);
    }
    scatter(results, count, output, outer * transform_.output_length * inner + first);
  }

  /// Calls `copy` with each position in the array, from the group's first, and the line and the element that it is.
  template <std::invocable<std::int64_t, std::int64_t, std::int64_t> Copy>
  void for_each_cell(std::int64_t length, std::int64_t count, Copy copy) const {
    const std::int64_t inner = transform_.inner;
    if (inner == 1) {
      for (std::int64_t k = 0; k != length; ++k) copy(k, 0, k);
      return;
    }
    for (std::int64_t k = 0; k != length; ++k) {
      for (std::int64_t line = 0; line != count; ++line) copy(k * inner + line, line, k);
    }
  }

  void gather(Parts input, std::int64_t first, std::int64_t length, std::int64_t count, T* to) const {
    const std::int64_t pitch = input_pitch_;
    const T* const real = static_cast<const T*>(input.real) + first;
    if (transform_.input_parts() == 1)
      return for_each_cell(
          length, count, [=](std::int64_t at, std::int64_t line, std::int64_t k) { to[line * pitch + k] = real[at]; });
    const T* const imaginary = static_cast<const T*>(input.imaginary) + first;
    for_each_cell(length, count, [=](std::int64_t at, std::int64_t line, std::int64_t k) {
      to[line * pitch + 2 * k] = real[at];
      to[line * pitch + 2 * k + 1] = imaginary[at];
    });
  }

  void scatter(const T* from, std::int64_t count, Parts output, std::int64_t first) const {
    const std::int64_t pitch = output_pitch_;
    const std::int64_t length = transform_.output_length;
    const auto scale = static_cast<T>(transform_.scale());
    T* const real = static_cast<T*>(output.real) + first;
    if (transform_.output_parts() == 1)
      return for_each_cell(length, count, [=](std::int64_t at, std::int64_t line, std::int64_t k) {
        real[at] = from[line * pitch + k] * scale;
      });
    T* const imaginary = static_cast<T*>(output.imaginary) + first;
    for_each_cell(length, count, [=](std::int64_t at, std::int64_t line, std::int64_t k) {
      real[at] = from[line * pitch + 2 * k] * scale;
      imaginary[at] = from[line * pitch + 2 * k + 1] * scale;
    });
  }

  Transform transform_;
  std::shared_ptr<const LineTransform> line_;
  std::int64_t group_;  // lines
  std::int64_t input_pitch_, output_pitch_;
};

inline void transform_on_host(const Transform& transform, HostFft method, Parts input, Parts output,
                              std::int64_t threads, Workspace workspace = nullptr) try {
  const DefaultFloatMode mode;
  transform.part_type() == ScalarType::f32
      ? HostTransform<float>(transform, method).run(input, output, threads, workspace)
      : HostTransform<double>(transform, method).run(input, output, threads, workspace);
} catch (const std::bad_alloc&) {
  throw_error<OutOfMemory>("the host has no room for the buffers of a Fourier transform of {} points",
                           transform.points());
}

}  // namespace weft::inline WEFT_ABI::detail
