// What happens in an attempt, in the one form that the queue, the journal and the timeline share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "stepwatch/record.hpp"

namespace stepwatch::detail {

/// The keys of the built-in values. Extras are numbered after them.
namespace key {
enum : std::uint32_t {
  loss,
  loss_sum,
  tokens,
  samples,
  loss_tokens,
  padded_tokens,
  flops,
  bytes,
  nats,
  wait,
  first_extra
};

inline constexpr std::array<std::string_view, first_extra> names = {
    "loss",          "loss_sum", "tokens", "samples", "loss_tokens",
    "padded_tokens", "flops",    "bytes",  "nats",    "wait"};

constexpr bool is_count(std::uint32_t id) {
  return (id >= tokens && id <= padded_tokens) || id == bytes;
}
}  // namespace key

/// One number of an event.
struct Item {
  enum class Type : std::uint8_t { real, integer, pending, failed };

  std::uint32_t key = 0;
  Type type = Type::failed;
  union {
    double real;
    std::int64_t integer = 0;  ///< For a pending item, its id: ids rise by one through an attempt.
  };

  static Item of(std::uint32_t key, std::int64_t value) {
    return {key, Type::integer, {.integer = value}};
  }
  static Item of(std::uint32_t key, double value) { return {key, Type::real, {.real = value}}; }

  bool has_value() const { return type == Type::real || type == Type::integer; }
  double as_double() const { return type == Type::real ? real : static_cast<double>(integer); }
  Number as_number() const { return type == Type::real ? Number(real) : Number(integer); }
};

/// The slot of values that belong to the step, not to a phase.
inline constexpr std::uint8_t step_slot = 255;
/// The id of the phase "data".
inline constexpr std::uint32_t data_phase = 0;

/// The numbers of kinds and item keys are part of the journal's format.
struct Event {
  enum class Kind : std::uint8_t {
    begin = 1,  ///< Phase `name` opens in `slot`. flag: it pauses.
    end,        ///< The phase in `slot` ends. number: its ticket, or 0 for no record. flag: fenced.
    add,        ///< Values of the phase in `slot`, or of the step.
    step,       ///< Values, then step `number` ends.
    fence,      ///< One pending item that marks the end of the device's queued work.
    ready,      ///< Pending item `number` became ready; items: ReadyKey. flag: it was given up on.
    log,        ///< Plain values at step `number`.
    gc,         ///< A collection of `number` ns ended. flag: it is the sum of many short ones.
    compile,    ///< A compilation of `number` ns ended.
    gap,        ///< Events up to step `number` were lost; items: GapKey. flag: to damage.
    settings,   ///< items: SettingKey. text: the device's name.
    memory,     ///< items: MemoryKey.
    dropped,    ///< Sinks lost `number` records.
    heartbeat,  ///< number: how far, in ns, Unix time has drifted from the attempt's clock.
    totals,     ///< text: the encoded Totals as of step `number`, to heal a damaged journal.
    restore,    ///< The attempt goes on after step `number`. text: the encoded Resume.
    hang,       ///< No progress in step `number`; items: HangKey. text: the phase, or "".
    recover,    ///< Progress again; items: HangKey.
    summary,    ///< text: an encoded Summary of any rank. In rank 0's journal only.
    record,     ///< text: an encoded Record of several ranks. In rank 0's journal only.
    close,      ///< The attempt ended. text: the type of the exception that ended it, or "".
    key_name,   ///< Extra `name` is called `text`, and `number` is its Reduce.
    phase_name,  ///< Phase `name` is called `text`.
  };

  Kind kind = Kind::heartbeat;
  bool flag = false;
  std::uint8_t slot = 0;
  std::uint32_t name = 0;
  std::int64_t time_ns = 0;  ///< Since the attempt began.
  std::int64_t number = 0;
  std::span<const Item> items{};
  std::string_view text{};

  const Item* find(std::uint32_t key) const {
    for (const Item& item : items) {
      if (item.key == key) return &item;
    }
    return nullptr;
  }
  std::optional<std::int64_t> integer(std::uint32_t key) const {
    const Item* item = find(key);
    if (item == nullptr || item->type != Item::Type::integer) return std::nullopt;
    return item->integer;
  }
  std::optional<double> real(std::uint32_t key) const {
    const Item* item = find(key);
    if (item == nullptr || !item->has_value()) return std::nullopt;
    return item->as_double();
  }
};

struct ReadyKey {
  enum : std::uint32_t { value, uncertainty_ns };
};
/// A gap's other items are the work that was lost; see `to_items`.
struct GapKey {
  enum : std::uint32_t { steps = key::wait };
};
struct SettingKey {
  enum : std::uint32_t { flops_per_token, peak_flops, devices };
};
struct MemoryKey {
  enum : std::uint32_t { host, in_use, peak, reserved, capacity, count };
};
struct HangKey {
  /// `on_device` is 1 when a value has been pending for all that time.
  enum : std::uint32_t { rank, idle_ns, on_device };
};

}  // namespace stepwatch::detail
