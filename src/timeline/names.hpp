// Interns the names of one recording.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

class Names {
 public:
  static constexpr std::size_t kLimit = 20'000;
  static constexpr NameId kOther = 1;  // This stands for every name past the limit.

  Names();
  NameId intern(std::string_view text, std::string_view domain = {});
  [[nodiscard]] const std::string& domain(NameId id) const { return domains_[id]; }
  [[nodiscard]] const std::string& operator[](NameId id) const { return texts_[id]; }

 private:
  std::vector<std::string> texts_;
  std::vector<std::string> domains_{2};
  std::unordered_map<std::string, NameId> ids_;
};

}  // namespace stallwatch
