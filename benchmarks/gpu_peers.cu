// Each workload by Thrust and by CUB; and by a hand-tiled kernel where that is what their users write.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>

#include <cub/cub.cuh>
#include <memory>
#include <stdexcept>

#include "formulas.hpp"
#include "workload.hpp"

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// Pointers to the device's arrays, and the sizes. Results go to `out`.
struct Arrays {
  const float *x, *y, *z, *mass;
  const int* integers;
  float *out, *spare;
  char* scratch;
  std::size_t scratch_bytes;
  int size, rows, columns, segments;
};

/// Gives Thrust its temporaries from `scratch`, so that it does not call cudaMalloc.
struct Scratch {
  using value_type = char;
  char *next, *end;
  char* allocate(std::ptrdiff_t bytes) {
    if (bytes > end - next) throw std::bad_alloc();
    next += (bytes + 255) / 256 * 256;
    return next - (bytes + 255) / 256 * 256;
  }
  void deallocate(char*, std::size_t) {}
};

struct Axpy {
  __host__ __device__ float operator()(float u, float v) const { return saxpy_factor * u + v; }
};
struct Square {
  __host__ __device__ float operator()(float v) const { return v * v; }
};
struct Root {
  __host__ __device__ float operator()(float v) const { return sqrtf(v); }
};
struct Small {
  __host__ __device__ bool operator()(float v) const { return v < 0.5F; }
};
struct Times {
  int factor;
  __host__ __device__ int operator()(int k) const { return k * factor; }
};
struct RowOf {
  int columns;
  __host__ __device__ int operator()(int k) const { return k / columns; }
};
struct Product {
  Arrays a;
  __host__ __device__ float operator()(int k) const { return a.x[k] * a.y[k]; }
};
struct Price {
  Arrays a;
  __device__ void operator()(int k) const { price(a.x[k], a.y[k], a.z[k], a.out[k], a.out[a.size + k]); }
};
struct Transposed {
  Arrays a;
  __host__ __device__ float operator()(int k) const { return a.x[k % a.rows * a.columns + k / a.rows]; }
};
struct Heated {
  const float* from;
  int rows, columns;
  __host__ __device__ float operator()(int k) const { return heated(from, k / columns, k % columns, rows, columns); }
};
/// The rows' maxima are at `spare`, and their sums after them.
struct Exponential {
  Arrays a;
  bool divides;
  __host__ __device__ float operator()(int k) const {
    const float power = expf(a.x[k] - a.spare[k / a.columns]);
    return divides ? power / a.spare[a.rows + k / a.columns] : power;
  }
};

const thrust::counting_iterator<int> zero(0);

template <class F>
auto tabulated(F f) {
  return thrust::make_transform_iterator(zero, f);
}

/// Each returns how many results it left, or -1 if it has no way to do the workload.
int by_thrust(Kind kind, const Arrays& a) {
  Scratch scratch{a.scratch, a.scratch + a.scratch_bytes};
  const auto on = thrust::cuda::par_nosync(scratch);
  const float* const end = a.x + a.size;
  const auto put = [&](const auto& value) {
    check(cudaMemcpyAsync(a.out, &value, sizeof value, cudaMemcpyHostToDevice));
    return static_cast<int>(sizeof value / sizeof(float));
  };
  const auto by_rows = [&](int columns, auto values, float* to, auto combine) {
    const auto rows = tabulated(RowOf{columns});
    thrust::reduce_by_key(on, rows, rows + a.size, values, thrust::make_discard_iterator(), to, cuda::std::equal_to<>{},
                          combine);
    return a.size / columns;
  };
  const auto generate = [&](auto f, float* to) { return thrust::transform(on, zero, zero + a.size, to, f), a.size; };
  const cuda::std::plus<> plus;
  switch (kind) {
    case Kind::copy: return thrust::copy(on, a.x, end, a.out), a.size;
    case Kind::saxpy: return thrust::transform(on, a.x, end, a.y, a.out, Axpy{}), a.size;
    case Kind::black_scholes: return thrust::for_each_n(on, zero, a.size, Price{a}), 2 * a.size;
    case Kind::dot: return put(thrust::inner_product(on, a.x, end, a.y, 0.F));
    case Kind::stats: return put(thrust::transform_reduce(on, a.x, end, StatsOf{}, Stats{}, StatsOf{}));
    case Kind::row_sums: return by_rows(a.columns, a.x, a.out, plus);
    case Kind::column_sums: return by_rows(a.rows, tabulated(Transposed{a}), a.out, plus);
    case Kind::softmax:
      by_rows(a.columns, a.x, a.spare, cuda::maximum<>{});
      by_rows(a.columns, tabulated(Exponential{a, false}), a.spare + a.rows, plus);
      return generate(Exponential{a, true}, a.out);
    case Kind::scan: return thrust::inclusive_scan(on, a.x, end, a.out), a.size;
    case Kind::map_scan_map: {
      const auto squares = thrust::make_transform_iterator(a.x, Square{});
      return thrust::inclusive_scan(on, squares, squares + a.size,
                                    thrust::make_transform_output_iterator(a.out, Root{})),
             a.size;
    }
    case Kind::filter: return static_cast<int>(thrust::copy_if(on, a.x, end, a.out, Small{}) - a.out);
    case Kind::transpose: return generate(Transposed{a}, a.out);
    case Kind::heat: return generate(Heated{a.x, a.rows, a.columns}, a.out);
    case Kind::heat_steps:
      for (int k = 0; k != steps; k += 2) {
        generate(Heated{k == 0 ? a.x : a.out, a.rows, a.columns}, a.spare);
        generate(Heated{a.spare, a.rows, a.columns}, a.out);
      }
      return a.size;
    default: return -1;
  }
}

int by_cub(Kind kind, const Arrays& a) {
  using cub::DeviceReduce, cub::DeviceScan, cub::DeviceSegmentedReduce;
  std::size_t bytes = a.scratch_bytes;
  const auto gives = [](int results, cudaError_t status) { return check(status), results; };
  const auto starts = tabulated(Times{a.columns});
  switch (kind) {
    case Kind::saxpy:
      return gives(a.size, cub::DeviceTransform::Transform(cuda::std::make_tuple(a.x, a.y), a.out, a.size, Axpy{}));
    case Kind::black_scholes: return gives(2 * a.size, cub::DeviceFor::Bulk(a.size, Price{a}));
    case Kind::dot: return gives(1, DeviceReduce::Sum(a.scratch, bytes, tabulated(Product{a}), a.out, a.size));
    case Kind::stats:
      return gives(4, DeviceReduce::TransformReduce(a.scratch, bytes, a.x, reinterpret_cast<Stats*>(a.out), a.size,
                                                    StatsOf{}, StatsOf{}, Stats{}));
    case Kind::row_sums:
      return gives(a.rows, DeviceSegmentedReduce::Sum(a.scratch, bytes, a.x, a.out, a.rows, starts, starts + 1));
    case Kind::softmax:
      check(DeviceSegmentedReduce::Max(a.scratch, bytes, a.x, a.spare, a.rows, starts, starts + 1));
      check(DeviceSegmentedReduce::Sum(a.scratch, bytes, tabulated(Exponential{a, false}), a.spare + a.rows, a.rows,
                                       starts, starts + 1));
      return gives(a.size, cub::DeviceTransform::Transform(zero, a.out, a.size, Exponential{a, true}));
    case Kind::scan: return gives(a.size, DeviceScan::InclusiveSum(a.scratch, bytes, a.x, a.out, a.size));
    case Kind::map_scan_map:
      return gives(a.size, DeviceScan::InclusiveSum(a.scratch, bytes, thrust::make_transform_iterator(a.x, Square{}),
                                                    thrust::make_transform_output_iterator(a.out, Root{}), a.size));
    case Kind::filter: {
      int kept = 0;
      check(cub::DeviceSelect::If(a.scratch, bytes, a.x, a.out, reinterpret_cast<int*>(a.spare), a.size, Small{}));
      check(cudaMemcpy(&kept, a.spare, sizeof kept, cudaMemcpyDeviceToHost));
      return kept;
    }
    case Kind::histogram:
      return gives(bins, cub::DeviceHistogram::HistogramEven(a.scratch, bytes, a.integers,
                                                             reinterpret_cast<int*>(a.out), bins + 1, 0, bins, a.size));
    case Kind::segment_sums:
      return gives(a.segments,
                   DeviceSegmentedReduce::Sum(a.scratch, bytes, a.x, a.out, a.segments, a.integers, a.integers + 1));
    case Kind::sort: return gives(a.size, cub::DeviceRadixSort::SortKeys(a.scratch, bytes, a.x, a.out, a.size));
    default: return -1;
  }
}

/// The number of bodies is a multiple of the block's size.
__global__ void attract(Arrays a) {
  extern __shared__ float4 tile[];
  const int body = blockIdx.x * blockDim.x + threadIdx.x;
  const float x = a.x[body], y = a.y[body], z = a.z[body];
  float ax = 0, ay = 0, az = 0;
  for (int other = threadIdx.x; other < a.size; other += blockDim.x) {
    __syncthreads();
    tile[threadIdx.x] = {a.x[other], a.y[other], a.z[other], a.mass[other]};
    __syncthreads();
#pragma unroll 16
    for (int k = 0; k < blockDim.x; ++k) {
      const float dx = tile[k].x - x, dy = tile[k].y - y, dz = tile[k].z - z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
      const float pull = tile[k].w * inverse * inverse * inverse;
      ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
  }
  a.out[body] = ax, a.out[a.size + body] = ay, a.out[2 * a.size + body] = az;
}

int by_hand(Kind kind, const Arrays& a) {
  if (kind == Kind::copy)
    return check(cudaMemcpyAsync(a.out, a.x, a.size * sizeof(float), cudaMemcpyDeviceToDevice)), a.size;
  if (kind != Kind::nbody) return -1;
  const int threads = std::min(a.size, 128);
  attract<<<a.size / threads, threads, threads * sizeof(float4)>>>(a);
  return check(cudaGetLastError()), 3 * a.size;
}

struct Memory {
  explicit Memory(const Workload& workload)
      : inputs(workload.inputs.begin(), workload.inputs.end()),
        integers(workload.integers),
        out(3 * workload.size() + bins),
        scratch(workload.size() * 6 + (1 << 24)) {
    inputs.resize(4);
    const auto at = [](auto& vector) { return vector.data().get(); };
    arrays = {at(inputs[0]),
              at(inputs[1]),
              at(inputs[2]),
              at(inputs[3]),
              at(integers),
              at(out),
              at(out) + workload.size(),
              at(scratch),
              scratch.size(),
              static_cast<int>(workload.size()),
              static_cast<int>(workload.rows),
              static_cast<int>(workload.columns),
              static_cast<int>(integers.size()) - 1};
  }

  std::vector<thrust::device_vector<float>> inputs;
  thrust::device_vector<int> integers;
  thrust::device_vector<float> out;
  thrust::device_vector<char> scratch;
  Arrays arrays{};
  int results = 0;
};

template <class T>
std::vector<float> results_as(const Memory& memory) {
  std::vector<T> values(memory.results);
  check(cudaMemcpy(values.data(), memory.arrays.out, values.size() * sizeof(T), cudaMemcpyDeviceToHost));
  return {values.begin(), values.end()};
}

}  // namespace

std::vector<Contestant> gpu_peers(const Workload& workload, const std::vector<GpuPeer>& wanted) {
  const auto memory = std::make_shared<Memory>(workload);
  const Kind kind = workload.kind;
  std::vector<Contestant> peers;
  const auto add = [&](const char* name, int (*body)(Kind, const Arrays&)) {
    if (body(kind, memory->arrays) < 0) return;
    check(cudaDeviceSynchronize());
    const auto run = [=](int count) {
      while (count-- != 0) memory->results = body(kind, memory->arrays);
      check(cudaDeviceSynchronize());
    };
    peers.push_back(
        {name, run, [=] { return kind == Kind::histogram ? results_as<int>(*memory) : results_as<float>(*memory); }});
  };
  for (const GpuPeer peer : wanted) {
    if (peer == GpuPeer::by_hand) add("CUDA", by_hand);
    if (peer == GpuPeer::thrust) add("Thrust", by_thrust);
    if (peer == GpuPeer::cub) add("CUB", by_cub);
  }
  return peers;
}
