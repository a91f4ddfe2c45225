# It is installed beside libgrid, where the package finds it, so that pip needs no compiler. Its
# version rises only if an older package could no longer use it.
add_library(grid_python SHARED decode.c encode.c map.c module.c)
target_link_libraries(grid_python PRIVATE libgrid grid_wire PkgConfig::python3 grid_flags)
target_sources(grid_python PRIVATE bulletins.c cache.c queues.c reports.c services.c)
set_target_properties(grid_python PROPERTIES OUTPUT_NAME grid-python SOVERSION 1 GRID_WHOLE ON)
install(TARGETS grid_python LIBRARY DESTINATION lib NAMELINK_SKIP)
