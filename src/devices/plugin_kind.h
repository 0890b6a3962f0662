#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/backend.h"
#include "devices/fork_guard.h"
#include "devices/plugin_backend.h"

namespace plait::devices {

/// A type of accelerator. Its driver starts when something is first asked of it.
class PluginKind final : public DeviceKind {
 public:
  /// `path` is the plug-in's, or empty while there is none.
  PluginKind(DeviceType type, std::string name, std::string path)
      : type_(type), name_(std::move(name)), path_(std::move(path)) {}

  DeviceType type() const { return type_; }
  std::string_view name() const override { return name_; }
  PluginBackend& backend(std::optional<int> index) override;

  /// Gives it a plug-in, unless it has this one already. Throws if it has another.
  void adopt(const std::string& path, std::unique_ptr<plugin::Driver> driver);
  /// Empty if there is none.
  std::string path();

  int count();
  int64_t version_of(std::string_view library);
  /// The devices that have been used.
  std::vector<PluginBackend*> opened() const;
  int current_index() const;
  void set_current_index(int index);

 private:
  static constexpr int kMostDevices = 64;

  void start();

  const DeviceType type_;
  const std::string name_;
  std::mutex mutex_;
  std::string path_;
  std::unique_ptr<plugin::Driver> driver_;
  /// Set once the driver has been asked for its devices.
  std::optional<ForkGuard> started_;
  int count_ = 0;
  std::string why_none_;
  std::array<std::atomic<PluginBackend*>, kMostDevices> backends_{};
};

/// These follow aliases, and throw for the CPU and for `meta`.
PluginKind& plugin_kind(DeviceType type);
PluginBackend& plugin_backend(Device device);

std::vector<PluginKind*> plugin_kinds();

}  // namespace plait::devices
