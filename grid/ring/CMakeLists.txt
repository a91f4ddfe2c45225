grid_layer(ring SOURCES crash.c launch.c ring.c USES base)
