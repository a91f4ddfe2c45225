grid_layer(wire
    SOURCES address.c archive.c arguments.c cbor.c channel.c codec.c credential.c packet.c role.c
            roll_call.c scalar.c scalar_text.c tls.c value.c
    USES base
    LINKS PkgConfig::libcbor PkgConfig::openssl m)
