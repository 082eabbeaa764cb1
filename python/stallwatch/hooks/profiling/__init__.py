"""Takes a profile of a few warm steps with torch's own profiler. src/record/profile_taker.cpp is the other end."""
