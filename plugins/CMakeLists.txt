# Built against the SDK alone, and never with a sanitizer, as a user's module would be.
function(grid_plugin name)
    add_library(${name} MODULE ${name}/${name}.c)
    target_link_libraries(${name} PRIVATE grid_api ${ARGN})
    target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${GRID_WERROR}>:-Werror>)
    set_target_properties(${name} PROPERTIES
        PREFIX "" INSTALL_RPATH "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/grid/plugins)
    install(TARGETS ${name} DESTINATION lib/grid/plugins)
endfunction()

grid_plugin(demo)
grid_plugin(gzip PkgConfig::zlib)
grid_plugin(mandelbrot PkgConfig::libpng m)
grid_plugin(option m)
grid_plugin(video)
grid_plugin(words)

add_executable(video-front-end video/front_end.c)
target_link_libraries(video-front-end PRIVATE libgrid grid_flags)
set_target_properties(video-front-end PROPERTIES
    INSTALL_RPATH $ORIGIN/../.. RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/grid/plugins)
install(TARGETS video-front-end DESTINATION lib/grid/plugins)
