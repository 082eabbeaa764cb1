find_package(CLI11 REQUIRED)
find_package(ftxui 6 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.SABIModule)
find_package(Threads REQUIRED)
find_program(PROTOC protoc REQUIRED)

# These are linked statically, so that what we ship needs only glibc from the system.
function(find_static_library name header)
  find_library(${name}_ARCHIVE lib${name}.a REQUIRED)
  find_path(${name}_HEADERS ${header} REQUIRED)
  add_library(static::${name} STATIC IMPORTED GLOBAL)
  set_target_properties(static::${name} PROPERTIES IMPORTED_LOCATION ${${name}_ARCHIVE}
                                                   INTERFACE_INCLUDE_DIRECTORIES ${${name}_HEADERS})
endfunction()

find_static_library(zstd zstd.h)
target_link_libraries(static::zstd INTERFACE Threads::Threads)
find_static_library(xxhash xxhash.h)
find_static_library(upb upb/generated_code_support.h)
find_static_library(utf8_range utf8_range.h)
target_link_libraries(static::upb INTERFACE static::utf8_range)
find_static_library(z zlib.h)
foreach(part tls x509 crypto)
  find_static_library(mbed${part} mbedtls/ssl.h)
endforeach()
target_link_libraries(static::mbedtls INTERFACE static::mbedx509 static::mbedcrypto Threads::Threads)

function(find_headers target)
  add_library(${target} INTERFACE)
  foreach(header ${ARGN})
    string(MAKE_C_IDENTIFIER ${header} variable)
    find_path(${variable} ${header} REQUIRED PATHS /usr/local/cuda
              PATH_SUFFIXES include onnxruntime onnxruntime/core/session
                            targets/x86_64-linux/include targets/sbsa-linux/include extras/CUPTI/include)
    target_include_directories(${target} SYSTEM INTERFACE ${${variable}})
  endforeach()
endfunction()

find_headers(boost_headers boost/crc.hpp)
find_headers(http_headers httplib.h)
find_headers(rapidjson_headers rapidjson/reader.h)
find_headers(toml_headers toml.hpp)
find_headers(onnxruntime_headers onnxruntime_c_api.h)
find_headers(nvidia_headers cuda.h cupti_activity.h nvml.h nvtx3/nvToolsExt.h)

add_library(own_runtime INTERFACE)
target_link_options(own_runtime INTERFACE -static-libstdc++ -static-libgcc)
if(NOT CMAKE_CXX_FLAGS MATCHES sanitize=address) # whose malloc libc must see
  target_link_options(own_runtime INTERFACE LINKER:--exclude-libs,ALL)
endif()
