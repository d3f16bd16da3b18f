// A weft program as a contestant.
#pragma once

#include <memory>
#include <optional>
#include <weft/weft.hpp>

#include "workload.hpp"

template <class... A>
Contestant contestant_for(const std::tuple<A...>& arrays, const weft::Device& on = weft::default_device(),
                          const weft::Options& options = {}) {
  const auto launch = [=] { return weft::launch(on, options, arrays); };
  const auto last = std::make_shared<std::optional<decltype(weft::synchronize(launch()))>>();
  const auto run = [=](int count) {
    last->reset();
    while (--count != 0) weft::discard(launch());
    *last = weft::synchronize(launch());
  };
  const auto result = [=] {
    std::vector<float> all;
    const auto append = [&](const auto& array) {
      for (const auto value : array) all.push_back(static_cast<float>(value));
    };
    std::apply([&](const auto&... buffers) { (append(weft::download(buffers)), ...); }, **last);
    return all;
  };
  return {"weft", run, result, [=] { return weft::explain(on, options, arrays).cuda_source; }};
}

template <class T, class E>
Contestant contestant_for(const weft::Acc<T, E>& array, const weft::Device& on = weft::default_device(),
                          const weft::Options& options = {}) {
  return contestant_for(std::tuple(array), on, options);
}
