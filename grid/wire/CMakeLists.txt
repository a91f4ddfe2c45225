grid_layer(wire
    SOURCES address.c archive.c arguments.c cbor.c channel.c client_end.c credential.c discovery.c
            descriptors.c encoded.c encoder.c hasher.c identity.c json.c ndarray.c ndarray_text.c
            npy.c packet.c reference.c role.c scalar.c scalar_decode.c scalar_text.c segments.c
            structure_text.c tail.c tls.c value.c value_decode.c
    USES base
    LINKS PkgConfig::jansson PkgConfig::openssl m)

# See <grid/value_detail.h>.
target_compile_definitions(grid_wire PUBLIC GRID_VALUE_VIEWS_)
