foreach(name span_cost dense_job)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE probe layer_events Threads::Threads)
endforeach()
