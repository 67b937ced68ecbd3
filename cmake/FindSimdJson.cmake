# Defines SimdJson::SimdJson.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(SimdJson simdjson.h NAMES simdjson)
