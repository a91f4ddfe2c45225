# The settings alone are a library, since the CLI passes them on.
grid_layer(node SOURCES settings.c USES base)

add_executable(gridd
    acceptor.c admin.c caching.c calls.c config.c connection.c images.c journal.c listeners.c loads.c
    main.c node.c patronage.c push.c request.c router.c runner.c session.c state.c transfer.c)
target_link_libraries(gridd PRIVATE grid_node grid_exec grid_error grid_flags)
install(TARGETS gridd DESTINATION bin)
