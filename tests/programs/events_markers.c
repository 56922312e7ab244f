/* Makes ROCTx calls. Usage: SCENARIO [LIBRARY [COUNT]]. The functions are those that it was linked
 * with if LINKED is defined, else those of LIBRARY, else (with "-") the global ones. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "hsa_test.h"

static void (*mark)(const char *), (*stop)(uint64_t);
static int (*push)(const char *), (*pop)(void);
static uint64_t (*start)(const char *);
static void *library = RTLD_DEFAULT;
static long count;

#define CALL(name, parameters, ...) ((int(*) parameters)find(name))(__VA_ARGS__)

static void *find(const char *name) {
    void *function = dlsym(library, name);
    require(function, 0, name, __FILE__, __LINE__);
    return function;
}

static void *stop_elsewhere(void *id) {
    REQUIRE(pop() == -1);
    stop(*(uint64_t *)id);
    return NULL;
}

static void ranges(void) {
    mark("first");
    REQUIRE(push("outer") == 0 && push("inner") == 1);
    mark("inside");
    uint64_t one = start("one"), two = start("two");
    REQUIRE(one == 1 && two == 2);
    REQUIRE(pop() == 1);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, stop_elsewhere, &one));
    CHECK(pthread_join(thread, NULL));
    REQUIRE(pop() == 0);
    stop(two);
    REQUIRE(dlerror() == NULL);
}

/* A Python module's calls come through the global scope, although its library is not in it. */
static void both_ways(void) {
    int (*global_push)(const char *) = dlsym(RTLD_DEFAULT, "roctxRangePushA");
    uint64_t (*global_start)(const char *) = dlsym(RTLD_DEFAULT, "roctxRangeStartA");
    REQUIRE(global_push != push && global_push("pushed") == 0 && pop() == 0);
    stop(global_start("started"));
}

/* What only the newer library has. */
static void names(void) {
    start_hsa();
    uint64_t thread;
    CHECK(CALL("roctxGetThreadId", (uint64_t *), &thread));
    REQUIRE(thread == (uint64_t)gettid());
    CHECK(CALL("roctxNameOsThread", (const char *), "loader"));
    CHECK(CALL("roctxNameHsaAgent", (const char *, void *), "gpu", &machine.gpus[0]));
    CHECK(CALL("roctxNameHipDevice", (const char *, int), "device", 3));
    CHECK(CALL("roctxNameHipStream", (const char *, void *), "stream", (void *)0x5000));
    CHECK(CALL("roctxProfilerPause", (uint64_t), 0));
    CHECK(CALL("roctxProfilerResume", (uint64_t), 0));
}

static void messages(void) {
    char *text = calloc(1, (1 << 20) + 1);
    mark(NULL);
    mark("");
    mark("\xff\xfe,\"\n");
    mark(strcpy(text, "before"));
    mark(memset(text, 'a', 4096));
    mark(memset(text, 'b', 4097));
    memset(text, 'c', 1 << 20);
    mark(text);
    memcpy(text + 4094, "\xe2\x82\xac", 3);
    mark(text);
    REQUIRE(push(NULL) == 0 && pop() == 0);
    stop(start(NULL));
}

static pthread_barrier_t together;

static void *nest(void *unused) {
    pthread_barrier_wait(&together);
    for (int i = 0; i < count; i++) REQUIRE(push("step") == 0 && pop() == 0);
    return unused;
}

/* The process's very first markers come from eight threads at once. */
static void threads(void) {
    pthread_t threads[8];
    CHECK(pthread_barrier_init(&together, NULL, 8));
    for (int i = 0; i < 8; i++) CHECK(pthread_create(&threads[i], NULL, nest, NULL));
    for (int i = 0; i < 8; i++) CHECK(pthread_join(threads[i], NULL));
}

static long private_kib(void) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "RssAnon: %ld", &kib);
    fclose(status);
    return kib;
}

static void distinct(void) {
    long early = 0;
    for (long i = 0; i < count; i++) {
        char text[128];
        snprintf(text, sizeof text, "%099ld", i);
        push(text);
        pop();
        if (i == count / 4) early = private_kib();
    }
    printf("kib %ld %ld\n", early, private_kib());
}

static void deep(void) {
    for (int i = 0; i < count; i++) REQUIRE(push("level") == i);
    for (int i = count; i-- > 0;) REQUIRE(pop() == i);
}

/* A kernel's number of workgroups, and a block's size, say where it belongs. */
static void work(void) {
    push("outer");
    start_hsa();
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    push("inner");
    launch(queue, alpha, 2, NULL, true, NO_SIGNAL);
    hsa_signal_t done = new_signal(1);
    CHECK(hsa_amd_memory_async_copy(device_memory(0, 64), machine.gpus[0], host_memory(64),
                                    machine.cpu, 64, 0, NULL, done));
    pop();
    launch(queue, alpha, 3, NULL, true, NO_SIGNAL);
    pop();
    launch(queue, alpha, 4, NULL, true, NO_SIGNAL);
    wait_for(done);
    drain(queue);
}

static void killed(void) {
    push("open");
    raise(SIGKILL);
}

static void forks(void) {
    REQUIRE(push("parent") == 0);
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(push("child") == 1 && pop() == 1);
        exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0 && pop() == 0);
}

/* The constructor of the library that PLUGIN names calls this, with the loader's lock held. */
void (*in_constructor)(void);

static int (*global_push)(const char *), (*global_pop)(void);

static void *first_range(void *unused) {
    REQUIRE(global_push("first") == 0 && global_pop() == 0);
    return unused;
}

static void wait_for_first_range(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, first_range, NULL));
    CHECK(pthread_join(thread, NULL));
}

/* The first marker comes from a thread that a constructor waits for. LATER names a ROCTx library
 * that is opened once the runtime is up. It must get the markers, and so go on numbering ranges. */
static void first_in_a_constructor(void) {
    start_hsa();
    void *later = getenv("LATER") ? dlopen(getenv("LATER"), RTLD_NOW) : NULL;
    /* What the library itself needs for its first use is not on trial. */
    if (later) ((void (*)(const char *))dlsym(later, "roctxMarkA"))("ready");
    global_push = dlsym(RTLD_DEFAULT, "roctxRangePushA");
    global_pop = dlsym(RTLD_DEFAULT, "roctxRangePop");
    in_constructor = wait_for_first_range;
    alarm(30);
    REQUIRE(dlopen(getenv("PLUGIN"), RTLD_NOW));
    REQUIRE(push("outer") == 0);
    if (later) REQUIRE(((int (*)(const char *))dlsym(later, "roctxRangePushA"))("inner") == 1);
}

#ifdef LINKED
void roctxMarkA(const char *), roctxRangeStop(uint64_t);
int roctxRangePushA(const char *), roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
#define FUNCTION(name) name
#else
#define FUNCTION(name) find(#name)
#endif

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(ranges),  SCENARIO(names),    SCENARIO(messages),
                                    SCENARIO(threads), SCENARIO(distinct), SCENARIO(deep),
                                    SCENARIO(work),    SCENARIO(killed),   SCENARIO(forks),
                                    SCENARIO(both_ways), SCENARIO(first_in_a_constructor), {NULL, NULL}};
    if (argc > 2 && strcmp(argv[2], "-") != 0) REQUIRE((library = dlopen(argv[2], RTLD_NOW)));
    count = argc > 3 ? atol(argv[3]) : 0;
    mark = FUNCTION(roctxMarkA);
    push = FUNCTION(roctxRangePushA);
    pop = FUNCTION(roctxRangePop);
    start = FUNCTION(roctxRangeStartA);
    stop = FUNCTION(roctxRangeStop);
    run_scenario(scenarios, argv[1]);
}
