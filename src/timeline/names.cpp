#include "timeline/names.hpp"

#include "base/text.hpp"

namespace stallwatch {

Names::Names() : texts_{"", "other"}, ids_{{"", kNoName}, {"other", kOther}} {}

NameId Names::intern(std::string_view text, std::string_view domain) {
  std::string key = domain.empty() ? std::string(text) : std::string(domain).append(1, '\0').append(text);
  if (const auto known = ids_.find(key); known != ids_.end()) return known->second;
  if (texts_.size() >= kLimit) return kOther;
  if (std::string valid = valid_utf8(text); valid != text) return intern(valid, domain);
  const auto id = static_cast<NameId>(texts_.size());
  texts_.emplace_back(text);
  domains_.push_back(valid_utf8(domain));
  ids_.emplace(std::move(key), id);
  return id;
}

}  // namespace stallwatch
