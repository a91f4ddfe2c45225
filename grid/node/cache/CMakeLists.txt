grid_layer(node/cache
    SOURCES caching.c channels.c fills.c loaders.c owners.c packs.c requests.c
    USES node/calls node/pubsub service/cache)
