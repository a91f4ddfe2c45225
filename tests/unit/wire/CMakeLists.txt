grid_unit_tests(client_end ndarrays packets references scalars USES grid_wire)
grid_unit_tests(channel SOURCES ${PROJECT_SOURCE_DIR}/deploy/access/authority.c USES grid_wire)
