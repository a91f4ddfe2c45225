# The libraries, each as the target PkgConfig::NAME. deploy/install-deps installs them.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

function(grid_require name)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${name})
    if(NOT ${name}_FOUND)
        message(FATAL_ERROR "The library ${name} is missing: run deploy/install-deps")
    endif()
endfunction()

foreach(name inih jansson libdw libelf libmicrohttpd libnghttp2 libpcre2-8 libpng
        libprotobuf-c libseccomp libsodium libuv openssl python3 sqlite3 zlib)
    grid_require(${name})
endforeach()

# libcsv has no file for pkg-config, so it is the target csv::csv. It is linked statically where
# it can be, so that a host of the first release can be upgraded with no new package.
find_library(CSV_LIBRARY NAMES libcsv.a csv)
find_path(CSV_INCLUDE_DIR csv.h)
if(NOT CSV_LIBRARY OR NOT CSV_INCLUDE_DIR)
    message(FATAL_ERROR "The library libcsv is missing: run deploy/install-deps")
endif()
add_library(csv::csv UNKNOWN IMPORTED GLOBAL)
set_target_properties(csv::csv PROPERTIES
    IMPORTED_LOCATION ${CSV_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${CSV_INCLUDE_DIR})

find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
    message(FATAL_ERROR "The program protoc-c is missing: run deploy/install-deps")
endif()
