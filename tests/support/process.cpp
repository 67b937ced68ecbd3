#include "support/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <print>
#include <sstream>
#include <stdexcept>
#include <thread>

#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace support {
namespace {

bool is_forked = false;

pid_t fork_child() {
  std::fflush(nullptr);
  const pid_t id = fork();
  if (id < 0) throw std::runtime_error{"cannot fork"};
  is_forked = is_forked || id == 0;
#ifdef __linux__
  if (id == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  return id;
}

pid_t spawn(const std::vector<std::string>& command, const std::filesystem::path& log) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  const pid_t id = fork_child();
  if (id > 0) return id;
  if (!log.empty()) {
    const int file = open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
  }
  execvp(words[0], words.data());
  std::perror(words[0]);
  _exit(127);
}

}  // namespace

TempDir::TempDir() {
  std::string pattern = std::filesystem::temp_directory_path() / "cachewright-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error{"cannot create " + pattern};
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Process::Process(const std::vector<std::string>& command, const std::filesystem::path& log)
    : id_{spawn(command, log)} {}

Process::Process(const std::function<int()>& work) : id_{fork_child()} {
  if (id_ > 0) return;
  try {
    _exit(work());
  } catch (const std::exception& error) {
    std::println(stderr, "child process: {}", error.what());
    _exit(1);
  }
}

void Process::kill() {
  if (has_ended()) return;
  ::kill(id_, SIGKILL);
  wait();
}

int Process::terminate() {
  if (!has_ended()) ::kill(id_, SIGTERM);
  return wait();
}

void Process::freeze() {
  if (has_ended()) return;
  ::kill(id_, SIGSTOP);
  reap(WUNTRACED);
}

void Process::thaw() const {
  if (result_ < 0) ::kill(id_, SIGCONT);
}

bool Process::has_ended() {
  reap(WNOHANG);
  return result_ >= 0;
}

int Process::wait() {
  while (result_ < 0) reap(0);
  return result_;
}

void Process::reap(int options) {
  int status = 0;
  if (result_ >= 0 || waitpid(id_, &status, options) != id_) return;
  if (WIFEXITED(status)) result_ = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) result_ = 128 + WTERMSIG(status);
}

std::string find_program(const std::vector<std::string>& names) {
  const char* path = std::getenv("PATH");
  std::istringstream directories{std::string{path != nullptr ? path : ""} +
                                 ":/usr/sbin:/usr/local/sbin"};
  for (std::string directory; std::getline(directories, directory, ':');) {
    for (const std::string& name : names) {
      const auto program = std::filesystem::path{directory} / name;
      if (access(program.c_str(), X_OK) == 0) return program;
    }
  }
  throw std::runtime_error{names.front() + " is not installed, or is not in the PATH"};
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream{path, std::ios::binary}.rdbuf();
  return text.str();
}

Ran run(const std::vector<std::string>& command) {
  const TempDir directory;
  const int status = Process{command, directory / "log"}.wait();
  return {status, read_file(directory / "log")};
}

bool eventually(const std::function<bool()>& holds, std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
  return true;
}

}  // namespace support

/// A child lacks its parent's other threads, so all that they own would count as leaked.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __lsan_is_turned_off() {
  return support::is_forked ? 1 : 0;
}

/// libstdc++ counts an exception's owners in compiled code, where ThreadSanitizer cannot see it.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() {
  return "race:exception_ptr::_M_release\nrace:__gxx_exception_cleanup\n";
}
