#pragma once

#include <optional>
#include <string_view>

#include "core/kernel_type.h"
#include "plait/plugin.h"
#include "plait/serialize.h"

namespace plait::devices {

/// Shows an attribute struct to plug-ins that do not have its header.
class KernelAttributes final : public plugin::Attributes {
 public:
  explicit KernelAttributes(const KernelUse& use) : use_(use) {}

  Scalar number(std::string_view name) const override;
  Dims list(std::string_view name) const override;
  const void* native() const override { return use_.attributes; }

 private:
  const Checkpoint& find(std::string_view name) const;

  KernelUse use_;
  mutable std::optional<Checkpoint> described_;
};

}  // namespace plait::devices
