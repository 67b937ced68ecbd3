#pragma once

// Makes the `rediss` schemes work. Needs OpenSSL: link `cachewright::tls`.

#include "cachewright/redis/openssl.hpp"

namespace cachewright::detail::redis {

inline const bool has_openssl = [] {
  tls_provider = +[](const TlsFiles& files) -> std::shared_ptr<TlsContext> {
    return std::make_shared<OpenSslContext>(files);
  };
  return true;
}();

}  // namespace cachewright::detail::redis
