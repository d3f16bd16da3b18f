// Precompiles each application, by running it.
#include <weft/precompile.hpp>

#include "problems.hpp"

#define WEFT_REHEARSAL(name) WEFT_PRECOMPILE([] { in_weft::name()(); })
WEFT_APPLICATIONS(WEFT_REHEARSAL)
