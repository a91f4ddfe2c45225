set(sources
    admin/admin.c admin/data_sets.c admin/failure_records.c
    cache/batches.c cache/cache.c cache/near_cache.c cache/packs.c
    calls/call.c calls/call_all.c calls/chunks.c calls/input.c calls/map.c calls/result_types.c
    connection/connect.c connection/endpoints.c connection/failover.c connection/fork_handlers.c
    connection/io_driver.c connection/link.c connection/feature_level.c
    jobs/manage.c jobs/results.c jobs/submit.c jobs/watch.c
    objects/dependent_calls.c objects/ref.c objects/results.c objects/transfer.c
    pubsub/bulletin.c pubsub/bulletin_batches.c pubsub/listener.c pubsub/subscription.c
    queues/consumer.c queues/lease.c queues/message.c queues/prefetcher.c queues/queue.c
    requests/callbacks.c requests/version_pins.c requests/future.c requests/pagination.c
    requests/requests.c requests/transfer_window.c
    values/blocks.c values/build.c values/convert.c values/dangling_results.c values/errors.c
    values/read_errors.c
    spaces/space.c struct_sizes.c)
list(TRANSFORM sources PREPEND client/)

# Apart from the library, so that unit tests can fail its allocations.
add_library(grid_client OBJECT ${sources})
target_include_directories(grid_client PRIVATE client)
target_link_libraries(grid_client PUBLIC grid_wire PRIVATE grid_flags)
target_compile_definitions(grid_client PRIVATE GRID_WITHIN_LIBGRID)

add_library(libgrid SHARED)
target_link_libraries(libgrid PUBLIC grid_api PRIVATE grid_client grid_error grid_flags)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/client/libgrid.map)
target_link_options(libgrid PRIVATE LINKER:--version-script=${exports})
set_target_properties(libgrid PROPERTIES OUTPUT_NAME grid SOVERSION 1 LINK_DEPENDS ${exports}
    GRID_WHOLE ON)
install(TARGETS libgrid DESTINATION lib)

configure_file(grid.pc.in grid.pc @ONLY)
grid_ship(lib/pkgconfig ${CMAKE_CURRENT_BINARY_DIR}/grid.pc)
grid_ship(share/grid/templates templates/Makefile templates/module.c)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(GridConfigVersion.cmake COMPATIBILITY SameMajorVersion)
grid_ship(lib/cmake/Grid cmake/GridConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/GridConfigVersion.cmake)

add_subdirectory(python/extension)

# Where Debian's Python looks, and as an archive from which pip installs it for any other.
file(GLOB python_files CONFIGURE_DEPENDS python/grid/*.py python/grid/py.typed)
grid_ship(lib/python3/dist-packages/grid ${python_files})
set(python_archive ${PROJECT_BINARY_DIR}/share/grid/grid-client.tar.gz)
add_custom_command(OUTPUT ${python_archive} DEPENDS python/pyproject.toml ${python_files}
    COMMAND ${CMAKE_COMMAND} -E tar czf ${python_archive} python/pyproject.toml ${python_files}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)
add_custom_target(python-archive ALL DEPENDS ${python_archive})
install(FILES ${python_archive} DESTINATION share/grid)
