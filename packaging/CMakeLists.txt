# What is installed beside the programs, and the Debian package. Every path is relative, so a prefix can be moved.

file(GLOB sources CONFIGURE_DEPENDS generate/*.c)
add_executable(sandbatch-generate ${sources})
embed(sandbatch-generate generate/completion.bash generate/completion.zsh generate/overview.roff)
target_link_libraries(sandbatch-generate PRIVATE batch)

set(made ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${made}/sandbatch.bash ${made}/_sandbatch ${made}/man1/sandbatch.1
    COMMAND sandbatch-generate ${made}
    DEPENDS sandbatch-generate
    VERBATIM)
set(schemas "")
foreach(name IN ITEMS manifest policy config)
    set(schema ${CMAKE_CURRENT_BINARY_DIR}/${name}.schema.json)
    add_custom_command(OUTPUT ${schema} COMMAND sandbatch schema ${name} >${schema} DEPENDS sandbatch)
    list(APPEND schemas ${schema})
endforeach()
# A fuzzing build is never installed.
if(NOT SANDBATCH_FUZZ)
    add_custom_target(generated-files ALL DEPENDS ${made}/sandbatch.bash ${schemas})
endif()

install(DIRECTORY ${made}/man1 DESTINATION share/man)
install(FILES ${made}/sandbatch.bash DESTINATION share/bash-completion/completions RENAME sandbatch)
install(FILES ${made}/_sandbatch DESTINATION share/zsh/site-functions)
install(FILES ${schemas} DESTINATION share/sandbatch/schemas)
install(FILES systemd/sandbatch@.service systemd/sandbatch-serve@.service DESTINATION lib/systemd/system)
install(DIRECTORY apparmor images kubernetes DESTINATION share/sandbatch USE_SOURCE_PERMISSIONS)
install(DIRECTORY python/sandbatch DESTINATION share/sandbatch/python PATTERN __pycache__ EXCLUDE)
install(FILES ../CHANGELOG.md ../LICENSE DESTINATION share/doc/sandbatch)
install(FILES ../README.md DESTINATION share/doc/sandbatch OPTIONAL)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/sandbatch USE_SOURCE_PERMISSIONS
    PATTERN quickstart.sh EXCLUDE PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "sandbatch <root@localhost>" CACHE STRING "The package's Maintainer")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "batch executor for untrusted code")
set(CPACK_PACKAGE_DESCRIPTION "Runs jobs in gVisor, Docker or Kubernetes sandboxes, with limits, a queue and
schedules, and keeps their results in SQLite.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/Arrange.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# A script is Python unless it says otherwise, and the default image is the host's own programs.
# libarchive is loaded on demand, so dpkg-shlibdeps does not see it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libarchive13t64 | libarchive13 (>= 3.4), runsc, python3, tzdata, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "erofs-utils, git, python3-pip, skopeo, sqlite3")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "apparmor, dbus-user-session, docker.io, kubernetes-client, mmdebstrap, nodejs, npm")
foreach(file IN ITEMS conffiles postinst prerm)
    list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/${file})
endforeach()
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
