// Runs a command, and then prints its peak RSS in KiB on stderr.
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

int main(int, char** argv) {
  pid_t child = 0;
  int status = 0;
  rusage usage{};
  if (posix_spawnp(&child, argv[1], nullptr, nullptr, argv + 1, environ) != 0 ||
      wait4(child, &status, 0, &usage) != child)
    return 1;
  std::fprintf(stderr, "\n%ld\n", usage.ru_maxrss);
  return status == 0 ? 0 : 1;
}
