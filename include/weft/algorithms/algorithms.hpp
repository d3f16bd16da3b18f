// The definitions of the builders that make collectives and control flow, for a header-only program. Each points its
// nodes at the code that plans and runs them, so it sits above the planner, and only its declaration is in builders/.
#pragma once

#ifndef WEFT_COMPILED
#include "weft/algorithms/branch.ipp"
#include "weft/algorithms/deferrable_check.ipp"
#include "weft/algorithms/fold.ipp"
#include "weft/algorithms/product/contraction.ipp"
#include "weft/algorithms/repeat.ipp"
#include "weft/algorithms/scan/column_scan.ipp"
#include "weft/algorithms/scan/filter.ipp"
#include "weft/algorithms/scan/scan.ipp"
#include "weft/algorithms/scan/segments.ipp"
#include "weft/algorithms/scatter/permute.ipp"
#include "weft/algorithms/sort/count_digits.ipp"
#include "weft/algorithms/sort/least_of_rows.ipp"
#include "weft/algorithms/sort/order_rows.ipp"
#include "weft/algorithms/sort/radix_partition.ipp"
#include "weft/algorithms/sweep.ipp"
#include "weft/algorithms/update.ipp"
#endif
