cmake_minimum_required(VERSION 3.26)
project(stallwatch VERSION 0.2.0 LANGUAGES C CXX)

option(STALLWATCH_DEVELOPER "Build the tests and benchmarks, and fail on warnings" OFF)
# Most of a file's time goes to the standard library's templates, which a batch shares.
option(STALLWATCH_UNITY "Compile each layer's files in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Times and counts come from files and from the job's memory, so a sum of them may overflow: let it wrap.
add_compile_options(-fwrapv -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffunction-sections -fdata-sections
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:--enable-new-dtags)
if(STALLWATCH_DEVELOPER)
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
endif()

include(cmake/dependencies.cmake)
add_subdirectory(src)
add_subdirectory(python)
include(cmake/install.cmake)

if(STALLWATCH_DEVELOPER)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
