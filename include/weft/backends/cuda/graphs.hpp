// Replays a batch of commands as one CUDA graph, once a batch of the same form has been seen before.
//
// The form is the sequence of the commands' kinds, and of the kernels' families. Arguments, addresses, grids and
// variants may differ: the nodes in which they do are updated. A library's call is a child graph that cannot be
// updated, so its arguments belong to the form. Where those keep changing, the commands between the calls are replayed
// apart.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "weft/backends/cuda/capture.hpp"
#include "weft/backends/cuda/module.hpp"
#include "weft/core/mutex.hpp"
#include "weft/core/recent_map.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

/// A chain of commands as an executable graph.
class CommandGraph {
 public:
  CommandGraph(const std::shared_ptr<const Context>& context, const KernelDriver& kernels, CommandBatch& batch,
               std::span<const Command> commands)
      : context_(*context),
        driver_(context->driver),
        graph_(create(context, driver_.cuGraphCreate, driver_.cuGraphDestroy, 0)) {
    for (const Command& command : commands) {
      const std::span<Bits> words = batch.words_of(command);
      void* handle = nullptr;
      const auto add = [&](const auto& entry, auto... parameters) {
        context_.invoke_reclaiming(entry, &handle, graph_.get(), nodes_.empty() ? nullptr : &nodes_.back().handle,
                                   nodes_.empty() ? 0U : 1U, parameters...);
      };
      if (command.kind == Command::Kind::library) {
        add(driver_.cuGraphAddChildGraphNode,
            capture(context, [&](void* stream) { command.call(kernels, stream, words); }).get());
      } else {
        describe(command, words, add, driver_.cuGraphAddKernelNode_v2, driver_.cuGraphAddMemsetNode,
                 driver_.cuGraphAddMemcpyNode);
      }
      nodes_.push_back({handle}).take(command, words);
    }
    runnable_ = create(context, driver_.cuGraphInstantiateWithFlags, driver_.cuGraphExecDestroy, graph_.get(), 0);
  }

  /// Makes later launches do these commands, which have the graph's form. The driver may refuse a change, as it does a
  /// memset that has grown. Then this returns false, and the graph must not be launched again.
  [[nodiscard]] bool update(CommandBatch& batch, std::span<const Command> commands) {
    int status = 0;
    context_.with_current([&] {
      for (std::size_t k = 0; k != nodes_.size() && status == 0; ++k) {
        Node& node = nodes_[k];
        const std::span<Bits> words = batch.words_of(commands[k]);
        if (node.does(commands[k], words)) continue;
        const auto set = [&](const auto& entry, auto... parameters) {
          status = entry.call(runnable_.get(), node.handle, parameters...);
        };
        describe(commands[k], words, set, driver_.cuGraphExecKernelNodeSetParams_v2,
                 driver_.cuGraphExecMemsetNodeSetParams, driver_.cuGraphExecMemcpyNodeSetParams);
        node.take(commands[k], words);
      }
    });
    return status == 0;
  }

  void launch(Queue& queue) const {
    context_.invoke_reclaiming(driver_.cuGraphLaunch, runnable_.get(), queue.native());
  }

 private:
  /// What one node does at present.
  struct Node {
    void* handle;
    std::uint64_t module = 0;
    std::int64_t blocks = 0;
    SmallVector<Bits> words = {};

    static std::uint64_t module_of(const Command& command) {
      return command.module != nullptr ? command.module->serial : 0;
    }

    [[nodiscard]] bool does(const Command& command, std::span<const Bits> given) const {
      return module == module_of(command) && blocks == command.blocks &&
             std::equal(words.begin(), words.end(), given.begin(), given.end());
    }

    void take(const Command& command, std::span<const Bits> given) {
      module = module_of(command);
      blocks = command.blocks;
      words.clear();
      words.append(given);
    }
  };

  /// Calls `use` with the entry for the command's kind, and with the parameters of its node.
  template <class Use, class ForKernel, class ForZero, class ForCopy>
  void describe(const Command& command, std::span<Bits> words, const Use& use, const ForKernel& for_kernel,
                const ForZero& for_zero, const ForCopy& for_copy) const {
    if (command.kind == Command::Kind::kernel) {
      GpuModule::ArgumentPointers pointers;
      const KernelNode node = static_cast<const GpuModule*>(command.module)->as_node(command.blocks, words, pointers);
      use(for_kernel, &node);
    } else if (command.kind == Command::Kind::zero) {
      const MemsetNode node{words[1], 0, 0, 1, words[0], 1};
      use(for_zero, &node, context_.native());
    } else {
      const MemcpyNode node{{.address = words[2]}, {.address = words[1]}, words[0]};
      use(for_copy, &node, context_.native());
    }
  }

  const Context& context_;
  const Driver& driver_;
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
  std::shared_ptr<Form> form_of(Queue& queue, CommandBatch& batch, std::span<const Command> commands) {
    // The launches of one graph run in turn, so streams that are to overlap each need their own.
    Key key{reinterpret_cast<std::uintptr_t>(queue.native())};
    for (const Command& command : commands) {
      key.push_back(command.family << 2 | static_cast<Bits>(command.kind));
      if (is_library(command)) key.append(batch.words_of(command));
    }
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Form> known = forms_.find(key);
    if (!known) forms_.add(key, share<Form>(new Form), 1 + commands.size() / commands_per_form);
    return known;
  }

  bool try_as_graph(Queue& queue, CommandBatch& batch, std::span<const Command> commands) {
    const std::shared_ptr<Form> form = commands.size() >= min_commands ? form_of(queue, batch, commands) : nullptr;
    if (!form) return false;
    const std::scoped_lock lock(form->mutex);
    if (form->graph && !form->graph->update(batch, commands)) form->graph = nullptr;
    if (!form->graph && !std::exchange(form->is_refused, true) &&
        (std::none_of(commands.begin(), commands.end(), is_library) || may_capture())) {
      try {
        form->graph = std::make_unique<CommandGraph>(context_, kernels_, batch, commands);
        form->is_refused = false;
      } catch (const Error&) {
        // The commands need no graph. If the fault is theirs or the device's, issuing them reports it.
      }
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
