find_package(Catch2 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_compile_options(unit_tests PRIVATE -O0)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ${STALLWATCH_UNITY})
set_source_files_properties(unit/dashboard_test.cpp PROPERTIES COMPILE_DEFINITIONS STALLWATCH_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_link_libraries(unit_tests PRIVATE layer_steps layer_record layer_targets layer_dashboard layer_inference Catch2::Catch2WithMain)

file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_executable(fuzz ${sources})
set_target_properties(fuzz PROPERTIES UNITY_BUILD ${STALLWATCH_UNITY})
target_compile_options(fuzz PRIVATE -O0)
target_compile_definitions(fuzz PRIVATE STALLWATCH_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released/0.1.0")
target_link_libraries(fuzz PRIVATE layer_record layer_undo layer_import layer_export layer_view boost_headers)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  target_compile_definitions(fuzz PRIVATE STALLWATCH_LIBFUZZER)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

# The public headers, on the library that users link.
file(GLOB sources CONFIGURE_DEPENDS headers/*.cpp)
add_executable(header_tests ${sources})
target_compile_options(header_tests PRIVATE -O0)
target_link_libraries(header_tests PRIVATE probe Threads::Threads Catch2::Catch2WithMain)

# Only so that the linter sees it; a test builds it against the wheel.
add_library(classify OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/classify/classify.cpp)
find_package(libjpeg-turbo REQUIRED)
target_link_libraries(classify PRIVATE probe libjpeg-turbo::turbojpeg)

foreach(name native_pipeline no_hooks ranges memory_api)
  add_executable(${name} jobs/${name}.cpp)
  target_link_libraries(${name} PRIVATE Threads::Threads)
endforeach()
target_link_libraries(native_pipeline PRIVATE probe)
target_link_libraries(memory_api PRIVATE probe)
target_link_libraries(ranges PRIVATE nvidia_headers ${CMAKE_DL_LIBS})

add_test(NAME unit_tests COMMAND unit_tests)

add_library(clock_behind SHARED jobs/clock_behind.cpp)
target_link_libraries(clock_behind PRIVATE own_runtime ${CMAKE_DL_LIBS})

# Each has the file name of the library that it stands in for.
function(stand_in name library version)
  add_library(stand_in_${name} SHARED stand_ins/${name}.cpp)
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY stand_ins CXX_VISIBILITY_PRESET default)
  target_link_libraries(stand_in_${name} PRIVATE layer_events nvidia_headers own_runtime ${CMAKE_DL_LIBS} Threads::Threads)
endfunction()

stand_in(cuda cuda 1)
stand_in(cupti cupti 13)
stand_in(nvml nvidia-ml 1)
target_link_libraries(stand_in_cupti PRIVATE stand_in_cuda)

add_executable(workload ${PROJECT_SOURCE_DIR}/tools/gpu_check/workload.cpp)
target_link_libraries(workload PRIVATE stand_in_cuda nvidia_headers own_runtime ${CMAKE_DL_LIBS})
