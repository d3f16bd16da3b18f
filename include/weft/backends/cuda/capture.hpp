// Records what a library would launch as a graph, by stream capture.
//
// While any stream of a context captures, a cudaDeviceSynchronize in any other thread fails, whatever the capture's
// mode. The application must not see errors that weft has caused, so weft captures only while no such thread can exist.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "weft/backends/cuda/context.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

/// Whether each other thread of the process is the driver's or weft's own.
inline bool has_no_other_threads() {
  std::error_code error;
  int others = -1;  // This thread is listed too.
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name = read_file((thread.path() / "comm").string()).value_or("\n");
    name.pop_back();
    // The driver names a thread for its events, and numbers the rest.
    const bool is_numbered = name.starts_with("cuda0") && name.find_first_not_of("0123456789abcdef", 4) == name.npos;
    others += is_numbered || name == "cuda-EvtHandlr" || name == ThreadPool::worker_name ? 0 : 1;
  }
  return others == 0;
}

/// The graph of what `enqueue` puts on the stream that it is given. None of that runs. It throws if it may not capture.
inline Handle capture(const std::shared_ptr<const Context>& context, FunctionRef<void(void* stream)> enqueue) {
  if (!has_no_other_threads()) throw_error<DeviceError>("a capture could disturb another thread");
  const Driver& driver = context->driver;
  const Handle stream = make_stream(context);
  context->invoke(driver.cuStreamBeginCapture_v2, stream.get(), capture_relaxed);
  const auto end = [&] {
    void* graph = nullptr;
    context->invoke(driver.cuStreamEndCapture, stream.get(), &graph);
    return Handle(graph, DestroyHandle{context, driver.cuGraphDestroy});
  };
  try {
    enqueue(stream.get());
  } catch (...) {
    end();
    throw;
  }
  return end();
}

}  // namespace weft::inline WEFT_ABI::detail::cuda
