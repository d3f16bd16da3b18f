// Fourier transforms by FFTW 3, if the user names its library.
//
// Plans are estimated and not measured, so a transform gives the same bits in every run.
#pragma once

#include "weft/core/mutex.hpp"
#include "weft/libraries/transform.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// FFTW has a library for each precision.
template <class T>
class Fftw {
 public:
  /// Null unless its variable is set.
  WEFT_PROCESS_WIDE static Fftw* instance() {
    static Fftw* const loaded = load();
    return loaded;
  }

  std::shared_ptr<const LineTransform> plan(FourierKind kind, std::int64_t points) {
    // An estimate does not touch the arrays. It notes only their alignment, and that they are two.
    struct alignas(64) Stand {
      T first[2];
    } input{}, output{};
    const Dimension line{points, 1, 1};
    const std::scoped_lock lock(planner_);
    void* const made = kind == FourierKind::from_real
                           ? plan_from_real_(1, &line, 0, nullptr, &input, &output, estimate | destroys_input)
                       : kind == FourierKind::to_real
                           ? plan_to_real_(1, &line, 0, nullptr, &input, &output, estimate | destroys_input)
                           : plan_complex_(1, &line, 0, nullptr, &input, &output, kind == FourierKind::forward ? -1 : 1,
                                           estimate | destroys_input);
    if (made == nullptr) throw_error<DeviceError>("FFTW has no plan for {} points", points);
    return share<const LineTransform>(new Plan(*this, made,
                                               kind == FourierKind::from_real ? run_from_real_
                                               : kind == FourierKind::to_real ? run_to_real_
                                                                              : run_complex_));
  }

 private:
  struct Dimension {
    std::ptrdiff_t length, input_stride, output_stride;
  };
  using Execute = void(void* plan, void* input, void* output);
  using PlanReal = void*(int, const Dimension*, int, const Dimension*, void*, void*, unsigned flags);
  static constexpr unsigned destroys_input = 1, estimate = 1U << 6;
  static constexpr bool is_float = sizeof(T) == sizeof(float);

  class Plan final : public LineTransform {
   public:
    Plan(Fftw& fftw, void* plan, Execute* execute) : fftw_(fftw), plan_(plan), execute_(execute) {}
    Plan(const Plan&) = delete;
    Plan& operator=(const Plan&) = delete;
    ~Plan() override {
      const std::scoped_lock lock(fftw_.planner_);
      fftw_.destroy_(plan_);
    }

    void run(void* input, void* output, void* /*work*/) const override { execute_(plan_, input, output); }

   private:
    Fftw& fftw_;
    void* plan_;
    Execute* execute_;
  };

  static Fftw* load() {
    const char* const variable = is_float ? "WEFT_FFTWF" : "WEFT_FFTW";
    const std::optional<std::string> path = environment(variable);
    if (!path) return nullptr;
    // FFTW's planner is global. In a namespace of its own, this copy shares none with the application's.
    void* const library = ::dlmopen(LM_ID_NEWLM, path->c_str(), RTLD_NOW);
    if (library == nullptr) throw_error<DeviceError>("{} names no library that loads: {}", variable, loader_error());
    return new Fftw(library);
  }

  explicit Fftw(void* library) {
    const auto find = [library](const char* name, auto*& function) {
      load_symbol(library, format_text("fftw{}_{}", is_float ? "f" : "", name).c_str(), function);
    };
    find("plan_guru64_dft", plan_complex_);
    find("plan_guru64_dft_r2c", plan_from_real_);
    find("plan_guru64_dft_c2r", plan_to_real_);
    find("execute_dft", run_complex_);
    find("execute_dft_r2c", run_from_real_);
    find("execute_dft_c2r", run_to_real_);
    find("destroy_plan", destroy_);
  }

  void* (*plan_complex_)(int, const Dimension*, int, const Dimension*, void*, void*, int sign,
                         unsigned flags) = nullptr;
  PlanReal *plan_from_real_ = nullptr, *plan_to_real_ = nullptr;
  Execute *run_complex_ = nullptr, *run_from_real_ = nullptr, *run_to_real_ = nullptr;
  void (*destroy_)(void*) = nullptr;
  Mutex planner_;  // Only a plan's execution is safe from several threads.
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
