foreach(name span_cost dense_job pairer_rate peak_of simulate_hosts list_events)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE probe layer_events Threads::Threads)
endforeach()
target_link_libraries(span_cost PRIVATE nvidia_headers ${CMAKE_DL_LIBS})
# A loop of five instructions takes twice as long across two cache lines.
target_compile_options(span_cost PRIVATE -falign-loops=64 -falign-jumps=64)
target_link_libraries(pairer_rate PRIVATE layer_timeline)
target_link_libraries(simulate_hosts PRIVATE layer_store)
target_link_libraries(list_events PRIVATE layer_store)

Python_add_library(nothing MODULE USE_SABI 3.10 nothing.cpp)

find_package(Tracy REQUIRED)
add_executable(tracy_cost tracy_cost.cpp)
target_link_libraries(tracy_cost PRIVATE layer_events Tracy::TracyClient)

find_package(TBB REQUIRED)
add_executable(pipeline_rate pipeline_rate.cpp)
target_link_libraries(pipeline_rate PRIVATE probe TBB::tbb Threads::Threads)

add_executable(accuracy_job accuracy/job.cpp)
target_link_libraries(accuracy_job PRIVATE probe nlohmann_json::nlohmann_json Threads::Threads)
add_executable(accuracy_pipeline accuracy/programs/pipeline.cpp)
target_link_libraries(accuracy_pipeline PRIVATE probe Threads::Threads)
