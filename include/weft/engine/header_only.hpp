// Has GCC compile the engine of a header-only program at -O1 where the program asks for more. That takes about a third
// less time, and the engine's work is mostly done once for each program or kernel.
//
// The setting belongs to each function that is defined while it holds. So whatever the user's own loops may call, and
// what every launch runs, is included before it. A test keeps the list of system headers complete.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cfenv>
#include <charconv>
#include <chrono>
#include <cmath>
#include <complex>
#include <concepts>
#include <condition_variable>
#include <coroutine>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <exception>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <iterator>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <numbers>
#include <numeric>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/arithmetic.hpp"
#include "weft/core/extents.hpp"
#include "weft/core/report.hpp"
#include "weft/ir/trace.hpp"
#include "weft/runtime/channel.hpp"

#pragma GCC push_options
#pragma GCC optimize("O1")
#include "weft/engine/engine_api.hpp"
#include "weft/engine/groups.hpp"
#include "weft/handwritten/definition.hpp"
#include "weft/ops/arrays.hpp"
#include "weft/ops/assembly.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/ops/combiner.hpp"
#include "weft/ops/complex.hpp"
#include "weft/ops/contractions.hpp"
#include "weft/ops/control.hpp"
#include "weft/ops/folds.hpp"
#include "weft/ops/intrinsics.hpp"
#include "weft/ops/laws.hpp"
#include "weft/ops/memory_order.hpp"
#include "weft/ops/order_statistics.hpp"
#include "weft/ops/permutes.hpp"
#include "weft/ops/random.hpp"
#include "weft/ops/scalars.hpp"
#include "weft/ops/scans.hpp"
#include "weft/ops/segments.hpp"
#include "weft/ops/selection.hpp"
#include "weft/ops/sorts.hpp"
#include "weft/ops/statistics.hpp"
#include "weft/ops/wide_sums.hpp"
#pragma GCC pop_options
