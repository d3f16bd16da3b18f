// The twin of dot.cpp, as a user of Thrust would write it.
#include <thrust/device_vector.h>
#include <thrust/inner_product.h>

#include <vector>

float dot(const std::vector<float>& xs, const std::vector<float>& ys) {
  const thrust::device_vector<float> a(xs);
  const thrust::device_vector<float> b(ys);
  return thrust::inner_product(a.begin(), a.end(), b.begin(), 0.F);
}
