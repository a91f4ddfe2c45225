# Makes the current folder the static library grid_NAME. Its headers can be included, as
# "NAME/header.h", only by a target that uses it, and it can use only layers that exist already.
function(grid_layer name)
    cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;USES;LINKS")
    set(view ${PROJECT_BINARY_DIR}/layers/${name})
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)

    add_library(grid_${name} STATIC ${layer_SOURCES})
    target_include_directories(grid_${name} INTERFACE ${view})
    target_link_libraries(grid_${name} PUBLIC ${layer_LINKS} PRIVATE grid_flags)
    foreach(used IN LISTS layer_USES)
        if(NOT TARGET grid_${used})
            message(FATAL_ERROR "The layer ${name} may not use ${used}, which comes after it")
        endif()
        target_link_libraries(grid_${name} PUBLIC grid_${used})
    endforeach()
endfunction()
