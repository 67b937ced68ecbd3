cmake_minimum_required(VERSION 3.21)

file(STRINGS include/cachewright/core/version.hpp version_line REGEX "version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(cachewright VERSION ${version} LANGUAGES CXX
        DESCRIPTION "A header-only caching library for Redis and MySQL")

option(CACHEWRIGHT_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
option(CACHEWRIGHT_TOOL "Build the command-line tool, if its dependencies are found" ${PROJECT_IS_TOP_LEVEL})
option(CACHEWRIGHT_EXAMPLES "Build the examples" OFF)
option(CACHEWRIGHT_TESTS "Build the tests" OFF)
option(CACHEWRIGHT_BENCHMARKS "Build the benchmarks" OFF)

include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_library(cachewright INTERFACE)
add_library(cachewright::cachewright ALIAS cachewright)
target_compile_features(cachewright INTERFACE cxx_std_20)
target_include_directories(cachewright INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(cachewright INTERFACE Threads::Threads)

include(cmake/cachewright-adapters.cmake)

if(CACHEWRIGHT_INSTALL)
  include(cmake/Install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Development.cmake)
endif()

if(CACHEWRIGHT_TOOL)
  add_subdirectory(tools)
endif()
if(PROJECT_IS_TOP_LEVEL AND (CACHEWRIGHT_EXAMPLES OR CACHEWRIGHT_TESTS OR CACHEWRIGHT_BENCHMARKS))
  enable_testing()
  add_subdirectory(tests/support)
  foreach(part IN ITEMS examples tests benchmarks)
    string(TOUPPER ${part} name)
    if(CACHEWRIGHT_${name})
      add_subdirectory(${part})
    endif()
  endforeach()
endif()
