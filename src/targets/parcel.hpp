// Uploads the user's files and this build of stallwatch to the remote machine.
#pragma once

#include <functional>

#include "targets/books.hpp"

namespace stallwatch::targets {

// Polls `goes_on` throughout, and cancels the upload when it returns false. Throws Error.
void send_parcel(const Intent& intent, const Order& order, const std::function<bool()>& goes_on);

}  // namespace stallwatch::targets
