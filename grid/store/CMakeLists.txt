grid_layer(store
    SOURCES backup.c blob.c database.c errands.c reserve.c store.c
    USES service
    LINKS PkgConfig::libuv PkgConfig::sqlite3)
