/* Preloaded into pipa-db, this counts the calls by which SQLite changes files, and makes FAULT happen
 * at call number FAULT_AT. The count is left in the file `calls`. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int calls, is_full;

static void count(void) {
  const char *fault = getenv("FAULT");
  if (++calls != atoi(getenv("FAULT_AT"))) return;
  if (!strcmp(fault, "kill")) raise(SIGKILL);
  if (!strcmp(fault, "stop")) raise(SIGSTOP);
  if (!strcmp(fault, "full")) is_full = 1;
  if (!strcmp(fault, "interrupt")) {
    raise(SIGINT);
    usleep(20000); /* Another thread handles it. */
  }
}

static off64_t size_of(const char *path) {
  struct stat status;
  return stat(path, &status) ? 0 : status.st_size;
}

/* Runs MEDDLE once, just after the file MEDDLE_WITH has been mapped for the MEDDLE_AT'th time. */
void *mmap64(void *at, size_t size, int protection, int flags, int file, off64_t offset) {
  static int mappings;
  void *mapped = (void *)syscall(SYS_mmap, at, size, protection, flags, file, offset);
  struct stat own, wanted;
  if (getenv("MEDDLE") && !fstat(file, &own) && !stat(getenv("MEDDLE_WITH"), &wanted) && own.st_ino == wanted.st_ino &&
      __atomic_add_fetch(&mappings, 1, __ATOMIC_SEQ_CST) == atoi(getenv("MEDDLE_AT")))
    unsetenv("LD_PRELOAD"), system(getenv("MEDDLE"));
  return mapped;
}

/* With DISK_BYTES, the database and its journal share that much room. */
ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
  struct stat status;
  count();
  if (getenv("DISK_BYTES"))
    is_full = size_of("pipa.db") + size_of("pipa.db-journal") + (off64_t)size > atoll(getenv("DISK_BYTES"));
  if (is_full && !fstat(file, &status) && offset + (off64_t)size > status.st_size) return errno = ENOSPC, -1;
  return syscall(SYS_pwrite64, file, bytes, size, offset);
}

int ftruncate64(int file, off64_t size) { return count(), syscall(SYS_ftruncate, file, size); }
int fsync(int file) { return (void)file, count(), 0; }
int unlink(const char *path) { return count(), unlinkat(AT_FDCWD, path, 0); }

__attribute__((destructor)) static void report(void) {
  FILE *file = fopen("calls", "w");
  if (file) fprintf(file, "%d", calls), fclose(file);
}
