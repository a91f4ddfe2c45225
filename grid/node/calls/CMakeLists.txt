grid_layer(node/calls
    SOURCES calls.c capacity_requests.c chunks.c crashes.c handover.c inbound.c maps.c
            outbound.c peer_capacity.c placement.c requests.c task_names.c version_pins.c
    USES node/modules node/objects)
