// The parts of the JSON that are about models, benchmarks and servers. Each is null where it does not apply.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/facts/description.hpp"

namespace stallwatch {

nlohmann::ordered_json models_json(const std::vector<ModelReport>& models);
nlohmann::ordered_json bench_json(const Report& report);
nlohmann::ordered_json server_json(const ServerReport& server);
nlohmann::ordered_json description_json(const ModelDescription& model);

}  // namespace stallwatch
