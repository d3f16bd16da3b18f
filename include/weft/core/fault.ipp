// Defines the messages for the faults of fault.hpp.
#pragma once

#include <bit>
#include "weft/core/fault.hpp"

namespace weft::inline WEFT_ABI::detail {

[[noreturn]] WEFT_API void throw_fault(const FaultRecord& record) {
  const FaultCode code = FaultCode::unpack(static_cast<std::uint64_t>(record[0]));
  const std::string site = site_suffix(static_cast<std::uint32_t>(record[1]));
  const std::span<const std::int64_t> values(record.data() + 2, record.size() - 2);
  std::string first = format_shape(values.first(code.first));
  const std::string second = format_shape(values.subspan(code.first, code.second));
  const std::int64_t a = values[0];
  const std::int64_t b = values[1];
  const auto shape_error = [&](const std::string& message) { return ShapeError(message + site); };
  // NumPy would have stretched an extent of 1, so a user who has one most likely expects that.
  const auto advice = [&] {
    for (std::size_t back = 1; back <= std::min(code.first, code.second); ++back) {
      if ((values[code.first - back] == 1) != (values[std::size_t{code.first} + code.second - back] == 1))
        return "; only an extent that is 1 by its type stretches, so use keepdims, newaxis or broadcast_to";
    }
    return "";
  };
  const auto real = [&](std::size_t k) { return std::bit_cast<double>(values[k]); };
  const auto in_field = [&] { return a < 0 ? std::string() : format_text(" in scalar {} of the elements", a); };
  const auto matrix = [&] { return code.first == 0 ? "the matrix" : format_text("matrix {} of the batch", first); };
  constexpr std::string_view lawful_ways =
      "its operands are both totals, in any grouping, so transform the elements with map first, or take them in order "
      "with sweepl";
  switch (code.kind) {
    case FaultKind::unsigned_index:
      first = format_list<std::uint64_t>({reinterpret_cast<const std::uint64_t*>(values.data()), code.first});
      [[fallthrough]];
    case FaultKind::index: throw_error<IndexError>("index {} is outside extents {}{}", first, second, site);
    case FaultKind::division: throw_error<ArithmeticError>("integer division by zero ({} / 0){}", a, site);
    case FaultKind::unsigned_division:
      throw_error<ArithmeticError>("integer division by zero ({} / 0){}", static_cast<std::uint64_t>(a), site);
    case FaultKind::unequal_shapes:
      throw ShapeError(format_text("shapes must be equal, but they are {} and {}{}{}", first, second, site, advice()));
    case FaultKind::no_broadcast:
      throw ShapeError(format_text("cannot broadcast {} to {}{}{}", second, first, site, advice()));
    case FaultKind::bad_padding:
      throw shape_error(format_text(
          "cannot pad extent {} by {} and {}: neither may be negative, and only a constant can pad an empty axis",
          values[2], a, b));
    case FaultKind::bad_top_count:
      throw shape_error(format_text("top_k got k = {}, but it must be from 0 to the extent, {}", a, b));
    case FaultKind::bad_quantile:
      throw_error<ArithmeticError>("a quantile must be from 0 to 1, but it is {}{}", real(0), site);
    case FaultKind::bad_transform:
      throw shape_error(format_text("a Fourier transform needs at least one point, but it has {}", a));
    case FaultKind::unequal_labels:
      throw shape_error(
          format_text("the subscript '{}' stands for extents {} and {}", static_cast<char>(a), b, values[2]));
    case FaultKind::unequal_sizes:
      throw shape_error(format_text("cannot reshape {} to {}: the sizes differ", first, second));
    case FaultKind::concat_shapes:
      throw shape_error(format_text("cannot concatenate {} and {}: they differ on another axis", first, second));
    case FaultKind::empty_reduction:
      throw shape_error(format_text("a reduction with no seed got an empty axis in extents {}", first));
    case FaultKind::bad_range:
      throw_error<IndexError>(
          "range({}, {}, {}) does not fit extent {}: it needs 0 <= begin <= end <= extent and a positive step{}", a, b,
          values[2], values[3], site);
    case FaultKind::no_room:
      throw_error<IndexError>("a slice of length {} and step {} fits nowhere in extent {}{}", a, b, values[2], site);
    case FaultKind::bad_length:
      throw shape_error(format_text("segment {} has length {}, which is negative or longer than the array", a, b));
    case FaultKind::segment_total:
      throw shape_error(format_text("segment lengths sum to {}, but the extent is {}", a, b));
    case FaultKind::bad_offsets:
      throw shape_error(format_text("segment {} runs from {} to {}, but offsets must rise from 0 to the extent, {}", a,
                                    b, values[2], values[3]));
    case FaultKind::launch_items:
      throw shape_error(format_text("a launch of {} items cannot compute extents {}", values[code.first], first));
    case FaultKind::product_shapes: throw shape_error(format_text("cannot multiply matrices {} and {}", first, second));
    case FaultKind::bad_step: throw_error<ArithmeticError>("a loop's step is {}, but must be positive{}", a, site);
    case FaultKind::unequal_batches:
      throw shape_error(
          format_text("the arguments of vmap must have equally many rows, but they have {} and {}", a, b));
    case FaultKind::unequal_rows:
      throw shape_error(format_text(
          "an array in vmap must have the same extents for every row, but it has {} for one and {} for another", first,
          second));
    case FaultKind::too_many_rows:
      throw_error<LimitError>("a sort has {} rows, which is past the limit of 2^32{}", a, site);
    case FaultKind::not_associative:
      throw_error<ArithmeticError>(
          "the operator is not associative: for a = {}, b = {} and c = {}{}, op(op(a, b), c) is {} but op(a, op(b, c)) "
          "is "
          "{}{}; {}",
          real(3), real(4), real(5), in_field(), real(1), real(2), site, lawful_ways);
    case FaultKind::not_commutative:
      throw_error<ArithmeticError>(
          "the operator is not commutative: for a = {} and b = {}{}, op(a, b) is {} but op(b, a) is {}{}; {}", real(3),
          real(4), in_field(), real(1), real(2), site, lawful_ways);
    case FaultKind::bad_bins:
      throw_error<ArithmeticError>(
          "a histogram needs at least one bin between finite, rising ends, but it has {} from {} to {}{}", a, real(1),
          real(2), site);
    case FaultKind::not_square:
      throw shape_error(format_text("the matrices must be square, but the extents are {}", first));
    case FaultKind::solve_shapes:
      throw shape_error(format_text("matrices {} do not fit the right-hand side {}", first, second));
    case FaultKind::not_finite:
      throw_error<ArithmeticError>("{} meets a NaN or an infinity, in the operands or by overflow{}", matrix(), site);
    case FaultKind::singular:
      throw_error<ArithmeticError>("{} is singular: its pivot in column {} is zero, or is lost in rounding{}", matrix(),
                                   values[code.first], site);
    case FaultKind::indefinite:
      throw_error<ArithmeticError>(
          "{} is not positive definite: its pivot in column {} is not positive, or is lost in rounding{}", matrix(),
          values[code.first], site);
    case FaultKind::no_convergence:
      throw_error<ArithmeticError>("the iterations that make {} diagonal do not converge{}", matrix(), site);
    case FaultKind::sparse_entry:
      throw_error<IndexError>("entry {} of a sparse matrix is at [{}, {}], which is outside extents {}{}", a, b,
                              values[2], second, site);
    case FaultKind::sparse_no_columns:
      throw_error<IndexError>("a sparse matrix has {} entries, but no columns for them to be in{}", a, site);
    case FaultKind::sparse_extents:
      throw_error<LimitError>("the extents of a sparse matrix must be from 0 to {}, but they are {}{}", values[2],
                              first, site);
    case FaultKind::unsolved:
      throw_error<ArithmeticError>(
          "the solver does not converge: after {} iterations the relative residual is {:.3g}, and the tolerance "
          "{:.3g}{}",
          a, real(1), real(2), site);
    case FaultKind::destination:
      throw shape_error(format_text("a result of extents {} does not fit a destination of {}", first, second));
    case FaultKind::diagnosis: throw KernelError(site);
    case FaultKind::requirement: throw RequirementError(site);
    case FaultKind::cancelled: throw Cancelled("the run was cancelled by its stop token");
    case FaultKind::made_nan: {
      std::string operands;
      for (std::size_t k = 0; k != code.first; ++k)
        operands += format_text("{} {}", k == 0 ? " from" : " and", real(k));
      throw_error<ArithmeticError>("a NaN is made{} by {}", operands, site);
    }
    case FaultKind::print: break;
    case FaultKind::no_offsets: throw shape_error("offsets need at least one entry, but there are none");
    case FaultKind::empty_segment:
      throw shape_error(format_text("a reduction with no seed got the empty segment {}", a));
    case FaultKind::bad_count:
      throw shape_error(format_text("element {} expands to {} results, which is negative or past the limit", a, b));
  }
  throw_error<InternalError>("a kernel reported an unknown kind of fault");
}

}  // namespace weft::inline WEFT_ABI::detail
