#include "graph/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <span>

namespace plait::graph {
namespace {

constexpr int64_t kAlignment = 64;
/// Packing takes quadratic time, so only this many of the largest blocks get it.
constexpr size_t kMostPacked = 512;

struct Block : Lifetime {
  int64_t offset = 0;
};

/// Whether the node's loop can write `output` over the buffer of `input`, which it reads last.
bool loop_can_overwrite(const Ir& ir, const Node& node, const Ref& output, const Ref& input) {
  const Loop& loop = *node.loop;
  const auto reads_in_step = [&](const Ref& ref) {
    return ref.buffer != input.buffer ||
           (ref.dtype == output.dtype && ref.layout.addresses_same_elements(output.layout));
  };
  return loop.reducer == Reducer::None &&
         ir.buffers[input.buffer].bytes == ir.buffers[output.buffer].bytes &&
         std::ranges::count(loop.outputs, output.buffer, &Ref::buffer) == 1 &&
         std::ranges::count(loop.outputs, input.buffer, &Ref::buffer) == 0 &&
         std::ranges::count(node.inputs, input.buffer, &Ref::buffer) == 0 &&
         std::ranges::all_of(loop.inputs, reads_in_step);
}

/// The same for the node's kernel.
bool kernel_can_overwrite(const Ir& ir, const Node& node, const Ref& output, const Ref& input) {
  return node.traits().reuses_inputs &&
         ir.buffers[input.buffer].bytes == ir.buffers[output.buffer].bytes &&
         std::ranges::count(node.inputs, input.buffer, &Ref::buffer) == 1 &&
         input.dtype == output.dtype && input.layout.addresses_same_elements(output.layout);
}

/// For the buffers that are `wanted`, in the order of their first use.
std::vector<Block> find_blocks(const Ir& ir, FunctionRef<bool(BufferId)> wanted) {
  std::vector<int32_t> last_use(ir.buffers.size());
  for (int32_t i = 0; i < std::ssize(ir.nodes); ++i) {
    each_ref(ir.nodes[i], [&](const Ref& ref) { last_use[ref.buffer] = i; });
  }
  for (const Ref& result : ir.results) {
    if (result.defined()) last_use[result.buffer] = static_cast<int32_t>(ir.nodes.size());
  }
  std::vector<Block> blocks;
  std::vector<int32_t> block_of(ir.buffers.size(), kNone);
  for (int32_t i = 0; i < std::ssize(ir.nodes); ++i) {
    const Node& node = ir.nodes[i];
    const auto place = [&](const Ref& ref, std::span<const Ref> candidates,
                           decltype(&loop_can_overwrite) can_overwrite) {
      const Buffer& buffer = ir.buffers[ref.buffer];
      if (buffer.kind != Buffer::Kind::Temporary || !wanted(ref.buffer) ||
          block_of[ref.buffer] != kNone) {
        return;
      }
      const auto reused = std::ranges::find_if(candidates, [&](const Ref& input) {
        const int32_t block = input.defined() ? block_of[input.buffer] : kNone;
        return block != kNone && blocks[block].buffers.back() == input.buffer &&
               last_use[input.buffer] == i && can_overwrite(ir, node, ref, input);
      });
      if (reused == candidates.end()) {
        block_of[ref.buffer] = static_cast<int32_t>(blocks.size());
        blocks.push_back({{ceil_div(buffer.bytes, kAlignment) * kAlignment, i, i}});
      } else {
        block_of[ref.buffer] = block_of[reused->buffer];
      }
      Block& block = blocks[block_of[ref.buffer]];
      block.buffers.push_back(ref.buffer);
      block.last = last_use[ref.buffer];
    };
    each_read(node, [&](const Ref& ref) { place(ref, {}, nullptr); });
    for (const Ref& ref : node.outputs) place(ref, node.inputs, kernel_can_overwrite);
    if (!node.companions.empty())
      each_write(node, [&](const Ref& ref) { place(ref, {}, nullptr); });
    if (!node.loop) continue;
    for (const Ref& ref : node.loop->outputs) place(ref, node.loop->inputs, loop_can_overwrite);
  }
  return blocks;
}

/// The node at which the blocks take the most memory.
int32_t find_peak(const Ir& ir, const std::vector<Block>& blocks) {
  std::vector<int64_t> live(ir.nodes.size() + 1);
  for (const Block& block : blocks) {
    live[block.first] += block.bytes;
    live[block.last + 1] -= block.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return static_cast<int32_t>(std::ranges::max_element(live) - live.begin());
}

/// Moves blocks that add to the peak into results that are written later. All results exist from
/// the start of a run, whereas in eager mode gradients take the place of activations.
std::vector<MemoryPlan::Guest> lodge(const Ir& ir, Device device, std::vector<Block>& blocks) {
  std::vector<bool> is_host = holds_result(ir);
  std::vector<std::vector<BufferId>> hosts_from(ir.nodes.size());
  for (size_t i = 0; i < ir.nodes.size(); ++i) {
    each_ref(ir.nodes[i], [&](const Ref& ref) {
      const Buffer& buffer = ir.buffers[ref.buffer];
      if (is_host[ref.buffer] && buffer.kind == Buffer::Kind::Temporary &&
          buffer.device == device && !buffer.format) {
        hosts_from[i].push_back(ref.buffer);
      }
      is_host[ref.buffer] = false;
    });
  }
  const int32_t peak = find_peak(ir, blocks);
  std::ranges::stable_sort(blocks, std::greater(), &Block::last);
  std::vector<MemoryPlan::Guest> guests;
  std::multimap<int64_t, BufferId> vacant;
  for (Block& block : blocks) {
    for (; std::ssize(hosts_from) > block.last + 1; hosts_from.pop_back()) {
      for (const BufferId host : hosts_from.back()) vacant.emplace(ir.buffers[host].bytes, host);
    }
    const auto host = vacant.lower_bound(block.bytes);
    // A host has one guest, so it waits for one that makes use of it.
    if (block.first > peak || block.last < peak || host == vacant.end() ||
        host->first > 2 * block.bytes) {
      continue;
    }
    for (const BufferId buffer : block.buffers) guests.push_back({buffer, host->second});
    block.buffers.clear();
    vacant.erase(host);
  }
  std::erase_if(blocks, [](const Block& block) { return block.buffers.empty(); });
  std::ranges::stable_sort(blocks, {}, &Block::first);
  return guests;
}

/// Gives each block in turn the lowest offset that is free while it lives. Returns the end.
int64_t pack(std::span<Block* const> blocks) {
  std::vector<const Block*> by_offset;
  int64_t end = 0;
  for (Block* block : blocks) {
    for (const Block* other : by_offset) {
      if (other->last < block->first || other->first > block->last) continue;
      if (other->offset >= block->offset + block->bytes) break;
      block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block->offset, {}, &Block::offset), block);
    end = std::max(end, block->offset + block->bytes);
  }
  return end;
}

/// Places blocks from `end` on. Each takes over from a dead one of its size if it can.
int64_t recycle(std::span<Block*> blocks, int64_t end) {
  std::ranges::sort(blocks, {}, [](const Block* block) { return std::pair(block->first, block); });
  // For each size, the offsets by their last use.
  std::map<int64_t, std::multimap<int32_t, int64_t>> taken;
  for (Block* block : blocks) {
    std::multimap<int32_t, int64_t>& alike = taken[block->bytes];
    if (!alike.empty() && alike.begin()->first < block->first) {
      block->offset = alike.extract(alike.begin()).mapped();
    } else {
      block->offset = std::exchange(end, end + block->bytes);
    }
    alike.emplace(block->last, block->offset);
  }
  return end;
}

MemoryPlan plan_device(const Ir& ir, Device device) {
  const std::vector<bool> results = holds_result(ir);
  std::vector<Block> blocks =
      find_blocks(ir, [&](BufferId id) { return !results[id] && ir.buffers[id].device == device; });
  MemoryPlan plan{.device = device, .guests = lodge(ir, device, blocks)};
  std::vector<Block*> by_size;
  by_size.reserve(blocks.size());
  for (Block& block : blocks) by_size.push_back(&block);
  std::ranges::stable_sort(by_size, std::greater(), &Block::bytes);
  const std::span all(by_size);
  const size_t packed = std::min(all.size(), kMostPacked);
  plan.bytes = recycle(all.subspan(packed), pack(all.first(packed)));
  for (const Block& block : blocks) {
    for (const BufferId buffer : block.buffers) plan.slots.push_back({buffer, block.offset});
  }
  return plan;
}

}  // namespace

std::vector<Lifetime> find_lifetimes(const Ir& ir) {
  std::vector<Block> blocks = find_blocks(ir, [](BufferId /*any*/) { return true; });
  return {std::make_move_iterator(blocks.begin()), std::make_move_iterator(blocks.end())};
}

std::vector<MemoryPlan> plan_memory(const Ir& ir) {
  std::vector<MemoryPlan> plans;
  for (const Buffer& buffer : ir.buffers) {
    if (std::ranges::count(plans, buffer.device, &MemoryPlan::device) > 0) continue;
    plans.push_back(plan_device(ir, buffer.device));
  }
  std::erase_if(plans,
                [](const MemoryPlan& plan) { return plan.slots.empty() && plan.guests.empty(); });
  return plans;
}

}  // namespace plait::graph
