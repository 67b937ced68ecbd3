#pragma once

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>

#include "cachewright/redis/tls_session.hpp"

namespace cachewright::detail::redis {

/// Empties this thread's queue of errors, which other users of OpenSSL share.
[[nodiscard]] inline std::string take_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection was closed";
}

class OpenSslSession final : public TlsSession {
 public:
  OpenSslSession(SSL_CTX* context, std::vector<std::string> hosts)
      : hosts_{std::move(hosts)}, ssl_{SSL_new(context), SSL_free} {
    if (!ssl_) throw std::bad_alloc{};
    SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl_.get());
    if (!is_address(hosts_.front())) {
      SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
               hosts_.front().data());
    }
  }

  [[nodiscard]] bool is_ready() const override { return is_ready_; }

  std::string_view decrypt(std::string_view received) override {
    ERR_clear_error();
    BIO_write(SSL_get_rbio(ssl_.get()), received.data(), static_cast<int>(received.size()));
    if (!is_ready_ && !shake_hands()) return {};
    plain_.resize(std::max(plain_.size(), received.size() + 2 * largest_record));
    for (std::size_t size = 0, read = 0;; size += read) {
      const int result = SSL_read_ex(ssl_.get(), plain_.data() + size, plain_.size() - size, &read);
      if (result == 1) continue;
      if (size == 0) require_more_input(result);  // Else the next call finds the failure again.
      return {plain_.data(), size};
    }
  }

  std::string encrypt(std::string_view plain) override {
    ERR_clear_error();
    if (!is_ready_) shake_hands();
    std::size_t written = 0;
    if (!plain.empty() && SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &written) != 1) {
      throw Unavailable{take_openssl_error()};
    }
    BIO* output = SSL_get_wbio(ssl_.get());
    std::string bytes(BIO_ctrl_pending(output), '\0');
    BIO_read_ex(output, bytes.data(), bytes.size(), &written);
    return bytes;
  }

 private:
  static constexpr std::size_t largest_record = 16'384;

  static bool is_address(const std::string& host) {
    std::array<unsigned char, 16> bytes{};
    return inet_pton(AF_INET, host.c_str(), bytes.data()) == 1 ||
           inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1;
  }

  bool shake_hands() {
    const int result = SSL_do_handshake(ssl_.get());
    if (const long verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK) {
      ERR_clear_error();
      throw InvalidArgument{std::string{"its certificate is not trusted: "} +
                            X509_verify_cert_error_string(verdict)};
    }
    if (result != 1) {
      require_more_input(result);
      return false;
    }
    const std::unique_ptr<X509, void (*)(X509*)> certificate{SSL_get_peer_certificate(ssl_.get()),
                                                             X509_free};
    // An address among the others would let one server of a network pass for any other.
    is_ready_ =
        certificate && std::ranges::any_of(hosts_, [&](const std::string& host) {
          if (is_address(host))
            return host == hosts_.front() &&
                   X509_check_ip_asc(certificate.get(), host.c_str(), 0) == 1;
          return X509_check_host(certificate.get(), host.data(), host.size(), 0, nullptr) == 1;
        });
    if (!is_ready_) throw InvalidArgument{"its certificate is not for the host " + hosts_.front()};
    return true;
  }

  void require_more_input(int result) const {
    if (SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_READ)
      throw Unavailable{take_openssl_error()};
  }

  std::vector<std::string> hosts_;
  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  std::string plain_;
  bool is_ready_ = false;
};

class OpenSslContext final : public TlsContext {
 public:
  /// Throws `InvalidArgument`, naming the file that cannot be used.
  explicit OpenSslContext(const TlsFiles& files) {
    SSL_CTX* context = context_.get();
    if (context == nullptr) throw std::bad_alloc{};
    const auto check = [](int result, const std::string& file) {
      if (result != 1)
        throw InvalidArgument{"TLS cannot use " + file + ": " + take_openssl_error()};
    };
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    // The default would ask the terminal for an encrypted key's password.
    SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
    if (files.ca.empty()) {
      check(SSL_CTX_set_default_verify_paths(context), "the system's authorities");
    } else {
      check(SSL_CTX_load_verify_locations(context, files.ca.c_str(), nullptr), files.ca);
    }
    if (files.cert.empty()) return;
    check(SSL_CTX_use_certificate_chain_file(context, files.cert.c_str()), files.cert);
    check(SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM), files.key);
  }

  [[nodiscard]] std::unique_ptr<TlsSession> start(std::vector<std::string> hosts) const override {
    return std::make_unique<OpenSslSession>(context_.get(), std::move(hosts));
  }

 private:
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_{SSL_CTX_new(TLS_client_method()),
                                                        SSL_CTX_free};
};

}  // namespace cachewright::detail::redis
