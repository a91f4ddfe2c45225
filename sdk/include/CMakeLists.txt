# The public headers need nothing of the project's, so every layer may use them.
add_library(grid_api INTERFACE)
target_include_directories(grid_api INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
grid_ship(include/grid grid/abi.h grid/admin.h grid/binding.h
    grid/bulletin.h grid/cache.h grid/client.h grid/cxx.h
    grid/data.h grid/job.h grid/listener.h grid/queue.h grid/ref.h grid/sized.h grid/space.h
    grid/task.h grid/task_cxx.h grid/types.h grid/value.h grid/value_detail.h)
