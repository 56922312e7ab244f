/* Preloaded, it takes the timeout out of each sleep of the poller thread. The poller then harvests
 * only when it is woken, as by a flush, which shows that no rule leans on a prompt one. */
#include <dlfcn.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static int is_poller(void) {
    char name[16];
    return prctl(PR_GET_NAME, name) == 0 && strcmp(name, "ringtrace-poll") == 0;
}

static long (*next)(long, ...);

__attribute__((constructor)) static void find_next(void) { next = dlsym(RTLD_NEXT, "syscall"); }

long syscall(long number, long first, long operation, long third, long timeout, long fifth, long sixth) {
    if (!next) find_next();
    if (number == SYS_futex && (int)operation == FUTEX_WAIT_PRIVATE && is_poller()) timeout = 0;
    return next(number, first, operation, third, timeout, fifth, sixth);
}
