// What glibc 2.28 lacks, and code that was compiled against a later one asks for: ours, LLVM's and
// libstdc++'s. Each binary gets a private copy. This file includes no header that might rename or declare
// these itself.
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
long syscall(long number, ...);

char __libc_single_threaded; // 0 is always a safe answer.

uint32_t arc4random(void) {
    uint32_t bits = 0;
    syscall(SYS_getrandom, &bits, sizeof bits, 0);
    return bits;
}

// Only LLVM's timers ask, for the memory in use.
struct heap_statistics {
    size_t fields[10];
} mallinfo2(void) {
    return (struct heap_statistics){0};
}

// ---- On 64-bit Linux, `struct stat` is the kernel's.

int stat(const char *path, void *status) {
    return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

int lstat(const char *path, void *status) {
    return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstat(int descriptor, void *status) {
    return (int)syscall(SYS_fstat, descriptor, status);
}

int fstat64(int descriptor, void *status) {
    return fstat(descriptor, status);
}

// ---- From 2.38 on, the headers ask for versions of these that also read binary numerals.

#define READS_INTEGER(type, name)                                  \
    type name(const char *text, char **end, int base);             \
    type __isoc23_##name(const char *text, char **end, int base) { \
        return name(text, end, base);                              \
    }

READS_INTEGER(long, strtol)
READS_INTEGER(long long, strtoll)
READS_INTEGER(unsigned long, strtoul)
READS_INTEGER(unsigned long long, strtoull)

int __isoc99_vsscanf(const char *text, const char *format, va_list rest);

int __isoc23_sscanf(const char *text, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    int count = __isoc99_vsscanf(text, format, rest);
    va_end(rest);
    return count;
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
