// Preloaded into a benchmark, this notes when its harness reads the clock, and how much CPU time was used by then.
// The program gets the same answers as without it. The notes are written at exit, to the file in PIPA_DB_CLOCK_LOG.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
  MOST_READINGS = 1 << 21,
  // Reading the CPU clock takes a system call. Within this many nanoseconds of the last one, the thread is taken to
  // have been running.
  CPU_CLOCK_PAUSE = 200000,
};

struct reading {
  int64_t wall_ns, cpu_ns;
};

static struct reading readings[MOST_READINGS], exact;
static size_t count;
static int (*real_clock_gettime)(clockid_t, struct timespec *);
static pthread_t main_thread;
static const char *log_path;
// Whether the harness is recognised by its readings of a CPU clock, and not by those of the monotonic clock.
static int follows_cpu_clock;

static int64_t nanoseconds(const struct timespec *time) { return time->tv_sec * INT64_C(1000000000) + time->tv_nsec; }

static int64_t now(clockid_t clock) {
  struct timespec time;
  real_clock_gettime(clock, &time);
  return nanoseconds(&time);
}

static void stop_in_child(void) { log_path = NULL; }

__attribute__((constructor)) static void start(void) {
  main_thread = pthread_self();
  log_path = getenv("PIPA_DB_CLOCK_LOG");
  follows_cpu_clock = getenv("PIPA_DB_FOLLOW_CPU_CLOCK") != NULL;
  pthread_atfork(NULL, NULL, stop_in_child);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  // Another library's constructor may come here before ours has run.
  if (!real_clock_gettime) real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
  int status = real_clock_gettime(clock, time);
  if (status != 0 || !log_path || count == MOST_READINGS || !pthread_equal(pthread_self(), main_thread)) return status;
  if (follows_cpu_clock) {
    if (clock == CLOCK_THREAD_CPUTIME_ID || clock == CLOCK_PROCESS_CPUTIME_ID)
      readings[count++] = (struct reading){now(CLOCK_MONOTONIC), nanoseconds(time)};
  } else if (clock == CLOCK_MONOTONIC) {
    int64_t wall_ns = nanoseconds(time);
    if (wall_ns - exact.wall_ns > CPU_CLOCK_PAUSE) {
      // The thread may lose its core on the way back from the system call, so the two clocks are paired afresh.
      exact.cpu_ns = now(CLOCK_PROCESS_CPUTIME_ID);
      exact.wall_ns = now(CLOCK_MONOTONIC);
      readings[count++] = (struct reading){wall_ns, exact.cpu_ns};
    } else {
      readings[count++] = (struct reading){wall_ns, exact.cpu_ns + wall_ns - exact.wall_ns};
    }
  }
  return status;
}

__attribute__((destructor)) static void finish(void) {
  FILE *log = log_path && count > 0 && count < MOST_READINGS ? fopen(log_path, "a") : NULL;
  if (!log) return;
  fwrite(readings, sizeof *readings, count, log);
  fclose(log);
}
