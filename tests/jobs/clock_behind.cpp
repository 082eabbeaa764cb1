// Preloaded, it sets a process's wall clock back by an hour: from the start, or while the file ONCE_THERE_IS exists.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real = reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  const int result = real(clock, time);
  static const char* file = std::getenv("ONCE_THERE_IS");
  if (clock == CLOCK_REALTIME && (file == nullptr || access(file, F_OK) == 0)) time->tv_sec -= 3600;
  return result;
}
