# Throwaway servers and child processes, for the tests, the examples and the benchmarks.
add_library(support STATIC process.cpp proxy.cpp redis_groups.cpp servers.cpp)
target_include_directories(support PUBLIC ..)
target_link_libraries(support PUBLIC cachewright::redis cachewright::tls cachewright::mysql)

add_executable(with-servers with_servers.cpp)
target_link_libraries(with-servers PRIVATE support)
