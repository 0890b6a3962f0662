#include "graph/attributes.h"

#include <utility>

#include "ops/kernel_rule.h"

namespace plait::graph {
namespace {

/// Makes plain data of what it is shown.
class Writer final : public FieldVisitor {
 public:
  static Checkpoint write(Part part) {
    Writer writer;
    part(writer);
    if (writer.items_) return std::move(*writer.items_);
    if (writer.fields_) return std::move(*writer.fields_);
    return std::move(writer.result_);
  }

  void visit(bool& value) override { result_ = value; }
  void visit(int64_t& value) override { result_ = value; }
  void visit(double& value) override { result_ = value; }
  void visit(std::string& value) override { result_ = value; }
  void visit(Scalar& value) override {
    if (value.dtype() == DType::Bool) {
      result_ = value.as<bool>();
    } else {
      result_ = value.is_floating_point() ? Checkpoint(value.as<double>()) : value.as<int64_t>();
    }
  }
  void visit(std::optional<int64_t>& value) override {
    if (value) result_ = *value;
  }

  size_t begin_list(size_t length) override {
    items_.emplace();
    return length;
  }
  void visit_item(size_t /*index*/, Part item) override { items_->push_back(write(item)); }
  void begin_struct() override { fields_.emplace(); }
  void visit_field(std::string_view name, Presence presence, Part field) override {
    if (presence == Presence::Omitted) return;
    fields_->emplace_back(std::string(name), write(field));
  }

 private:
  /// One of the three is what it was shown.
  Checkpoint result_;
  std::optional<Checkpoint::List> items_;
  std::optional<Checkpoint::Dict> fields_;
};

/// Fills what it is shown from plain data.
class Reader final : public FieldVisitor {
 public:
  explicit Reader(const Checkpoint& saved) : saved_(saved) {}

  void visit(bool& value) override { value = saved_.as<bool>(); }
  void visit(int64_t& value) override { value = saved_.as<int64_t>(); }
  void visit(double& value) override { value = saved_.as<double>(); }
  void visit(std::string& value) override { value = saved_.as<std::string>(); }
  void visit(Scalar& value) override {
    if (saved_.is<bool>()) {
      value = saved_.as<bool>();
    } else {
      value = saved_.is<double>() ? Scalar(saved_.as<double>()) : Scalar(saved_.as<int64_t>());
    }
  }
  void visit(std::optional<int64_t>& value) override {
    value = saved_.is<Checkpoint::None>() ? std::nullopt : std::optional(saved_.as<int64_t>());
  }

  size_t begin_list(size_t /*length*/) override { return saved_.items().size(); }
  void visit_item(size_t index, Part item) override {
    Reader own(saved_.items()[index]);
    item(own);
  }
  void begin_struct() override {}
  void visit_field(std::string_view name, Presence presence, Part field) override {
    const std::string key(name);
    if (presence != Presence::Required && !saved_.contains(key)) return;
    Reader own(saved_.at(key));
    field(own);
  }

 private:
  const Checkpoint& saved_;
};

}  // namespace

Checkpoint describe_attributes(const KernelUse& use) {
  return Writer::write([&](FieldVisitor& writer) { use.type->show(use.attributes, writer); });
}

std::unique_ptr<Op> restore_op(std::string_view name, const Checkpoint& attributes,
                               const Operands& given) {
  Reader reader(attributes);
  return KernelRule::make_op(name, reader, given);
}

std::string to_text(const Checkpoint& attributes) {
  if (attributes.is<bool>()) return attributes.as<bool>() ? "true" : "false";
  if (attributes.is<int64_t>()) return std::to_string(attributes.as<int64_t>());
  if (attributes.is<double>()) return fmt::format("{}", attributes.as<double>());
  if (attributes.is<std::string>()) return "'" + attributes.as<std::string>() + "'";
  if (attributes.is<Checkpoint::None>()) return "none";
  std::string text;
  const auto add = [&](const std::string& label, const Checkpoint& value) {
    const std::string own = to_text(value);
    text +=
        (text.empty() ? "" : ", ") + label + (value.is<Checkpoint::Dict>() ? "(" + own + ")" : own);
  };
  if (attributes.is<Checkpoint::List>()) {
    for (const Checkpoint& item : attributes.items()) add("", item);
    return "[" + text + "]";
  }
  for (const auto& [key, value] : attributes.entries())
    add(std::get<std::string>(key) + "=", value);
  return text;
}

}  // namespace plait::graph
