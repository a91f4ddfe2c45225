# What can run in any process, and so in a unit test. The program adds what takes the process over.
grid_layer(worker
    SOURCES data.c linking.c loaded_module.c scratch_cleanup.c seed.c symbolize.c thread_pools.c
            threads.c
    USES module ring
    LINKS PkgConfig::libdw ${CMAKE_DL_LIBS})

add_executable(grid-worker
    confine.c confine_calls.c confine_files.c crash_handler.c host.c intercept.c main.c objects.c
    process_state.c reexec.c reset.c standalone.c syscall_dispatch.c syscall_stubs.c task.c)
target_compile_definitions(grid-worker PRIVATE
    GRID_MULTIARCH_FOLDER="/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
target_link_libraries(grid-worker PRIVATE libgrid grid_worker grid_flags PkgConfig::libseccomp)

# These run in a new thread before ThreadSanitizer knows of it.
set_source_files_properties(intercept.c syscall_stubs.c
    PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)

# With -fPIE the program would hold its own copies of stdout and environ, which a module that is
# loaded with RTLD_DEEPBIND would not see.
set_target_properties(grid-worker PROPERTIES
    POSITION_INDEPENDENT_CODE OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
target_compile_options(grid-worker PRIVATE -fPIC)
target_link_options(grid-worker PRIVATE -pie)
install(TARGETS grid-worker DESTINATION libexec)
