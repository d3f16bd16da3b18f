// Computes each operation on each case of inputs, for operations_test.py, which has the same names in NumPy.
// Usage: numpy_operations FOLDER CASES. A result goes to FOLDER/CASE-NAME.npy, unless it is a ShapeError.
#include <weft/fft.hpp>
#include <weft/interop/npz.hpp>

using namespace weft;

namespace {

struct Inner {
  std::complex<float> phase;
  bool flag;
};
WEFT_RECORD(Inner, phase, flag)

struct Row {
  std::int16_t id;
  std::array<double, 2> place;
  Inner inner;
};
WEFT_RECORD(Row, id, place, inner)

void compute_case(const std::string& stem) {
  const auto save = [&](const char* name, const auto& program) {
    try {
      save_npy(fmt::format("{}-{}.npy", stem, name), run(program));
    } catch (const ShapeError&) {
      return;
    }
  };
  const std::string inputs = stem + ".npz";
  const auto a = use(load_npz<double, Dims<3>>(inputs, "a"));  // p x q x r
  const auto b = use(load_npz<double, Dims<3>>(inputs, "b"));  // p x r x s
  const auto m = use(load_npz<double, Dims<2>>(inputs, "m"));  // q x r
  const auto v = use(load_npz<double>(inputs, "v"));           // r
  const auto n = use(load_npz<std::int16_t, Dims<3>>(inputs, "n"));
  const auto picks = use(load_npz<int, Dims<2>>(inputs, "picks"));  // below q
  const auto k = the(use(load_npz<int, Dims<0>>(inputs, "k")));     // up to q

  save("broadcast", cond(a > v, m, slice(sum(a, axis<1>), all, newaxis, all)));
  save("broadcast_to", broadcast_to(m, a.extents()));
  save("update", update(a, all, range(0, k), all, v));
  save("sum", sum(n, axis<0>, axis<-1>, keepdims));
  save("mean", mean(n, axis<0>, axis<1>));
  save("maximum", maximum(a, axis<2>, axis<0>));
  save("argmin", argmin(n, axis<1>, keepdims));
  save("argmax", argmax(n, axis<0>, axis<2>));
  save("any_of", any_of(n > 3, axis<1>, axis<2>));
  save("variance", variance(a, axis<1>));
  save("stddev", stddev(complex(a, a * a), axis<0>, axis<2>, keepdims));
  save("cumsum", cumsum(n, axis<0>));
  save("scanr", scanr(a, 1, std::plus{}, axis<1>));
  save("sort", sort(a, axis<1>));
  save("argsort", argsort(n, std::greater{}));
  save("argsort_by", argsort(
                         n, [](auto x, auto y) { return abs(x) < abs(y); }, axis<0>));
  save("top_k", get<1>(top_k(n, k, axis<1>)));
  save("median", median(n));
  save("quantile", quantile(a, 0.3, axis<1>));
  save("concat", concat({a, -a, a}, axis<0>));
  save("stack", stack(std::vector(10, m), axis<-2>));
  save("roll", roll(a, k - 7, axis<1>));
  save("pad_constant", pad(a, 2, k, boundary::constant(5), axis<0>));
  save("pad_clamp", pad(a, 1, 3, boundary::clamp));
  save("pad_mirror", pad(a, 7, k, boundary::mirror, axis<1>));
  save("pad_wrap", pad(a, k, 7, boundary::wrap));
  save("take", take(a, picks, axis<1>));
  save("linspace", linspace(-1, 2.5, k));
  save("matmul", matmul(a, b));
  save("matmul_broadcast", matmul(slice(a, all, newaxis, all, all), b));
  save("matmul_matrix", matmul(m, b));
  save("matmul_vector", matmul(a, v));
  save("vector_matmul", matmul(v, b));
  save("matmul_complex", matmul(complex(m, m * m), complex(b, -b)));
  save("einsum", einsum<"pqr,prs->sq">(a, b));
  save("einsum_three", einsum<"pqr,prs,qr->sp">(a, b, m));
  save("einsum_five", einsum<"ar,br,r,bt,ct->ca">(m, m, v, m, m));
  save("einsum_trace", einsum<"pqq">(matmul(a, transpose(m))));
  save("einsum_integers", einsum<"pqr, ptr -> qpt">(n, n));
  save("products", sum(slice(a, all, all, all, newaxis) * slice(b, all, newaxis, all, all), axis<2>));
  save("fft", fft(a, axis<0>));
  save("ifft", ifft(complex(a, a * a)));
  save("rfft", rfft(n, axis<1>));
  save("irfft", irfft(complex(a, a * a), k + 1, axis<1>));

  const Array<Row> rows = load_npz<Row>(inputs, "rows");
  save("records", use(rows));
  save_npz(stem + "-copy.npz", "rows", rows, "größe", run(a),
           npz_names(inputs).size() % 2 == 0 ? Compression::deflated : Compression::stored);
}

}  // namespace

int main(int argc, char** argv) try {
  for (int number = 0; argc == 3 && number != std::stoi(argv[2]); ++number)
    compute_case(fmt::format("{}/{}", argv[1], number));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
