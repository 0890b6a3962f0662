#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "plait/device.h"
#include "plait/dims.h"
#include "plait/dtype.h"
#include "plait/error.h"
#include "plait/scalar.h"

namespace plait {

/// Throws `Exception` with a formatted message. Messages read "op: expected ..., but got ...".
template <typename Exception = Error, typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> format,
                                                 const Args&... args) {
  throw Exception(fmt::vformat(format, fmt::make_format_args(args...)));
}

template <typename T>
struct ToStringFormatter {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace plait

/// A macro, so that the message's arguments are evaluated only on failure.
#define PLAIT_CHECK_AS(Exception, condition, ...) \
  do {                                            \
    if (!(condition)) [[unlikely]]                \
      ::plait::fail<Exception>(__VA_ARGS__);      \
  } while (false)

#define PLAIT_CHECK(condition, ...) PLAIT_CHECK_AS(::plait::Error, condition, __VA_ARGS__)

template <>
struct fmt::formatter<plait::Dims> : plait::ToStringFormatter<plait::Dims> {};
template <>
struct fmt::formatter<plait::DType> : plait::ToStringFormatter<plait::DType> {};
template <>
struct fmt::formatter<plait::Device> : plait::ToStringFormatter<plait::Device> {};
template <>
struct fmt::formatter<plait::Scalar> : plait::ToStringFormatter<plait::Scalar> {};
