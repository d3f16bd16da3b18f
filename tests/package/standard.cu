static_assert(__cplusplus >= 202002, "Linking weft must give a CUDA source file C++20.");
