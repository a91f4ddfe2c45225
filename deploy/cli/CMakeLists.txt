add_executable(grid
    access.c arguments.c authority.c bench.c build.c call.c commands.c help.c home.c items.c keys.c
    main.c map.c modules.c node.c progress.c push.c report.c results.c terminal.c trust.c)
target_link_libraries(grid PRIVATE
    libgrid grid_module grid_node grid_ring grid_flags PkgConfig::jansson)
install(TARGETS grid DESTINATION bin)
