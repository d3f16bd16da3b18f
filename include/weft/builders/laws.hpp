// Holds a user's operator to the laws on which a parallel fold, scan or permute relies.
//
// Most operators are proved lawful, or pass a trial on the host, and are then used as they are. One that does not may
// still be lawful for the program's elements, as a saturating sum is for positive ones. So it is not refused: the
// kernel checks it on the operands that it meets, and faults at a breach.
#pragma once

#include "weft/builders/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The Enforcer of folds and scans, whose operator must be associative.
WEFT_API NodeRef enforce_associative(const Collecting& given, const Fields& fields, CollectiveBuilder build);

/// That of permutes, whose operator must also commute. Where it only chooses between ties, either may win.
WEFT_API NodeRef enforce_commutative(const Collecting& given, const Fields& fields, CollectiveBuilder build);

/// The same for a fold or a scan of the threads of a hand-written kernel, each of which has `element`.
WEFT_API NodeList enforce_among_threads(Binder kernel, const NodeList& element, Combiner combiner, Location where,
                                        FunctionRef<NodeList(const NodeList&, Combiner)> build);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/laws.ipp"
#endif
