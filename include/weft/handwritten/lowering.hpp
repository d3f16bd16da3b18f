// From a hand-written kernel's script to kernel IR, for one shape of block and one choice of its named sizes.
//
// Grids and blocks are laid out along one axis, with x running fastest. The geometry arguments are the grid's three
// sizes, and the number of the first site. Input 0 is the fault record that the launch inherited.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "weft/handwritten/values.hpp"
#include "weft/schedules/atomic_update.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Specialization {
  std::array<int, 3> block;
  NamedSizes sizes;
  bool on_gpu = true;
  bool keeps_faults = false;  // even if it cannot fault
};

struct Handwritten {
  Kernel kernel;
  NodeList free_arrays;
  NodeList assertions;
  std::uint32_t first_site;
  bool failure_tolerant;
};

/// Whether no branch, loop or position depends on what is in memory. Such a kernel runs safely on any data.
inline bool is_failure_tolerant(const Kernel& kernel) {
  SmallVector<bool> from_memory(kernel.code.size());
  for (bool changed = true; std::exchange(changed, false);) {
    for (Id id = 0; id != kernel.code.size(); ++id) {
      const Instruction& instruction = kernel.code[id];
      const bool given = instruction.operands.any([&](Id operand) { return from_memory[operand]; });
      const bool placed = touches_memory(instruction.code) || is_warp_collective(instruction.code);
      if ((given && instruction.code >= Code::begin_if) || (placed && from_memory[instruction.operands[0]]))
        return false;
      const Id changes = instruction.code == Code::set ? instruction.operands[0] : id;
      if ((given || touches_memory(instruction.code)) && !from_memory[changes]) from_memory[changes] = changed = true;
    }
  }
  return true;
}

class ScriptLowering {
 public:
  static Handwritten lower(const Script& script, const Specialization& chosen) {
    Handwritten plain = ScriptLowering(script, chosen).run(false);
    if (is_failure_tolerant(plain.kernel)) return plain;
    return ScriptLowering(script, chosen).run(true);
  }

 private:
  static constexpr std::int64_t max_local_bytes = 64 << 10;

  ScriptLowering(const Script& script, const Specialization& chosen)
      : script_(script),
        chosen_(chosen),
        b_(Kernel{identifier(script.name),
                  chosen.block[0] * chosen.block[1] * chosen.block[2],
                  {},
                  {},
                  {},
                  script.name,
                  chosen.block}),
        faults_(b_.pointer_parameter({Role::faults, 0, ScalarType::i64, false, false, chosen.keeps_faults})),
        arrays_(script.arrays.size()),
        values_(b_, script, faults_, arrays_) {
    for (std::size_t axis = 0; axis != grid_.size(); ++axis)
      grid_[axis] = b_.convert(ScalarType::u32, b_.scalar_parameter(Role::geometry, axis, ScalarType::i64));
    Id inputs = 1;
    Id outputs = 0;
    for (std::size_t k = 0; k != arrays_.size(); ++k) {
      const Script::Array& array = script.arrays[k];
      if (array.space != Space::global) continue;
      const bool reads = array.role == Role::input;
      arrays_[k] = b_.pointer_parameter(
          {array.role, reads ? inputs++ : outputs++, array.type, reads, reads, chosen.keeps_faults && !reads});
      b_.label(arrays_[k], array.label);
    }
    values_.first_free_input = inputs;
  }

  /// A user's name may be any text.
  static std::string identifier(const std::string& name) {
    std::string text = "kernel_" + name.substr(0, 200);
    for (char& c : text) c = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ? c : '_';
    return text;
  }

  Handwritten run(bool checks_inherited) && {
    if (checks_inherited)
      b_.perform({Code::exit}, {~same(b_.load(b_.pointer_parameter({Role::input, 0, ScalarType::i64, true}), 0), 0)});
    for (const Statement& statement : script_.body.statements) emit(statement);
    return {b_.finish(), values_.free_arrays, values_.assertions, site_numbers(values_.sites), !checks_inherited};
  }

  void emit_block(const Statement::Block& block) {
    values_.within(block, [&] {
      for (const Statement& statement : block.statements) emit(statement);
    });
  }

  void emit(const Statement& statement) {
    b_.set_site(statement.site);
    values_.define(statement, results_of(statement, values_(statement.operands)));
  }

  /// Axis 3 is the place in the whole.
  template <class Size>
  Value on_axis(Value place, const std::array<Size, 3>& sizes, Id axis) {
    for (Id inner = 0; axis != 3 && inner != axis; ++inner) place = place / sizes[inner];
    return b_.convert(ScalarType::i32, axis < 2 ? place % sizes[axis] : place);
  }

  Values results_of(const Statement& s, const Values& in) {
    const auto unsigned_special = [&](Special which) { return b_.convert(ScalarType::u32, b_.special(which)); };
    switch (s.verb) {
      case Verb::argument: return {b_.scalar_parameter(Role::argument, s.target, s.type)};
      case Verb::size: return {b_.index(chosen_.sizes[find_size(chosen_.sizes, script_.size_names[s.target])].value)};
      case Verb::thread_index: return {on_axis(unsigned_special(Special::thread), chosen_.block, s.target)};
      case Verb::block_index: return {on_axis(unsigned_special(Special::block), grid_, s.target)};
      case Verb::block_size: return {b_.typed(chosen_.block[s.target], ScalarType::i32)};
      case Verb::grid_size: return {b_.convert(ScalarType::i32, grid_[s.target])};
      case Verb::declare: declare(s.target, in); return {};
      case Verb::variable:
      case Verb::get:
      case Verb::set: return use_variables(s.verb, in);
      case Verb::load:
        waits_ = waits_ || s.bits == static_cast<Bits>(Order::relaxed);
        return {b_.load_if(in[0], arrays_[s.target], in[1], static_cast<Order>(s.bits))};
      case Verb::store:
        b_.when(in[0], [&] { b_.store(arrays_[s.target], in[1], in[2], static_cast<Order>(s.bits)); });
        return {};
      case Verb::prefetch:
        if (b_.space(arrays_[s.target]) == Space::global)
          b_.when(in[0], [&] {
            b_.perform({Code::prefetch, b_.type(arrays_[s.target]), arrays_[s.target].memory, s.bits}, {in[1]});
          });
        return {};
      case Verb::evaluate: return in;
      case Verb::atomic: return {atomic(s, in)};
      case Verb::perform:
        synchronises_ = synchronises_ || is_warp_collective(s.code) || s.code == Code::barrier;
        return {b_.perform({s.code, s.type, 0, s.bits}, in)};
      case Verb::branch:
        b_.when(
            in[0], [&] { emit_block(s.body); },
            s.otherwise.statements.empty() ? Body() : [&] { emit_block(s.otherwise); });
        return {};
      case Verb::count: {
        const auto iteration = [&](Value counter) {
          values_.define(s, {counter});
          emit_block(s.body);
          // A longer step than 1 could carry the counter past the greatest integer, and so below the end again.
          if (b_.is_constant(in[2], 1)) return;
          const Value last_safe = b_.index(std::numeric_limits<std::int64_t>::max()) - in[2];
          if (const Value is_near = last_safe < in[1]; !b_.is_constant(is_near, 0))
            b_.leave_if(is_near & (last_safe < counter));
        };
        b_.for_range(in[0], in[1], in[2], iteration, LoopHint::unrollable);
        return {};
      }
      case Verb::repeat: repeat(s); return {};
      case Verb::error_sync:
        synchronises_ = true;
        b_.perform({Code::exit}, {b_.perform({Code::barrier, ScalarType::i32}, {launch_has_faulted()}) > 0});
        return {};
      default: return collective(s, in);
    }
  }

  Value launch_has_faulted() { return ~same(b_.load(faults_, 0, Order::relaxed), 0); }

  void declare(Id which, const Values& extents) {
    const Script::Array& array = script_.arrays[which];
    ArrayExtents sizes;
    for (const Value& extent : extents) {
      const std::optional<Bits> known = b_.constant_bits(extent);
      if (!known)
        detail::throw_error<ShapeError>(
            "in kernel \"{}\": the extents of {} may depend only on host numbers, the block's size and named sizes",
            script_.name, array.label);
      sizes.push_back(static_cast<std::int64_t>(*known));
    }
    const std::int64_t size = checked_size(sizes);
    if (array.space == Space::local && (local_bytes_ += size * size_of(array.type)) > max_local_bytes)
      detail::throw_error<LimitError>("kernel \"{}\" has {} bytes of local arrays, which is past the limit of {}",
                                      script_.name, local_bytes_, max_local_bytes);
    arrays_[which] = b_.array(array.space, array.type, size);
    b_.label(arrays_[which], array.label);
  }

  Values use_variables(Verb verb, Values in) {
    const std::size_t count = verb == Verb::set ? in.size() / 2 : in.size();
    for (std::size_t k = 0; k != count; ++k) {
      if (verb == Verb::set) {
        b_.set({in[k]}, in[count + k]);
      } else {
        in[k] = verb == Verb::get ? b_.get({in[k]}) : b_.variable(in[k]).declaration;
      }
    }
    return in;
  }

  Value atomic(const Statement& s, const Values& in) {
    waits_ = true;
    const Pointer array = arrays_[s.target];
    if (b_.space(array) == Space::local)
      detail::throw_error<Error>("weft: a local array belongs to one thread, and has no atomic operations.");
    const auto kind = s.bits == ~Bits{0} ? std::nullopt : std::optional(static_cast<Atomic>(s.bits));
    const Variable old = b_.variable(b_.constant(b_.type(array), 0));
    b_.when(in[0], [&] {
      b_.set(old, kind == Atomic::compare_exchange
                      ? b_.atomic(*kind, array, in[1], {in[2], in[3]})
                      : update_atomically(b_, array, in[1], kind, in[2], chosen_.on_gpu, [&](Value seen) {
                          return combine(s, {seen, in[2]})[0];
                        }));
    });
    return b_.get(old);
  }

  /// What this evaluates may lie in a block of the schedule's own, so nothing of it is known afterwards.
  Values combine(const Statement& s, Values operands) {
    Values combined;
    values_.within({}, [&] { combined = values_(s.combine, std::move(operands)); });
    return combined;
  }

  /// After a fault the loop might never end, so a thread leaves it, unless others would wait for it there.
  void repeat(const Statement& s) {
    const bool waited = std::exchange(waits_, false);
    const bool synchronised = std::exchange(synchronises_, false);
    b_.loop([&] {
      emit_block(s.body);
      b_.set_site(s.site);
      if (!synchronises_) b_.leave_if(waits_ ? launch_has_faulted() : b_.get(values_.faulted));
      if (waits_) b_.perform({Code::pause}, {});
    });
    waits_ = waits_ || waited;
    synchronises_ = synchronises_ || synchronised;
  }

  Values collective(const Statement& s, const Values& element) {
    if (b_.threads() % warp_size != 0)
      detail::throw_error<LimitError>(
          "kernel \"{}\" folds or scans, so its block must be a multiple of 32 threads, but is {}", script_.name,
          b_.threads());
    synchronises_ = true;
    const Monoid monoid{b_, types_of(s.combine), true, [&](Values left, const Values& right) {
                          left.append(right);
                          return combine(s, std::move(left));
                        }};
    if (s.verb == Verb::warp_fold) return gpu::fold_for_all(monoid, monoid.one(element), warp_size).values;
    if (s.verb == Verb::warp_scan) return gpu::scan_lanes(monoid, monoid.one(element)).values;
    const Partial result = s.verb == Verb::block_fold ? gpu::fold_for_all(monoid, monoid.one(element), b_.threads())
                                                      : gpu::scan_block(monoid, monoid.one(element));
    b_.barrier();
    return result.values;
  }

  const Script& script_;
  const Specialization& chosen_;
  Builder b_;
  Pointer faults_;
  SmallVector<Pointer> arrays_;
  ScriptValues values_;
  std::array<Value, 3> grid_;
  std::int64_t local_bytes_ = 0;
  bool waits_ = false;         // whether the current loop reads what other threads write
  bool synchronises_ = false;  // whether it waits at a warp collective or a barrier
};

}  // namespace weft::inline WEFT_ABI::detail
