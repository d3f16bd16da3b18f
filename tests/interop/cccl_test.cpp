// Thrust's vectors and libcu++'s mdspan. Under g++ Thrust's device is the host; nvcc compiles this file too.
#include <thrust/reduce.h>
#include <thrust/sequence.h>

#include <cuda/std/mdspan>

#include "support/test.hpp"
#include "weft/interop/thrust.hpp"

TEST_CASE("Thrust and weft work on each other's memory") {
  const Stream stream = default_stream(default_device());
  thrust::device_vector<int> vector(4);
  thrust::sequence(vector.begin(), vector.end(), 1);
  const Buffer<int> wrapped = wrap_memory(stream, vector);
  CHECK(ReadAccess(stream, wrapped).data() == thrust::raw_pointer_cast(vector.data()));

  Buffer<int> squares = synchronize(launch(stream, map(use(wrapped), [](auto x) { return x * x; })));
  const thrust::device_vector<int> copy = to_thrust(squares);
  CHECK(thrust::reduce(copy.begin(), copy.end()) == 30);
  {
    const WriteAccess access(stream, squares);
    thrust::sequence(thrust_begin(access), thrust_end(access), 7);
  }
  CHECK(text(use(squares)) == "[7, 8, 9, 10]");
}

TEST_CASE("an mdspan of any layout goes in and out") {
  namespace cs = ::cuda::std;
  using Shape = cs::extents<int, cs::dynamic_extent, 2>;
  std::vector<int> data{0, 1, 2, 3, 4, 5, 6, 7};
  const cs::mdspan<int, Shape, cs::layout_left> columns(data.data(), 3);
  const cs::mdspan strided(data.data() + 1, cs::layout_stride::mapping<Shape>(Shape(2), cs::array{4, 2}));
  static_assert(std::same_as<decltype(use(strided)), Acc<int, Extents<dyn, 2>>>);
  CHECK(text(use(columns)) == "[[0, 3], [1, 4], [2, 5]]");
  CHECK(text(borrow(columns)) == "[[0, 3], [1, 4], [2, 5]]");
  std::vector<int> out(8);
  run_into(cs::mdspan(out.data() + 1, strided.mapping()), borrow(strided) * 10);
  CHECK(out == std::vector{0, 10, 0, 30, 0, 50, 0, 70});
  const auto negate = compile([](const Acc<int, Dims<2>>& x) { return -x; });
  negate.run_into(cs::mdspan<int, Shape>(out.data(), 3), columns);
  CHECK(out == std::vector{0, -3, -1, -4, -2, -5, 0, 70});
  CHECK(text(use(upload(default_device(), strided))) == "[[1, 3], [5, 7]]");
  copy_into(run(-use(strided)), strided);
  CHECK(data == std::vector{0, -1, 2, -3, 4, -5, 6, -7});
  CHECK_ERROR(ShapeError, "cannot copy [3, 2] into [2, 2]", copy_into(run(use(columns)), strided));
}

TEST_CASE("result types are computed alike by nvcc's front end") {
  const auto padded = [](Acc<int, Dims<2>> m) -> Acc<int, Dims<2>> { return scanl(concat(m, m), 0, std::plus{}); };
  const auto m = transpose(replicate(use({1, 2}), 1, weft::all));
  CHECK(text(slice(padded(m), weft::all, range(1, 3))) == "[[1, 2], [2, 4]]");
}

TEST_CASE("axes and subscripts pass through nvcc's front end") {
  const auto m = use({1, 2, 4, 3}, extents(2, 2));
  CHECK(text(sum(m, axis<0>)) == "[5, 5]");
  CHECK(text(argmax(m, axis<-1>)) == "[1, 0]");
  CHECK(text(einsum<"ij,kj->ik">(m, m)) == "[[5, 10], [10, 25]]");
}
