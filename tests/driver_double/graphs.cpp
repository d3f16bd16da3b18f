// The double's graphs and stream capture.
#include <algorithm>
#include <filesystem>
#include <fstream>

#include "driver_double/driver.hpp"
#include "weft/runtime/thread_pool.hpp"

using namespace driver_double;

namespace {

constexpr int not_supported = 801;

GraphNode node_for(const KernelNode* launch) {
  return {GraphNode::Kind::kernel,
          prepare_launch(launch->function, {launch->grid, launch->block, launch->shared_bytes}, launch->arguments)};
}

GraphNode node_for(const MemsetNode* fill, void* context) {
  if (device_of(context) != current_device() || fill->element_bytes != 1 || fill->height != 1 || fill->width == 0)
    violation("a memset node is empty, is not one row of bytes, or names the wrong context");
  return {GraphNode::Kind::memset, prepare_fill(fill->address, static_cast<unsigned char>(fill->value), fill->width),
          fill->width};
}

GraphNode node_for(const MemcpyNode* copy, void* context) {
  if (device_of(context) != current_device() || copy->height * copy->depth != 1 || copy->bytes == 0)
    violation("a memcpy node is empty, is not one row, or names the wrong context");
  return {GraphNode::Kind::memcpy, prepare_copy(copy->to.address, copy->from.address, copy->bytes)};
}

std::size_t number_of(const Graph& graph, void* handle) {
  const auto found =
      std::ranges::find(graph.nodes, handle, [](const GraphNode& node) -> void* { return node.handle.lock().get(); });
  if (handle == nullptr || found == graph.nodes.end()) violation("a node is of another graph, or its graph is gone");
  return static_cast<std::size_t>(found - graph.nodes.begin());
}

void add_node(void** handle, void* to, std::span<void* const> dependencies, GraphNode node) {
  Graph& graph = *find(state().graphs, to);
  if (graph.is_instantiated) violation("a node was added to an executable graph");
  for (void* const earlier : dependencies) node.dependencies.push_back(number_of(graph, earlier));
  node.handle = graph.handles.emplace_back(std::make_shared<char>());
  *handle = graph.handles.back().get();
  graph.nodes.push_back(std::move(node));
}

/// Launches that are queued already keep what the node did then. The driver may refuse a memset of another size.
int update_node(void* runnable, void* handle, const GraphNode& changed) {
  Graph& graph = *find(state().graphs, runnable);
  GraphNode& node = graph.nodes[number_of(graph, handle)];
  if (!graph.is_instantiated || node.kind != changed.kind) violation("a node was updated as another kind");
  if (changed.bytes > node.bytes) return invalid_value;
  node.enqueue = changed.enqueue;
  return ++state().graph_updates, 0;
}

/// The nodes run last first, as far as their dependencies allow.
void enqueue_nodes(const Graph& graph, void* stream) {
  std::vector<bool> is_queued(graph.nodes.size());
  const std::function<void(std::size_t)> visit = [&](std::size_t number) {
    if (is_queued[number]) return;
    is_queued[number] = true;
    for (const std::size_t earlier : graph.nodes[number].dependencies) visit(earlier);
    graph.nodes[number].enqueue(stream);
  };
  for (std::size_t number = graph.nodes.size(); number-- > 0;) visit(number);
}

/// A child graph may not.
bool allocates(void* graph) {
  return std::ranges::count(find(state().graphs, graph)->nodes, GraphNode::Kind::allocation, &GraphNode::kind) != 0;
}

GraphNode node_for_child(void* child) {
  return {GraphNode::Kind::child,
          [clone = find(state().graphs, child)->nodes](void* stream) { enqueue_nodes({clone}, stream); }};
}

long application_threads() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), [](const auto& thread) {
    std::string name;
    std::getline(std::ifstream(thread.path() / "comm"), name);
    return name != weft::detail::ThreadPool::worker_name;
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuStreamIsCapturing(void* stream, int* status) {
  return api(in_context, [&] { *status = find_stream(stream)->capture ? 1 : 0; });
}

int cuStreamBeginCapture_v2(void* stream, int /*mode*/) {
  return api(in_context, [&] {
    if (find_stream(stream) == state().legacy_stream || find_stream(stream)->capture)
      violation("this stream cannot capture");
    if (application_threads() != 1)
      violation("a stream captures beside another thread, whose cuCtxSynchronize would fail, and spoil the capture");
    find_stream(stream)->capture = std::make_shared<Graph>();
  });
}

int cuStreamEndCapture(void* stream, void** graph) {
  const std::scoped_lock lock(state().mutex);
  const std::shared_ptr<Graph> captured = std::exchange(find_stream(stream)->capture, nullptr);
  if (!captured) violation("a capture was ended that had not begun");
  return api(in_context, [&] { *graph = add(state().graphs, *captured); });
}

int cuGraphCreate(void** graph, unsigned /*flags*/) {
  return api(in_context, [&] { *graph = add(state().graphs, {}); });
}

int cuGraphAddKernelNode_v2(void** node, void* graph, void* const* dependencies, std::size_t count,
                            const KernelNode* launch) {
  return api(in_context, [&] { add_node(node, graph, {dependencies, count}, node_for(launch)); });
}

int cuGraphAddMemsetNode(void** node, void* graph, void* const* dependencies, std::size_t count, const MemsetNode* fill,
                         void* context) {
  return api(in_context, [&] { add_node(node, graph, {dependencies, count}, node_for(fill, context)); });
}

int cuGraphAddMemcpyNode(void** node, void* graph, void* const* dependencies, std::size_t count, const MemcpyNode* copy,
                         void* context) {
  return api(in_context, [&] { add_node(node, graph, {dependencies, count}, node_for(copy, context)); });
}

int cuGraphAddChildGraphNode(void** node, void* graph, void* const* dependencies, std::size_t count, void* child) {
  return api(in_context, [&] {
    if (allocates(child)) return not_supported;
    add_node(node, graph, {dependencies, count}, node_for_child(child));
    return 0;
  });
}

int cuGraphInstantiateWithFlags(void** runnable, void* graph, unsigned long long /*flags*/) {
  return api(in_context, [&] {
    if (!has_room_for(object_bytes)) return out_of_memory;
    return *runnable = add(state().graphs, {find(state().graphs, graph)->nodes, true}), 0;
  });
}

int cuGraphExecKernelNodeSetParams_v2(void* runnable, void* node, const KernelNode* launch) {
  return api(in_context, [&] { return update_node(runnable, node, node_for(launch)); });
}

int cuGraphExecMemsetNodeSetParams(void* runnable, void* node, const MemsetNode* fill, void* context) {
  return api(in_context, [&] { return update_node(runnable, node, node_for(fill, context)); });
}

int cuGraphExecMemcpyNodeSetParams(void* runnable, void* node, const MemcpyNode* copy, void* context) {
  return api(in_context, [&] { return update_node(runnable, node, node_for(copy, context)); });
}

int cuGraphExecChildGraphNodeSetParams(void* runnable, void* node, void* child) {
  return api(in_context,
             [&] { return allocates(child) ? not_supported : update_node(runnable, node, node_for_child(child)); });
}

int cuGraphDestroy(void* graph) {
  return api(cleanup, [&] { remove(state().graphs, graph); });
}
int cuGraphExecDestroy(void* runnable) { return cuGraphDestroy(runnable); }

int cuGraphLaunch(void* runnable, void* stream) {
  return api(in_context, [&] {
    const std::shared_ptr<Graph> graph = find(state().graphs, runnable);
    if (!graph->is_instantiated) violation("a graph was launched that is not instantiated");
    enqueue_graph(stream, [&] { enqueue_nodes(*graph, stream); });
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
