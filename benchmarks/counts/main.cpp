// Runs workloads as sm_90 machine code on the interpreter, checks their results, and prints what they issue.
#include <fmt/format.h>
#include <getopt.h>

#include "counts/report.hpp"
#include "counts/vectors.hpp"
#include "timing.hpp"

namespace {

constexpr const char* usage =
    "usage: weft_counts [--quick] [--record] [--figures FILE] [WORKLOAD]...\n"
    "  --quick    one workload for each schedule, and no peers\n"
    "  --record   write the figures to FILE, instead of failing if they are worse than those there";

const std::vector<std::string> quick_workloads{"saxpy",
                                               "black_scholes",
                                               "dot",
                                               "column_sums",
                                               "softmax",
                                               "scan",
                                               "filter",
                                               "histogram",
                                               "segments_64",
                                               "row_sweep",
                                               "transpose",
                                               "heat",
                                               "nbody",
                                               "sort",
                                               "softmax_odd",
                                               "softmax_long",
                                               "top_k",
                                               "histogram_large",
                                               "heat_odd",
                                               "stencil_3d",
                                               "scatter_hot_word",
                                               "scatter_hot_lock",
                                               "saxpy_half",
                                               "dot_bfloat16",
                                               "math_float",
                                               "hand_written"};

struct Request {
  bool quick = false, record = false;
  std::string figures;
  std::vector<Case> cases;
};

Request parse_arguments(int argc, char** argv) {
  constexpr std::array options{option{"quick", no_argument, nullptr, 'q'}, option{"record", no_argument, nullptr, 'r'},
                               option{"figures", required_argument, nullptr, 'f'}, option{}};
  Request request;
  for (int letter = 0; (letter = ::getopt_long(argc, argv, "", options.data(), nullptr)) != -1;) {
    if (letter == '?') throw std::runtime_error(usage);
    if (letter == 'f') request.figures = optarg;
    request.quick |= letter == 'q';
    request.record |= letter == 'r';
  }
  if (request.record && request.figures.empty()) throw std::runtime_error(usage);

  const std::vector<Case> all = all_cases();
  std::vector<std::string> known(all.size());
  std::ranges::transform(all, known.begin(), &Case::name);
  const std::vector<std::string> given(argv + optind, argv + argc);
  for (const std::string& name : !given.empty() ? given : request.quick ? quick_workloads : known) {
    const auto found = std::ranges::find(all, name, &Case::name);
    if (found == all.end())
      throw std::runtime_error(fmt::format("there is no workload \"{}\"; there are: {}", name, fmt::join(known, " ")));
    request.cases.push_back(*found);
  }
  return request;
}

Measurement run_once(const std::string& workload, const Job& job, const Contestant& contestant) {
  const Progress progress(fmt::format("interpreting {} by {}", workload, contestant.name));
  machine_code::take_launches();
  const bool right = is_right(contestant, job.expected, job.tolerance);
  return {workload, contestant.name, right, machine_code::take_launches(), std::nullopt};
}

}  // namespace

int main(int argc, char** argv) try {
  const Request request = parse_arguments(argc, argv);
  ::setenv("WEFT_CUDA_DRIVER", WEFT_MACHINE_CODE, 1);
  ::setenv("WEFT_DEVICE", "cuda", 1);
  const auto nvrtc = weft::detail::cuda::Nvrtc::find(weft::detail::cuda::Driver::instance().version, 90);
  Record record(request.figures);
  const bool compares = !request.figures.empty() && !request.record && record.nvrtc_version() == nvrtc.version();

  std::vector<Row> rows;
  std::vector<std::string> failures;
  fmt::print("{}", format_header());
  const auto report = [&](const Job& job, const Measurement& measurement) {
    fmt::print("{}", format_row(rows.emplace_back(row_for(job, measurement))));
    static_cast<void>(std::fflush(stdout));
    if (!measurement.is_right)
      failures.push_back(fmt::format("{}: {} gave a wrong result", rows.back()[0], measurement.by));
  };
  for (const Case& each : request.cases) {
    const Job job = each.prepare();
    Measurement own = run_once(each.name, job, job.weft);
    own.split_vectors = count_split_vectors(nvrtc, job.weft.cuda_source());
    report(job, own);
    if (own.split_vectors != 0) failures.push_back(fmt::format("{}: vector accesses were split", rows.back()[0]));
    if (compares) std::ranges::copy(record.regressions(rows.back()), std::back_inserter(failures));
    if (request.quick || !job.peers) continue;
    for (const Contestant& peer : job.peers()) report(job, run_once(each.name, job, peer));
  }

  if (!failures.empty()) throw std::runtime_error(fmt::to_string(fmt::join(failures, "\n")));
  if (request.record) {
    record.update(rows, nvrtc.version());
  } else if (compares) {
    fmt::print("No count is worse than in {}.\n", request.figures);
  } else if (!request.figures.empty()) {
    fmt::print("The comparison was skipped: {} has no figures for NVRTC {}.\n", request.figures, nvrtc.version());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
