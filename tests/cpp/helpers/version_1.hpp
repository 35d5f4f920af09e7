// Rewrites a journal as the first release would have written it. It must hold no summaries.
#pragma once

#include "journal/event_codec.hpp"
#include "journal/journal_format.hpp"
#include "journal/sums_codec.hpp"

namespace stepwatch::test {

// Version 1 has no length in an event, and no origin in a resume.
inline void put_version_1_events(std::string& out, std::string_view events) {
  using namespace detail;
  EventDecoder decoder;
  EventBase base;
  for (ByteReader in(events); in.left() > 0;) {
    const std::string_view from = events.substr(events.size() - in.left());
    const Event* event = decoder.read(in, base, layout_version);
    const std::string_view whole = from.substr(0, from.size() - in.left());
    ByteReader head(whole);
    if (has_trait(static_cast<Event::Kind>(head.byte() & 0x7f), KindTraits::compact)) {
      out += whole;
      continue;
    }
    head.varint();
    out += whole.substr(0, whole.size() - head.left());
    if (event == nullptr || event->kind != Event::Kind::restore) {
      out += head.text();
      continue;
    }
    Vocabulary names;
    Resume resume = decode_resume(event->text, names);
    resume.origin.reset();
    const std::string text = encode(resume, names);
    put_varint(out, zigzag(event->number));
    put_text(out, text.substr(0, text.size() - 1));
  }
}

inline std::string as_version_1(std::string_view journal) {
  using namespace detail;
  std::string out;
  FrameReader frames(memory_source(journal), journal_format);
  while (const auto frame = frames.next()) {
    ByteReader in(frame->data);
    std::string data(1, static_cast<char>(in.byte()));
    if (data[0] == header_frame) {
      Header header = decode_header(in.text(), layout_version);
      header.attempt_id = header.first_step = std::nullopt;
      const std::string text = encode(header);
      put_text(data, text.substr(0, text.size() - 2));
      for (std::size_t copies = in.length(); copies > 0; --copies) {
        in.varint();
        in.text();
      }
    } else {
      put_varint(data, in.varint());
    }
    put_version_1_events(data, frame->data.substr(frame->data.size() - in.left()));
    append_frame(out, {journal_format.magic, 1, ""}, data);
  }
  return out;
}

}  // namespace stepwatch::test
