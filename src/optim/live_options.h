#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/tracer.h"
#include "optim/fields.h"
#include "optim/number.h"

namespace plait::optim {

template <typename Options>
struct UpdateRule;

/// Gives the numbers among a group's options to a rule. In a trace they are inputs of the graph, so
/// a scheduler can change them. Flags, counts, choices, and whether a number other than `lr` is
/// zero, choose the formula, so the trace applies only while those stay.
class LiveOptions {
 public:
  /// `make_reader` is called only in a trace. It returns a function that gives the options as they
  /// are then, or nothing if they are gone.
  template <typename Options>
  LiveOptions(const Options& options, const auto& make_reader) {
    Tracer* tracer = active_tracer();
    if (tracer == nullptr) return;
    const Listing traced(options);
    fields_ = traced.numbers;
    values_ = tracer->live_numbers(
        std::ssize(fields_),
        [read = make_reader(), switches = traced.switches](std::span<double> values) {
          const std::optional<Options> present = read();
          if (!present) return false;
          const Listing listing(*present);
          if (listing.switches != switches) return false;
          std::ranges::transform(listing.numbers, values.begin(), [](auto* at) { return *at; });
          return true;
        });
  }

  /// `field` is a member of the options that this was made from.
  Number operator()(const double& field) const {
    if (!values_.defined()) return field;
    return Number(values_[std::ranges::find(fields_, &field) - fields_.begin()]);
  }

 private:
  using Fields = SmallVector<const double*, 8>;

  struct Listing {
    template <typename Options>
    explicit Listing(const Options& options) {
      UpdateRule<Options>::each_option(
          options, [&](std::string_view key, const auto& option) { add(key, option); });
    }

    void add(std::string_view /*key*/, bool flag) { switches.push_back(flag ? 1 : 0); }
    void add(std::string_view /*key*/, int64_t count) {
      switches.push_back(static_cast<double>(count));
    }
    void add(std::string_view key, const Choice& choice) {
      add(key, static_cast<int64_t>(choice.index));
    }
    /// Muon's coefficients, which matrix products take as constants.
    void add(std::string_view /*key*/, const std::array<double, 3>& constants) {
      switches.insert(switches.end(), constants.begin(), constants.end());
    }
    void add(std::string_view key, const std::pair<std::optional<double>, double>& pair) {
      add(key, pair.first.has_value());
      if (pair.first) numbers.push_back(&*pair.first);
      numbers.push_back(&pair.second);
    }
    void add(std::string_view key, const double& number) {
      numbers.push_back(&number);
      if (key != "lr") add(key, number != 0);
    }
    void add(std::string_view /*key*/, const std::array<double, 2>& betas) {
      for (const double& beta : betas) numbers.push_back(&beta);
    }

    Fields numbers;
    std::vector<double> switches;
  };

  Fields fields_;
  Tensor values_;
};

}  // namespace plait::optim
