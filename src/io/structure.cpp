#include "io/structure.h"

#include <cmath>
#include <limits>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "io/views.h"

namespace plait::io {
namespace {

Json tagged(const char* tag, Json value) {
  Json object;
  object[tag] = std::move(value);
  return object;
}

class StructureWriter {
 public:
  EncodedStructure run(const Checkpoint& checkpoint) && {
    Json json = write(checkpoint);
    share_memory(json);
    return {std::move(json), std::move(tensors_), version_};
  }

 private:
  Json write(const Checkpoint& node) {
    Json plain = std::visit([this](const auto& value) { return encode(value); }, node.value());
    if (node.python_type().empty()) return plain;
    version_ = 2;
    Json typed = tagged("type", node.python_type());
    typed["value"] = std::move(plain);
    if (!node.details().is<Checkpoint::None>() || !node.details().python_type().empty()) {
      check_nesting();
      typed["details"] = write_under("__details__", node.details());
    }
    return typed;
  }

  /// Turns the references to tensors that lie in another's memory into views of that.
  void share_memory(Json& structure) {
    std::unordered_map<std::string, Json> views;
    for (const Family& family : find_families(distinct_)) {
      const auto [base, is_new] = names_.try_emplace(&family.base.impl());
      if (is_new) base->second = add("__shared__", family.base);
      for (const auto& [tensor, layout] : family.views) {
        spend(base->second.size());
        Json reference = tagged("tensor", base->second);
        reference["view"] = {views.size(), dims_to_json(layout.shape), dims_to_json(layout.strides),
                             layout.offset};
        views.emplace(names_.at(&distinct_[tensor].impl()), std::move(reference));
      }
    }
    if (views.empty()) return;
    version_ = 2;
    redirect(structure, views);
    std::erase_if(tensors_, [&](const StoredTensor& stored) {
      return views.contains(stored.name) && !outermost_.contains(stored.name);
    });
  }

  static void redirect(Json& json, const std::unordered_map<std::string, Json>& views) {
    if (json.contains("tensor")) {
      const auto found = views.find(as_string(json["tensor"]));
      if (found != views.end()) json.update(found->second);
    } else if (json.is_structured()) {
      for (Json& item : json) redirect(item, views);
    }
  }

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
    const bool is_outermost = path_.size() == 1 && std::holds_alternative<std::string>(path_[0]);
    if (is_new || is_outermost) store(tensor);
    if (is_outermost) outermost_.insert(tensors_.back().name);
    if (is_new) {
      known->second = tensors_.back().name;
      distinct_.push_back(tensor);
    }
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
    add(std::move(name), tensor);
  }

  /// Returns the name that it got.
  const std::string& add(std::string name, const Tensor& tensor) {
    while (!taken_.insert(name).second) name += fmt::format("#{}", tensors_.size());
    tensors_.push_back({std::move(name), tensor});
    return tensors_.back().name;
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
  std::vector<Tensor> distinct_;
  std::unordered_set<std::string> outermost_;
  size_t name_bytes_ = 0;
  int version_ = 1;
};

class StructureReader {
 public:
  StructureReader(const std::vector<StoredTensor>& tensors, Origins& origins) : origins_(origins) {
    for (const StoredTensor& stored : tensors) tensors_.emplace(stored.name, stored.tensor);
  }

  Checkpoint read(const Json& json, int depth = 0) {
    if (!json.contains("type")) return plain(json, depth);
    const bool has_details = json.contains("details");
    expect(json.size() == (has_details ? 3 : 2) && (!has_details || depth < kMaxNesting));
    return plain(json.at("value"), depth)
        .with_python_type(as_string(json.at("type")),
                          has_details ? read(json.at("details"), depth + 1) : Checkpoint());
  }

 private:
  Checkpoint plain(const Json& json, int depth) {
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

  Tensor tensor(const Json& json) {
    const auto found = tensors_.find(as_string(json.at("tensor")));
    expect(found != tensors_.end());
    const Tensor& stored = found->second;
    Tensor result = json.contains("view") ? view(stored, json.at("view")) : stored;
    if (json.value("requires_grad", false)) result.requires_grad_();
    if (json.contains("from")) origins_[&stored.impl()].device = as_string(json.at("from"));
    return result;
  }

  Tensor view(const Tensor& base, const Json& json) {
    expect(as_array(json).size() == 4);
    Tensor& known = views_[as_integer(json[0])];
    if (!known.defined()) {
      known = view_of(base, {as_dims(json[1]), as_dims(json[2]), as_integer(json[3])});
      origins_[&known.impl()].base = base;
    }
    return known;
  }

  Checkpoint::List items(const Json& json, int depth) {
    expect(depth < kMaxNesting);
    Checkpoint::List list;
    for (const Json& item : as_array(json)) list.push_back(read(item, depth + 1));
    return list;
  }

  Checkpoint::Dict entries(const Json& json, int depth) {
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
  std::unordered_map<int64_t, Tensor> views_;
  Origins& origins_;
};

}  // namespace

EncodedStructure encode_structure(const Checkpoint& checkpoint) {
  return StructureWriter().run(checkpoint);
}

Checkpoint decode_structure(const Json& json, const std::vector<StoredTensor>& tensors,
                            Origins& origins) {
  return StructureReader(tensors, origins).read(json);
}

}  // namespace plait::io
