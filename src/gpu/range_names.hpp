// The names of ranges, which programs often number without end.
#pragma once

#include <string_view>

#include "events/event.hpp"

namespace stallwatch::gpu {

// Once the job has many names, a new one has # for each of its numbers, so that "step 70123" cannot crowd out the rest.
NameId intern_range(std::string_view domain, std::string_view name);

}  // namespace stallwatch::gpu
