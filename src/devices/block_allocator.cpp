#include "devices/block_allocator.h"

#include <algorithm>
#include <utility>

namespace plait::devices {
namespace {

constexpr size_t kAlignment = 512;
constexpr size_t kLargestSmall = size_t{1} << 20;
/// Segments are multiples of a GPU's page.
constexpr size_t kPageBytes = size_t{2} << 20;
/// Blocks of up to half of this share segments of this size.
constexpr size_t kSharedSegmentBytes = size_t{20} << 20;

size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

BlockAllocator::FreeKey BlockAllocator::key_of(Blocks::const_iterator block) {
  return {block->second.stream, block->second.is_small, block->second.bytes, block->first};
}

BlockAllocator::Blocks::iterator BlockAllocator::add_segment(size_t bytes, int stream,
                                                             bool is_small) {
  if (std::cmp_greater(bytes, reserve_limit_ - stats_.reserved_bytes)) return blocks_.end();
  const Address segment = accelerator_.allocate(bytes);
  if (segment == 0) return blocks_.end();
  ++stats_.system_allocations;
  stats_.reserved_bytes += static_cast<int64_t>(bytes);
  stats_.peak_reserved_bytes = std::max(stats_.peak_reserved_bytes, stats_.reserved_bytes);
  return blocks_.emplace(segment, Block{bytes, segment, stream, is_small}).first;
}

Address BlockAllocator::allocate(size_t bytes, int stream, Owner owner) {
  if (std::cmp_greater(bytes, reserve_limit_)) return 0;
  bytes = rounded_up(std::max<size_t>(bytes, 1), kAlignment);
  const bool is_small = bytes <= kLargestSmall;
  const auto best_fit = [&] {
    const auto fit = free_.lower_bound({stream, is_small, bytes, 0});
    if (fit == free_.end() || std::get<0>(*fit) != stream || std::get<1>(*fit) != is_small) {
      return blocks_.end();
    }
    return blocks_.find(std::get<3>(free_.extract(fit).value()));
  };
  collect(false);
  auto block = best_fit();
  const size_t least = rounded_up(bytes, kPageBytes);
  if (block == blocks_.end()) {
    const bool shares = !is_small && 2 * bytes <= kSharedSegmentBytes;
    block = add_segment(shares ? kSharedSegmentBytes : least, stream, is_small);
  }
  if (block == blocks_.end()) {
    empty_cache();
    block = best_fit();
  }
  if (block == blocks_.end()) block = add_segment(least, stream, is_small);
  if (block == blocks_.end()) return 0;

  Block& taken = block->second;
  if (taken.bytes > bytes) {
    const Block rest{taken.bytes - bytes, taken.segment, stream, is_small};
    free_.insert(key_of(blocks_.emplace_hint(std::next(block), block->first + bytes, rest)));
    taken.bytes = bytes;
  }
  taken.is_free = false;
  taken.is_counted = owner == Owner::Program;
  if (taken.is_counted) stats_.allocated_bytes += static_cast<int64_t>(bytes);
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  return block->first;
}

void BlockAllocator::free(Address address) {
  const auto block = blocks_.find(address);
  if (block->second.is_counted) stats_.allocated_bytes -= static_cast<int64_t>(block->second.bytes);
  if (const uint64_t users = std::exchange(block->second.other_streams, 0); users == 0) {
    make_free(block);
  } else {
    Waiting waiting{address, {}};
    for (size_t stream = 0; stream < streams_.size(); ++stream) {
      if ((users >> stream & 1U) != 0) waiting.events.push_back(streams_[stream]->mark(false));
    }
    waiting_.push_back(std::move(waiting));
  }
  if (stats_.reserved_bytes - stats_.allocated_bytes > stats_.cache_limit_bytes) empty_cache();
}

void BlockAllocator::note_use(Address address, int stream) {
  auto block = blocks_.upper_bound(address);
  if (block == blocks_.begin()) return;
  auto& [start, found] = *--block;
  if (address < start + found.bytes && !found.is_free && found.stream != stream) {
    found.other_streams |= uint64_t{1} << stream;
  }
}

void BlockAllocator::make_free(Blocks::iterator block) {
  const auto can_join = [&](Blocks::iterator other) {
    return other->second.is_free && other->second.segment == block->second.segment;
  };
  if (const auto next = std::next(block); next != blocks_.end() && can_join(next)) {
    free_.erase(key_of(next));
    block->second.bytes += next->second.bytes;
    blocks_.erase(next);
  }
  if (block != blocks_.begin() && can_join(std::prev(block))) {
    const auto absorbed = block--;
    free_.erase(key_of(block));
    block->second.bytes += absorbed->second.bytes;
    blocks_.erase(absorbed);
  }
  block->second.is_free = true;
  free_.insert(key_of(block));
}

void BlockAllocator::collect(bool waits) {
  for (size_t i = waiting_.size(); i-- > 0;) {
    if (waits) std::ranges::for_each(waiting_[i].events, &plugin::Event::wait);
    if (!std::ranges::all_of(waiting_[i].events, &plugin::Event::is_done)) continue;
    make_free(blocks_.find(waiting_[i].address));
    std::swap(waiting_[i], waiting_.back());
    waiting_.pop_back();
  }
}

void BlockAllocator::empty_cache() {
  collect(true);
  for (auto key = free_.begin(); key != free_.end();) {
    const auto block = blocks_.find(std::get<3>(*key));
    const auto next = std::next(block);
    const Address segment = block->second.segment;
    if (block->first != segment || (next != blocks_.end() && next->second.segment == segment)) {
      ++key;
      continue;
    }
    streams_[block->second.stream]->mark(false)->wait();
    accelerator_.free(segment);
    stats_.reserved_bytes -= static_cast<int64_t>(block->second.bytes);
    blocks_.erase(block);
    key = free_.erase(key);
  }
}

void BlockAllocator::reset_peak() {
  stats_.peak_allocated_bytes = stats_.allocated_bytes;
  stats_.peak_reserved_bytes = stats_.reserved_bytes;
}

void BlockAllocator::set_cache_limit(int64_t bytes) {
  stats_.cache_limit_bytes = bytes;
  if (stats_.reserved_bytes - stats_.allocated_bytes > bytes) empty_cache();
}

}  // namespace plait::devices
