// Times programs from the caller's memory to the caller's memory, beside plain OpenMP loops.
// Usage: weft_host_memory [WORD]
#include "side_by_side.hpp"

namespace {

using Pixel = std::array<std::uint8_t, 3>;
using Matrix4 = std::array<float, 16>;

struct Particle {
  float x, y, z, vx, vy, vz;
};
WEFT_RECORD(Particle, x, y, z, vx, vy, vz)

struct Order {
  double price;
  std::int32_t count;
  bool is_open;
};
WEFT_RECORD(Order, price, count, is_open)

/// Elements that are made from numbers up to 255.
template <class T>
std::vector<T> sample(Index count, const std::function<T(int)>& make) {
  std::vector<T> all;
  for (const float number : uniform_values<float>(count, 0, 255, 1)) all.push_back(make(static_cast<int>(number)));
  return all;
}

/// `f` serves weft and the plain loop alike. Both leave their results in vectors that exist already.
template <class T, class F>
void map_over(std::string_view name, const std::vector<T>& in, F f) {
  if (name.find(wanted) == std::string_view::npos) return;
  const auto program = compile(
      [&](const Acc<T>& x) { return map(x, [&](const Exp<T>& one) { return f.template operator()<Exp<T>>(one); }); });
  std::vector<T> ours(in.size());
  std::vector<T> theirs(in.size());
  const auto by_peer = [from = in.data(), to = theirs.data(), count = std::ssize(in), f] {
#pragma omp parallel for firstprivate(from, to)
    for (Index k = 0; k < count; ++k) to[k] = f.template operator()<T>(from[k]);
  };
  logarithms.push_back(std::log(time_both(
      name, [&] { program.run_into(ours, in); }, by_peer)));
  const auto total = [](T one) {
    double sum = 0;
    detail::for_each_field(one, [&](auto field) { sum += static_cast<double>(field); });
    return sum;
  };
  all_right = all_right && std::ranges::equal(ours, theirs, [&](const T& a, const T& b) {
                return std::abs(total(a) - total(b)) < 1e-2;
              });
}

Pixel pixel_of(int n) { return {std::uint8_t(n), std::uint8_t(n * 3), std::uint8_t(n * 7)}; }

void structs() {
  map_over("RGB to BGR, 1080p", sample<Pixel>(Index{1080} * 1920, pixel_of), []<class R>(const auto& p) {
    return R{p[2], p[1], p[0]};
  });
  const auto particle_of = [](int n) {
    const auto x = static_cast<float>(n);
    return Particle{x, x + 1, x + 2, 1, 2, x};
  };
  const auto step = []<class R>(const auto& p) {
    return R{p.x + p.vx * 0.01F, p.y + p.vy * 0.01F,  p.z + p.vz * 0.01F,
             p.vx * 0.99F,       p.vy * 0.99F - 0.1F, p.vz * 0.99F};
  };
  map_over("A step of 2^20 particles of six floats", sample<Particle>(1 << 20, particle_of), step);
  map_over("The same for 2^14", sample<Particle>(1 << 14, particle_of), step);
  map_over("2^20 records of a double, an int and a bool",
           sample<Order>(1 << 20,
                         [](int n) {
                           return Order{n * 0.5, n, n % 2 == 0};
                         }),
           []<class R>(const auto& o) {
             return R{o.price * 1.5, o.count + 1, !o.is_open};
           });
  map_over(
      "2^20 complex numbers, squared",
      sample<std::complex<float>>(1 << 20, [](int n) { return std::complex<float>(static_cast<float>(n) / 64, 1); }),
      []<class R>(const auto& z) {
        return R{real(z) * real(z) - imag(z) * imag(z), 2 * real(z) * imag(z)};
      });
  map_over("200,000 4x4 matrices, transposed",
           sample<Matrix4>(200'000,
                           [](int n) {
                             return Matrix4{1, static_cast<float>(n)};
                           }),
           []<class R>(const auto& m) {
             return R{m[0], m[4], m[8],  m[12], m[1], m[5], m[9],  m[13],
                      m[2], m[6], m[10], m[14], m[3], m[7], m[11], m[15]};
           });
}

void images() {
  static constexpr Index rows = 1080, columns = 1918, pitch = 5760;
  std::vector<std::uint8_t> in(rows * pitch, 7);
  std::vector<std::uint8_t> out(in.size());
  const auto swap = compile(
      [](const Acc<Pixel, Dims<2>>& image) { return map(image, [](auto p) { return Exp<Pixel>(p[2], p[1], p[0]); }); });
  const auto by_peer = [from = in.data(), to = out.data()] {
#pragma omp parallel for firstprivate(from, to)
    for (Index row = 0; row < rows; ++row) {
      const auto* const __restrict source = reinterpret_cast<const Pixel*>(from + row * pitch);
      auto* const __restrict target = reinterpret_cast<Pixel*>(to + row * pitch);
      for (Index k = 0; k != columns; ++k) target[k] = {source[k][2], source[k][1], source[k][0]};
    }
  };
  const auto image = [](auto& bytes) { return Pitched(reinterpret_cast<Pixel*>(bytes.data()), rows, columns, pitch); };
  pair(
      "RGB to BGR, pitched", [&] { swap.run_into(image(out), image(in)); }, by_peer);
}

void copies() {
  const std::vector<Matrix4> matrices(200'000);
  std::vector<Matrix4> out(matrices.size());
  auto buffer = upload(default_device(), matrices);
  pair(
      "download_into of those matrices, beside memcpy", [&] { download_into(out, buffer); },
      [&] { std::ranges::copy(matrices, out.begin()); });
  release(std::move(buffer));

  const auto saxpy = compile([](const Exp<float>& a, const Acc<float>& x, const Acc<float>& y) { return a * x + y; });
  const std::vector<float> x(1000, 1);
  std::vector<float> y(x.size());
  const auto by_peer = [&] {
    for (std::size_t k = 0; k != x.size(); ++k) y[k] = 2 * x[k] + x[k];
  };
  pair(
      "A warm saxpy of 1,000 floats, beside one thread", [&] { saxpy.run_into(y, 2, x, x); }, by_peer);
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    structs();
    print_mean("those maps");
    images();
    copies();
  });
}
