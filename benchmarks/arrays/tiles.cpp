// weft's side of tiles.py: programs whose intermediate arrays an expert would keep on chip.
#include <weft/autodiff.hpp>

#include "arrays/harness.hpp"
#include "tiled_programs.hpp"

namespace {

using namespace tiled;

template <auto Function>
Application of_image(const Inputs& inputs) {
  return timed(Function(inputs.get<2>("image")));
}

Cube attend(const Cube& q, const Cube& k, const Cube& v) {
  return matmul(softmax(Cube(0.125F * matmul(q, transpose(k, axis<0>, axis<2>, axis<1>))), axis<-1>), v);
}

Application attention(const Inputs& inputs) {
  return timed(attend(inputs.get<3>("q"), inputs.get<3>("k"), inputs.get<3>("v")));
}

Application gradient_of(Cube (*function)(const Cube&, const Cube&, const Cube&), const Inputs& inputs) {
  const auto [q, k, v] = grad(std::tuple(inputs.get<3>("q"), inputs.get<3>("k"), inputs.get<3>("v")),
                              [=](auto x) { return sum(pow(std::apply(function, x), 2)); });
  const std::tuple all(q, k, v);
  return {[all] { static_cast<void>(synchronize(launch(all))); }, timed(Cube(q + k + v)).answer};
}

Application attention_gradient(const Inputs& inputs) { return gradient_of(attend, inputs); }

Cube attend_to_earlier(const Cube& q, const Cube& k, const Cube& v) {
  const Cube scores = 0.125F * matmul(q, transpose(k, axis<0>, axis<2>, axis<1>));
  const auto is_seen = slice(iota(q.extent(1)), all, newaxis) >= iota(k.extent(1));
  return matmul(softmax(Cube(cond(is_seen, scores, -INFINITY)), axis<-1>), v);
}

Application causal_attention(const Inputs& inputs) {
  return timed(attend_to_earlier(inputs.get<3>("q"), inputs.get<3>("k"), inputs.get<3>("v")));
}

Application causal_gradient(const Inputs& inputs) { return gradient_of(attend_to_earlier, inputs); }

/// Several texts are packed into one sequence, and each token sees the earlier ones of its own.
Application packed_attention(const Inputs& inputs) {
  const Acc<int> text = inputs.get<1, int>("text");
  const Cube scores = einsum<"hid,hjd->hij">(inputs.get<3>("q"), inputs.get<3>("k"));
  const Cube masked = generate(scores.extents(), [&](auto h, auto i, auto j) {
    return cond(j > i || text(i) != text(j), -1e30F, scores(h, i, j) / 8);
  });
  return timed(einsum<"hij,hjd->hid">(softmax(masked, axis<2>), inputs.get<3>("v")));
}

/// Each head has a penalty that grows with the distance between the tokens.
Application biased_attention(const Inputs& inputs) {
  const Cube scores = einsum<"hid,hjd->hij">(inputs.get<3>("q"), inputs.get<3>("k"));
  const Cube biased = generate(scores.extents(), [&](auto h, auto i, auto j) {
    return 0.125F * scores(h, i, j) - 0.01F * cast<float>(h) * cast<float>(abs(i - j));
  });
  return timed(einsum<"hij,hjd->hid">(softmax(biased, axis<2>), inputs.get<3>("v")));
}

Application k_means(const Inputs& inputs) {
  const Matrix points = inputs.get<2>("points"), centres = inputs.get<2>("centres");
  const auto nearest = argmin(sum(pow(slice(points, all, newaxis, all) - centres, 2), axis<2>), axis<1>);
  const auto totals = permute(
      points, fill(centres.extents(), 0.F), [&](auto i, auto j) { return index(nearest(i), j); }, std::plus{});
  return timed(Matrix(totals / slice(cast<float>(max(histogram(nearest, centres.extent(0)), 1)), all, newaxis)));
}

Application laplace_kernel(const Inputs& inputs) {
  const Matrix x = inputs.get<2>("x"), y = inputs.get<2>("y");
  const Cube apart = generate(extents(x.extent(0), y.extent(0), x.extent(1)),
                              [&](auto i, auto j, auto k) { return abs(x(i, k) - y(j, k)); });
  return timed(matmul(Matrix(exp(-0.05F * sum(apart, axis<2>))), inputs.get<1>("weights")));
}

}  // namespace

int main(int argc, char** argv) {
#define WEFT_ROW(name) \
  { #name, name }
  const Applications applications{
      {"corners", of_image<corners>},
      {"pyramid", of_image<pyramid>},
      {"diffusion", of_image<diffusion>},
      {"edges", of_image<edges>},
      {"phases", of_image<phases>},
      {"unsharp", [](const Inputs& in) { return timed(unsharp(in.get<3>("image"))); }},
      {"column_softmax", [](const Inputs& in) { return timed(column_softmax(in.get<2>("m"))); }},
      {"channel_norm", [](const Inputs& in) { return timed(channel_norm(in.get<4>("x"))); }},
      {"nearest_centres",
       [](const Inputs& in) { return timed(nearest_centres(in.get<2>("points"), in.get<2>("centres"))); }},
      {"min_plus", [](const Inputs& in) { return timed(min_plus(in.get<2>("a"), in.get<2>("b"))); }},
      WEFT_ROW(attention),
      WEFT_ROW(attention_gradient),
      WEFT_ROW(causal_attention),
      WEFT_ROW(causal_gradient),
      WEFT_ROW(packed_attention),
      WEFT_ROW(biased_attention),
      WEFT_ROW(k_means),
      WEFT_ROW(laplace_kernel)};
#undef WEFT_ROW
  return time_application(applications, argc, argv);
}
