// Defines the functions of host_view.hpp.
#pragma once

#include <algorithm>
#include <mutex>
#include <utility>

#include "weft/builders/node_rewrite.hpp"
#include "weft/engine/border/delivery.hpp"
#include "weft/engine/host_view.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API std::optional<ScalarType> word_for(const ElementLayout& layout, std::size_t alignment) {
  int widest = 1;
  for (std::size_t field = 0; field != layout.fields.size(); ++field) {
    const int bytes = size_of(layout.fields[field]);
    if (layout.offsets[field] % static_cast<std::size_t>(bytes) != 0) return std::nullopt;
    widest = std::max(widest, bytes);
  }
  const auto word = static_cast<std::size_t>(widest);
  if (alignment < word || layout.bytes > ElementLayout::most_words * word) return std::nullopt;
  return layout.fields == Fields(layout.fields.size(), layout.fields.front()) ? layout.fields.front()
                                                                              : integer_type(widest, false);
}

WEFT_API void split_fields(const HostView& from, std::span<std::byte* const> fields) {
  for_each_run(from, [&](Stripe<std::byte> run, std::size_t position, std::size_t count) {
    for (std::size_t field = 0; field != fields.size(); ++field) {
      const auto bytes = static_cast<std::size_t>(size_of(from.element->fields[field]));
      copy_cells({fields[field] + position * bytes, bytes}, {run.first + from.element->offsets[field], run.stride},
                 count, bytes);
    }
  });
}

WEFT_API void merge_fields(const HostView& to, std::span<const std::byte* const> fields) {
  for_each_run(to, [&](Stripe<std::byte> run, std::size_t position, std::size_t count) {
    for (std::size_t field = 0; field != fields.size(); ++field) {
      const auto bytes = static_cast<std::size_t>(size_of(to.element->fields[field]));
      copy_cells({run.first + to.element->offsets[field], run.stride}, {fields[field] + position * bytes, bytes}, count,
                 bytes);
    }
  });
}

inline NodeRef make_index_value(Bits bits) { return make_host_value(ScalarType::i64, bits); }

WEFT_API NodeRef borrow_view(const HostView& view, const NodeList& shape) {
  const auto input = std::make_shared<Input>();
  input->host = words_in(view);
  const Form form = form_in_place(view, shape.size());
  if (form == Form::fields) return make_source(view.element->fields, shape, input);
  const WordView words(view, form, make_index_value);
  return words.unpack(words.source(shape, input), make_list(shape));
}

/// Only kernels make words, and only a device that shares the host's memory can leave the gaps of a destination alone.
inline Forms forms_of_results(const DeviceState& device, const NodeList& roots, const HostViews& destinations) {
  if (roots.size() != destinations.size())
    throw_error<ShapeError>("a program has {} results, but was given {} destinations", roots.size(),
                            destinations.size());
  Forms forms;
  for (const HostView& view : destinations) {
    const std::size_t rank = shape_of(roots[forms.size()]).size();
    forms.push_back(device.backend->target() == nullptr ? Form::fields
                    : device.platform->is_host          ? form_in_place(view, rank)
                                                        : dense_form(view, rank));
  }
  return forms;
}

WEFT_API void launch_into(const Place& place, const Options& options, NodeList roots,
                          const HostViews& destinations) try {
  const Forms forms = forms_of_results(*place.device, roots, destinations);
  for (std::size_t k = 0; k != roots.size(); ++k) {
    if (forms[k] != Form::fields) roots[k] = WordView(destinations[k], forms[k], make_index_value).pack(roots[k]);
  }
  Invocation invocation(place.device, *place.stream);
  const std::shared_ptr<const Executable> executable = bind_expression(invocation, options, roots);
  Delivery(destinations, forms).run(invocation, *executable);
} catch (const std::exception&) {
  fail_launch(place);
}

/// The program with words for the views of `arguments` and for `destinations`, whose forms follow one another. Its
/// further parameters are their numbers, in that order.
inline std::shared_ptr<const CompiledProgram> adapt(const CompiledProgram& program, const ArgumentsInPlace& arguments,
                                                    const HostViews& destinations, const Forms& forms) {
  NodeList parameters = program.parameters;
  const auto add_parameter = [&](Bits /*bits*/) { return parameters.push_back(make_parameter(ScalarType::i64)); };
  Ids arrays;
  for (Id k = 0; k != parameters.size(); ++k) {
    if (parameters[k]->op == Op::source) arrays.push_back(k);
  }
  KeyMap<NodeRef> unpacked;
  const Form* form = forms.begin() + destinations.size();
  for (std::size_t k = 0; k != arguments.views.size(); ++k, ++form) {
    if (*form == Form::fields) continue;
    const WordView words(arguments.views[k], *form, add_parameter);
    const NodeRef old = parameters[arrays[arguments.viewed[k]]];
    const NodeRef source = parameters[arrays[arguments.viewed[k]]] = words.source(shape_of(old), old->source);
    unpacked[old.get()] = words.unpack(source, shape_node(old));
  }
  NodeList roots = rewrite_nodes(Trace(program.roots), program.roots, [&](const Node& original, const NodeRef& copy) {
    return unpacked.contains(&original) ? unpacked.at(&original) : copy;
  });
  for (std::size_t k = 0; k != roots.size(); ++k) {
    if (forms[k] != Form::fields) roots[k] = WordView(destinations[k], forms[k], add_parameter).pack(roots[k]);
  }
  return compile_arrays(program.device, program.options, std::move(roots), parameters);
}

/// It is null if the host must convert, since the program is precompiled but not for these forms.
inline const CompiledProgram* adapted(const CompiledProgram& program, const ArgumentsInPlace& arguments,
                                      const HostViews& destinations, const Forms& forms) {
  Key key;
  for (std::size_t k = 0; k != forms.size(); ++k)
    key.push_back(
        pair_key(k < destinations.size() ? 0 : arguments.viewed[k - destinations.size()], static_cast<Id>(forms[k])));
  {
    const std::scoped_lock lock(program.adapting);
    if (const auto* const known = program.adapted.find(key)) return known->get();
  }
  std::shared_ptr<const CompiledProgram> made = adapt(program, arguments, destinations, forms);
  if (program.executable->is_precompiled() && !made->executable->is_precompiled()) made = nullptr;
  const std::scoped_lock lock(program.adapting);
  return program.adapted.find_or_add(key, std::move(made)).get();
}

WEFT_API void call_into(const Place& place, const CompiledProgram& program, ArgumentsInPlace& arguments,
                        const HostViews& destinations) try {
  Forms forms = forms_of_results(*program.device, program.roots, destinations);
  const bool is_group = program.device->backend->distributor() != nullptr;
  for (const HostView& view : arguments.views)
    forms.push_back(is_group ? Form::fields : form_in_place(view, view.extents.size()));
  const bool is_plain = forms.all([](Form form) { return form == Form::fields; });
  const CompiledProgram* const own = is_plain ? nullptr : adapted(program, arguments, destinations, forms);
  if (own == nullptr) std::fill(forms.begin(), forms.end(), Form::fields);

  for (std::size_t k = 0; k != arguments.views.size(); ++k) {
    const HostView& view = arguments.views[k];
    const Form form = forms[destinations.size() + k];
    HostData& data = arguments.arrays[arguments.viewed[k]].data.host;
    if (form != Form::fields) {
      data = words_in(view);
      arguments.scalars.append(numbers_of(view, form));
    } else if (view.spacing != Spacing::dense) {
      data.elements = (data.owner = dense_copy(view)).get();
    }
  }
  for (std::size_t k = 0; k != destinations.size(); ++k)
    arguments.scalars.append(numbers_of(destinations[k], forms[k]));

  const CompiledProgram& chosen = own != nullptr ? *own : program;
  Invocation invocation(place.device, *place.stream);
  bind_call(invocation, chosen, arguments);
  Delivery(destinations, forms).run(invocation, *chosen.executable);
} catch (const std::exception&) {
  fail_launch(place);
}

WEFT_API void download_to(const DeviceArray& array, const HostView& destination) try {
  constexpr Form form = Form::fields;
  Delivery({&destination, 1}, {&form, 1}).finish(array);
} catch (const std::bad_alloc&) {
  throw_host_is_full();
}

}  // namespace weft::inline WEFT_ABI::detail
