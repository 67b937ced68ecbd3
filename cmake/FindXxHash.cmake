# Defines XxHash::XxHash.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(XxHash xxhash.h NAMES xxhash)
