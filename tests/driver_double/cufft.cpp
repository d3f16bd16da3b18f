// A stand-in for cuFFT: batches of one-dimensional transforms by their definition, queued on the plan's stream.
#include <complex>
#include <numbers>

#include "driver_double/state.hpp"

using namespace driver_double;

namespace {

constexpr std::size_t work_bytes = 512;
constexpr int real_to_complex = 0x2a, complex_to_real = 0x2c, of_doubles = 0x40;

FftPlan& plan_of(int handle) {
  const auto found = state().fft_plans.find(handle);
  if (found == state().fft_plans.end()) violation("a transform's plan is not alive");
  return found->second;
}

template <class T>
void transform(const FftPlan& plan, T* input, T* output, int direction) {
  const int kind = plan.type & ~of_doubles;
  const long long n = plan.points;
  for (long long line = 0; line != plan.lines; ++line) {
    const auto taken = [&](long long j) -> std::complex<double> {
      const bool is_mirrored = kind == complex_to_real && j > n / 2;
      const long long at = line * plan.input_distance + (is_mirrored ? n - j : j) * plan.input_stride;
      if (kind == real_to_complex) return input[at];
      // cuFFT's result is undefined unless these terms are real.
      if (kind == complex_to_real && (j == 0 || 2 * j == n) && input[2 * at + 1] != 0) return std::nan("");
      return {input[2 * at], is_mirrored ? -input[2 * at + 1] : input[2 * at + 1]};
    };
    for (long long k = 0; k != (kind == real_to_complex ? n / 2 + 1 : n); ++k) {
      std::complex<double> total;
      for (long long j = 0; j != n; ++j)
        total += taken(j) * std::polar(1.0, direction * 2 * std::numbers::pi * static_cast<double>(j * k % n) /
                                                static_cast<double>(n));
      const long long at = line * plan.output_distance + k * plan.output_stride;
      output[kind == complex_to_real ? at : 2 * at] = static_cast<T>(total.real());
      if (kind != complex_to_real) output[2 * at + 1] = static_cast<T>(total.imag());
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" {

int cufftCreate(int* handle) {
  static int made = 0;
  return api(in_context, [&] { state().fft_plans[*handle = ++made] = {}; });
}
int cufftDestroy(int handle) {
  return api(cleanup, [&] { plan_of(handle), state().fft_plans.erase(handle); });
}
int cufftSetAutoAllocation(int handle, int /*is_on*/) {
  return api(in_context, [&] { plan_of(handle); });
}
int cufftSetStream(int handle, void* stream) {
  return api(in_context, [&] { plan_of(handle).stream = stream; });
}
int cufftSetWorkArea(int handle, void* work) {
  return api(in_context, [&] { plan_of(handle).work = work; });
}

int cufftMakePlanMany64(int handle, int rank, long long* points, long long* /*input_extents*/, long long input_stride,
                        long long input_distance, long long* /*output_extents*/, long long output_stride,
                        long long output_distance, int type, long long lines, std::size_t* work) {
  return api(in_context, [&] {
    if (rank != 1 || *points < 1 || lines < 1) violation("a transform has bad arguments");
    if (!libraries_serve_device()) return 5;
    plan_of(handle) = {type, *points, lines, input_stride, input_distance, output_stride, output_distance};
    return *work = work_bytes, 0;
  });
}

int cufftXtExec(int handle, void* input, void* output, int direction) {
  return api(in_context, [&] {
    const FftPlan plan = plan_of(handle);
    const int kind = plan.type & ~of_doubles;
    const std::size_t scalar = (plan.type & of_doubles) != 0 ? sizeof(double) : sizeof(float);
    const auto hold = [&](void* memory, bool is_real, bool is_half, long long stride, long long distance) {
      if (reinterpret_cast<Pointer>(memory) % (2 * scalar) != 0)
        violation("a transform's array is not aligned as complex numbers are");
      const long long last = (plan.lines - 1) * distance + (is_half ? plan.points / 2 : plan.points - 1) * stride;
      return device_block(reinterpret_cast<Pointer>(memory),
                          static_cast<std::size_t>(last + 1) * scalar * (is_real ? 1 : 2));
    };
    const std::array held{
        hold(input, kind == real_to_complex, kind == complex_to_real, plan.input_stride, plan.input_distance),
        hold(output, kind == complex_to_real, kind == real_to_complex, plan.output_stride, plan.output_distance),
        device_block(reinterpret_cast<Pointer>(plan.work), work_bytes)};
    const auto points = static_cast<std::size_t>(plan.lines * plan.points);
    const bool has_real_side = kind == real_to_complex || kind == complex_to_real;
    const Command command{Command::Kind::transform, (has_real_side ? 2 : 4) * scalar * points,
                          (has_real_side ? 2.5 : 5) * static_cast<double>(points) * std::log2(plan.points), scalar,
                          fmt::format("{}x{}", plan.lines, plan.points)};
    enqueue(plan.stream, command, [=, kept = held] {
      scalar == sizeof(double) ? transform(plan, static_cast<double*>(input), static_cast<double*>(output), direction)
                               : transform(plan, static_cast<float*>(input), static_cast<float*>(output), direction);
    });
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
