#include "io/header.h"

// xxHash as a header only: one function does not justify another library to link.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "core/check.h"
#include "core/layout.h"
#include "io/format.h"
#include "plait/ops/creation.h"

namespace plait::io {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kVersion = "1";

constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kVersionKey = "plait.version";
constexpr const char* kStructureKey = "plait.structure";
constexpr const char* kChecksumsKey = "plait.checksums";
constexpr const char* kHeaderChecksumKey = "plait.header_checksum";

/// What stands in for the header's checksum while that is computed.
constexpr std::string_view kBlankChecksum = "0000000000000000";

/// In the order of `kAllDTypes`.
constexpr std::array<std::string_view, kAllDTypes.size()> kDTypeCodes = {
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};

std::string_view dtype_code(DType dtype) { return kDTypeCodes[static_cast<size_t>(dtype)]; }

DType parse_dtype(std::string_view text, std::string_view (*spell)(DType)) {
  for (const DType dtype : kAllDTypes) {
    if (spell(dtype) == text) return dtype;
  }
  fail("plait has no dtype {}", quote(text));
}

std::string checksum_text(uint64_t value) { return fmt::format("{:016x}", value); }

std::string header_checksum(std::string_view text) {
  return checksum_text(checksum(std::as_bytes(std::span(text))));
}

/// Where the digits of the header's checksum start. Keys cannot imitate the marker, as JSON escapes
/// their quotes and a tensor's entry is not a string.
size_t header_checksum_position(std::string_view text) {
  const std::string marker = fmt::format(R"("{}":")", kHeaderChecksumKey);
  const size_t found = text.find(marker);
  PLAIT_CHECK(found != std::string_view::npos, "it is corrupt: its header has no checksum");
  return found + marker.size();
}

Json tagged(const char* tag, Json value) {
  Json object;
  object[tag] = std::move(value);
  return object;
}

Json dims_to_json(const Dims& dims) { return Json::array_t(dims.begin(), dims.end()); }

/// Turns a checkpoint into JSON, in which tensors stand as names.
class StructureWriter {
 public:
  Json write(const Checkpoint& node) {
    return std::visit([this](const auto& value) { return encode(value); }, node.value());
  }

  std::vector<StoredTensor> take_tensors() { return std::move(tensors_); }

 private:
  static Json encode(Checkpoint::None /*none*/) { return nullptr; }
  static Json encode(bool value) { return value; }
  static Json encode(int64_t value) { return value; }
  static Json encode(double value) {
    if (std::isfinite(value)) return value;
    return tagged("float", std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
  }
  static Json encode(const std::string& value) { return value; }
  static Json encode(const Checkpoint::Bytes& value) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string text;
    for (const unsigned char byte : value.data) text += {kDigits[byte / 16], kDigits[byte % 16]};
    return tagged("bytes", std::move(text));
  }
  static Json encode(DType value) { return tagged("dtype", to_string(value)); }
  static Json encode(Device value) { return tagged("device", to_string(value)); }
  static Json encode(const Dims& value) { return tagged("size", dims_to_json(value)); }

  Json encode(const Tensor& tensor) {
    const auto [known, is_new] = names_.try_emplace(&tensor.impl());
    // Other readers look for every key of a flat state dict, so there a repeat is stored again.
    if (is_new || (path_.size() == 1 && std::holds_alternative<std::string>(path_[0]))) {
      store(tensor);
    }
    if (is_new) known->second = tensors_.back().name;
    spend(known->second.size());
    Json reference = tagged("tensor", known->second);
    if (tensor.requires_grad()) reference["requires_grad"] = true;
    if (!tensor.device().is_cpu()) reference["from"] = to_string(tensor.device());
    return reference;
  }

  Json encode(const Checkpoint::List& items) {
    check_nesting();
    Json list = Json::array();
    for (const Checkpoint& item : items) {
      list.push_back(write_under(static_cast<int64_t>(list.size()), item));
    }
    return list;
  }
  Json encode(const Checkpoint::Tuple& tuple) { return tagged("tuple", encode(tuple.items)); }
  Json encode(const Checkpoint::Dict& dict) { return tagged("dict", encode_entries(dict)); }
  Json encode(const Checkpoint::OrderedDict& dict) {
    return tagged("ordered_dict", encode_entries(dict.items));
  }

  Json encode_entries(const Checkpoint::Dict& entries) {
    check_nesting();
    Json pairs = Json::array();
    std::set<Checkpoint::Key> seen;
    for (const auto& [key, value] : entries) {
      PLAIT_CHECK_AS(ValueError, seen.insert(key).second,
                     "save: expected distinct keys, but got {} twice", quote(key_text(key)));
      Json& pair = pairs.emplace_back();
      pair.push_back(std::visit([](const auto& either) { return Json(either); }, key));
      pair.push_back(write_under(key, value));
    }
    return pairs;
  }

  Json write_under(const Checkpoint::Key& key, const Checkpoint& node) {
    path_.push_back(key);
    Json encoded = write(node);
    path_.pop_back();
    return encoded;
  }

  static std::string key_text(const Checkpoint::Key& key) {
    const auto* text = std::get_if<std::string>(&key);
    return text != nullptr ? *text : std::to_string(std::get<int64_t>(key));
  }

  void store(const Tensor& tensor) {
    std::string name = path_.empty() ? "tensor" : key_text(path_[0]);
    for (size_t i = 1; i < path_.size(); ++i) name += "." + key_text(path_[i]);
    PLAIT_CHECK(!tensor.device().is_meta(),
                "save: expected tensors with values, but {} is on the meta device", quote(name));
    while (!taken_.insert(name).second) name += fmt::format("#{}", tensors_.size());
    tensors_.push_back({std::move(name), tensor});
  }

  void check_nesting() const {
    PLAIT_CHECK_AS(ValueError, path_.size() < kMaxNesting,
                   "save: expected containers nested at most {} deep", kMaxNesting);
  }

  /// Names repeat the keys above them, so a small structure could make a huge header.
  void spend(size_t bytes) {
    name_bytes_ += bytes;
    PLAIT_CHECK_AS(ValueError, name_bytes_ <= kMaxHeaderBytes,
                   "save: the names of the tensors exceed {} bytes", kMaxHeaderBytes);
  }

  std::vector<Checkpoint::Key> path_;
  std::vector<StoredTensor> tensors_;
  std::unordered_map<const TensorImpl*, std::string> names_;
  std::unordered_set<std::string> taken_{kMetadataKey};
  size_t name_bytes_ = 0;
};

std::string dump(const Json& json) {
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    fail<ValueError>("save: expected strings and keys in UTF-8; use Bytes for other data");
  }
}

/// The parser builds any depth, at a cost in memory that is far above the size of the text.
Json parse(std::string_view text, int max_depth) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    PLAIT_CHECK(depth <= max_depth, "it is corrupt: its header is nested too deeply");
  }
  return Json::parse(text);
}

[[noreturn]] void fail_malformed() { fail("it is corrupt: its header does not follow the format"); }

void expect(bool condition) {
  if (!condition) fail_malformed();
}

// The library's own conversions would accept a float or a bool as an integer, and anything as a
// list of one.

int64_t as_integer(const Json& json) {
  expect(json.is_number_integer());
  expect(!json.is_number_unsigned() || std::in_range<int64_t>(json.get<uint64_t>()));
  return json.get<int64_t>();
}

const Json::array_t& as_array(const Json& json) { return json.get_ref<const Json::array_t&>(); }
const Json::object_t& as_object(const Json& json) { return json.get_ref<const Json::object_t&>(); }
const std::string& as_string(const Json& json) { return json.get_ref<const std::string&>(); }

Dims as_dims(const Json& json) {
  Dims dims;
  for (const Json& size : as_array(json)) dims.push_back(as_integer(size));
  return dims;
}

uint64_t parse_hex(std::string_view text) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, 16);
  expect(result.ec == std::errc() && result.ptr == end);
  return value;
}

/// The inverse of StructureWriter.
class StructureReader {
 public:
  StructureReader(const std::vector<StoredTensor>& tensors, Origins& origins) : origins_(origins) {
    for (const StoredTensor& stored : tensors) tensors_.emplace(stored.name, stored.tensor);
  }

  Checkpoint read(const Json& json, int depth = 0) const {
    if (json.is_null()) return {};
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_float()) return json.get<double>();
    if (json.is_number()) return as_integer(json);
    if (json.is_string()) return as_string(json);
    if (json.is_array()) return items(json, depth);
    if (json.contains("tensor")) return tensor(json);

    expect(json.size() == 1);
    const auto& [tag, value] = *as_object(json).begin();
    if (tag == "tuple") return Checkpoint::Tuple{items(value, depth)};
    if (tag == "dict") return entries(value, depth);
    if (tag == "ordered_dict") return Checkpoint::OrderedDict{entries(value, depth)};
    if (tag == "size") return as_dims(value);
    if (tag == "dtype") return parse_dtype(as_string(value), to_string);
    if (tag == "device") return Device(as_string(value));
    if (tag == "bytes") return bytes(as_string(value));
    expect(tag == "float");
    return non_finite(as_string(value));
  }

 private:
  static double non_finite(std::string_view text) {
    using Limits = std::numeric_limits<double>;
    if (text == "nan") return Limits::quiet_NaN();
    expect(text == "inf" || text == "-inf");
    return text == "inf" ? Limits::infinity() : -Limits::infinity();
  }

  static Checkpoint::Bytes bytes(std::string_view text) {
    expect(text.size() % 2 == 0);
    Checkpoint::Bytes result;
    for (size_t i = 0; i < text.size(); i += 2) {
      result.data += static_cast<char>(parse_hex(text.substr(i, 2)));
    }
    return result;
  }

  Tensor tensor(const Json& json) const {
    const auto found = tensors_.find(as_string(json.at("tensor")));
    expect(found != tensors_.end());
    if (json.value("requires_grad", false)) found->second.requires_grad_();
    if (json.contains("from")) origins_[&found->second.impl()] = as_string(json.at("from"));
    return found->second;
  }

  Checkpoint::List items(const Json& json, int depth) const {
    expect(depth < kMaxNesting);
    Checkpoint::List list;
    for (const Json& item : as_array(json)) list.push_back(read(item, depth + 1));
    return list;
  }

  Checkpoint::Dict entries(const Json& json, int depth) const {
    expect(depth < kMaxNesting);
    Checkpoint::Dict dict;
    for (const Json& pair : as_array(json)) {
      expect(as_array(pair).size() == 2);
      using Key = Checkpoint::Key;
      dict.emplace_back(pair[0].is_string() ? Key(as_string(pair[0])) : Key(as_integer(pair[0])),
                        read(pair[1], depth + 1));
    }
    return dict;
  }

  std::unordered_map<std::string_view, Tensor> tensors_;
  Origins& origins_;
};

/// Whether plait wrote the file. Any one key decides, so damage to another cannot turn checks off.
bool has_structure(const Json& metadata) {
  return metadata.contains(kVersionKey) || metadata.contains(kStructureKey) ||
         metadata.contains(kChecksumsKey) || metadata.contains(kHeaderChecksumKey);
}

void verify_header(std::string& text, const Json& metadata) {
  // A later version may compute its checksums in another way.
  const std::string& version = as_string(metadata.at(kVersionKey));
  PLAIT_CHECK(version == kVersion,
              "it has format version {}, but this plait reads version {}; a newer plait wrote it, "
              "or it is corrupt",
              quote(version), kVersion);
  text.replace(header_checksum_position(text), kBlankChecksum.size(), kBlankChecksum);
  PLAIT_CHECK(as_string(metadata.at(kHeaderChecksumKey)) == header_checksum(text),
              "it is corrupt: its header does not match its checksum");
}

/// Allocates the tensors, once it is clear that they tile the data without gap or overlap.
std::vector<StoredTensor> allocate_tensors(const Json& table, uint64_t data_bytes) {
  struct Entry {
    int64_t begin;
    int64_t end;
    const std::string* name;
    DType dtype;
    Dims shape;
  };
  std::vector<Entry> entries;
  for (const auto& [name, entry] : as_object(table)) {
    const DType dtype = parse_dtype(as_string(entry.at("dtype")), dtype_code);
    const Dims shape = as_dims(entry.at("shape"));
    const Dims range = as_dims(entry.at("data_offsets"));
    expect(range.size() == 2 && 0 <= range[0] && range[0] <= range[1]);
    check_shape(quote(name), shape);
    const int64_t bytes = range[1] - range[0];
    PLAIT_CHECK(bytes % itemsize(dtype) == 0 && bytes / itemsize(dtype) == shape.product(),
                "it is corrupt: {} is {} of shape {}, but has {} bytes", quote(name), dtype, shape,
                bytes);
    entries.push_back({range[0], range[1], &name, dtype, shape});
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.begin, a.end, *a.name) < std::tie(b.begin, b.end, *b.name);
  });

  int64_t end = 0;
  for (const Entry& entry : entries) {
    PLAIT_CHECK(entry.begin == end, "it is corrupt: {} starts at byte {} of the data, not at {}",
                quote(*entry.name), entry.begin, end);
    end = entry.end;
  }
  PLAIT_CHECK(std::cmp_equal(end, data_bytes),
              "it is {}: expected {} bytes of tensor data, but got {}",
              std::cmp_greater(end, data_bytes) ? "truncated" : "corrupt", end, data_bytes);

  std::vector<StoredTensor> tensors;
  for (const Entry& entry : entries) {
    tensors.push_back(
        {*entry.name, empty(entry.shape, {.dtype = entry.dtype, .device = Device()})});
  }
  return tensors;
}

DecodedHeader decode(std::string& text, uint64_t data_bytes) {
  // A dict takes three levels of JSON, and a size at the bottom two.
  constexpr int kMaxDepth = 3 * kMaxNesting + 2;
  Json table = parse(text, kMaxDepth);
  expect(table.is_object());
  const Json metadata = std::move(table[kMetadataKey]);
  table.erase(kMetadataKey);
  expect(metadata.is_null() || metadata.is_object());

  if (!has_structure(metadata)) {
    std::vector<StoredTensor> tensors = allocate_tensors(table, data_bytes);
    Checkpoint::Dict dict;
    for (const StoredTensor& stored : tensors) dict.emplace_back(stored.name, stored.tensor);
    return {std::move(dict), std::move(tensors)};
  }

  verify_header(text, metadata);
  std::vector<StoredTensor> tensors = allocate_tensors(table, data_bytes);
  const Json checksums = parse(as_string(metadata.at(kChecksumsKey)), 1);
  for (StoredTensor& stored : tensors) {
    stored.checksum = parse_hex(as_string(checksums.at(stored.name)));
  }
  const Json structure = parse(as_string(metadata.at(kStructureKey)), kMaxDepth);
  Origins origins;
  Checkpoint checkpoint = StructureReader(tensors, origins).read(structure);
  return {std::move(checkpoint), std::move(tensors), std::move(origins)};
}

}  // namespace

uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

EncodedHeader encode_header(const Checkpoint& checkpoint,
                            FunctionRef<uint64_t(const Tensor&)> checksum_of) {
  StructureWriter writer;
  const std::string structure = dump(writer.write(checkpoint));
  std::vector<StoredTensor> tensors = writer.take_tensors();
  // Widest first, so that every tensor is aligned for readers that map the file.
  std::stable_sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) {
    return itemsize(a.tensor.dtype()) > itemsize(b.tensor.dtype());
  });

  Json table;
  Json checksums = Json::object();
  int64_t offset = 0;
  for (StoredTensor& stored : tensors) {
    const Tensor& tensor = stored.tensor;
    stored.checksum = checksum_of(tensor);
    checksums[stored.name] = checksum_text(*stored.checksum);
    const int64_t end = offset + tensor.numel() * itemsize(tensor.dtype());
    Json& entry = table[stored.name];
    entry["dtype"] = dtype_code(tensor.dtype());
    entry["shape"] = dims_to_json(tensor.shape());
    entry["data_offsets"] = dims_to_json({offset, end});
    offset = end;
  }
  Json& metadata = table[kMetadataKey];
  metadata[kVersionKey] = kVersion;
  metadata[kStructureKey] = structure;
  metadata[kChecksumsKey] = dump(checksums);
  metadata[kHeaderChecksumKey] = kBlankChecksum;

  std::string text = dump(table);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  PLAIT_CHECK_AS(ValueError, text.size() <= kMaxHeaderBytes,
                 "save: expected a header of at most {} bytes, but got {}; keep bulk data in "
                 "tensors",
                 kMaxHeaderBytes, text.size());
  text.replace(header_checksum_position(text), kBlankChecksum.size(), header_checksum(text));
  return {std::move(text), std::move(tensors)};
}

DecodedHeader decode_header(std::string text, uint64_t data_bytes) {
  try {
    return decode(text, data_bytes);
  } catch (const Json::exception&) {
    // The library's message would quote any amount of the file.
    fail_malformed();
  }
}

}  // namespace plait::io
