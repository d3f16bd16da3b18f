// Times programs that a C++ compiler is apt to leave scalar, on the default device, beside the same formulas as OpenMP
// loops. Usage: weft_vectors [WORD]
#include "vectors/rows.hpp"

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    images();
    lattice();
    products();
    escape_times();
    mixed_types();
    simulations();
    print_mean("those");
    set_aside();
    print_mean("those set aside");
    narrow_products();
  });
}
