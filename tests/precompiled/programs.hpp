// The functions that the test's executable carries the kernels of.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <weft/weft.hpp>

namespace shipped {

using Matrix = weft::Acc<float, weft::Dims<2>>;
using Pixel = std::array<std::uint8_t, 3>;

weft::Acc<float> saxpy(const weft::Exp<float>& a, const weft::Acc<float>& x, const weft::Acc<float>& y);
weft::Acc<Pixel> swap_ends(const weft::Acc<Pixel>& pixels);
/// A product, a softmax of its rows, and the sum of each column.
weft::Acc<float> attend(const Matrix& a, const Matrix& b);
Matrix diffuse(const weft::Exp<int>& steps, const Matrix& heat);
std::tuple<weft::Acc<int>, weft::Acc<int>> sift(const weft::Acc<int>& x);
Matrix slope(const Matrix& weights, const weft::Acc<float>& x);

/// These two are rehearsed.
weft::Acc<float> contracted(const weft::Acc<float>& x);
weft::Acc<int> by_hand(const weft::Acc<int>& x);

}  // namespace shipped
