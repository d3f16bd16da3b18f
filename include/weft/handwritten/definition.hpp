// The functions through which a hand-written kernel reaches the engine.
#pragma once

#include <memory>

#include "weft/engine/engine_api.hpp"
#include "weft/handwritten/script.hpp"

namespace weft::inline WEFT_ABI::detail {

struct KernelDefinition;

WEFT_API std::shared_ptr<KernelDefinition> define_kernel(Script script, const Options& options);

WEFT_API ArrayRefs launch_kernel(const Place& place, const std::shared_ptr<KernelDefinition>& definition,
                                 const NamedSizes& sizes, const LaunchShape& shape, const Arguments& arguments);
/// Throws unless a device has what a launch's type asks for.
using ProfileCheck = void (*)(const DeviceInfo&);

/// The arrays that a kernel writes, as expressions. `scalars` and `arrays` are in the order of Arguments.
WEFT_API NodeList make_kernel_call(const std::shared_ptr<KernelDefinition>& kernel, const NamedSizes& sizes,
                                   const LaunchShape& shape, ProfileCheck check, const NodeList& scalars,
                                   NodeList arrays);

WEFT_API KernelReport explain_kernel(const KernelDefinition& kernel, const NamedSizes& sizes, const LaunchShape& shape);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/handwritten/definition.ipp"
#endif
