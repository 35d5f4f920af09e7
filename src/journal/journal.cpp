#include "journal/journal.hpp"

#include <cfloat>
#include <utility>

#include "journal/layouts.hpp"

namespace stepwatch::detail {

template <class Archive>
void fields(Archive& archive, Header& header) {
  IntervalAggregator::Setup& setup = header.setup;
  archive(setup.job, setup.rank, setup.step_time_every, setup.start_unix_ns, header.attempt,
          header.total_steps, header.host, header.process, header.command, header.versions,
          header.config);
  if constexpr (Archive::reads) {
    Archive::require(setup.rank >= 0 && setup.rank < setup.job.world_size &&
                     setup.step_time_every >= 0 && header.attempt.value_or(0) >= 0);
  }
}

namespace {

enum FrameKind : std::uint8_t { header_frame, events_frame };
enum WireType : std::uint8_t { wire_double, wire_float, wire_integer, wire_pending, wire_failed };
enum Part : std::uint8_t {
  has_slot = 1,
  has_name = 2,
  has_number = 4,
  has_items = 8,
  has_text = 16
};

constexpr std::size_t frame_target_bytes = 32 * 1024;
constexpr std::size_t max_unwritten_bytes = 8 * 1024 * 1024;

constexpr auto event_parts = [] {
  using enum Event::Kind;
  std::array<std::uint8_t, static_cast<std::size_t>(phase_name) + 1> parts{};
  const auto set = [&](int bits, std::initializer_list<Event::Kind> kinds) {
    for (const auto kind : kinds)
      parts[static_cast<std::size_t>(kind)] = static_cast<std::uint8_t>(bits);
  };
  set(has_slot | has_name, {begin});
  set(has_slot | has_number, {end});
  set(has_slot | has_items, {add});
  set(has_items, {fence, memory, recover});
  set(has_number, {gc, compile, dropped, heartbeat});
  set(has_number | has_items, {step, ready, log, gap});
  set(has_number | has_text, {totals, restore});
  set(has_number | has_items | has_text, {hang});
  set(has_items | has_text, {settings});
  set(has_text, {summary, record, close});
  set(has_name | has_number | has_text, {key_name, phase_name});
  return parts;
}();

// Where the event's number is a difference, what it is taken from.
std::int64_t* number_base(Event::Kind kind, EventBase& base) {
  if (kind == Event::Kind::step) return &base.step;
  return kind == Event::Kind::ready ? &base.pending : nullptr;
}

void put_difference(std::string& out, std::int64_t number, std::int64_t& base) {
  put_varint(out, zigzag(number - std::exchange(base, number)));
}

void put_item(std::string& out, const Item& item, EventBase& base) {
  const auto put_type = [&](WireType type) {
    put_varint(out, std::uint64_t{item.key} << 3 | type);
  };
  switch (item.type) {
    case Item::Type::real:
      if (std::abs(item.real) <= FLT_MAX && static_cast<float>(item.real) == item.real) {
        put_type(wire_float);
        return put_fixed(out, static_cast<float>(item.real));
      }
      put_type(wire_double);
      return put_fixed(out, item.real);
    case Item::Type::integer:
      put_type(wire_integer);
      return put_varint(out, zigzag(item.integer));
    case Item::Type::pending:
      put_type(wire_pending);
      return put_difference(out, item.integer, base.pending);
    case Item::Type::failed:
      return put_type(wire_failed);
  }
}

void put_event(std::string& out, const Event& event, EventBase& base) {
  const auto kind = static_cast<std::uint8_t>(event.kind);
  const std::uint8_t parts = event_parts[kind];
  out += static_cast<char>(kind | (event.flag ? 0x80 : 0));
  put_difference(out, event.time_ns, base.time_ns);
  if ((parts & has_slot) != 0) out += static_cast<char>(event.slot);
  if ((parts & has_name) != 0) put_varint(out, event.name);
  if (std::int64_t* from = number_base(event.kind, base)) {
    put_difference(out, event.number, *from);
  } else if ((parts & has_number) != 0) {
    put_varint(out, zigzag(event.number));
  }
  if ((parts & has_items) != 0) {
    put_varint(out, event.items.size());
    for (const Item& item : event.items) put_item(out, item, base);
  }
  if ((parts & has_text) != 0) put_text(out, event.text);
}

void put_names(std::string& out, Event::Kind kind, const Names& names, std::uint32_t from,
               EventBase& base) {
  for (std::uint32_t id = from; id < names.size(); ++id) {
    put_event(out,
              {.kind = kind,
               .name = id,
               .time_ns = base.time_ns,
               .number = static_cast<std::int64_t>(names.reduce(id)),
               .text = names.text(id)},
              base);
  }
}

void read_item(ByteReader& in, EventBase& base, Item& item) {
  const std::uint64_t tag = in.varint();
  Decoder::require(tag >> 3 < key::first_extra + max_extras);
  item.key = static_cast<std::uint32_t>(tag >> 3);
  switch (tag & 7) {
    case wire_double:
      item = Item::of(item.key, in.fixed<double>());
      return;
    case wire_float:
      item = Item::of(item.key, static_cast<double>(in.fixed<float>()));
      return;
    case wire_integer:
      item = Item::of(item.key, in.signed_varint());
      return;
    case wire_pending:
      item = {item.key, Item::Type::pending, {.integer = base.pending += in.signed_varint()}};
      return;
    default:
      Decoder::require((tag & 7) == wire_failed);
      item = {item.key, Item::Type::failed, {}};
  }
}

}  // namespace

JournalWriter::JournalWriter(Header header, const Vocabulary& names)
    : header_(std::move(header)),
      names_(names),
      keys_told_(names.keys.size()),
      phases_told_(names.phases.size()) {
  restate();
  restate_in_bytes_ = 0;  // The first copy has a spare as soon as there is anything to lose.
}

void JournalWriter::append(const Event& event) {
  if (frame_.empty()) {
    frame_ += static_cast<char>(events_frame);
    put_varint(frame_, sequence_++);
    base_ = {};
  }
  if (keys_told_ != names_.keys.size() || phases_told_ != names_.phases.size()) {
    put_names(frame_, Event::Kind::key_name, names_.keys,
              std::exchange(keys_told_, names_.keys.size()), base_);
    put_names(frame_, Event::Kind::phase_name, names_.phases,
              std::exchange(phases_told_, names_.phases.size()), base_);
  }
  put_event(frame_, event, base_);
  if (event.kind == Event::Kind::close) restate_in_bytes_ = 0;
  if (frame_.size() >= frame_target_bytes) seal();
}

void JournalWriter::set_attempt(std::int64_t attempt) {
  header_.attempt = attempt;
  restate();
  restate_in_bytes_ = 0;
}

void JournalWriter::seal() {
  if (frame_.empty()) return;
  if (output_.size() > max_unwritten_bytes) {
    restate_in_bytes_ = 0;
  } else {
    append_frame(output_, journal_format, frame_);
    restate_in_bytes_ -= std::ssize(frame_);
    if (restate_in_bytes_ < 0) restate();
  }
  frame_.clear();
}

void JournalWriter::restate() {
  std::string data(1, static_cast<char>(header_frame));
  put_text(data, encode_fields(header_));
  EventBase base;
  put_names(data, Event::Kind::key_name, names_.keys, key::first_extra, base);
  put_names(data, Event::Kind::phase_name, names_.phases, data_phase + 1, base);
  append_frame(output_, journal_format, data);
  restate_in_bytes_ = 100 * std::ssize(data);  // So the copies are 1% of the file.
}

JournalReader::JournalReader(ByteSource source, std::string label, Warn warn)
    : frames_(std::move(source), journal_format), label_(std::move(label)), warn_(std::move(warn)) {
  try {
    if (!read_next_header())
      throw ReadError("it is not a stepwatch journal, or has no sound header");
  } catch (const NewerFormat& error) {
    throw NewerFormat(label_ + ": " + error.what());
  } catch (const ReadError& error) {
    throw ReadError(label_ + ": " + error.what());
  }
}

const Event* JournalReader::next() {
  for (;;) {
    if (in_.left() == 0 && !next_frame()) return nullptr;
    if (std::exchange(gap_, false)) {
      event_ = {.kind = Event::Kind::gap, .flag = true, .time_ns = event_.time_ns};
      return &event_;
    }
    try {
      read_event(in_, base_);
      if (event_.kind < Event::Kind::key_name) return &event_;
    } catch (const ReadError&) {
      in_ = ByteReader();
      event_ = {};
      gap_ = true;
      report_damage(frames_.offset());
    }
  }
}

bool JournalReader::next_frame() {
  bool told = false;
  while (const auto frame = frames_.next()) {
    if (frame->skipped_bytes > 0 && !std::exchange(told, true)) {
      report_damage(frame->offset - frame->skipped_bytes);
    }
    try {
      ByteReader in(frame->data);
      if (in.byte() == header_frame) {
        read_header(frame->data);
        continue;
      }
      const std::uint64_t sequence = in.varint();
      if (sequence < sequence_ || in.left() == 0) continue;
      if (std::exchange(sequence_, sequence + 1) != sequence) {
        if (!told) report_damage(frame->offset);
        gap_ = true;
        read_next_header();  // The lost frames may have named extras or phases.
      }
      in_ = in;
      base_ = {};
      return true;
    } catch (const ReadError&) {
      report_damage(frame->offset);
    }
  }
  return false;
}

void JournalReader::read_header(std::string_view data) {
  ByteReader in(data.substr(1));
  auto header = decode_fields<Header>(in.text());
  if (!header.attempt) header.attempt = header_.attempt;
  header_ = std::move(header);
  const Event current = event_;
  for (EventBase base; in.left() > 0;) read_event(in, base);
  event_ = {.time_ns = current.time_ns};
}

bool JournalReader::read_next_header() {
  FrameReader ahead(frames_.source(), journal_format, frames_.offset());
  while (const auto frame = ahead.next()) {
    if (!frame->data.starts_with(static_cast<char>(header_frame))) continue;
    read_header(frame->data);
    return true;
  }
  return false;
}

std::optional<std::int64_t> JournalReader::find_attempt() const {
  JournalReader ahead(frames_.source(), label_, {});
  while (!ahead.header_.attempt && ahead.next_frame()) {
  }
  return ahead.header_.attempt;
}

// The reader is copied so that it can stay in registers: any byte stored might alias the original.
[[gnu::flatten]] void JournalReader::read_event(ByteReader& source, EventBase& base) {
  ByteReader in = source;
  const std::uint8_t tag = in.byte();
  const std::uint8_t kind = tag & 0x7f;
  Decoder::require(kind > 0 && kind < event_parts.size());
  const std::uint8_t parts = event_parts[kind];
  event_ = {.kind = static_cast<Event::Kind>(kind), .flag = tag >= 0x80};
  event_.time_ns = base.time_ns += in.signed_varint();
  if ((parts & has_slot) != 0) event_.slot = in.byte();
  if ((parts & has_name) != 0) {
    const std::uint64_t name = in.varint();
    const bool extra = event_.kind == Event::Kind::key_name;
    Decoder::require(name < (extra ? key::first_extra + max_extras : max_phases));
    event_.name = static_cast<std::uint32_t>(name);
    if (!extra && name >= names_.phases.size()) names_.phases.cover(event_.name);
  }
  if ((parts & has_number) != 0) event_.number = in.signed_varint();
  if (std::int64_t* from = number_base(event_.kind, base)) event_.number = *from += event_.number;
  if ((parts & has_items) != 0) {
    const std::size_t count = in.length();
    Decoder::require(count <= key::first_extra + max_extras);
    if (items_.size() < count) items_.resize(count);
    std::uint32_t highest = 0;
    for (Item& item : std::span(items_).first(count)) {
      read_item(in, base, item);
      highest = std::max(highest, item.key);
    }
    if (highest >= names_.keys.size()) names_.keys.cover(highest);
    event_.items = std::span(items_).first(count);
  }
  if ((parts & has_text) != 0) event_.text = in.text();
  source = in;
  if (event_.kind >= Event::Kind::key_name) {
    Decoder::require(event_.number >= 0 && event_.number <= static_cast<int>(Reduce::last) &&
                     event_.text.size() <= max_name_bytes);
    Names& names = event_.kind == Event::Kind::key_name ? names_.keys : names_.phases;
    names.define(event_.name, event_.text, static_cast<Reduce>(event_.number));
  }
}

void JournalReader::report_damage(std::uint64_t offset) {
  if (!warn_) return;
  warn_(label_ + ": a part near byte " + std::to_string(offset) +
        " is damaged or missing; the rest was read");
}

void JournalReader::check_tail() const {
  if (frames_.tail_bytes() == 0 || !warn_) return;
  warn_(label_ + ": the last " + std::to_string(frames_.tail_bytes()) +
        " bytes are incomplete, as after a crash; everything before them was read");
}

}  // namespace stepwatch::detail
