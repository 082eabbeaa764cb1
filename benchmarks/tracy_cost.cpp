// Prints the median cost of a Tracy zone in nanoseconds, and that of two bare clock reads.
#include <tracy/Tracy.hpp>

#include "bursts.hpp"

int main() {
  stallwatch::compare("tracy", [] { ZoneScopedN("span"); }, [] {});
}
