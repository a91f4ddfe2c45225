# It is installed beside libgrid, where the package finds it, so that pip needs no compiler. Its
# version rises only if an older package could no longer use it.
add_library(grid_python SHARED
    bulletins.c cache.c calls.c decode.c encode.c input.c map.c module.c queues.c refs.c reports.c
    services.c)
target_link_libraries(grid_python PRIVATE libgrid grid_wire PkgConfig::python3 grid_flags)
set_target_properties(grid_python PROPERTIES OUTPUT_NAME grid-python SOVERSION 1 GRID_WHOLE ON)
install(TARGETS grid_python LIBRARY DESTINATION lib NAMELINK_SKIP)
