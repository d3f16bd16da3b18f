// What a random program gives on a device, and whether two such outcomes agree.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string_view>
#include <unordered_set>

#include "scalars.hpp"

struct Fault {
  std::string_view kind;  // the name of the exception's type
  std::string message;
};

/// Each result's extents and scalars, with every NaN alike; or a fault of the program.
struct RunOutcome {
  std::vector<Bits> words;
  std::optional<Fault> fault = {};

  [[nodiscard]] bool faults_with(std::string_view kind) const { return fault && fault->kind == kind; }
};

/// Any other exception is a finding, and passes through.
inline std::optional<Fault> fault_of(FunctionRef<void()> work) try {
  work();
  return std::nullopt;
} catch (const weft::ShapeError& error) {
  return Fault{"ShapeError", error.what()};
} catch (const weft::IndexError& error) {
  return Fault{"IndexError", error.what()};
} catch (const weft::ArithmeticError& error) {
  return Fault{"ArithmeticError", error.what()};
}

inline Bits comparable_word(ScalarType type, const std::byte* scalars, std::int64_t position) {
  const Bits bits = load_scalar(type, scalars, position);
  return is_floating(type) && std::isnan(to_double(type, bits)) ? ~Bits{0} : bits;
}

inline RunOutcome outcome(const weft::Device& device, const NodeList& roots, const weft::Options& options = {}) {
  std::vector<Bits> words;
  const std::optional<Fault> fault = fault_of([&] {
    for (const ArrayRef& array : launch_arrays(place_of(device), options, roots, true)) {
      const HostFields fields = download_arrays({&array, 1}, Ownership::shared).front();
      words.insert(words.end(), array->extents.begin(), array->extents.end());
      for (std::size_t field = 0; field != fields.size(); ++field) {
        for (std::int64_t k = 0; k != array->size(); ++k)
          words.push_back(comparable_word(array->types[field], fields[field].get(), k));
      }
    }
  });
  return fault ? RunOutcome{{}, fault} : RunOutcome{words};
}

/// How `got` differs from `wanted`, or an empty string. Which of several faults is reported is left open, so a fault of
/// another kind agrees if `also_has` finds that kind in the program too.
inline std::string difference(const RunOutcome& got, const RunOutcome& wanted,
                              FunctionRef<bool(std::string_view)> also_has) {
  if (got.fault && wanted.fault) {
    if (wanted.faults_with(got.fault->kind) || also_has(got.fault->kind)) return "";
    return fmt::format("it throws {} ({}), not {} ({})", got.fault->kind, got.fault->message, wanted.fault->kind,
                       wanted.fault->message);
  }
  if (got.fault) return "it faults: " + got.fault->message;
  if (wanted.fault) return "it misses a fault: " + wanted.fault->message;
  if (got.words == wanted.words) return "";
  const auto [at, other] = std::ranges::mismatch(got.words, wanted.words);
  return fmt::format("word {} of the results is {:#x}, not {:#x}", at - got.words.begin(),
                     at == got.words.end() ? 0 : *at, other == wanted.words.end() ? 0 : *other);
}

/// Whether the scalars under `roots`, short of the arrays that they read, can throw `kind`.
inline bool can_throw(NodeList roots, std::string_view kind) {
  std::unordered_set<const Node*> seen;
  while (!roots.empty()) {
    const NodeRef node = roots.back();
    roots.pop_back();
    if (is_array(node->op) || !seen.insert(node.get()).second) continue;
    const auto fail = [&] { throw_fault({node->attribute, site_number({})}); };
    if (node->op == Op::fail && fault_of(fail).value_or(Fault()).kind == kind) return true;
    roots.append(node->operands);
  }
  return false;
}

/// Whether one of `arrays` has a fault of `kind` that another fault may have hidden. Each array and each of its checks
/// is run alone. That cannot tell the faults of one function apart, so a function that faults has all that it can
/// throw.
inline bool has_fault(const weft::Device& reference, const NodeList& arrays, std::string_view kind) {
  return arrays.any([&](const NodeRef& array) {
    const RunOutcome alone = outcome(reference, {array});
    if (!alone.fault || alone.faults_with(kind)) return alone.faults_with(kind);
    const NodeRef* const functions = array->operands.begin() + ArrayView::checks_position + 1;
    if (can_throw({functions, array->operands.end()}, kind)) return true;
    return joined(shape_of(array), array->operands[ArrayView::checks_position]->operands)
        .any([&](const NodeRef& check) {
          const RunOutcome checked = outcome(
              reference, {make_generate(make_list({}), {}, [&](const Frame& /*frame*/) { return NodeList{check}; })});
          // Nearly every check can throw a ShapeError, so only one that does counts.
          return checked.faults_with(kind) || (checked.fault && kind != "ShapeError" && can_throw({check}, kind));
        });
  });
}
