#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform.h>

#include <cub/cub.cuh>
#include <memory>
#include <stdexcept>

#include "peers.hpp"

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Arrays {
  thrust::device_vector<float> x, y, out;
  thrust::device_vector<char> scratch;
  float total = 0;
};

struct Axpy {
  __host__ __device__ float operator()(float u, float v) const { return saxpy_factor * u + v; }
};

struct Product {
  const float *x, *y;
  __host__ __device__ float operator()(int i) const { return x[i] * y[i]; }
};

void copy_on_device(Arrays& a) {
  check(cudaMemcpyAsync(a.out.data().get(), a.x.data().get(), a.x.size() * sizeof(float), cudaMemcpyDeviceToDevice));
}
void saxpy_by_thrust(Arrays& a) {
  thrust::transform(thrust::cuda::par_nosync, a.x.begin(), a.x.end(), a.y.begin(), a.out.begin(), Axpy{});
}
void saxpy_by_cub(Arrays& a) {
  check(cub::DeviceTransform::Transform(cuda::std::make_tuple(a.x.data().get(), a.y.data().get()), a.out.data().get(),
                                        a.x.size(), Axpy{}));
}
void dot_by_thrust(Arrays& a) {
  a.total = thrust::inner_product(thrust::device, a.x.begin(), a.x.end(), a.y.begin(), 0.F);
}

void dot_by_cub(Arrays& a) {
  std::size_t bytes = a.scratch.size();
  check(cub::DeviceReduce::TransformReduce(a.scratch.data().get(), bytes, thrust::counting_iterator<int>(0),
                                           a.out.data().get(), static_cast<int>(a.x.size()), cuda::std::plus<>{},
                                           Product{a.x.data().get(), a.y.data().get()}, 0.F));
}

}  // namespace

Peers gpu_peers(const std::vector<float>& x, const std::vector<float>& y) {
  const auto arrays = std::make_shared<Arrays>(Arrays{x, y, x, thrust::device_vector<char>(1 << 24)});
  const auto first = [=](std::size_t count) {
    return [=] {
      std::vector<float> values(count);
      thrust::copy_n(arrays->out.begin(), count, values.begin());
      return values;
    };
  };
  const auto repeat = [&](void (*body)(Arrays&)) {
    return [=](int count) {
      while (count-- != 0) body(*arrays);
      check(cudaDeviceSynchronize());
    };
  };
  return {{"copy", repeat(copy_on_device), first(x.size())},
          {{"Thrust", repeat(saxpy_by_thrust), first(x.size())}, {"CUB", repeat(saxpy_by_cub), first(x.size())}},
          {{"Thrust", repeat(dot_by_thrust), [=] { return std::vector{arrays->total}; }},
           {"CUB", repeat(dot_by_cub), first(1)}}};
}
