#pragma once

// Standalone Asio, unless `CACHEWRIGHT_BOOST_ASIO` is defined.

#include "cachewright/core/platform.hpp"

#include <utility>  // Asio 1.22 needs it first.

#if defined(CACHEWRIGHT_BOOST_ASIO)

#include <boost/asio.hpp>

namespace cachewright::detail {
namespace net = ::boost::asio;
using NetError = ::boost::system::system_error;
}  // namespace cachewright::detail

#else

#if !defined(ASIO_HAS_CO_AWAIT) && defined(__clang__)
#define ASIO_HAS_CO_AWAIT 1  // Asio 1.22 does not know that clang has coroutines.
#endif

#include <asio.hpp>

namespace cachewright::detail {
namespace net = ::asio;
using NetError = ::asio::system_error;
}  // namespace cachewright::detail

#endif
