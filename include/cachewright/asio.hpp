#pragma once

// Asynchronous calls and loaders, in Asio's own terms. Link `cachewright::asio` for standalone
// Asio, or `cachewright::boost_asio`.

#include "cachewright/asio/replies.hpp"
#include "cachewright/asio/wait.hpp"
#include "cachewright/cachewright.hpp"
