grid_unit_tests(maps reconnects out_of_memory SOURCES fake_node.c USES grid_client)
