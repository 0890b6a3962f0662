// Says why a call fits no overload.

#include <algorithm>
#include <map>

#include "binder.h"
#include "parser/arguments.h"

namespace plait::python {
namespace {

using Fault = Arguments::Fault;

constexpr std::string_view kSequence = "collections.abc.Sequence[";

bool has_type(const ArgumentType& type, nb::handle object) {
  if (object.is_none() && !type.takes_none) return false;
  alignas(max_align_t) std::byte slot[kMostSlotBytes];
  cleanup_list temporaries(nullptr);
  const bool loads = type.load(slot, object.ptr(), &temporaries);
  if (type.destroy != nullptr) type.destroy(slot);
  temporaries.release();
  return loads;
}

std::string in_words(std::string_view annotation, bool is_plural = false);

std::string noun_for(std::string_view type, bool is_plural) {
  static const std::map<std::string_view, std::string_view> kNouns = {
      {"Tensor", "tensor"}, {"float", "number"}, {"complex", "number"}, {"bytes", "bytes object"}};
  const size_t open = std::min(type.find('['), type.size());
  const std::string_view inside = type.substr(open).substr(open < type.size());
  if (type.starts_with(kSequence)) {
    const std::string items = in_words(inside.substr(0, inside.size() - 1), true);
    return fmt::format("{}{} of {}", items == "ints" ? "tuple" : "sequence", is_plural ? "s" : "",
                       items);
  }
  std::string_view name = type.substr(0, open);
  name.remove_prefix(name.rfind('.') + 1);
  name.remove_prefix(name.starts_with('_'));
  if (name == "tuple" && !inside.empty()) {
    const auto items = split_outside_brackets(inside.substr(0, inside.size() - 1), ',');
    return fmt::format("tuple of {} {}", items.size(), in_words(items[0], true));
  }
  if (name == "layout") return "layout such as plait.strided";
  const auto noun = kNouns.find(name);
  return fmt::format("{}{}", noun != kNouns.end() ? noun->second : name, is_plural ? "s" : "");
}

/// "Tensor | float | None" gives "a tensor or a number".
std::string in_words(std::string_view annotation, bool is_plural) {
  const std::vector<std::string_view> types = split_outside_brackets(annotation, '|');
  const bool has_dims = std::ranges::count(types, "collections.abc.Sequence[int]") > 0;
  std::vector<std::string> choices;
  for (const std::string_view type : types) {
    if (type == "None" || (type == "int" && has_dims)) continue;
    const std::string noun = noun_for(type, is_plural);
    const bool has_vowel = std::string_view("aeioAEIO").find(noun[0]) != std::string_view::npos;
    const std::string choice = (is_plural ? "" : has_vowel ? "an " : "a ") + noun;
    if (std::ranges::count(choices, choice) == 0) choices.push_back(choice);
  }
  return listed(choices, " or ");
}

/// `others` is what further overloads take in the same place.
std::string complaint(const ArgumentType& type, nb::handle value, const std::string& others = {}) {
  const std::string annotation = spell(type.annotation);
  const std::string expected = in_words(others + annotation);
  if (is_list(value) && annotation.find(kSequence) != std::string::npos) {
    const nb::tuple items(value);
    for (size_t i = 0; i < items.size(); ++i) {
      // A sequence of a fixed length refuses every item that comes alone.
      if (!has_type(type, nb::tuple()) || has_type(type, nb::make_tuple(items[i]))) continue;
      return fmt::format("must be {}, but item {} is {}", expected, i, type_of(items[i]));
    }
  }
  if (is_list(value) && (annotation.starts_with(kSequence) || annotation.starts_with("tuple"))) {
    return fmt::format("must be {}, not {:.80}", expected, nb::repr(value).c_str());
  }
  if (PyLong_CheckExact(value.ptr()) && has_type(type, nb::int_(1))) return "is out of range";
  return fmt::format("must be {}, not {}", expected, type_of(value));
}

std::string missing(const Overload& overload, const Arguments& arguments) {
  std::vector<std::string> names;
  const size_t end = overload.positional + overload.is_variadic;
  bool is_positional = false;
  for (size_t i = 0; i < overload.parameters.size() && !(i == end && is_positional); ++i) {
    if (arguments.objects()[i] != nullptr) continue;
    is_positional = i < end;
    names.push_back(fmt::format("'{}'", overload.parameters[i].spelling()));
  }
  return fmt::format("missing {} required {} argument{}: {}", names.size(),
                     is_positional ? "positional" : "keyword-only", names.size() > 1 ? "s" : "",
                     listed(names, names.size() > 2 ? ", and " : " and "));
}

std::string too_many(const Overload& overload, size_t given) {
  const size_t most = overload.positional;
  const auto least = static_cast<size_t>(std::ranges::count(
      std::span(overload.parameters).first(most), nullptr, &Parameter::default_value));
  return fmt::format(
      "takes {} positional argument{} but {} {} given",
      least == most ? std::to_string(most) : fmt::format("from {} to {}", least, most),
      least == 1 && most == 1 ? "" : "s", given, given == 1 ? "was" : "were");
}

/// How near a call comes to an overload: more of its arguments fit, or else their names all do.
struct Verdict {
  std::pair<int, bool> nearness{-1, false};
  /// Follows "name()" if the names or the count are at fault.
  std::string message{};
  /// Otherwise, the first argument of a wrong type.
  const Parameter* parameter = nullptr;
  nb::object value{};
};

Verdict judge(const Overload& overload, const Call& call) {
  const Arguments arguments(overload, call);
  Verdict verdict{{0, arguments.fault() == Fault::None}};
  for (size_t i = 0; i < overload.parameters.size(); ++i) {
    const Parameter& parameter = overload.parameters[i];
    PyObject* object = arguments.objects()[i];
    if (object == nullptr || (i >= call.positional && object == parameter.default_value)) continue;
    if ((object == Py_None && parameter.takes_none) || has_type(*parameter.type, object)) {
      ++verdict.nearness.first;
    } else if (verdict.parameter == nullptr) {
      verdict.parameter = &parameter;
      verdict.value = nb::borrow(object);
    }
  }
  const nb::str name = nb::repr(arguments.culprit() ? arguments.culprit() : Py_None);
  if (arguments.fault() == Fault::TooMany) {
    verdict.message = " " + too_many(overload, call.positional);
  } else if (arguments.fault() == Fault::Missing) {
    verdict.message = " " + missing(overload, arguments);
  } else if (arguments.fault() == Fault::Unknown) {
    verdict.message = fmt::format(" got an unexpected keyword argument {}", name.c_str());
  } else if (arguments.fault() == Fault::Repeated) {
    verdict.message = fmt::format(" got multiple values for argument {}", name.c_str());
  }
  return verdict;
}

}  // namespace

std::string listed(const std::vector<std::string>& items, std::string_view last_link) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += i + 1 < items.size() ? ", " : last_link;
    text += items[i];
  }
  return text;
}

std::string type_of(nb::handle object) {
  if (is_pytorch_tensor(object.type()))
    return "a PyTorch tensor; convert it with plait.from_dlpack";
  const std::string name = Py_TYPE(object.ptr())->tp_name;
  const size_t hidden = name.starts_with("plait._") ? name.rfind('.') + 1 : 0;
  return name.substr(hidden + (name[hidden] == '_'));
}

void refuse_value(std::string_view subject, const ArgumentType& type, nb::handle value) {
  fail<TypeError>("{} {}", subject, complaint(type, value));
}

nb::object refuse(const Function& function, const Call& call) {
  // PyTorch's reflected operator would only fail in turn, and speak of two classes named Tensor.
  if (function.overloads[0].has(kOperator) && call.positional == 2 &&
      !is_pytorch_tensor(Py_TYPE(call.values[1]))) {
    return nb::not_implemented();
  }
  Verdict nearest;
  std::string others;
  for (const Overload& overload : function.overloads) {
    Verdict verdict = judge(overload, call);
    if (verdict.nearness > nearest.nearness) {
      nearest = std::move(verdict);
      others.clear();
    } else if (verdict.nearness == nearest.nearness && verdict.parameter && nearest.parameter &&
               verdict.parameter->name == nearest.parameter->name) {
      others += spell(verdict.parameter->type->annotation) + " | ";
    }
  }
  PLAIT_CHECK_AS(
      TypeError, nearest.message.empty() && nearest.parameter != nullptr, "{}(){}",
      function.shown_name,
      nearest.message.empty() ? ": the arguments changed while they were read" : nearest.message);
  const std::string subject =
      function.is_setter
          ? fmt::format("attribute '{}'", function.shown_name)
          : fmt::format("{}(): argument '{}'", function.shown_name, nearest.parameter->spelling());
  fail<TypeError>("{} {}", subject, complaint(*nearest.parameter->type, nearest.value, others));
}

}  // namespace plait::python
