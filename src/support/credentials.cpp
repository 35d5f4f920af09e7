#include "support/credentials.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace stepwatch::detail {
namespace {

// The length of the rest of a URL: up to a space, a closing quote, or the next URL of a chain.
std::size_t url_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size() && static_cast<unsigned char>(text[length]) > ' ' &&
         text[length] != '"' && !text.substr(length).starts_with("://")) {
    length += text[length] == '\\' ? 2U : 1U;
  }
  return std::min(length, text.size());
}

// A password may hold a slash, as AWS's keys do, but "datasets/name@revision" is a path.
std::string_view without_user(std::string_view url) {
  const std::size_t at = url.rfind('@');
  if (at == std::string_view::npos) return url;
  const std::size_t mark = url.find_first_of(":/@");
  if (url[mark] == '/') return url;
  return url.substr((url[mark] == ':' ? at : mark) + 1);
}

bool names_a_secret(std::string_view parameter) {
  return contains_any(parameter, {"auth", "credential", "key", "pass", "secret", "sig", "token"});
}

void append_without_secret_parameters(std::string& out, std::string_view url) {
  for (std::size_t end = url.find('?'); !url.empty(); end = url.find('&', 1)) {
    const std::string_view part = url.substr(0, end);
    url.remove_prefix(part.size());
    const std::size_t equals = part.find('=');
    const bool secret = (part.starts_with('?') || part.starts_with('&')) &&
                        equals != std::string_view::npos && names_a_secret(part.substr(0, equals));
    out += secret ? std::string(part.substr(0, equals)) + "=***" : std::string(part);
  }
}

}  // namespace

std::string without_credentials(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; (at = text.find("://")) != std::string_view::npos;) {
    out += text.substr(0, at + 3);
    text.remove_prefix(at + 3);
    const std::size_t length = url_length(text);
    append_without_secret_parameters(out, without_user(text.substr(0, length)));
    text.remove_prefix(length);
  }
  return out.append(text);
}

}  // namespace stepwatch::detail
