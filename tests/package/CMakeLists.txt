# Someone else's project, which gets cachewright in the way that HOW names.
cmake_minimum_required(VERSION 4.4)
project(consumer CXX)

if(HOW STREQUAL "find_package")
  find_package(cachewright 0.1 REQUIRED COMPONENTS redis mysql journal)
elseif(HOW STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(cachewright GIT_REPOSITORY "${FROM}" GIT_TAG main)
  FetchContent_MakeAvailable(cachewright)
else()
  add_subdirectory("${FROM}" cachewright)
endif()

get_directory_property(options COMPILE_OPTIONS)
if(options OR CMAKE_CXX_STANDARD OR TARGET support OR TARGET cachewright-tool)
  message(FATAL_ERROR "cachewright changed the flags or built more than was asked for")
endif()

# Two shared libraries with hidden symbols, which must still share hazard slots and transactions.
foreach(name IN ITEMS first second)
  add_library(${name} SHARED library.cpp)
  target_compile_definitions(${name} PRIVATE READ=${name}_read)
  target_compile_options(${name} PRIVATE -fvisibility=hidden -fvisibility-inlines-hidden)
  target_link_libraries(${name} PUBLIC cachewright::cachewright)
endforeach()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE first second)
if(NOT CMAKE_DISABLE_FIND_PACKAGE_Hiredis)
  target_compile_definitions(consumer PRIVATE WITH_ADAPTERS)
  target_link_libraries(consumer PRIVATE cachewright::redis cachewright::mysql cachewright::journal)
endif()
