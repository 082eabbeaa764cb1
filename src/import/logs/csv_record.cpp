#include "import/logs/csv_record.hpp"

#include <boost/spirit/home/x3.hpp>

#include "base/text.hpp"

namespace stallwatch::logs {

bool take_record(std::string_view& text, char separator, std::vector<std::string>& cells) {
  namespace x3 = boost::spirit::x3;
  const auto line_end = x3::lit('\n') | '\r';
  const auto quoted = '"' >> *((x3::char_ - '"' - line_end) | ('"' >> x3::char_('"'))) >> -x3::lit('"');
  const auto cell = x3::rule<struct Cell, std::string>() =
      *x3::lit(' ') >> -quoted >> *(x3::char_ - separator - line_end);
  cells.clear();
  const char* at = text.begin();
  x3::parse(at, text.end(), cell % separator, cells);
  for (std::string& each : cells) each = trim(each);
  const bool has_an_end = x3::parse(at, text.end(), line_end);
  text = {at, text.end()};
  return has_an_end;
}

}  // namespace stallwatch::logs
