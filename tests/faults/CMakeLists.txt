add_executable(fault_clients clients/bulletins.c clients/cache.c clients/calls.c clients/history.c
    clients/jobs.c clients/main.c clients/queues.c clients/spaces.c)
target_link_libraries(fault_clients PRIVATE libgrid grid_flags Threads::Threads)
