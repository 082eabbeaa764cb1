file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python_add_library(native MODULE USE_SABI 3.10 ${sources})
set_target_properties(native PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so INSTALL_RPATH "$ORIGIN"
                      INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
target_compile_options(native PRIVATE -fno-exceptions -fno-rtti -fno-plt)
target_link_libraries(native PRIVATE probe layer_steps boost_headers own_runtime ${CMAKE_DL_LIBS})
target_link_options(native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
