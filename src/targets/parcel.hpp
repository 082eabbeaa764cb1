// What goes to the machine with the job: the user's files, and this build of stallwatch.
#pragma once

#include <functional>

#include "targets/books.hpp"

namespace stallwatch::targets {

// `goes_on` is asked all along. Throws Error.
void send_parcel(const Intent& intent, const Order& order, const std::function<bool()>& goes_on);

}  // namespace stallwatch::targets
