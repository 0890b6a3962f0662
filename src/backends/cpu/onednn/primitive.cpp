#include "backends/cpu/onednn/primitive.h"

#include <functional>
#include <list>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/onednn/onednn.h"

namespace plait::cpu::onednn {
namespace {

class PlanCache {
 public:
  std::shared_ptr<const Plan> find(const PlanKey& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(bytes_of(key));
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->plan;
  }

  void insert(const PlanKey& key, std::shared_ptr<const Plan> plan) {
    const std::scoped_lock lock(mutex_);
    if (index_.contains(bytes_of(key))) return;
    entries_.push_front({key, std::move(plan)});
    index_.emplace(bytes_of(entries_.front().key), entries_.begin());
    if (entries_.size() > kCapacity) {
      index_.erase(bytes_of(entries_.back().key));
      entries_.pop_back();
    }
  }

 private:
  /// As many as oneDNN's own cache holds. That one is too slow to ask on every call.
  static constexpr size_t kCapacity = 1024;

  struct Entry {
    PlanKey key;
    std::shared_ptr<const Plan> plan;
  };

  static std::string_view bytes_of(const PlanKey& key) {
    return {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)};
  }

  std::mutex mutex_;
  /// The most recently used comes first.
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
};

}  // namespace

// The engine and the cache are never destroyed, since other threads may use them during exit.
const dnnl::engine& engine() {
  static const auto* const kEngine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *kEngine;
}

std::shared_ptr<const Plan> find_plan(const PlanKey& key, FunctionRef<Plan()> make) {
  static auto* const cache = new PlanCache;
  std::shared_ptr<const Plan> plan = cache->find(key);
  if (!plan) {
    plan = std::make_shared<const Plan>(make());
    cache->insert(key, plan);
  }
  return plan;
}

std::string library_version() {
  const dnnl::version_t& found = *dnnl::version();
  return fmt::format("{}.{}.{}", found.major, found.minor, found.patch);
}

bool has_matrix_units() {
  constexpr auto kAmx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kAmx) == kAmx;
}

bool has_bfloat16() {
  // The value of each instruction set includes the bits of those that it extends.
  constexpr auto kNeeded = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  static const bool kPresent =
      (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kNeeded) == kNeeded;
  return kPresent;
}

dnnl::memory::data_type data_type(DType dtype) {
  return dtype == DType::BFloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

dnnl::primitive_attr user_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void translating_errors(std::string_view op, FunctionRef<void()> body) {
  try {
    body();
  } catch (const dnnl::error& error) {
    PLAIT_CHECK_AS(OutOfMemoryError, error.status != dnnl_out_of_memory,
                   "{}: oneDNN ran out of memory: {}", op, error.what());
    fail("{}: oneDNN failed: {}", op, error.what());
  }
}

Primitive::Primitive(const dnnl::primitive_desc_base& description, std::initializer_list<int> roles)
    : primitive_(description.get()),
      scratchpad_(description.scratchpad_desc()),
      scratchpad_bytes_(static_cast<int64_t>(scratchpad_.get_size())) {
  for (const int role : roles) {
    arguments_.push_back({role, description.query_md(dnnl::query::exec_arg_md, role)});
  }
}

void Primitive::run(std::initializer_list<const void*> tensors) const {
  thread_local const dnnl::stream stream(engine());

  // The C interface spares the hash map that the C++ one wants for each call.
  SmallVector<dnnl::memory, 5> memories;
  SmallVector<dnnl_exec_arg_t, 5> bound;
  const auto bind = [&](int role, const Desc& layout, const void* data) {
    bound.push_back({role, memories.emplace_back(layout, engine(), const_cast<void*>(data)).get()});
  };
  const Argument* argument = arguments_.data();
  for (const void* data : tensors) {
    if (data != nullptr) bind(argument->role, argument->layout, data);
    ++argument;
  }
  Scratch scratchpad;
  if (scratchpad_bytes_ > 0) {
    scratchpad = Scratch(scratchpad_bytes_);
    bind(DNNL_ARG_SCRATCHPAD, scratchpad_, scratchpad.data());
  }
  // On the CPU, this returns only when the work is done.
  dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream.get(),
                                                 static_cast<int>(bound.size()), bound.data()),
                          "could not execute a primitive");
}

}  // namespace plait::cpu::onednn
