// A server's waiting and service, for a report's footer.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

Lines describe_server(const std::optional<ServerReport>& server);

}  // namespace stallwatch
