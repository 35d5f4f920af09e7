#include "journal/sums_codec.hpp"

#include "journal/layouts.hpp"

namespace stepwatch::detail {

std::string encode(const Summary& summary, const Vocabulary& names) {
  return encode_fields(summary, &names);
}
std::string encode(const Resume& resume, const Vocabulary& names) {
  return encode_fields(resume, &names);
}
std::string encode(const Totals& totals) { return encode_fields(totals); }
std::string encode(const Record& record) { return encode_fields(record); }

Summary decode_summary(std::string_view bytes, Vocabulary& names) {
  return decode_fields<Summary>(bytes, &names);
}
Resume decode_resume(std::string_view bytes, Vocabulary& names) {
  return decode_fields<Resume>(bytes, &names);
}
Totals decode_totals(std::string_view bytes) { return decode_fields<Totals>(bytes); }
Record decode_record(std::string_view bytes) { return decode_fields<Record>(bytes); }

}  // namespace stepwatch::detail
