# cmake -B out -Dstallwatch_DIR="$(stallwatch --cmake-dir)" && cmake --build out
cmake_minimum_required(VERSION 3.20)
project(classify CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(stallwatch REQUIRED)
find_package(libjpeg-turbo REQUIRED)

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE stallwatch::stallwatch libjpeg-turbo::turbojpeg)
