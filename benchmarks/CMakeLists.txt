foreach(name span_cost dense_job pairer_rate peak_of)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE probe layer_events Threads::Threads)
endforeach()
target_link_libraries(span_cost PRIVATE nvidia_headers ${CMAKE_DL_LIBS})
target_link_libraries(pairer_rate PRIVATE layer_timeline)

find_package(TBB REQUIRED)
add_executable(pipeline_rate pipeline_rate.cpp)
target_link_libraries(pipeline_rate PRIVATE probe TBB::tbb Threads::Threads)

add_executable(accuracy_job accuracy/job.cpp)
target_link_libraries(accuracy_job PRIVATE probe nlohmann_json::nlohmann_json Threads::Threads)
