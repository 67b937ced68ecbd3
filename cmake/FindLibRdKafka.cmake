# Defines LibRdKafka::LibRdKafka.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(LibRdKafka librdkafka/rdkafka.h NAMES rdkafka)
