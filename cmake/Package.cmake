# cpack --config build/CPackConfig.cmake makes a .deb, which installs under /usr.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The grid's maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs C and C++ functions as confined tasks on many machines")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The node, the command, and the SDK for C, C++ and Python.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libgcc-s1) # which a worker loads by name, to trace a crash
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "build-essential, openssh-client, patchelf, pkg-config")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, etcd-client, etcd-server, gdb, python3, valgrind")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

install(FILES README.md SECURITY.md CHANGELOG.md DESTINATION share/doc/grid)
install(DIRECTORY docs plugins DESTINATION share/doc/grid PATTERN CMakeLists.txt EXCLUDE)
include(CPack)
