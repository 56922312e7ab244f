/* Launches HSA kernels from many kinds of native frame. A kernel's workgroups are its tag. For some
 * tags it prints the callers as libc's backtrace has them: `expect TAG ADDRESS...`.
 * With -DPLUGIN=NAME it is instead a library that calls back from a function of that name. */
#ifdef PLUGIN
void PLUGIN(void (*launch)(void)) {
    launch();
    __asm__ volatile("");
}
#else
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "hsa_test.h"

#define FRAME static __attribute__((noinline, noclone))
/* Keeps the call before it from becoming a jump. */
#define AFTER_CALL __asm__ volatile("")

static hsa_queue_t *queue;
static kernel_t alpha;
static char **words;

FRAME void launch_and_expect(unsigned tag) {
    void *callers[200];
    char line[4096];
    int count = backtrace(callers, 200), length = sprintf(line, "expect %u", tag);
    for (int i = 1; i < count; i++) {
        Dl_info info;
        struct link_map *module;
        REQUIRE(dladdr1(callers[i], &info, (void **)&module, RTLD_DL_LINKMAP));
        length += sprintf(line + length, " %lu", (uintptr_t)callers[i] - 1 - module->l_addr);
    }
    puts(line);
    launch(queue, alpha, tag, NULL, false, NO_SIGNAL);
    AFTER_CALL;
}

FRAME void recurse(unsigned tag, int depth) {
    /* This makes the frame's base depend on rbp. */
    volatile char *scratch = alloca(16 + depth % 64);
    scratch[0] = 0;
    depth ? recurse(tag, depth - 1) : launch_and_expect(tag);
    AFTER_CALL;
}

static int compare(const void *a, const void *b) { return launch_and_expect(3), 0; }
static void on_signal(int signal) { launch(queue, alpha, 5, NULL, false, NO_SIGNAL); }
static void in_fiber(void) { launch(queue, alpha, 6, NULL, false, NO_SIGNAL); }

static void every_kind(void) {
    recurse(1, 5);
    recurse(2, 5000);
    qsort((int[]){1, 2}, 2, sizeof(int), compare);
    launch_and_expect(4);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);

    static char stack[1 << 18];
    ucontext_t here, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &here;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&here, &fiber);
}

static void *work(void *number) { return recurse((uintptr_t)number, (uintptr_t)number % 7), NULL; }

static void threads(void) {
    int count = atoi(words[0]);
    pthread_t *all = calloc(count, sizeof *all);
    for (long i = 0; i < count; i++) CHECK(pthread_create(&all[i], NULL, work, (void *)(i + 1)));
    for (int i = 0; i < count; i++) CHECK(pthread_join(all[i], NULL));
}

static void launch_for_plugin(void) { launch(queue, alpha, 1, NULL, false, NO_SIGNAL); }

/* Each plugin is unloaded before the next, which then gets its addresses. */
static void plugins(void) {
    for (; *words; words += 2) {
        void *plugin = dlopen(words[0], RTLD_NOW);
        void (*function)(void (*)(void)) = dlsym(plugin, words[1]);
        printf("address %p\n", function);
        function(launch_for_plugin);
        CHECK(dlclose(plugin));
    }
}

/* It makes two to the power of `depth` different stacks. */
FRAME void branch(int depth) {
    if (depth == 0) return (void)launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    branch(depth - 1);
    branch(depth - 1);
    AFTER_CALL;
}

static void many_stacks(void) { branch(17); }

FRAME void hang(hsa_executable_t executable) {
    launch(new_queue(0, 64), find_kernel(executable, 0, "soft_gpu_gate"), 1, new_gate(), false, NO_SIGNAL);
    AFTER_CALL;
}

FRAME void hold(void) { REQUIRE(device_memory(0, 8 << 20)); }

/* A kernel hangs and memory is held, and then so much is recorded that both are cut off. */
static void long_run(void) {
    hang(load_kernels(0));
    hold();
    for (int i = 0; i < 60000; i++) launch(queue, alpha, 1 + rand() % 1000, NULL, false, NO_SIGNAL);
    drain(queue);
    raise(SIGKILL);
}

int main(int count, char **arguments) {
    static const scenario_t all[] = {SCENARIO(every_kind), SCENARIO(threads), SCENARIO(plugins),
                                     SCENARIO(many_stacks), SCENARIO(long_run), {NULL, NULL}};
    start_hsa();
    alpha = find_kernel(load_kernels(0), 0, "alpha");
    queue = new_queue(0, 4096);
    words = arguments + 2;
    run_scenario(all, arguments[1]);
    drain(queue);
}
#endif
