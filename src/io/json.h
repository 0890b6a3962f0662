#pragma once

// Values in the JSON of a header, read strictly.

#include <charconv>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "io/format.h"

namespace plait::io {

using Json = nlohmann::json;

inline Json dims_to_json(const Dims& dims) { return Json::array_t(dims.begin(), dims.end()); }

[[noreturn]] inline void fail_malformed() {
  fail("it is corrupt: its header does not follow the format");
}

inline void expect(bool condition) {
  if (!condition) fail_malformed();
}

// The library's own conversions would accept a float or a bool as an integer, and anything as a
// list of one.

inline int64_t as_integer(const Json& json) {
  expect(json.is_number_integer());
  expect(!json.is_number_unsigned() || std::in_range<int64_t>(json.get<uint64_t>()));
  return json.get<int64_t>();
}

inline const Json::array_t& as_array(const Json& json) {
  return json.get_ref<const Json::array_t&>();
}
inline const Json::object_t& as_object(const Json& json) {
  return json.get_ref<const Json::object_t&>();
}
inline const std::string& as_string(const Json& json) { return json.get_ref<const std::string&>(); }

inline Dims as_dims(const Json& json) {
  Dims dims;
  for (const Json& size : as_array(json)) dims.push_back(as_integer(size));
  return dims;
}

inline uint64_t parse_hex(std::string_view text) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, 16);
  expect(result.ec == std::errc() && result.ptr == end);
  return value;
}

inline DType parse_dtype(std::string_view text, std::string_view (*spell)(DType)) {
  for (const DType dtype : kAllDTypes) {
    if (spell(dtype) == text) return dtype;
  }
  fail("plait has no dtype {}", quote(text));
}

}  // namespace plait::io
