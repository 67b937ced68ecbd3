find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
# Its headers use std::aligned_storage, and clang warns of that where our tests instantiate them.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

# One program for the tests of the given directories, so that they share servers and build time.
function(cachewright_add_suite name)
  list(TRANSFORM ARGN APPEND "/*_test.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name}_tests ${sources})
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${name}_tests PRIVATE support cachewright::journal GTest::gmock_main rapidcheck)
  target_compile_definitions(${name}_tests PRIVATE TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
                                                   TOOL="$<TARGET_FILE:cachewright-tool>")
  add_dependencies(${name}_tests cachewright-tool)
  add_test(NAME ${name} COMMAND ${${name}_launcher} $<TARGET_FILE:${name}_tests> --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

set(cdc_launcher ${CMAKE_CURRENT_SOURCE_DIR}/support/isolated)

cachewright_add_suite(local core codec eviction local guard)
cachewright_add_suite(policy policy testing tools)
cachewright_add_suite(journal journal)
target_link_options(journal_tests PRIVATE LINKER:--wrap=pwrite,--wrap=fdatasync)
cachewright_add_suite(redis redis)
cachewright_add_suite(mysql mysql)
cachewright_add_suite(stack stack)
cachewright_add_suite(cdc cdc)
target_link_libraries(cdc_tests PRIVATE cachewright::kafka cachewright::rabbitmq)
cachewright_add_suite(asio asio)
target_link_libraries(asio_tests PRIVATE cachewright::asio)
target_compile_options(asio_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)  # Asio has fences.
if(CACHEWRIGHT_EXAMPLES)
  cachewright_add_suite(boost_asio asio)
  target_link_libraries(boost_asio_tests PRIVATE cachewright::boost_asio)
endif()
add_subdirectory(fuzz)
add_subdirectory(simulator)

if(CACHEWRIGHT_EXAMPLES)
  add_test(NAME manual COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/docs/check ${CMAKE_CXX_COMPILER}
                               -isystem ${MySQLClient_INCLUDE_DIR})
  add_test(NAME mistakes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mistakes/check ${CMAKE_CXX_COMPILER})
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_SOURCE_DIR}
                                ${PROJECT_BINARY_DIR})
endif()
