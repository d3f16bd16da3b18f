// What a test can ask of the driver double, and tell it.
#pragma once

#include <dlfcn.h>

#include "support/test.hpp"
#include "weft/runtime/system.hpp"

struct Double {
  Double() {
    void* library = ::dlopen(detail::environment("WEFT_CUDA_DRIVER").value_or("").c_str(), RTLD_NOW);
    detail::load_symbol(library, "double_fail", fail);
    detail::load_symbol(library, "double_live_objects", live_objects);
    detail::load_symbol(library, "double_graph_launches", graph_launches);
    detail::load_symbol(library, "double_graph_updates", graph_updates);
    detail::load_symbol(library, "double_plain_commands", plain_commands);
    detail::load_symbol(library, "double_products", products);
    detail::load_symbol(library, "double_waits", waits);
    detail::load_symbol(library, "double_pinned_bytes", pinned_bytes);
    detail::load_symbol(library, "double_leave_memory", leave_memory);
    const Runtime forget_open_devices;
  }

  long (*fail)(long later, int status) = nullptr;
  std::size_t (*live_objects)() = nullptr;
  long (*graph_launches)() = nullptr;
  long (*graph_updates)() = nullptr;
  long (*plain_commands)() = nullptr;
  long (*products)() = nullptr;
  long (*waits)() = nullptr;
  std::size_t (*pinned_bytes)() = nullptr;
  void (*leave_memory)(std::size_t bytes) = nullptr;
};

/// How much one of the double's counts grows during `work`.
inline long growth(long (*count)(), const std::function<void()>& work) {
  const long before = count();
  work();
  return count() - before;
}

/// An environment variable, for as long as this lives.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) { ::setenv(name, value, 1); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { ::unsetenv(name_); }

 private:
  const char* name_;
};
