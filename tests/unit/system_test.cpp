#include "support.hpp"
#include "system/cgroup.hpp"
#include "system/proc.hpp"

namespace stallwatch::testing {
namespace {

TEST_CASE_METHOD(Scratch, "a process's name may hold spaces and brackets") {
  write("proc/7/stat", "7 (a) b (c) S 3 7 7 0 -1 0 0 0 0 0 10 20 30 40 20 0 5 0 999 1000 2 0\n");
  const auto stat = Proc(path).stat(7);
  CHECK(stat->name == "a) b (c");
  CHECK(std::tuple(stat->parent, stat->threads, stat->start_ticks) == std::tuple(3, 5, 999));
  CHECK(stat->reaped_cpu_ns == secs(0.7));
  CHECK_FALSE(Proc(path).stat(8));
}

TEST_CASE_METHOD(Scratch, "descriptors are counted against their soft limit") {
  CHECK_FALSE(Proc(path).count_descriptors(7));
  for (const char* file : {"proc/7/fd/0", "proc/7/fd/41"}) write(file, "");
  write("proc/7/limits", "Max processes   9   9   processes\nMax open files   512   4096   files\n");
  CHECK(Proc(path).count_descriptors(7) == 2);
  CHECK(Proc(path).descriptor_limit(7) == 512);
}

TEST_CASE_METHOD(Scratch, "with no schedstat the run-queue wait is unknown") {
  write("proc/7/task/7/stat", "7 (a) S 3 7 7 0 -1 0 0 0 0 0 10 40 0 0 20 0 5 0 999 1000 2 0\n");
  CHECK(Proc(path).times(7, 7)->cpu_ns == secs(0.5));
  CHECK_FALSE(Proc(path).times(7, 7)->run_queue_ns);
  write("proc/7/task/7/schedstat", "123 45 6\n");
  CHECK(Proc(path).times(7, 7)->run_queue_ns == 45);
}

TEST_CASE_METHOD(Scratch, "under cgroup v2 the tightest limit may sit on a parent") {
  write("proc/7/cgroup", "0::/pod/box\n");
  write("proc/self/mountinfo", "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  write("sys/fs/cgroup/pod/cpu.stat", "usage_usec 1\nnr_periods 10\nnr_throttled 4\nthrottled_usec 7\n");
  write("sys/fs/cgroup/pod/memory.max", "max\n");
  write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pod/box/memory.max", "1048576\n");
  const CgroupLimits limits = read_cgroup_limits(7, path);
  CHECK(limits.quota_cores == 1.5);
  CHECK(limits.memory_bytes == 1 << 20);
  CHECK(read_throttling(limits.quota_folder)->throttled_ns == 7000);
}

TEST_CASE_METHOD(Scratch, "a container under mixed cgroups mounts only its own part of v1") {
  write("proc/7/cgroup", "4:memory:/docker/x\n3:cpuset:/docker/x\n2:cpu,cpuacct:/docker/x\n0::/\n");
  write("proc/self/mountinfo",
        "1 1 0:1 / /c/unified rw - cgroup2 none rw\n2 1 0:2 /docker/x /c/set rw - cgroup none rw,cpuset\n"
        "3 1 0:3 /docker/x /c/cpu rw - cgroup none rw,cpu,cpuacct\n4 1 0:4 /docker/x /c/memory rw - cgroup none "
        "rw,memory\n");
  write("c/cpu/cpu.cfs_quota_us", "400000\n");
  write("c/cpu/cpu.cfs_period_us", "100000\n");
  write("c/cpu/cpu.stat", "nr_periods 10\nnr_throttled 4\nthrottled_time 9\n");
  write("c/memory/memory.limit_in_bytes", "9223372036854771712\n");
  const CgroupLimits limits = read_cgroup_limits(7, path);
  CHECK(limits.quota_cores == 4);
  CHECK_FALSE(limits.memory_bytes);
  CHECK(read_throttling(limits.quota_folder)->throttled_ns == 9);
}

}  // namespace
}  // namespace stallwatch::testing
