grid_layer(cluster SOURCES slots.c uplink.c USES exec)
