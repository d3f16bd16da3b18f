// weft: an array language that fuses C++ lambdas into GPU and CPU kernels. This header is all of it.
#pragma once

#include "weft/api/access.hpp"
#include "weft/api/checked_launch.hpp"
#include "weft/api/pools.hpp"
#include "weft/api/program.hpp"
#include "weft/lang/array_control.hpp"
#include "weft/lang/permute.hpp"
#include "weft/lang/segments.hpp"
#include "weft/lang/selection.hpp"
#include "weft/lang/stencil.hpp"
