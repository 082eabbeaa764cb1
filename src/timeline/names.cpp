#include "timeline/names.hpp"

#include "base/text.hpp"

namespace stallwatch {

Names::Names() : texts_{"", "other"}, ids_{{"", kNoName}, {"other", kOther}} {}

NameId Names::intern(std::string_view text) {
  std::string valid = valid_utf8(text);
  if (const auto known = ids_.find(valid); known != ids_.end()) return known->second;
  if (texts_.size() >= kLimit) return kOther;
  const auto id = static_cast<NameId>(texts_.size());
  texts_.push_back(valid);
  ids_.emplace(std::move(valid), id);
  return id;
}

}  // namespace stallwatch
