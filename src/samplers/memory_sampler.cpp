#include "samplers/memory_sampler.hpp"

#include <utility>

#include "support/host.hpp"

namespace stepwatch::detail {

void MemorySampler::set_probe(Probe probe) {
  auto replaced = probe ? std::make_shared<Probe>(std::move(probe)) : nullptr;
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->probe.swap(replaced);
  }
  ask();
}

void MemorySampler::stop() {
  tasks_.stop();
  set_probe(nullptr);
}

// The probe is only ever copied and let go of on the errand's thread, since that may need a lock
// that the worker must not take.
void MemorySampler::ask() {
  if (const std::lock_guard lock(shared_->mutex); !shared_->probe) return;
  tasks_.run([shared = shared_, warn = warn_] {
    std::unique_lock lock(shared->mutex);
    const auto probe = shared->probe;
    lock.unlock();
    if (!probe) return;
    std::optional<DeviceMemory> answer;
    const auto failure = failure_of([&] { answer = (*probe)(); });
    if (failure) warn("device memory cannot be read: " + *failure + "; it is left out");
    const std::lock_guard again(shared->mutex);
    shared->answer = answer;
    if (failure && shared->probe == probe) shared->probe.reset();
  });
}

std::vector<Item> MemorySampler::sample(RealTime now) {
  std::vector<Item> items;
  const auto add = [&](std::uint32_t what, std::optional<std::int64_t> size) {
    if (size) items.push_back(Item::of(what, *size));
  };
  if (now >= next_at_) {
    next_at_ = now + std::chrono::seconds(1);
    add(MemoryKey::host, resident_bytes());
    ask();
  }
  const std::lock_guard lock(shared_->mutex);
  if (const auto device = std::exchange(shared_->answer, std::nullopt)) {
    add(MemoryKey::in_use, device->in_use_bytes);
    add(MemoryKey::peak, device->peak_bytes);
    add(MemoryKey::reserved, device->reserved_bytes);
    add(MemoryKey::capacity, device->capacity_bytes);
  }
  return items;
}

}  // namespace stepwatch::detail
