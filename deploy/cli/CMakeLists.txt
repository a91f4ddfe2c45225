add_executable(grid
    access.c authority.c bench.c bench_queue.c build.c call.c commands.c consume.c
    help.c home.c items.c job.c
    keys.c main.c map.c modules.c node.c progress.c push.c queue.c queue_admin.c report.c results.c
    store.c submit.c terminal.c trust.c)
target_link_libraries(grid PRIVATE
    libgrid grid_module grid_node grid_ring grid_flags PkgConfig::jansson)
install(TARGETS grid DESTINATION bin)
