#include "backends/cpu/runtime/imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace plait::cpu {
namespace {

struct Library {
  uintptr_t base = 0;
  std::span<const Elf64_Phdr> segments;

  const Elf64_Phdr* segment(uint32_t type) const {
    const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
    return found != segments.end() ? &*found : nullptr;
  }

  bool holds(uintptr_t address) const {
    return std::ranges::any_of(segments, [&](const Elf64_Phdr& one) {
      return one.p_type == PT_LOAD && address - (base + one.p_vaddr) < one.p_memsz;
    });
  }
};

Library library_of(const void* inside) {
  std::pair<uintptr_t, Library> search{reinterpret_cast<uintptr_t>(inside), {}};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        auto& [address, found] = *static_cast<decltype(search)*>(data);
        const Library library{info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
        if (!library.holds(address)) return 0;
        found = library;
        return 1;
      },
      &search);
  return search.second;
}

struct Slot {
  std::string_view name;
  /// Where the library keeps the symbol's address.
  void** word;
  /// Null unless the library defines the symbol itself, as a function.
  void* own_function;
};

std::vector<Slot> import_table(const Library& library) {
  const Elf64_Phdr* dynamic = library.segment(PT_DYNAMIC);
  if (dynamic == nullptr) return {};
  std::map<int64_t, uintptr_t> tags;
  for (const auto* entry = reinterpret_cast<const Elf64_Dyn*>(library.base + dynamic->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    tags[entry->d_tag] = entry->d_un.d_val;
  }
  // glibc makes these addresses absolute, and other loaders do not.
  const auto address = [&](int64_t tag) {
    return library.holds(tags[tag]) ? tags[tag] : library.base + tags[tag];
  };
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(address(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));
  std::vector<Slot> table;
  for (const auto& [list, bytes] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& entry : std::span(reinterpret_cast<const Elf64_Rela*>(address(list)),
                                             tags[bytes] / sizeof(Elf64_Rela))) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(entry.r_info)];
      const bool is_own = symbol.st_shndx != SHN_UNDEF;
      if (symbol.st_name == 0 || (is_own && ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)) continue;
      table.push_back({names + symbol.st_name,
                       reinterpret_cast<void**>(library.base + entry.r_offset),
                       is_own ? reinterpret_cast<void*>(library.base + symbol.st_value) : nullptr});
    }
  }
  return table;
}

/// Sets the access to the pages that the loader made read-only once it had filled them.
bool protect_tables(const Library& library, int access) {
  const Elf64_Phdr* tables = library.segment(PT_GNU_RELRO);
  if (tables == nullptr) return true;
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t begin = (library.base + tables->p_vaddr) / page * page;
  const uintptr_t end = (library.base + tables->p_vaddr + tables->p_memsz) / page * page;
  return mprotect(reinterpret_cast<void*>(begin), end - begin, access) == 0;
}

using Edits = std::vector<std::pair<void**, void*>>;

bool write(const Library& library, const Edits& edits) {
  if (!protect_tables(library, PROT_READ | PROT_WRITE)) return false;
  for (const auto& [word, address] : edits) std::atomic_ref(*word).store(address);
  protect_tables(library, PROT_READ);
  return true;
}

}  // namespace

bool replace_imports(const void* inside, std::initializer_list<std::string_view> prefixes,
                     std::span<const Import> replacements) {
  const Library library = library_of(inside);
  Edits edits;
  for (const Slot& slot : import_table(library)) {
    const auto starts = [&](std::string_view prefix) { return slot.name.starts_with(prefix); };
    if (slot.own_function != nullptr || std::ranges::none_of(prefixes, starts)) continue;
    const auto replacement = std::ranges::find(replacements, slot.name, &Import::name);
    if (replacement == replacements.end()) return false;
    edits.emplace_back(slot.word, replacement->address);
  }
  return !edits.empty() && write(library, edits);
}

bool replace_own_functions(const void* inside, std::span<const Import> replacements) {
  const Library library = library_of(inside);
  Edits edits;
  for (const Slot& slot : import_table(library)) {
    if (slot.own_function == nullptr) continue;
    const auto replacement = std::ranges::find(replacements, slot.name, &Import::name);
    edits.emplace_back(
        slot.word, replacement != replacements.end() ? replacement->address : slot.own_function);
  }
  return write(library, edits);
}

}  // namespace plait::cpu
