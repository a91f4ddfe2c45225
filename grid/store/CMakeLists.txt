grid_layer(store
    SOURCES blob.c database.c errands.c store.c
    USES service
    LINKS PkgConfig::libuv PkgConfig::sqlite3)
