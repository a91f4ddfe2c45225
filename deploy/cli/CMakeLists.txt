add_executable(grid
    access.c authority.c batches.c bench.c bench_bulletin.c bench_cache.c bench_queue.c bench_space.c
    build.c bulletin.c cache.c call.c commands.c consume.c data.c files.c help.c home.c items.c job.c
    json.c keys.c listen.c main.c map.c modules.c node.c progress.c push.c queue.c queue_admin.c
    report.c results.c space.c store.c submit.c terminal.c trust.c)
target_link_libraries(grid PRIVATE
    libgrid grid_module grid_node grid_ring grid_flags PkgConfig::jansson)
install(TARGETS grid DESTINATION bin)
