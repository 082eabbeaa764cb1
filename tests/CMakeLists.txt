find_package(Catch2 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE layer_record layer_view Catch2::Catch2WithMain)

foreach(name native_pipeline no_hooks)
  add_executable(${name} jobs/${name}.cpp)
  target_link_libraries(${name} PRIVATE Threads::Threads)
endforeach()
target_link_libraries(native_pipeline PRIVATE probe)

add_test(NAME unit_tests COMMAND unit_tests)

add_library(clock_behind SHARED jobs/clock_behind.cpp)
target_link_libraries(clock_behind PRIVATE own_runtime ${CMAKE_DL_LIBS})
