find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(program IN LISTS programs)
  cmake_path(GET program STEM name)
  add_executable(bench_${name} ${name}.cpp)
  target_include_directories(bench_${name} PRIVATE . ../tools)
  target_link_libraries(bench_${name} PRIVATE support cachewright::journal CLI11::CLI11)
endforeach()
target_link_libraries(bench_policies PRIVATE benchmark::benchmark)
target_link_libraries(bench_cdc PRIVATE cachewright::cdc)

# The peers are optional, and the benchmark says which it lacks.
find_package(RocksDB QUIET)
if(RocksDB_FOUND AND RocksDB_VERSION VERSION_LESS 8)  # Version 8 has another interface.
  target_compile_definitions(bench_peers PRIVATE WITH_ROCKSDB)
  target_link_libraries(bench_peers PRIVATE RocksDB::rocksdb-shared)
endif()
find_package(TBB CONFIG QUIET)
if(TBB_FOUND)
  target_compile_definitions(bench_peers PRIVATE WITH_TBB TBB_PREVIEW_CONCURRENT_LRU_CACHE)
  target_link_libraries(bench_peers PRIVATE TBB::tbb)
endif()
