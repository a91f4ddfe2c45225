grid_layer(service
    SOURCES builds.c holders.c records.c registry.c reports.c rollout.c signers.c
    USES module)
