// A driver for CUDA 11.8 with a GPU. Like a real one, it lacks functions that weft needs.

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int cuInit(unsigned /*flags*/) { return 0; }
int cuDriverGetVersion(int* version) { return *version = 11080, 0; }
int cuGetErrorName(int /*status*/, const char** /*name*/) { return 1; }
}
// NOLINTEND(readability-identifier-naming)
