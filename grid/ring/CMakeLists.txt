grid_layer(ring
    SOURCES crash.c descriptors.c launch.c ring.c sandbox_denials.c scratch_size.c
    USES base
    LINKS PkgConfig::libseccomp)
