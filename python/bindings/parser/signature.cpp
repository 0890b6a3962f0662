// Reads signatures, and writes them out for stubs and for `inspect`.

#include "parser/signature.h"

#include <algorithm>
#include <map>

#include "core/check.h"

namespace plait::python {
namespace {

using namespace nb::literals;

/// The same few literals recur, so each is evaluated once.
PyObject* evaluate(const std::string& literal) {
  static std::map<std::string, PyObject*> known;
  PyObject*& value = known[literal];
  if (value == nullptr) {
    const nb::dict no_names;
    value = PyRun_String(literal.c_str(), Py_eval_input, no_names.ptr(), no_names.ptr());
  }
  if (value == nullptr) throw nb::python_error();
  return value;
}

/// From `name[?][: annotation][=default]`.
Parameter read_parameter(std::string_view text, const ArgumentType& type, size_t slot) {
  const std::vector<std::string_view> sides = split_outside_brackets(text, '=');
  const std::vector<std::string_view> head = split_outside_brackets(sides[0], ':');
  std::string name(head[0]);
  Parameter parameter{.type = &type, .slot = slot, .takes_none = name.ends_with('?')};
  if (parameter.takes_none) name.pop_back();
  parameter.name = PyUnicode_InternFromString(name.c_str());
  if (head.size() > 1) parameter.annotation = head[1];
  if (sides.size() > 1) parameter.default_value = evaluate(std::string(sides[1]));
  parameter.takes_none |= type.takes_none || parameter.default_value == Py_None;
  return parameter;
}

}  // namespace

std::vector<std::string_view> split_outside_brackets(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size() && (depth > 0 || text[i] != separator)) {
      depth += (text[i] == '(' || text[i] == '[') - (text[i] == ')' || text[i] == ']');
      continue;
    }
    std::string_view part = text.substr(start, i - start);
    while (part.starts_with(' ')) part.remove_prefix(1);
    while (part.ends_with(' ')) part.remove_suffix(1);
    if (!part.empty()) parts.push_back(part);
    start = i + 1;
  }
  return parts;
}

std::string spell(const Annotation& annotation, bool is_result) {
  std::string text;
  const std::type_info* const* next_class = annotation.classes;
  int part = 0;  // "@a@b@" is `a` in an argument and `b` in a result
  for (const char letter : std::string_view(annotation.text)) {
    const bool is_shown = part == 0 || (part == 2) == is_result;
    if (letter == '@') {
      part = (part + 1) % 3;
    } else if (letter == '%') {
      const nb::handle type = NB_CALL(nb_type_lookup)(NB_CTX, *next_class++);
      if (is_shown) text += type.is_valid() ? nb::type_name(type).c_str() : "object";
    } else if (is_shown && letter != '^' && letter != '$' && letter != '!') {
      text += letter;
    }
  }
  return text;
}

Overload::Overload(Forms forms, std::string_view signature, const Callable& callable,
                   std::string_view doc)
    : callable(callable), forms(forms), doc(doc) {
  const size_t open = signature.find('(');
  const size_t close = signature.rfind(')');
  if (const size_t arrow = signature.find("-> ", close); arrow != std::string_view::npos) {
    result = signature.substr(arrow + 3);
  }
  const size_t arity = callable.parameters.size();
  size_t next_slot = 0;
  size_t own_slot = arity;
  const auto add_own = [&](std::string_view text, const ArgumentType& type) {
    parameters.push_back(read_parameter(text, type, own_slot++));
  };
  const auto add_out = [&] {
    out = parameters.size();
    add_own("out=None", callable.returns_tensor ? kArgumentType<Tensor> : kArgumentType<OutList>);
  };
  const bool takes_out = has(kOut) && has(kFunction);

  bool is_keyword_only = false;
  for (std::string_view item :
       split_outside_brackets(signature.substr(open + 1, close - open - 1), ',')) {
    if (item == "/") {
      for (Parameter& parameter : parameters) parameter.is_positional_only = true;
    } else if (item == "*") {
      is_keyword_only = true;
    } else if (item == "out=None" && has(kOut)) {
      if (takes_out) add_out();
    } else if (item == "**options") {
      is_keyword_only = true;
      options_slot = next_slot++;
      first_option = parameters.size();
      add_own("dtype=None", kArgumentType<OptionalDType>);
      add_own("device=None", kArgumentType<OptionalDevice>);
      add_own("requires_grad=False", kArgumentType<bool>);
      add_own("layout=None", kArgumentType<std::optional<Strided>>);
      add_own("pin_memory=None", kArgumentType<std::optional<bool>>);
    } else {
      if (item.starts_with('*')) {
        item.remove_prefix(1);
        is_variadic = is_keyword_only = true;
      }
      PLAIT_CHECK(next_slot < arity, "{}: names more than the {} parameters", signature, arity);
      parameters.push_back(read_parameter(item, *callable.parameters[next_slot], next_slot));
      ++next_slot;
    }
    if (!is_keyword_only) positional = parameters.size();
  }
  if (takes_out && !out) add_out();

  if (has(kMethod) || is_in_place()) {
    const auto self = parameters.begin() + static_cast<ptrdiff_t>(find("input").value_or(0));
    std::rotate(parameters.begin(), self, self + 1);
    if (!has(kInPlaceFunction)) parameters[0].name = PyUnicode_InternFromString("self");
  }
  size_t bytes = 0;
  for (Parameter& parameter : parameters) {
    parameter.offset = bytes;
    has_owning_casters |= parameter.type->destroy != nullptr;
    bytes += (parameter.type->size + alignof(max_align_t) - 1) & -alignof(max_align_t);
  }
  PLAIT_CHECK(next_slot == arity, "{}: names {} of {} parameters", signature, next_slot, arity);
  PLAIT_CHECK(own_slot <= kMostParameters && bytes <= kMostSlotBytes,
              "{}: has more parameters than a call has room for", signature);
}

std::optional<size_t> Overload::find(std::string_view name) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].spelling() == name) return i;
  }
  return std::nullopt;
}

nb::dict Overload::annotations() const {
  nb::dict types;
  for (const Parameter& parameter : parameters) {
    const bool adds_none = parameter.takes_none && !parameter.type->takes_none;
    types[nb::handle(parameter.name)] =
        !parameter.annotation.empty()
            ? parameter.annotation
            : spell(parameter.type->annotation) + (adds_none ? " | None" : "");
  }
  types["return"] = result.empty() ? spell(callable.result, true) : result;
  return types;
}

nb::object Overload::inspected() const {
  const nb::module_ inspect = nb::module_::import_("inspect");
  const nb::object type = inspect.attr("Parameter");
  const nb::object empty = type.attr("empty");
  nb::list listed;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    const char* kind = i < positional ? "POSITIONAL_OR_KEYWORD" : "KEYWORD_ONLY";
    if (parameter.is_positional_only) kind = "POSITIONAL_ONLY";
    if (i == positional && is_variadic) kind = "VAR_POSITIONAL";
    const nb::handle value = parameter.default_value ? parameter.default_value : empty.ptr();
    listed.append(type(nb::handle(parameter.name), type.attr(kind), "default"_a = value));
  }
  return inspect.attr("Signature")(listed);
}

}  // namespace plait::python
