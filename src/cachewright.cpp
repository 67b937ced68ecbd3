// The library's untyped parts, for a build with CACHEWRIGHT_COMPILED.

#include "cachewright/definitions.hpp"
