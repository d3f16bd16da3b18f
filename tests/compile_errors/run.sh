#!/usr/bin/env bash
# Checks each case of cases.txt. Usage: run.sh WORK_FOLDER COMPILER [FLAG...]
set -euo pipefail
cases=$(dirname "$0")/cases.txt
work=$1
shift
mkdir -p "$work"

cat >"$work/scope.hpp" <<'END'
#include <weft/weft.hpp>
using namespace weft;
struct Whole { int a, b; };
WEFT_RECORD(Whole, a, b)
struct Forgetful { int a, b; };
WEFT_RECORD(Forgetful, a)
struct Swapped { int a, b; };
WEFT_RECORD(Swapped, b, a)
struct Built { Built() {} float x, y, z; };
WEFT_RECORD(Built, x, y)
struct Padded { Padded() {} double x; float y; };
WEFT_RECORD(Padded, x, y)
struct Hiding { Hiding() {} double x; float y, z; };
WEFT_RECORD(Hiding, x, y)
extern Acc<float> xs;
extern Acc<int> ks;
extern Acc<float, Dims<2>> grid;
extern Acc<float, Extents<3>> three;
extern Buffer<float> buffer;
extern Pending<Buffer<float>> pending;
extern Device gpu;
END
compile=("$@" -std=c++20 -DWEFT_COMPILED -w)
"${compile[@]}" -c -x c++-header "$work/scope.hpp" -o "$work/scope.hpp.gch"
check() { "${compile[@]}" "$@" -include "$work/scope.hpp" -fsyntax-only -x c++ - 2>&1; }

count=0
failures=0
twins=
while read -r sentence && read -r bad && read -r good; do
  count=$((count + 1))
  twins+="void twin_$count() { $good }"$'\n'
  first=$(check -Wfatal-errors <<<"void bad() { $bad }" | grep -m 1 'error:' || true)
  # For a deleted function, the sentence is on the line that the compiler quotes.
  if [[ $first == *deleted* ]]; then first=$(check <<<"void bad() { $bad }" | grep -m 1 '= delete;' || true); fi
  if [[ $first != *"weft: "*"$sentence"* ]]; then
    printf '%s\n  wanted: %s\n  got: %s\n' "$bad" "$sentence" "${first:-no error}"
    failures=$((failures + 1))
  fi
done < <(grep -v -e '^#' -e '^$' "$cases")
check <<<"$twins"
# A member that hides in what could be padding is counted by the compiler, which then names the rule.
if [[ $(check <<<'auto bad = use(std::vector<Hiding>(2));' || true) != *weft_record_must_name_every_member*error* ]]; then
  echo "a record may leave out a member that looks like padding"
  failures=$((failures + 1))
fi
# An expression that is discarded has no effect, so the compiler must warn of it.
for statement in 'update(xs, 0, 5);' 'sort(xs);' 'xs + 1;' 'xs(0) + 1;' 'cond(xs(0) > 0, 1, 2);'; do
  found=$("$@" -std=c++20 -DWEFT_COMPILED -include "$work/scope.hpp" -fsyntax-only -x c++ - 2>&1 <<<"void bad() { $statement }" || true)
  if [[ $found != *nodiscard* ]]; then
    echo "no warning for $statement"
    failures=$((failures + 1))
  fi
done
echo "$failures of $count cases failed"
((failures == 0))
