// Multiplies matrices with the toolkit's wmma, and compares the products with a host loop. NVIDIA's compiler decides
// here which lane holds what, so this holds the interpreter's tensor cores to a meaning that we did not write.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdio>
#include <random>
#include <type_traits>
#include <vector>

namespace wmma = nvcuda::wmma;

constexpr int side = 32, cells = side * side;

template <class Layout>
__host__ __device__ int place(int row, int column) {
  return std::is_same_v<Layout, wmma::row_major> ? row * side + column : column * side + row;
}

/// From shared memory the fragments come by LDSM, and from global memory by plain loads.
template <class T, class Sum, class Left, class Right, bool IsShared>
__global__ void multiply(const T* a, const T* b, Sum* c) {
  __shared__ __align__(32) T staged[2 * cells];
  if constexpr (IsShared) {
    for (int k = threadIdx.x; k < cells; k += blockDim.x) staged[k] = a[k], staged[cells + k] = b[k];
    __syncthreads();
    a = staged, b = staged + cells;
  }
  const int row = threadIdx.x / 64 * 16, column = threadIdx.x / 32 % 2 * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, T, Left> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, T, Right> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Sum> sums;
  wmma::fill_fragment(sums, 0);
  for (int term = 0; term != side; term += 16) {
    wmma::load_matrix_sync(left, a + place<Left>(row, term), side);
    wmma::load_matrix_sync(right, b + place<Right>(term, column), side);
    wmma::mma_sync(sums, left, right, sums);
  }
  wmma::store_matrix_sync(c + row * side + column, sums, side, wmma::mem_row_major);
}

template <class T, class Sum, class Left, class Right, bool IsShared>
int count_wrong(const char* name, int lowest, int highest) {
  std::mt19937 random(1);
  std::vector<int> numbers(2 * cells);
  std::vector<T> factors;
  for (int& number : numbers) factors.push_back(T(float(number = lowest + int(random() % (highest - lowest + 1)))));
  T* on_device = nullptr;
  Sum* product = nullptr;
  cudaMalloc(&on_device, 2 * cells * sizeof(T));
  cudaMalloc(&product, cells * sizeof(Sum));
  cudaMemcpyAsync(on_device, factors.data(), 2 * cells * sizeof(T), cudaMemcpyHostToDevice);
  multiply<T, Sum, Left, Right, IsShared><<<1, 128>>>(on_device, on_device + cells, product);
  std::vector<Sum> got(cells);
  cudaMemcpyAsync(got.data(), product, cells * sizeof(Sum), cudaMemcpyDeviceToHost);
  cudaStreamSynchronize(nullptr);
  cudaFree(on_device);
  cudaFree(product);
  int wrong = 0;
  for (int cell = 0; cell != cells; ++cell) {
    int wanted = 0;
    for (int k = 0; k != side; ++k)
      wanted += numbers[place<Left>(cell / side, k)] * numbers[cells + place<Right>(k, cell % side)];
    wrong += got[cell] != Sum(wanted);
  }
  std::printf("%-40s %d of %d sums are wrong\n", name, wrong, cells);
  return wrong;
}

int main() {
  using Rows = wmma::row_major;
  using Columns = wmma::col_major;
  int wrong = count_wrong<__half, float, Rows, Columns, false>("half, from global memory", -100, 100);
  wrong += count_wrong<__half, float, Rows, Columns, true>("half, from shared memory", -100, 100);
  wrong += count_wrong<__half, float, Columns, Rows, true>("half, transposed", -100, 100);
  wrong += count_wrong<__nv_bfloat16, float, Rows, Rows, true>("bfloat16", -100, 100);
  wrong += count_wrong<signed char, int, Rows, Columns, true>("signed bytes", -128, 127);
  wrong += count_wrong<unsigned char, int, Rows, Columns, false>("unsigned bytes", 0, 255);
  return wrong == 0 ? 0 : 1;
}
