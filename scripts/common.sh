# shellcheck shell=bash
# Shared by the scripts beside it: installs what is missing, and builds.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Each is "Debian package:what shows that it is there": a program, or headers after a "<".
# shellcheck disable=SC2034
{
  build_needs=('g++:c++' cmake:cmake ninja-build:ninja 'libsqlite3-dev:<sqlite3.h'
    'libxxhash-dev:<xxhash.h' 'libhiredis-dev:<hiredis/hiredis.h'
    'libmariadb-dev:<mariadb/mysql.h mysql/mysql.h' 'libssl-dev:<openssl/ssl.h' 'libasio-dev:<asio/version.hpp')
  server_needs=('redis-server:redis-server valkey-server' 'mariadb-server-core:mariadbd mysqld'
    'mariadb-client-core:my_print_defaults')
  tool_needs=('libcli11-dev:<CLI/CLI.hpp' 'libtomlplusplus-dev:<toml++/toml.h' 'libsimdjson-dev:<simdjson.h'
    'librdkafka-dev:<librdkafka/rdkafka.h' 'librabbitmq-dev:<amqp.h')
  test_needs=("${tool_needs[@]}" git:git 'libgtest-dev:<gtest/gtest.h' 'libgmock-dev:<gmock/gmock.h'
    'librapidcheck-dev:<rapidcheck.h' 'libboost1.81-dev:<boost/asio/bind_cancellation_slot.hpp')
  test_program_needs=('mariadb-client:mariadb-binlog mysqlbinlog' rabbitmq-server:rabbitmq-server iproute2:ip
    openssl:openssl prometheus:promtool)
  bench_needs=("${tool_needs[@]}" 'libbenchmark-dev:<benchmark/benchmark.h')
  peer_needs=('librocksdb-dev:<rocksdb/cache.h' 'libtbb-dev:<tbb/concurrent_lru_cache.h')
}

is_present() {
  local name
  for name in ${1#<}; do
    if [[ $1 == '<'* ]]; then
      echo "#include <$name>" | c++ -std=c++23 -DTBB_PREVIEW_CONCURRENT_LRU_CACHE -E -x c++ - &>/dev/null && return
    else
      PATH=$PATH:/usr/sbin command -v "$name" >/dev/null && return
    fi
  done
  return 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian starts a server when it installs one, unless this hook forbids it.
apt_install() (
  hook=/usr/sbin/policy-rc.d
  if [[ ! -e $hook ]]; then
    trap 'as_root rm -f "$hook"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee "$hook" >/dev/null
    as_root chmod +x "$hook"
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
  for service in redis-server rabbitmq-server prometheus; do
    if [[ " $* " == *" $service "* && -d /run/systemd/system ]]; then
      as_root systemctl disable --now "$service"
    fi
  done
)

# need NEED...
need() {
  local each missing=()
  for each in "$@"; do
    is_present "${each#*:}" || missing+=("${each%%:*}")
  done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
    echo "Please install these first (Debian's names): ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing packages: ${missing[*]}"
  apt_install "${missing[@]}"
}

# With the runtimes of its sanitizers and its fuzzer.
need_clang() {
  need clang-22:clang++-22
  compgen -G "$(clang++-22 -print-resource-dir)/lib/*/libclang_rt.asan*" >/dev/null || apt_install libclang-rt-22-dev
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  (cd "$root" && cmake --preset "$preset" --log-level=WARNING >/dev/null &&
    cmake --build --preset "$preset" --parallel "$(getconf _NPROCESSORS_ONLN)" ${1:+--target "$@"})
}
