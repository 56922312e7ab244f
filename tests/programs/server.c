/* A program that runs for as long as it is told to. It obeys its arguments, or else its lines of
 * input, and answers the Nth line with "done N VALUE". Its kernels are loaded at the start. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>

#include "code_object_routes.h"

enum { THREADS = 4, HIGH = 200, HIGHEST = 1000 };

static hsa_executable_t executable;
static hsa_queue_t *queue;
static gate_t *gate;
static hsa_signal_t gate_done;
static pthread_t threads[THREADS];
static bool stopping;

/* A kernel's grid counts its thread's launches. Every third has a signal of its own. */
static void *launch_until_stopped(void *unused) {
    (void)unused;
    hsa_queue_t *own = new_queue(0, 256);
    kernel_t alpha = find_kernel(executable, 0, "alpha");
    hsa_signal_t done = new_signal(1);
    uint64_t count = 0;
    while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
        for (int i = 0; i < 3; i++)
            launch(own, alpha, 1 + count++ % 100, NULL, true, i == 2 ? done : NO_SIGNAL);
        wait_for(done);
        hsa_signal_store_relaxed(done, 1);
        usleep(300);
    }
    return (void *)count;
}

static uint64_t obey(const char *line) {
    char verb[32], word[64] = "";
    uint64_t count = 0, value = 0;
    REQUIRE(sscanf(line, "%31s %" SCNu64 " %63s", verb, &count, word) >= 1);
    if (!strcmp(verb, "pid")) {
        value = getpid();
    } else if (!strcmp(verb, "launch")) {
        kernel_t kernel = find_kernel(executable, 0, word);
        while (count--) launch(queue, kernel, 1, NULL, true, NO_SIGNAL);
        drain(queue);
    } else if (!strcmp(verb, "call")) {
        while (count--) CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &value));
    } else if (!strcmp(verb, "hold")) {
        kernel_t held = find_kernel(executable, 0, "soft_gpu_gate");
        launch(new_queue(0, 64), held, 1, gate = new_gate(), true, gate_done = new_signal(1));
    } else if (!strcmp(verb, "release")) {
        open_gate(gate, 1);
        wait_for(gate_done);
    } else if (!strcmp(verb, "start_threads")) {
        for (int i = 0; i < THREADS; i++)
            CHECK(pthread_create(&threads[i], NULL, launch_until_stopped, NULL));
    } else if (!strcmp(verb, "stop_threads")) {
        __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
        for (int i = 0; i < THREADS; i++) {
            void *launched;
            CHECK(pthread_join(threads[i], &launched));
            value += (uint64_t)launched;
        }
    } else if (!strncmp(verb, "roctx", 5)) {
        int (*function)(uint64_t) = (int (*)(uint64_t))dlsym(RTLD_DEFAULT, verb);
        REQUIRE(function && function(0) == 0);
    } else if (!strcmp(verb, "replace_descriptors")) {
        /* The low ones are the runtime's. */
        int null = open("/dev/null", O_RDONLY);
        for (int fd = HIGH; fd < HIGHEST; fd++) REQUIRE(dup2(null, fd) == fd);
    } else if (!strcmp(verb, "count_descriptors")) {
        for (int fd = HIGH; fd < HIGHEST; fd++) value += fcntl(fd, F_GETFD) == 0;
    } else if (!strcmp(verb, "fork_idler")) {
        if ((value = fork()) == 0) pause();
    } else {
        REQUIRE(!"a known command");
    }
    return value;
}

int main(int argc, char **argv) {
    start_hsa();
    executable = load_frozen(FROM_MEMORY, 0, KERNELS_PATH);
    queue = new_queue(0, 1024);
    for (int i = 1; i < argc; i++) obey(argv[i]);
    char line[128];
    for (int number = 1; argc == 1 && fgets(line, sizeof line, stdin); number++) {
        printf("done %d %" PRIu64 "\n", number, obey(line));
        fflush(stdout);
    }
}
