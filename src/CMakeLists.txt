# Each folder is a layer, and may include the layers after USES and those that they use.
# tools/devtool/layers.py reads these calls and fails the lint on any other include.
function(layer name)
  cmake_parse_arguments(PARSE_ARGV 1 LAYER "" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(TRANSFORM LAYER_USES PREPEND layer_)
  if(sources)
    add_library(layer_${name} STATIC ${sources})
    target_link_libraries(layer_${name} PUBLIC ${LAYER_USES} PRIVATE ${LAYER_LINKS})
    set_target_properties(layer_${name} PROPERTIES UNITY_BUILD ${STALLWATCH_UNITY})
    set(scope PUBLIC)
  else()
    add_library(layer_${name} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(layer_${name} ${scope} ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
endfunction()

layer(events)
layer(steps USES events)
layer(base LINKS nlohmann_json::nlohmann_json)
layer(probe USES events LINKS static::xxhash)
layer(gpu USES base probe LINKS nvidia_headers ${CMAKE_DL_LIBS})
layer(system USES base LINKS nvidia_headers ${CMAKE_DL_LIBS})
layer(net USES base LINKS http_headers static::mbedtls nlohmann_json::nlohmann_json)
layer(timeline USES base events)
layer(replay USES timeline)
layer(analysis USES replay)
layer(tuning USES analysis)
layer(undo USES base)
layer(inference USES system analysis
      LINKS onnxruntime_headers rapidjson_headers nlohmann_json::nlohmann_json static::z static::xxhash ${CMAKE_DL_LIBS})
layer(sdk USES probe inference LINKS onnxruntime_headers)
layer(store USES timeline LINKS static::zstd static::xxhash)
layer(runs USES store analysis LINKS toml_headers nlohmann_json::nlohmann_json Threads::Threads)
layer(record USES system net runs LINKS Threads::Threads)
layer(trials USES record tuning undo LINKS nlohmann_json::nlohmann_json)
layer(targets USES net runs LINKS nlohmann_json::nlohmann_json static::xxhash)
layer(import USES steps runs inference LINKS rapidjson_headers boost_headers messages static::z Threads::Threads)
layer(export USES runs LINKS messages nlohmann_json::nlohmann_json)
layer(view USES tuning LINKS nlohmann_json::nlohmann_json)
layer(dashboard USES view LINKS ftxui::dom)
layer(top USES dashboard runs LINKS nlohmann_json::nlohmann_json Threads::Threads)
layer(cli USES trials targets import export view LINKS CLI11::CLI11 onnxruntime_headers)

# Every event passes through these files, which are worth the larger code.
set_source_files_properties(record/ring_decoder.cpp timeline/summarizer.cpp timeline/channel_meter.cpp
                            store/detail_codec.cpp import/torch_trace.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_compile_options(layer_probe PRIVATE -fno-exceptions -fno-rtti -fno-plt)
foreach(layer cli net)
  target_compile_definitions(layer_${layer} PRIVATE STALLWATCH_VERSION="${PROJECT_VERSION}")
endforeach()
# These wait for the network or for a job, so a quick build is worth more than quick code.
foreach(layer net targets trials tuning)
  target_compile_options(layer_${layer} PRIVATE $<$<CONFIG:Release>:-O0>)
endforeach()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
cmake_path(GET PROTOC PARENT_PATH protoc_folder)
add_library(messages STATIC)
foreach(proto export/perfetto.proto import/logs/tensorboard.proto)
  cmake_path(GET proto STEM name)
  cmake_path(GET proto PARENT_PATH folder)
  add_custom_command(
    OUTPUT ${generated}/${name}.upb.h ${generated}/${name}.upb_minitable.c
    COMMAND ${PROTOC} --plugin=${protoc_folder}/protoc-gen-upb --plugin=${protoc_folder}/protoc-gen-upb_minitable
            --upb_out=${generated} --upb_minitable_out=${generated} ${name}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder}
    DEPENDS ${proto} ${PROTOC})
  target_sources(messages PRIVATE ${generated}/${name}.upb_minitable.c)
endforeach()
target_include_directories(messages SYSTEM PUBLIC ${generated})
target_link_libraries(messages PUBLIC static::upb)

# The library is never unloaded, since threads that end later call into it.
add_library(probe SHARED $<TARGET_OBJECTS:layer_probe> $<TARGET_OBJECTS:layer_gpu> $<TARGET_OBJECTS:layer_sdk>)
set_target_properties(probe PROPERTIES OUTPUT_NAME stallwatch LINKER_LANGUAGE CXX)
target_include_directories(probe INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(probe PRIVATE layer_inference own_runtime Threads::Threads)
target_link_options(probe PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/probe/exports.map
                    LINKER:-z,nodelete LINKER:-Bsymbolic-functions)

add_executable(stallwatch $<TARGET_OBJECTS:layer_cli>)
target_link_libraries(stallwatch PRIVATE layer_cli own_runtime)

# This is a separate program because FTXUI has only shared libraries, which `run` must not depend on. Its search path
# is an RPATH, which the user's LD_LIBRARY_PATH cannot override.
add_executable(dashboard $<TARGET_OBJECTS:layer_top>)
set_target_properties(dashboard PROPERTIES OUTPUT_NAME stallwatch-top INSTALL_RPATH "$ORIGIN/lib")
target_link_libraries(dashboard PRIVATE layer_top)
target_link_options(dashboard PRIVATE LINKER:--disable-new-dtags)
add_dependencies(stallwatch dashboard)
