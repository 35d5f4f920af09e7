#include "recorder/name_cache.hpp"

#include <algorithm>

#include "metrics/figures.hpp"
#include "recorder/checks.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {
namespace {

[[noreturn]] void refuse_builtin(std::string_view name) {
  refuse("the value '" + printable(name) + "' is named like a built-in key; choose another name");
}

}  // namespace

std::uint32_t NameCache::find_extra(std::string_view name, std::uint32_t previous) {
  auto id = names_.keys.find(name);
  if (!id || !is_extra_[*id]) {
    check_name("a value", name);
    if (is_builtin_key(name) || std::ranges::count(key::names, name) > 0) refuse_builtin(name);
    id = intern_key(name);
    is_extra_[*id] = true;
  }
  return follower_[previous] = *id;
}

std::uint32_t NameCache::logged(std::string_view name) {
  check_name("a value", name);
  const bool scoped = name.find('/') != std::string_view::npos;
  for (const std::string_view field : {"step", "steps", "attempt", "time", "ranks", "phase"}) {
    if (name == field || (scoped && is_builtin_key(name))) refuse_builtin(name);
  }
  return intern_key(name);
}

std::uint32_t NameCache::intern_key(std::string_view name) {
  if (const auto id = names_.keys.find(name)) return *id;
  if (names_.keys.size() == key::first_extra + max_extras) {
    refuse("the value '" + printable(name) + "' is past the limit of " +
           std::to_string(max_extras) +
           " names in a run; keep numbers such as the step out of names");
  }
  const auto chosen = reduce_.find(name);
  const bool rate = name == "lr" || name.starts_with("lr/");
  follower_.push_back(0);
  is_extra_.push_back(false);
  return names_.keys.intern(name, chosen != reduce_.end() ? chosen->second
                                  : rate                  ? Reduce::last
                                                          : Reduce::mean);
}

NameCache::PhaseKind NameCache::find_phase(std::string_view name, std::optional<bool> pause) {
  auto id = names_.phases.find(name);
  if (!id) check_name("a phase", name);
  if (name == "step") refuse("a phase cannot be called 'step'");
  if (name == "data" && pause == true) refuse("pause cannot be set for the phase 'data'");
  if (!pause) pause = builtin_pause(name);
  if (!pause) {
    refuse(
        "the phase '" + printable(name) +
        "' needs pause=, true if it stops training and false if it is part of a step; or use a "
        "built-in name: eval, eval/<name>, checkpoint, data, sync, forward, backward or optimizer");
  }
  if (!id) {
    if (names_.phases.size() == max_phases) {
      refuse("the phase '" + printable(name) + "' is past the limit of " +
             std::to_string(max_phases) + " phase names in a run");
    }
    id = names_.phases.intern(name);
    const std::lock_guard lock(mailbox_.mutex);
    mailbox_.names.push_back({true, std::string(name), Reduce::mean});
  }
  return {*id, *pause};
}

void NameCache::publish_keys() {
  const std::lock_guard lock(mailbox_.mutex);
  for (; published_keys_ < names_.keys.size(); ++published_keys_) {
    mailbox_.names.push_back(
        {false, names_.keys.text(published_keys_), names_.keys.reduce(published_keys_)});
  }
}

void NameCache::retract() {
  names_.keys.truncate(published_keys_);
  is_extra_.resize(published_keys_);
  follower_.assign(published_keys_, 0);
}

}  // namespace stepwatch::detail
