// The one source file of weft::compiled.
#include "weft/api/engine.hpp"
