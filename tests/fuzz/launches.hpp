// Steps that launch part of a random program early, so that the rest uses results that are pending or have failed.
#pragma once

#include <functional>
#include <unordered_map>

#include "axes.hpp"
#include "loops.hpp"
#include "recurrences.hpp"

/// Whether an array is the library's own scratch space, which no program can make a result.
inline bool has_undefined_elements(const NodeRef& array) {
  return array->op == Op::permute ? has_undefined_elements(array->operands.back())
                                  : array->op == Op::generate && (array->bits & generate_is_undefined) != 0;
}

/// The arrays under `roots` that are not part of a branch or a loop, nor computed from one. As results, all of their
/// elements are needed, so no fault among them may go unreported.
inline NodeList unconditional_arrays(const NodeList& roots) {
  NodeList arrays;
  std::unordered_map<const Node*, bool> is_unconditional;
  const std::function<bool(const NodeRef&)> visit = [&](const NodeRef& node) {
    if (const auto known = is_unconditional.find(node.get()); known != is_unconditional.end()) return known->second;
    bool unconditional = node->op != Op::branch && node->op != Op::repeat;
    if (unconditional) {
      for (const NodeRef& operand : node->operands) unconditional = visit(operand) && unconditional;
    }
    if (unconditional && is_array(node->op) && !has_undefined_elements(node)) arrays.push_back(node);
    return is_unconditional[node.get()] = unconditional;
  };
  for (const NodeRef& root : roots) visit(root);
  return arrays;
}

/// The sources that the latest program has been given by earlier launches. It may use only the extents of some.
inline NodeList pending_results;

/// The last result of `launch`, as a source. Devices differ in which errors they throw at once, so each is deferred.
inline Sample pending_result(const weft::Device& device, const Sample& like, const std::function<ArrayRefs()>& launch) {
  ArrayRef array;
  try {
    array = launch().back();
  } catch (const weft::InternalError&) {
    throw;
  } catch (const weft::Error&) {
    const auto status = std::make_shared<FaultStatus>();
    status->failure = std::current_exception();
    array = std::make_shared<const DeviceArray>(DeviceArray{
        device.weft_state(), like.node->fields, ArrayExtents(like.rank()), {}, status, mark_stream(place_of(device))});
  }
  return {pending_results.push_back(use_device_array(array, true, std::vector<std::int64_t>(like.rank(), weft::dyn))),
          like.bounds};
}

/// `a`, launched with all the arrays under it, so that it fails on every device or on none. If it has branches or
/// loops, that cannot be arranged, and it is left as it is.
inline Sample launched(const weft::Device& device, const Sample& a) {
  const NodeList roots = unconditional_arrays({a.node});
  if (roots.empty() || roots.back() != a.node) return a;
  return pending_result(device, a, [&] { return launch_arrays(place_of(device), {}, roots, true); });
}

/// `function` of `a`, compiled as a Program and called on the pending result of `a`. The function may capture other
/// pending results, such as those of earlier Programs.
inline Sample called(const weft::Device& device, const Sample& a,
                     const std::function<Sample(const Sample&)>& function) {
  Sample given = launched(device, a);
  if (given.node == a.node) return function(a);
  NodeList parameters;
  Arguments arguments;
  for (const NodeRef& extent : given.shape()) {
    parameters.push_back(make_parameter(ScalarType::i64));
    arguments.scalars.push_back(extent->bits);
  }
  const NodeRef placeholder = make_source(a.node->fields, parameters, std::make_shared<Input>());
  parameters.push_back(placeholder);
  Input& argument = arguments.arrays.push_back({}).data;
  argument.on_device = true;
  argument.borrowed = input_of(*given.node.get()).borrowed;

  const Sample result = function({placeholder, a.bounds});
  NodeList roots = unconditional_arrays({result.node});
  if (roots.empty() || roots.back() != result.node) return function(given);
  return pending_result(device, result, [&] {
    return call_program(place_of(device), *compile_arrays(device.weft_state(), {}, roots, parameters), arguments);
  });
}
