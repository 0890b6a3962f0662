#include "io/header.h"

// xxHash as a header only: one function does not justify another library to link.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>

#include "core/check.h"
#include "core/layout.h"
#include "io/structure.h"
#include "plait/ops/creation.h"

namespace plait::io {
namespace {

constexpr const char* kVersionKey = "plait.version";
constexpr const char* kStructureKey = "plait.structure";
constexpr const char* kChecksumsKey = "plait.checksums";
constexpr const char* kHeaderChecksumKey = "plait.header_checksum";

/// What stands in for the header's checksum while that is computed.
constexpr std::string_view kBlankChecksum = "0000000000000000";

/// In the order of `kAllDTypes`.
constexpr std::array<std::string_view, kAllDTypes.size()> kDTypeCodes = {
    "BOOL", "U8",  "I8",  "I16", "I32", "I64",  "F16",     "BF16",   "F32",
    "F64",  "U16", "U32", "U64", "C64", "C128", "F8_E4M3", "F8_E5M2"};

std::string_view dtype_code(DType dtype) { return kDTypeCodes[static_cast<size_t>(dtype)]; }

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

/// Whether plait wrote the file. Any one key decides, so damage to another cannot turn checks off.
bool has_structure(const Json& metadata) {
  return metadata.contains(kVersionKey) || metadata.contains(kStructureKey) ||
         metadata.contains(kChecksumsKey) || metadata.contains(kHeaderChecksumKey);
}

void verify_header(std::string& text, const Json& metadata) {
  // A later version may compute its checksums in another way.
  const std::string& version = as_string(metadata.at(kVersionKey));
  PLAIT_CHECK(
      version.size() == 1 && version[0] >= '1' && version[0] - '0' <= kLatestVersion,
      "it has format version {}, but this plait reads versions 1 to {}; a newer plait wrote "
      "it, or it is corrupt",
      quote(version), kLatestVersion);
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
  // A dict with a type takes four levels of JSON, as does a view with a type at the bottom.
  constexpr int kMaxDepth = 4 * (kMaxNesting + 1);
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
  Checkpoint checkpoint = decode_structure(structure, tensors, origins);
  return {std::move(checkpoint), std::move(tensors), std::move(origins)};
}

}  // namespace

uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

EncodedHeader encode_header(const Checkpoint& checkpoint,
                            FunctionRef<uint64_t(const Tensor&)> checksum_of) {
  auto [json, tensors, version] = encode_structure(checkpoint);
  const std::string structure = dump(json);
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
  metadata[kVersionKey] = std::to_string(version);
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
