/* Stands for librocprofiler-sdk-roctx, which no package has. At its first use it hands over three
 * tables, as that library does through rocprofiler-register, and it calls through them. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

static __thread int depth;
static uint64_t last_id;

static int accept() { return 0; }
static int push() { return depth++; }
static int pop() { return depth == 0 ? -1 : --depth; }
static uint64_t start() { return __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED); }

/* The last table has a function that no tracer knows yet. */
static void *core[] = {(void *)56, accept, push, pop, start, accept, accept};
static void *control[] = {(void *)24, accept, accept};
static void *names[] = {(void *)48, accept, accept, accept, accept, accept};

static void hand_over(void) {
    void *tables[] = {core, control, names};
    int (*enter)(const char *, void *, uint32_t, void **, uint64_t, uint64_t *) =
        dlsym(RTLD_DEFAULT, "rocprofiler_register_library_api_table");
    uint64_t id;
    /* 1 says that no profiler was found. */
    if (enter && enter("roctx", NULL, 10000, tables, 3, &id) > 1) _exit(3);
    if (core[6] != accept || names[5] != accept) _exit(4);
}

#define THROUGH(slot, result, name, parameters, ...)      \
    result name parameters {                              \
        pthread_once(&once, hand_over);                   \
        return ((result(*) parameters)slot)(__VA_ARGS__); \
    }

static pthread_once_t once = PTHREAD_ONCE_INIT;

THROUGH(core[1], void, roctxMarkA, (const char *text), text)
THROUGH(core[2], int, roctxRangePushA, (const char *text), text)
THROUGH(core[3], int, roctxRangePop, (void))
THROUGH(core[4], uint64_t, roctxRangeStartA, (const char *text), text)
THROUGH(core[5], void, roctxRangeStop, (uint64_t id), id)
THROUGH(control[1], int, roctxProfilerPause, (uint64_t thread), thread)
THROUGH(control[2], int, roctxProfilerResume, (uint64_t thread), thread)
THROUGH(names[1], int, roctxNameOsThread, (const char *text), text)
THROUGH(names[2], int, roctxNameHsaAgent, (const char *text, void *agent), text, agent)
THROUGH(names[3], int, roctxNameHipDevice, (const char *text, int device), text, device)
THROUGH(names[4], int, roctxNameHipStream, (const char *text, void *stream), text, stream)

int roctxGetThreadId(uint64_t *thread) {
    *thread = gettid();
    return 0;
}
