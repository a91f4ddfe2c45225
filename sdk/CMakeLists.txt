add_library(libgrid SHARED
    client/admin.c client/bulletin.c client/cache.c client/call.c client/claim.c client/connect.c
    client/consumer.c client/data.c client/drive.c client/endpoints.c client/everywhere.c
    client/failure.c client/future.c client/job.c client/link.c client/listener.c client/map.c client/message.c
    client/moving.c client/near.c client/notice.c client/queue.c client/space.c client/submit.c
    client/subscription.c)
target_link_libraries(libgrid PUBLIC grid_api PRIVATE grid_error grid_wire grid_flags)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/client/libgrid.map)
target_link_options(libgrid PRIVATE LINKER:--version-script=${exports})
set_target_properties(libgrid PROPERTIES OUTPUT_NAME grid SOVERSION 1 LINK_DEPENDS ${exports})
install(TARGETS libgrid DESTINATION lib)

configure_file(grid.pc.in grid.pc @ONLY)
grid_ship(lib/pkgconfig ${CMAKE_CURRENT_BINARY_DIR}/grid.pc)
grid_ship(share/grid/templates templates/Makefile templates/module.c)
