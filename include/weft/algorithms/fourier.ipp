// Fourier: the discrete Fourier transform of each line along one axis. It has no kernel of ours, and is always a call
// of cuFFT, FFTW or the plain transform.
#pragma once

#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/fourier.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/verify.hpp"
#include "weft/libraries/cufft.hpp"
#include "weft/libraries/host_fft.hpp"
#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

inline Parts parts_in(const Slices& fields) {
  return {host_pointer(address_of(fields.front())), host_pointer(address_of(fields.back()))};
}

class FourierRoutine : public LibraryRoutine {
 public:
  [[nodiscard]] const char* library_for(const Target& target, const KernelDriver* driver,
                                        std::span<const Bits> parameters) const override {
    if (target.kind == Target::Kind::cpu) return has_fftw(parameters_as<Transform>(parameters)) ? "FFTW" : "plain FFT";
    return driver == nullptr || cufft_of(*driver) != nullptr ? "cuFFT" : "plain FFT on the host";
  }

  void run(const LibraryCall& call) const override {
    const auto transform = parameters_as<Transform>(call.parameters);
    if (const Target& target = *call.backend.target(); target.kind == Target::Kind::cpu) {
      // Fresh pages would take a long line as long as its transform does.
      Slice buffers;
      const auto from_pool = [&](std::size_t bytes) {
        return host_pointer(address_of(buffers = call.stream.allocate(bytes)));
      };
      call.launcher.submit_foreign(call.memory, [&] {
        transform_on_host(transform, has_fftw(transform) ? HostFft::fftw : HostFft::plain, parts_in(call.memory.inputs),
                          parts_in(call.memory.outputs), target.processors, from_pool);
      });
    } else if (cuda::Fft* const cufft = cufft_of(*call.backend.driver)) {
      cufft->run(transform, call);
    } else {
      through_host(transform, call);
    }
  }

 private:
  static bool has_fftw(const Transform& transform) {
    return transform.part_type() == ScalarType::f32 ? cpu::Fftw<float>::instance() != nullptr
                                                    : cpu::Fftw<double>::instance() != nullptr;
  }

  static cuda::Fft* cufft_of(const KernelDriver& driver) {
    return driver.cuda_libraries() != nullptr ? cuda::Fft::of(*driver.cuda_libraries()) : nullptr;
  }

  static void through_host(const Transform& transform, const LibraryCall& call) {
    const auto bytes_for = [&](std::int64_t length) {
      return static_cast<std::size_t>(transform.outer * transform.inner * length * size_of(transform.part_type()));
    };
    const std::size_t taken = bytes_for(transform.input_length);
    const std::size_t given = bytes_for(transform.output_length);
    const std::unique_ptr<std::byte[]> memory(new (std::nothrow) std::byte[2 * (taken + given)]);
    if (!memory)
      throw_error<OutOfMemory>("the host has no room for a Fourier transform of {} bytes", 2 * (taken + given));
    std::byte* const results = memory.get() + 2 * taken;
    call.launcher.flush();
    for (std::size_t k = 0; k != call.memory.inputs.size(); ++k)
      call.stream.download(memory.get() + k * taken, call.memory.inputs[k], taken);
    transform_on_host(transform, HostFft::plain, {memory.get(), memory.get() + taken}, {results, results + given}, 1);
    call.launcher.submit_foreign({{}, call.memory.outputs}, [&] {
      for (std::size_t k = 0; k != call.memory.outputs.size(); ++k)
        call.stream.queue().upload(address_of(call.memory.outputs[k]), results + k * given, given);
    });
  }
};

class Fourier : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    if (node.operands.size() != 3 || node.fields.empty()) return false;
    const FourierView view(node);
    const ScalarType type = node.fields.front();
    const std::size_t rank = verifier.graph.items(view.shape).size();
    return (type == ScalarType::f32 || type == ScalarType::f64) &&
           node.fields == Fields(view.kind == FourierKind::to_real ? 1 : 2, type) &&
           verifier.is_array_of(view.input, Fields(view.kind == FourierKind::from_real ? 1 : 2, type)) &&
           verifier.graph[view.input].op == Op::store && verifier.graph.rank(view.input) == rank && view.axis < rank;
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    if (result.size() == 0) return;
    const FourierView view(node);
    const DeviceArray& input = run.computed(view.input);
    const std::int64_t* const length = result.extents.begin() + view.axis;
    const Transform transform{{static_cast<std::int64_t>(view.kind), static_cast<std::int64_t>(node.fields.front()),
                               checked_size({std::as_const(result).extents.begin(), length}),
                               checked_size({length + 1, std::as_const(result).extents.end()}),
                               input.extents[view.axis], *length}};
    transform_on_host(transform, HostFft::plain, parts_in(input.fields), parts_in(result.fields), 1);
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return {.input = FourierView(node).input,
            .sharing = KernelNeeds::Sharing::alone,
            .reason = "stored: it is a Fourier transform"};
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr FourierRoutine routine;
    const FourierView view(node);
    Graph& program = fusion.program;
    const Ids shape = program.items(view.shape);
    const Id* const length = shape.begin() + view.axis;
    const auto number = [&](auto value) { return add_index_constant(program, static_cast<std::int64_t>(value)); };
    const Id input_length = program.shape(view.input)[view.axis];
    const auto parameters = std::bit_cast<std::array<Id, sizeof(TransformOf<Id>) / sizeof(Id)>>(
        TransformOf<Id>{number(view.kind), number(node.fields.front()), add_product(program, {shape.begin(), length}),
                        add_product(program, {length + 1, shape.end()}), input_length, *length});
    const LibraryUse use{&routine, {parameters.begin(), parameters.end()}};
    fusion.substitute({LibraryCallStep{use, fusion.plan.slots_of(view.input), fusion.plan.slots_of(fusion.group.leader),
                                       add_product(program, shape)}});
  }
};

WEFT_API NodeRef make_fourier(const NodeRef& array, FourierKind kind, const NodeRef& points, std::size_t axis,
                              Location where) {
  static constexpr Fourier definition;
  NodeList shape = shape_of(array);
  shape[axis] = kind == FourierKind::from_real ? (points >> make_index_constant(1)) + 1 : points;
  const NodeRef check =
      requirement(make_index_constant(0) < points, make_fail(FaultKind::bad_transform, where, {points}));
  const Fields fields(kind == FourierKind::to_real ? 1 : 2, array->fields.front());
  return make_node({Op::fourier, {}, static_cast<std::uint32_t>(axis), static_cast<Bits>(kind), fields, &definition},
                   {make_list(std::move(shape)), make_list({check}), make_store(array, store_for_library)});
}

}  // namespace weft::inline WEFT_ABI::detail
