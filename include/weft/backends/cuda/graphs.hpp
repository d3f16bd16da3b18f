// Replays a batch of commands as one CUDA graph, once a batch of the same form has been seen before.
//
// The form is the sequence of the commands' kinds and families. Arguments, addresses, grids and variants may differ:
// the nodes in which they do are updated. A library's call is a child graph, and to capture that takes longer than the
// call. So its sizes belong to the form, and where those keep changing, the commands between the calls are replayed
// apart.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <utility>

#include "weft/backends/cuda/capture.hpp"
#include "weft/backends/cuda/module.hpp"
#include "weft/core/mutex.hpp"
#include "weft/core/recent_map.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

/// A chain of commands as an executable graph.
class CommandGraph {
 public:
  CommandGraph(std::shared_ptr<const Context> context, const KernelDriver& kernels, CommandBatch& batch,
               std::span<const Command> commands)
      : context_(std::move(context)),
        driver_(context_->driver),
        kernels_(kernels),
        graph_(create(context_, driver_.cuGraphCreate, driver_.cuGraphDestroy, 0)) {
    for (const Command& command : commands) {
      void* const previous = nodes_.empty() ? nullptr : nodes_.back().handle;
      Node& node = nodes_.push_back({});
      const auto add = [&](const auto& entry, auto... parameters) {
        context_->invoke_reclaiming(entry, &node.handle, graph_.get(), previous != nullptr ? &previous : nullptr,
                                    previous != nullptr ? 1U : 0U, parameters...);
      };
      describe(node, command, batch.words_of(command), add,
               std::tie(driver_.cuGraphAddKernelNode_v2, driver_.cuGraphAddMemsetNode, driver_.cuGraphAddMemcpyNode,
                        driver_.cuGraphAddChildGraphNode));
    }
    runnable_ = create(context_, driver_.cuGraphInstantiateWithFlags, driver_.cuGraphExecDestroy, graph_.get(), 0);
  }

  /// Makes later launches do these commands, which have the graph's form. The driver may refuse a change, as it does a
  /// memset that has grown. Then this throws, and the graph must not be launched again.
  void update(CommandBatch& batch, std::span<const Command> commands) {
    context_->with_current([&] {
      for (std::size_t k = 0; k != nodes_.size(); ++k) {
        Node& node = nodes_[k];
        const std::span<Bits> words = batch.words_of(commands[k]);
        if (node.module == module_of(commands[k]) && node.blocks == commands[k].blocks && are_equal(node.words, words))
          continue;
        const auto set = [&](const auto& entry, auto... parameters) {
          context_->check(entry.name, entry.call(runnable_.get(), node.handle, parameters...));
        };
        describe(node, commands[k], words, set,
                 std::tie(driver_.cuGraphExecKernelNodeSetParams_v2, driver_.cuGraphExecMemsetNodeSetParams,
                          driver_.cuGraphExecMemcpyNodeSetParams, driver_.cuGraphExecChildGraphNodeSetParams));
      }
    });
  }

  void launch(Queue& queue) const {
    context_->invoke_reclaiming(driver_.cuGraphLaunch, runnable_.get(), queue.native());
  }

 private:
  /// The pool hands out a few addresses in turn, so a library's call comes back to those that it has had.
  static constexpr std::size_t max_children = 4;

  struct Child {
    SmallVector<Bits> words;
    Handle graph;
  };

  /// What one node does at present.
  struct Node {
    void* handle = nullptr;
    std::uint64_t module = 0;
    std::int64_t blocks = 0;
    SmallVector<Bits> words = {};
    SmallVector<Child> children = {};
  };

  static std::uint64_t module_of(const Command& command) {
    return command.module != nullptr ? command.module->serial : 0;
  }

  static bool are_equal(std::span<const Bits> a, std::span<const Bits> b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

  void* child_for(Node& node, const Command& command, std::span<const Bits> words) {
    if (const Child* const known = node.children.find_if([&](const Child& one) { return are_equal(one.words, words); }))
      return known->graph.get();
    if (node.children.size() == max_children) node.children.erase(0);
    Handle captured = capture(context_, [&](void* stream) { command.call(kernels_, stream, words); });
    return node.children.push_back({{words.begin(), words.end()}, std::move(captured)}).graph.get();
  }

  /// Makes `node` do the command, by calling `use` with the parameters and with the one of `entries` for their kind.
  template <class Use, class... Entries>
  void describe(Node& node, const Command& command, std::span<Bits> words, const Use& use,
                std::tuple<const Entries&...> entries) {
    const auto& [for_kernel, for_zero, for_copy, for_child] = entries;
    switch (command.kind) {
      case Command::Kind::kernel: {
        GpuModule::ArgumentPointers pointers;
        const KernelNode launch =
            static_cast<const GpuModule*>(command.module)->as_node(command.blocks, words, pointers);
        use(for_kernel, &launch);
        break;
      }
      case Command::Kind::zero: {
        const MemsetNode fill{words[1], 0, 0, 1, words[0], 1};
        use(for_zero, &fill, context_->native());
        break;
      }
      case Command::Kind::copy: {
        const MemcpyNode copy{{.address = words[2]}, {.address = words[1]}, words[0]};
        use(for_copy, &copy, context_->native());
        break;
      }
      case Command::Kind::library: use(for_child, child_for(node, command, words)); break;
    }
    node.module = module_of(command);
    node.blocks = command.blocks;
    node.words.clear();
    node.words.append(words);
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  const KernelDriver& kernels_;
  Handle graph_, runnable_;  // An update names its node in the graph from which the executable one was made.
  SmallVector<Node> nodes_;
};

class Graphs {
 public:
  Graphs(std::shared_ptr<const Context> context, const KernelDriver& kernels)
      : context_(std::move(context)), kernels_(kernels) {}

  void replay(Queue& queue, CommandBatch& batch) {
    const std::span<const Command> all(batch.commands);
    const auto issue = [&](std::span<const Command> commands) {
      for (const Command& command : commands) kernels_.issue(queue, command, batch.words_of(command));
    };
    if (try_as_graph(queue, batch, all)) return;
    if (!batch.commands.any(is_library)) return issue(all);
    for (auto first = all.begin(); first != all.end();) {
      const auto call = std::find_if(first, all.end(), is_library);
      if (!try_as_graph(queue, batch, {first, call})) issue({first, call});
      first = call == all.end() ? call : call + 1;
      issue({call, first});
    }
  }

 private:
  /// A graph's launch takes the host about as long as a kernel's.
  static constexpr std::size_t min_commands = 2;
  static constexpr std::size_t max_forms = 128, commands_per_form = 256;

  struct Form {
    Mutex mutex;
    std::unique_ptr<CommandGraph> graph = {};
    bool is_refused = false;
  };

  static bool is_library(const Command& command) { return command.kind == Command::Kind::library; }

  /// Null if the form is new.
  std::shared_ptr<Form> form_of(Queue& queue, std::span<const Command> commands) {
    // The launches of one graph run in turn, so streams that are to overlap each need their own.
    Key key{reinterpret_cast<std::uintptr_t>(queue.native())};
    for (const Command& command : commands) key.push_back(command.family << 2 | static_cast<Bits>(command.kind));
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Form> known = forms_.find(key);
    if (!known) forms_.add(key, share<Form>(new Form), 1 + commands.size() / commands_per_form);
    return known;
  }

  bool try_as_graph(Queue& queue, CommandBatch& batch, std::span<const Command> commands) {
    const std::shared_ptr<Form> form = commands.size() >= min_commands ? form_of(queue, commands) : nullptr;
    if (!form) return false;
    const std::scoped_lock lock(form->mutex);
    // The commands need no graph. If an error is theirs or the device's, issuing them reports it.
    const auto try_to = [&](FunctionRef<void()> prepare) {
      try {
        prepare();
      } catch (const Error&) {
        form->graph = nullptr;
      }
    };
    if (form->graph) try_to([&] { form->graph->update(batch, commands); });
    if (!form->graph && !form->is_refused) {
      try_to([&] { form->graph = std::make_unique<CommandGraph>(context_, kernels_, batch, commands); });
      form->is_refused = !form->graph;
    }
    if (form->graph) form->graph->launch(queue);
    return form->graph != nullptr;
  }

  std::shared_ptr<const Context> context_;
  const KernelDriver& kernels_;
  Mutex mutex_;
  RecentMap<Form> forms_{max_forms};
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
