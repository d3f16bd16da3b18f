// Has GCC compile the engine of a header-only program at -O1 where the program asks for more. That takes about a third
// less time, and the engine's work is mostly done once for each program or kernel. A function with one caller is not
// inlined, since its body would then be optimised twice. The costliest passes are left out too, since the engine's
// loops are short and mostly make calls.
//
// The setting belongs to each function that is defined while it holds. So whatever the user's own loops may call, and
// what every launch runs, is included before it. A test keeps the list of system headers complete.
#pragma once

#ifdef __x86_64__
#include <cpuid.h>
#endif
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
#include <stop_token>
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
#pragma GCC optimize("O1,no-inline-functions-called-once,no-tree-dominator-opts,no-tree-pta")
#pragma GCC optimize("no-tree-loop-optimize,no-move-loop-invariants,no-branch-count-reg")
#include "weft/algorithms/algorithms.hpp"
#include "weft/builders/arrays.hpp"
#include "weft/builders/assembly.hpp"
#include "weft/builders/broadcast.hpp"
#include "weft/builders/combiner.hpp"
#include "weft/builders/complex.hpp"
#include "weft/builders/contractions.hpp"
#include "weft/builders/control.hpp"
#include "weft/builders/folds.hpp"
#include "weft/builders/intrinsics.hpp"
#include "weft/builders/laws.hpp"
#include "weft/builders/memory_order.hpp"
#include "weft/builders/order_statistics.hpp"
#include "weft/builders/permutes.hpp"
#include "weft/builders/random.hpp"
#include "weft/builders/scalars.hpp"
#include "weft/builders/scans.hpp"
#include "weft/builders/segments.hpp"
#include "weft/builders/selection.hpp"
#include "weft/builders/sorts.hpp"
#include "weft/builders/statistics.hpp"
#include "weft/builders/wide_sums.hpp"
#include "weft/distribution/device.ipp"
#include "weft/engine/engine_api.hpp"
#include "weft/handwritten/definition.hpp"
#pragma GCC pop_options
