# find_package(stallwatch) gives the target stallwatch::stallwatch.
if(NOT TARGET stallwatch::stallwatch)
  get_filename_component(stallwatch_PACKAGE "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)
  add_library(stallwatch::stallwatch SHARED IMPORTED)
  set_target_properties(stallwatch::stallwatch PROPERTIES
    IMPORTED_LOCATION "${stallwatch_PACKAGE}/libstallwatch.so"
    IMPORTED_SONAME libstallwatch.so
    INTERFACE_INCLUDE_DIRECTORIES "${stallwatch_PACKAGE}/include"
    INTERFACE_LINK_LIBRARIES -pthread
    INTERFACE_COMPILE_FEATURES cxx_std_17)
endif()
