// The parts of a frame. The four views need a shown run.
#pragma once

#include "dashboard/parts.hpp"

namespace stallwatch::dashboard {

// With a row for its header.
Element draw_runs(const Scene& scene, Marks& marks);

Element draw_training(const Scene& scene, Size size, Marks& marks);
Element draw_pipeline(const Scene& scene, Size size, Marks& marks);
Element draw_system(const Scene& scene, Size size, Marks& marks);
Element draw_metrics(const Scene& scene, Size size, Marks& marks);

Elements list_fixes(const Report& report, int width, std::size_t most);

}  // namespace stallwatch::dashboard
