# Each test is of the layer of its name. It runs on the real layers below that, which the rigs start.
add_library(node_rig STATIC rig.c)
target_link_libraries(node_rig PUBLIC grid_node_server PRIVATE grid_check)

foreach(layer settings config runtime)
    grid_unit_tests(${layer} USES grid_node_${layer})
endforeach()
foreach(layer server cluster forward registry blobs modules objects calls broker pubsub cache admin)
    grid_unit_tests(${layer} USES node_rig grid_node_${layer})
endforeach()
