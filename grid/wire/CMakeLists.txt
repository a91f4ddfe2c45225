grid_layer(wire
    SOURCES address.c archive.c arguments.c cbor.c channel.c client_end.c credential.c discovery.c
            hasher.c identity.c json.c packet.c role.c scalar.c scalar_text.c structure_text.c tail.c
            tls.c value.c
    USES base
    LINKS PkgConfig::jansson PkgConfig::libcbor PkgConfig::openssl m)

# See <grid/value_detail.h>.
target_compile_definitions(grid_wire PUBLIC GRID_VALUE_VIEWS_)
