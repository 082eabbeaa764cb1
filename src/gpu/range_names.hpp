// Interns range names, which programs often number without limit.
#pragma once

#include <string_view>

#include "events/event.hpp"

namespace stallwatch::gpu {

// Once the job has many names, the numbers in a new one become #, so that "step 70123" cannot crowd out the rest.
NameId intern_range(std::string_view domain, std::string_view name);

}  // namespace stallwatch::gpu
