#include "library.hpp"

Handle READ(Cache& cache, const char* key) {
  return cache.get(key);
}

int READ(Reading& cache, int key) {
  return *cache.get(key);
}
