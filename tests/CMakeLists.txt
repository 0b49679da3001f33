if(SANDBATCH_FUZZ)
    add_subdirectory(fuzz)
endif()

if(SANDBATCH_TESTS)
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

    # Each unit/NAME_test.c is one cmocka program; unit/support/ holds what several of them share.
    file(GLOB support CONFIGURE_DEPENDS unit/support/*.c)
    add_library(test_support STATIC ${support})
    target_link_libraries(test_support PUBLIC batch docker_guard PkgConfig::CMOCKA)
    # How unit/support/fake_backend.c gets in front of the real back ends.
    target_link_options(test_support INTERFACE LINKER:--wrap=backend_find LINKER:--undefined=__wrap_backend_find)

    file(GLOB units CONFIGURE_DEPENDS unit/*_test.c)
    foreach(unit IN LISTS units)
        get_filename_component(name ${unit} NAME_WE)
        add_executable(${name} ${unit})
        target_link_libraries(${name} PRIVATE test_support)
        add_test(NAME ${name} COMMAND ${name})
    endforeach()
    target_compile_definitions(migration_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
    target_compile_definitions(table_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
endif()
