#include "binder.h"

#include <array>

namespace plait::python {

void Binder::op(Forms forms, std::string_view signature, const Callable& callable,
                std::string_view doc) const {
  constexpr Forms kPlaces = kFunction | kMethod | kInPlaceMethod | kInPlaceFunction;
  const auto add = [&](Form form, nb::handle scope, std::string_view text, std::string_view about) {
    if ((forms & form) != 0) define(scope, (forms & ~kPlaces) | form, text, callable, about);
  };
  std::string of_function(signature);
  const size_t star = of_function.find(" *");
  if ((forms & kMethod) != 0 && star != std::string::npos && std::isalpha(signature[star + 2])) {
    of_function.erase(star + 1, 1);
  }
  add(kFunction, module, of_function, doc);
  add(kMethod, tensor, signature, doc);
  if ((forms & (kInPlaceMethod | kInPlaceFunction)) == 0) return;

  const std::string_view name = signature.substr(0, signature.find('('));
  const std::string in_place = fmt::format("{}_{}", name, signature.substr(name.size()));
  const std::string about = fmt::format("`{}` in place.", name);
  add(kInPlaceMethod, tensor, in_place, about);
  add(kInPlaceFunction, module, in_place, about);
}

void Binder::alias(const char* alias, const char* name) const {
  for (const nb::handle scope : {nb::handle(module), nb::handle(tensor)}) {
    for (const char* suffix : {"", "_"}) {
      const std::string original = name + std::string(suffix);
      if (!nb::hasattr(scope, original.c_str())) continue;
      scope.attr((alias + std::string(suffix)).c_str()) = scope.attr(original.c_str());
    }
  }
}

void Binder::show(Home home, const char* name) const {
  // Each public module imports all names of the private one beside it.
  static constexpr std::array<std::pair<const char*, const char*>, 5> kModules = {
      {{"plait.nn.functional", "plait._functional_ops"},
       {"plait.special", "plait._special_ops"},
       {"plait.linalg", "plait._linalg_ops"},
       {"plait.fft", "plait._fft_ops"},
       {"plait.signal.windows", "plait._windows_ops"}}};
  const auto [public_name, private_name] = kModules[static_cast<size_t>(home)];
  const nb::handle names = PyImport_AddModule(private_name);
  if (!names.is_valid()) throw nb::python_error();
  const char* shown_as = name + (*name == '_' ? 1 : 0);
  const nb::object function = module.attr(name);
  names.attr(shown_as) = function;
  names.attr("__dict__").attr("setdefault")("__all__", nb::list()).attr("append")(shown_as);
  if (*name == '_') known_as(function, shown_as, public_name);
}

}  // namespace plait::python
