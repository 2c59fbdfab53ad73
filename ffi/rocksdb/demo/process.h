// Running another program and reading what it prints.

#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace prefixfs {

// The name under which a program starts itself again.
inline const std::string kThisProgram = "/proc/self/exe";

// A child with its standard output on a pipe. It is killed if it is dropped while it runs.
class Process {
 public:
  explicit Process(std::vector<std::string> command) {
    std::vector<char*> arguments;
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw std::system_error(errno, std::system_category(), "pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    const int error =
        posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    output_ = ends[0];
    if (error != 0) {
      close(output_);
      throw std::system_error(error, std::system_category(), "start " + command[0]);
    }
  }
  Process(const Process&) = delete;

  ~Process() {
    Kill();
    Wait();
    close(output_);
  }

  // The next whole line, without its newline. False at the end of the output.
  bool ReadLine(std::string* line) {
    size_t end;
    while ((end = unread_.find('\n')) == std::string::npos) {
      if (!ReadMore()) return false;
    }
    *line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    return true;
  }

  std::string ReadAll() {
    while (ReadMore()) continue;
    return std::exchange(unread_, "");
  }

  void Kill() {
    if (id_ != 0) kill(id_, SIGKILL);
  }

  // The exit code, or 128 plus the signal that ended it.
  int Wait() {
    while (id_ != 0 && waitpid(id_, &status_, 0) < 0 && errno == EINTR) continue;
    id_ = 0;
    return WIFEXITED(status_) ? WEXITSTATUS(status_) : 128 + WTERMSIG(status_);
  }

 private:
  bool ReadMore() {
    char buffer[4096];
    ssize_t count;
    while ((count = read(output_, buffer, sizeof buffer)) < 0 && errno == EINTR) continue;
    if (count > 0) unread_.append(buffer, count);
    return count > 0;
  }

  pid_t id_ = 0;
  int status_ = 0;
  int output_ = -1;
  std::string unread_;
};

}  // namespace prefixfs
