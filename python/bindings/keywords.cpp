// Keywords that whole classes of functions accept, added to them once all are bound:
//
//   axis, keepdims       other names for `dim` and `keepdim`
//   layout, pin_memory   on factories, which are the functions with `device` and `requires_grad`
//   out                  on the factories that start from no tensor or data
//
// Each such function's vectorcall slot is pointed at a filter, which passes a call on untouched
// unless it has one of these keywords. Other functions are left as they are.

#include <algorithm>
#include <array>
#include <bitset>
#include <string>
#include <unordered_map>
#include <utility>

#include "binder.h"
#include "ops/results.h"
#include "plait/accelerator.h"

namespace plait::python {
namespace {

enum Keyword : uint8_t { kAxis, kKeepdims, kLayout, kPinMemory, kOut, kKeywordCount };
using Keywords = std::bitset<kKeywordCount>;
constexpr std::array<const char*, kKeywordCount> kNames = {"axis", "keepdims", "layout",
                                                           "pin_memory", "out"};

// These are filled while the module loads, and live as long as it does.
std::array<PyObject*, kKeywordCount> interned_names{};
std::unordered_map<PyObject*, Keywords> added_keywords;
PyObject* strided = nullptr;
/// nanobind's few entry points. Each has a filter of its own, which thus needs no look-up.
std::array<vectorcallfunc, 8> entry_points{};

Keywords keywords_among(PyObject* names) {
  Keywords found;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); ++i) {
    PyObject* name = PyTuple_GET_ITEM(names, i);
    const bool interned = PyUnicode_CHECK_INTERNED(name) != 0;
    for (size_t k = 0; k < kKeywordCount; ++k) {
      if (interned ? name == interned_names[k] : PyUnicode_Compare(name, interned_names[k]) == 0) {
        found.set(k);
      }
    }
  }
  return found;
}

/// A call whose added keywords are taken out one by one.
class Call {
 public:
  Call(nb::handle function, nb::tuple arguments, nb::dict keywords)
      : function_(function),
        name_(nb::cast<std::string>(function.attr("__name__"))),
        arguments_(std::move(arguments)),
        keywords_(std::move(keywords)) {}

  nb::object run(Keywords given) {
    if (given[kAxis]) rename(kAxis, "dim");
    if (given[kKeepdims]) rename(kKeepdims, "keepdim");
    if (given[kLayout]) {
      const nb::object layout = take(kLayout);
      check_type(layout.is_none() || layout.ptr() == strided, kLayout, "plait.strided", layout);
    }
    const nb::object pins = given[kPinMemory] ? take(kPinMemory) : nb::none();
    check_type(pins.is_none() || nb::isinstance<nb::bool_>(pins), kPinMemory, "a bool", pins);
    const nb::object out = given[kOut] ? take(kOut) : nb::none();
    if (!out.is_none()) return run_into(out);
    const nb::object result = function_(*arguments_, **keywords_);
    // Without an accelerator it is a hint that has nothing to act on.
    if (!pins.is(nb::bool_(true)) || !current_accelerator()) return result;
    const auto values = nb::cast<Tensor>(result);
    return nb::cast(pin_memory(values.detach()).requires_grad_(values.requires_grad()));
  }

 private:
  nb::object take(Keyword keyword) { return keywords_.attr("pop")(kNames[keyword]); }

  void rename(Keyword alias, const char* name) {
    PLAIT_CHECK_AS(TypeError, !keywords_.contains(name), "{}: expected `{}` or `{}`, but got both",
                   name_, name, kNames[alias]);
    keywords_[name] = take(alias);
  }

  void check_type(bool holds, Keyword keyword, const char* expected, nb::handle value) const {
    PLAIT_CHECK_AS(TypeError, holds, "{}: expected `{}` to be {}, but got {}", name_,
                   kNames[keyword], expected, type_of(value));
  }

  bool lacks(const char* name) { return keywords_.attr("get")(name).is_none(); }

  nb::object run_into(const nb::object& object) {
    const Tensor* out = as_tensor(object);
    check_type(out != nullptr, kOut, "a tensor", object);
    if (lacks("dtype")) keywords_["dtype"] = out->dtype();
    if (lacks("device")) keywords_["device"] = out->device();
    const auto result = nb::cast<Tensor>(function_(*arguments_, **keywords_));
    PLAIT_CHECK(result.dtype() == out->dtype() && result.device() == out->device(),
                "{}: expected `out` to be {} on {}, but got {} on {}", name_, result.dtype(),
                result.device(), out->dtype(), out->device());
    assign_out(name_, *out, result.detach(), {});
    if (result.requires_grad()) out->requires_grad_();
    return object;
  }

  nb::handle function_;
  std::string name_;
  nb::tuple arguments_;
  nb::dict keywords_;
};

/// `Call` as a Python function, so that nanobind translates its exceptions.
PyObject* run_call = nullptr;

PyObject* call_with(Keywords given, PyObject* function, PyObject* const* arguments, size_t flags,
                    PyObject* names) noexcept {
  const Py_ssize_t count = PyVectorcall_NARGS(flags);
  const nb::object positional = nb::steal(PyTuple_New(count));
  const nb::object keywords = nb::steal(PyDict_New());
  if (!positional.is_valid() || !keywords.is_valid()) return nullptr;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyTuple_SET_ITEM(positional.ptr(), i, Py_NewRef(arguments[i]));
  }
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); ++i) {
    if (PyDict_SetItem(keywords.ptr(), PyTuple_GET_ITEM(names, i), arguments[count + i]) != 0) {
      return nullptr;
    }
  }
  return PyObject_CallFunction(run_call, "OOOk", function, positional.ptr(), keywords.ptr(),
                               given.to_ulong());
}

template <size_t kEntry>
PyObject* filter(PyObject* function, PyObject* const* arguments, size_t flags,
                 PyObject* names) noexcept {
  if (names != nullptr) {
    Keywords given = keywords_among(names);
    if (given.any()) given &= added_keywords.find(function)->second;
    if (given.any()) return call_with(given, function, arguments, flags, names);
  }
  return entry_points[kEntry](function, arguments, flags, names);
}

void install_filter(nb::handle function) {
  static constexpr std::array<vectorcallfunc, entry_points.size()> kFilters = {
      filter<0>, filter<1>, filter<2>, filter<3>, filter<4>, filter<5>, filter<6>, filter<7>};
  auto& slot = *reinterpret_cast<vectorcallfunc*>(reinterpret_cast<char*>(function.ptr()) +
                                                  Py_TYPE(function.ptr())->tp_vectorcall_offset);
  const auto entry = std::ranges::find_if(
      entry_points, [&](vectorcallfunc known) { return known == slot || known == nullptr; });
  PLAIT_CHECK(entry != entry_points.end(), "nanobind has more entry points than expected");
  *entry = std::exchange(slot, kFilters[entry - entry_points.begin()]);
}

Keywords keywords_for(nb::handle function) {
  std::string signatures;
  for (const nb::handle overload : function.attr("__nb_signature__")) {
    signatures += nb::cast<std::string>(overload[0]);
  }
  const auto has = [&](std::string_view name) {
    return signatures.find(fmt::format(" {}:", name)) != std::string::npos ||
           signatures.find(fmt::format("({}:", name)) != std::string::npos;
  };
  const bool is_factory = has("device") && has("requires_grad");
  const bool has_source =
      has("input") || has("data") || has("obj") || signatures.find("(self") != std::string::npos;
  Keywords keywords;
  keywords[kAxis] = has("dim");
  keywords[kKeepdims] = has("keepdim");
  keywords[kLayout] = keywords[kPinMemory] = is_factory;
  keywords[kOut] = is_factory && !has_source;
  for (size_t k = 0; k < kKeywordCount; ++k) {
    if (keywords[k] && has(kNames[k])) keywords.reset(k);
  }
  return keywords;
}

}  // namespace

void add_common_keywords(Binder& binder) {
  std::ranges::transform(kNames, interned_names.begin(), PyUnicode_InternFromString);
  strided = nb::object(binder.module.attr("strided")).release().ptr();
  run_call = nb::cpp_function(
                 [](nb::handle function, nb::tuple arguments, nb::dict keywords, uint64_t given) {
                   return Call(function, std::move(arguments), std::move(keywords)).run(given);
                 })
                 .release()
                 .ptr();

  for (const nb::handle scope : {nb::handle(binder.module), nb::handle(binder.tensor)}) {
    for (const nb::handle value : scope.attr("__dict__").attr("values")()) {
      if (!nb::hasattr(value, "__nb_signature__") || added_keywords.contains(value.ptr())) continue;
      const Keywords keywords = keywords_for(value);
      if (keywords.none()) continue;
      added_keywords.emplace(value.inc_ref().ptr(), keywords);
      install_filter(value);
    }
  }

  binder.module.def(
      "_added_keywords",
      [](nb::handle function) {
        std::vector<std::string> names;
        const auto found = added_keywords.find(function.ptr());
        for (size_t k = 0; found != added_keywords.end() && k < kKeywordCount; ++k) {
          if (found->second[k]) names.emplace_back(kNames[k]);
        }
        return names;
      },
      "function"_a.none(), "The keywords that a function accepts beyond its signature.");
}

}  // namespace plait::python
