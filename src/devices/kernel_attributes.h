#pragma once

#include <optional>
#include <string_view>

#include "plait/plugin.h"
#include "plait/serialize.h"

namespace plait::devices {

/// Shows an attribute struct to plug-ins that do not have its header.
class KernelAttributes final : public plugin::Attributes {
 public:
  KernelAttributes(std::string_view kernel, const void* values)
      : kernel_(kernel), values_(values) {}

  Scalar number(std::string_view name) const override;
  Dims list(std::string_view name) const override;
  const void* native() const override { return values_; }

 private:
  const Checkpoint& find(std::string_view name) const;

  std::string_view kernel_;
  const void* values_;
  mutable std::optional<Checkpoint> described_;
};

}  // namespace plait::devices
