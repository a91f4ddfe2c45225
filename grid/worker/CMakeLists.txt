add_executable(grid-worker
    confine.c confine_calls.c confine_files.c data.c explain.c image.c local.c main.c runner.c
    stand_in.c task.c trap.c)
target_link_libraries(grid-worker PRIVATE
    libgrid grid_module grid_ring grid_flags PkgConfig::libdw PkgConfig::libseccomp ${CMAKE_DL_LIBS})

# With -fPIE the program would hold its own copies of stdout and environ, which a module that is
# loaded with RTLD_DEEPBIND would not see.
set_target_properties(grid-worker PROPERTIES
    POSITION_INDEPENDENT_CODE OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
target_compile_options(grid-worker PRIVATE -fPIC)
target_link_options(grid-worker PRIVATE -pie)
install(TARGETS grid-worker DESTINATION libexec)
