// fmt 9.1 leaves this function to its library, but g++ and clang mangle its name differently.

#include <fmt/format.h>

template void fmt::detail::vformat_to(buffer<char>&, string_view, format_args, locale_ref);
