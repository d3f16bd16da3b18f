// Errors as text that can be sent, so that the ranks of other processes throw what one rank has met.
#pragma once

#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <tuple>

#include "weft/core/error.hpp"
#include "weft/exec/backend.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// A type comes before its base.
using SentErrors = std::tuple<ShapeError, IndexError, ArithmeticError, LifetimeError, LimitError, OutOfMemory,
                              FileError, DeviceError, KernelError, RequirementError, Cancelled, InternalError, Error>;

struct SentError {
  enum class Delivery : char { thrown = 't', with_the_results = 'r' };

  static SentError of(const std::exception_ptr& error) try {
    std::rethrow_exception(error);
  } catch (const DeferredFault& fault) {
    SentError sent = of(fault.error);
    sent.delivery = Delivery::with_the_results;
    return sent;
  } catch (const DeviceError& known) {
    return {type_of(known), known.what(), known.call(), known.device(), known.code()};
  } catch (const Error& known) {
    return {type_of(known), known.what()};
  } catch (const std::bad_alloc&) {
    return of(std::make_exception_ptr(OutOfMemory("the host has no memory left for a program")));
  } catch (const std::exception& foreign) {
    return of(std::make_exception_ptr(Error(foreign.what())));
  } catch (...) {
    return of(std::make_exception_ptr(Error("an exception of an unknown type was thrown")));
  }

  /// The fields end in null characters, which no message has.
  [[nodiscard]] std::string encoded() const {
    return format_text("{}{}{}{}{}{}{}{}{}{}", static_cast<char>(delivery), static_cast<char>('a' + type), code, '\0',
                       call, '\0', device, '\0', message, '\0');
  }

  static SentError decoded(std::string_view text) {
    SentError sent{static_cast<std::size_t>(text[1] - 'a'), {}};
    sent.delivery = static_cast<Delivery>(text[0]);
    text.remove_prefix(2);
    std::string code;
    for (std::string* const field : {&code, &sent.call, &sent.device, &sent.message}) {
      *field = text.substr(0, text.find('\0'));
      text.remove_prefix(field->size() + 1);
    }
    sent.code = std::stoi(code);
    return sent;
  }

  [[nodiscard]] std::exception_ptr exception() const {
    const std::exception_ptr error = make();
    return delivery == Delivery::thrown ? error : std::make_exception_ptr(DeferredFault{error});
  }

  std::size_t type;  // in SentErrors
  std::string message;
  std::string call = {}, device = {};
  int code = 0;
  Delivery delivery = Delivery::thrown;

 private:
  template <std::size_t Type = 0>
  static std::size_t type_of(const Error& error) {
    if constexpr (Type + 1 != std::tuple_size_v<SentErrors>) {
      if (dynamic_cast<const std::tuple_element_t<Type, SentErrors>*>(&error) == nullptr)
        return type_of<Type + 1>(error);
    }
    return Type;
  }

  template <std::size_t Type = 0>
  [[nodiscard]] std::exception_ptr make() const {
    using Thrown = std::tuple_element_t<Type, SentErrors>;
    if constexpr (Type + 1 != std::tuple_size_v<SentErrors>) {
      if (type != Type) return make<Type + 1>();
    }
    if constexpr (std::same_as<Thrown, DeviceError>) {
      return std::make_exception_ptr(DeviceError(message, call, code, device));
    } else {
      // A constructor may put words of its own before the message, which has them already.
      return std::make_exception_ptr(Thrown(message.substr(std::string_view(Thrown("").what()).size())));
    }
  }
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
