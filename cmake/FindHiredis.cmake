# Debian's own CMake package for hiredis 0.14 is unusable.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(Hiredis hiredis/hiredis.h NAMES hiredis)
