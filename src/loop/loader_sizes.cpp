#include "loop/loader_sizes.hpp"

#include <algorithm>
#include <cmath>

namespace stepwatch::detail {
namespace {

constexpr std::size_t most_sizes = 256;
// Accelerate's loader and prefetchers are a batch or two ahead of the model.
constexpr std::size_t most_fetched_ahead = 2;

}  // namespace

void LoaderSizes::add(std::optional<std::int64_t> samples) {
  drop(most_sizes - 1);
  sizes_.push_back(samples);
  has_loader_ = true;
  counted_ahead_ = 0;
}

void LoaderSizes::drop(std::size_t kept) {
  while (sizes_.size() > kept) sizes_.pop_front();
}

std::optional<std::int64_t> LoaderSizes::take(std::size_t count) {
  std::optional<std::int64_t> total = 0;
  for (; count > 0 && !sizes_.empty(); --count, sizes_.pop_front())
    total = total && sizes_.front() ? std::optional(*total + *sizes_.front()) : std::nullopt;
  return total;
}

bool LoaderSizes::correct(BatchCounts& counts, std::size_t calls) {
  const auto as_value = [](std::optional<std::int64_t> size) {
    return size ? Value(*size) : Value();
  };
  const std::optional<double> rows = counts.samples.number();
  if (std::ranges::any_of(sizes_,
                          [&](auto size) { return size && static_cast<double>(*size) == rows; })) {
    if (calls > 1 && sizes_.size() > 1) {
      counts = {.samples = as_value(take(calls))};
    } else {
      sizes_.pop_front();
    }
    drop(most_fetched_ahead);
    return true;
  }
  if (counts.is_stated) {
    sizes_.clear();
    return true;
  }
  if (!sizes_.empty()) {
    const std::optional<std::int64_t> size = take(sizes_.size());
    const auto whole = static_cast<double>(size.value_or(0));
    const bool is_time_first = size && counts.second_axis == size;
    // The script cuts the batch into equal parts, and each pass counts its own.
    if (calls == 1 && !is_time_first && rows < whole && rows > 1 && std::fmod(whole, *rows) == 0)
      return false;
    counts.samples = as_value(size);
    counted_ahead_ = rows && size && !is_time_first ? whole - *rows : HUGE_VAL;
    return true;
  }
  if (counted_ahead_ > 0) {
    counted_ahead_ -= rows.value_or(0);
    counts.samples = Value(0);
    return true;
  }
  if (counts.may_be_time_first && !has_loader_) counts.samples = {};
  return false;
}

}  // namespace stepwatch::detail
