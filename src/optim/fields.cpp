#include "optim/fields.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace plait::optim {
namespace {

bool is_sequence(const Checkpoint& value) {
  return value.is<Checkpoint::List>() || value.is<Checkpoint::Tuple>();
}

std::string described(const Checkpoint& value) {
  if (value.is<std::string>()) return fmt::format("'{}'", value.as<std::string>());
  if (value.is<double>()) return fmt::format("{}", value.as<double>());
  if (value.is<int64_t>()) return fmt::format("{}", value.as<int64_t>());
  if (value.is<Checkpoint::None>()) return "None";
  return is_sequence(value) ? "a sequence" : "a value of another type";
}

struct Reader {
  std::string_view owner;
  std::string_view key;
  const Checkpoint& value;

  void operator()(double* member) const { *member = number_of(owner, key, value); }
  void operator()(Count count) const { (*this)(count.value); }
  void operator()(bool* member) const {
    *member = !value.is<Checkpoint::None>() && number_of(owner, key, value) != 0;
  }
  void operator()(int64_t* member) const {
    const Checkpoint count = saved_count(number_of(owner, key, value));
    PLAIT_CHECK_AS(ValueError, count.is<int64_t>(),
                   "{}: expected a whole number of at most 2^53 for {}, but got {}", owner, key,
                   described(count));
    *member = count.as<int64_t>();
  }
  template <typename T>
  void operator()(std::optional<T>* member) const {
    if (value.is<Checkpoint::None>()) return member->reset();
    T given{};
    (*this)(&given);
    *member = given;
  }
  void operator()(std::pair<std::optional<double>, double>* member) const {
    PLAIT_CHECK_AS(TypeError, is_sequence(value) && value.items().size() == 2,
                   "{}: expected a pair for {}, but got {}", owner, key, described(value));
    Reader{owner, key, value.items()[0]}(&member->first);
    Reader{owner, key, value.items()[1]}(&member->second);
  }
  void operator()(Choice* member) const {
    member->index = 0;
    if (value.is<Checkpoint::None>()) return;
    std::string known = "None";
    for (const char* name : member->names) {
      if (name != nullptr) {
        if (value.is<std::string>() && value.as<std::string>() == name) return;
        known += fmt::format(", '{}'", name);
      }
      ++member->index;
    }
    fail<ValueError>("{}: expected one of {} for {}, but got {}", owner, known, key,
                     described(value));
  }
  void operator()(std::string* member) const {
    PLAIT_CHECK_AS(ValueError, value.is<std::string>(), "{}: expected a name for {}, but got {}",
                   owner, key, described(value));
    *member = value.as<std::string>();
  }
  template <size_t kSize>
  void operator()(std::array<double, kSize>* member) const {
    const std::vector<double> given = numbers();
    PLAIT_CHECK_AS(ValueError, given.size() == kSize, "{}: expected {} {}, but got {}", owner,
                   kSize, key, given.size());
    std::ranges::copy(given, member->begin());
  }
  void operator()(std::vector<double>* member) const { *member = numbers(); }
  void operator()(PerGroup* member) const {
    *member = is_sequence(value) ? PerGroup(numbers()) : PerGroup(number_of(owner, key, value));
  }
  void operator()(Checkpoint* member) const { *member = value; }

  std::vector<double> numbers() const {
    if (value.is<Tensor>()) return value.as<Tensor>().to_vector<double>();
    PLAIT_CHECK_AS(TypeError, is_sequence(value),
                   "{}: expected a sequence of numbers for {}, but got {}", owner, key,
                   described(value));
    std::vector<double> result;
    result.reserve(value.items().size());
    for (const Checkpoint& item : value.items()) result.push_back(number_of(owner, key, item));
    return result;
  }
};

struct Writer {
  Checkpoint operator()(const auto* member) const { return of(*member); }
  Checkpoint operator()(Count count) const { return saved_count(*count.value); }

  static Checkpoint of(const auto& value) { return value; }
  template <typename T>
  static Checkpoint of(const std::optional<T>& value) {
    return value ? Checkpoint(*value) : Checkpoint();
  }
  template <size_t kSize>
  static Checkpoint of(const std::array<double, kSize>& values) {
    return Checkpoint::Tuple{Checkpoint::List(values.begin(), values.end())};
  }
  static Checkpoint of(const std::pair<std::optional<double>, double>& pair) {
    return Checkpoint::Tuple{{of(pair.first), pair.second}};
  }
  static Checkpoint of(const Choice& choice) {
    const bool is_named = choice.index > 0 && choice.index < choice.names.size();
    return is_named ? Checkpoint(choice.names[choice.index]) : Checkpoint();
  }
  static Checkpoint of(const std::vector<double>& values) {
    return Checkpoint::List(values.begin(), values.end());
  }
  static Checkpoint of(const PerGroup& values) {
    return std::visit([](const auto& held) { return of(held); }, values);
  }
};

}  // namespace

Checkpoint Field::get() const { return std::visit(Writer(), member); }

void Field::set(std::string_view owner, const Checkpoint& value) const {
  std::visit(Reader{owner, key, value}, member);
}

void read_fields(std::string_view owner, const Fields& fields, Lookup find) {
  for (const Field& field : fields) {
    const std::optional<Checkpoint> value = find(field.key);
    PLAIT_CHECK_AS(ValueError, value, "{}: expected a state with {}, but got one without", owner,
                   field.key);
    field.set(owner, *value);
  }
}

Checkpoint::Dict write_fields(const Fields& fields) {
  Checkpoint::Dict entries;
  for (const Field& field : fields) entries.emplace_back(field.key, field.get());
  return entries;
}

double number_of(std::string_view owner, std::string_view key, const Checkpoint& value) {
  if (value.is<double>()) return value.as<double>();
  if (value.is<int64_t>()) return static_cast<double>(value.as<int64_t>());
  if (value.is<bool>()) return value.as<bool>() ? 1 : 0;
  PLAIT_CHECK_AS(TypeError, value.is<Tensor>(), "{}: expected a number for {}, but got {}", owner,
                 key, described(value));
  const auto& tensor = value.as<Tensor>();
  PLAIT_CHECK_AS(ValueError, tensor.numel() == 1,
                 "{}: expected a number for {}, but got a tensor of shape {}", owner, key,
                 tensor.shape());
  return tensor.item<double>();
}

Checkpoint saved_count(double value) {
  const bool is_whole = std::abs(value) <= 0x1p53 && value == std::floor(value);
  return is_whole ? Checkpoint(static_cast<int64_t>(value)) : Checkpoint(value);
}

}  // namespace plait::optim
