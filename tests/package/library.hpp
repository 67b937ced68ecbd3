#pragma once

#include <cachewright/cachewright.hpp>

using Cache = cachewright::LocalCache<std::string, std::shared_ptr<int>>;
using Handle = cachewright::Ref<std::shared_ptr<int>>;

using Reading = cachewright::ReadThrough<int, int>;

[[gnu::visibility("default")]] Handle first_read(Cache& cache, const char* key);
[[gnu::visibility("default")]] Handle second_read(Cache& cache, const char* key);
[[gnu::visibility("default")]] int first_read(Reading& cache, int key);
[[gnu::visibility("default")]] int second_read(Reading& cache, int key);
