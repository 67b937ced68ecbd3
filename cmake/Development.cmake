# Settings for the project's own programs. Never included in someone else's build.

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wpedantic)
if(CACHEWRIGHT_COMPILED)
  target_compile_options(cachewright PRIVATE -Wall -Wextra -Wconversion -Wshadow -Wpedantic)
endif()

if(CACHEWRIGHT_EXAMPLES OR CACHEWRIGHT_TESTS OR CACHEWRIGHT_BENCHMARKS)
  foreach(adapter IN ITEMS redis tls mysql journal asio)
    if(NOT cachewright_${adapter}_FOUND)
      message(FATAL_ERROR "The examples, tests and benchmarks need ${cachewright_${adapter}_NEEDS}")
    endif()
  endforeach()
endif()
