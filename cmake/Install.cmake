include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/cachewright)
set(portability ARCH_INDEPENDENT)
if(CACHEWRIGHT_COMPILED)
  set(portability "")
endif()
write_basic_package_version_file(cachewright-config-version.cmake
                                 COMPATIBILITY SameMinorVersion ${portability})
install(DIRECTORY include/ TYPE INCLUDE)
install(TARGETS cachewright EXPORT cachewright-targets)
install(EXPORT cachewright-targets NAMESPACE cachewright:: DESTINATION ${package_dir})
install(DIRECTORY cmake/ DESTINATION ${package_dir}
        FILES_MATCHING PATTERN "Find*.cmake" PATTERN "cachewright-*.cmake")
install(FILES ${PROJECT_BINARY_DIR}/cachewright-config-version.cmake DESTINATION ${package_dir})
install(FILES LICENSE README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/cachewright)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/cachewright)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME cachewright-${PROJECT_VERSION})
  include(CPack)
endif()
