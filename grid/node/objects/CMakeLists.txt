grid_layer(node/objects
    SOURCES call_objects.c copies.c descriptor_sockets.c holds.c objects.c requests.c storage.c
    USES node/cluster)
