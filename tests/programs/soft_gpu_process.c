/* The software GPU as a guest in a process. The first argument names a scenario. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "hsa_test.h"

static void run_kernels(int gpu, int count) {
    hsa_executable_t kernels = load_kernels(gpu);
    hsa_queue_t *queue = new_queue(gpu, 64);
    kernel_t alpha = find_kernel(kernels, gpu, "alpha");
    for (int i = 0; i < count; i++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    drain(queue);
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_executable_destroy(kernels));
}

static int entries_in(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void idle(void) {
    printf("threads %d\ndescriptors %d\n", entries_in("/proc/self/task"),
           entries_in("/proc/self/fd"));
}

static void every_gpu(void) {
    start_hsa();
    for (int gpu = 0; gpu < machine.gpu_count; gpu++) {
        char name[64];
        CHECK(hsa_agent_get_info(machine.gpus[gpu],
                                 (hsa_agent_info_t)HSA_AMD_AGENT_INFO_PRODUCT_NAME, name));
        puts(name);
        run_kernels(gpu, 1 + gpu);
    }
}

static void restart(void) {
    for (int round = 0; round < 3; round++) {
        start_hsa();
        run_kernels(0, 5);
        CHECK(hsa_shut_down());
    }
}

/* The runtime itself cannot be used in a child once the parent has started it. */
static void forks(void) {
    pid_t early = fork();
    start_hsa();
    run_kernels(0, early ? 3 : 7);
    if (!early) exit(0);
    pid_t late = fork();
    if (!late) {
        uint32_t version[2];
        REQUIRE(ioctl(open("/dev/kfd", O_RDWR), _IOR('K', 1, version), version) == 0 &&
                version[0] == 1);
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(early, &status, 0) == early && status == 0);
    REQUIRE(waitpid(late, &status, 0) == late && status == 0);
    run_kernels(0, 2);
    printf("child %d\n", early);
}

static void killed(void) {
    start_hsa();
    hsa_executable_t kernels = load_kernels(0);
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t done = new_signal(100);
    launch(queue, find_kernel(kernels, 0, "soft_gpu_gate"), 1, new_gate(), false, NO_SIGNAL);
    for (int i = 0; i < 100; i++)
        launch(queue, find_kernel(kernels, 0, "alpha"), 1, NULL, false, done);
    wait_for(done);
    raise(SIGKILL);
}

static int (*emit)(uint32_t gpu, uint32_t event, const char *fields, uint32_t split_at);

static int subscribe(uint32_t gpu_id, uint64_t mask) {
    uint32_t request[2] = {gpu_id};
    CHECK(ioctl(open("/dev/kfd", O_RDWR), _IOWR('K', 0x1f, request), request));
    REQUIRE(write(request[1], &mask, sizeof mask) == sizeof mask);
    return request[1];
}

static ssize_t print_one_read(int events) {
    char text[256];
    REQUIRE(poll(&(struct pollfd){events, POLLIN}, 1, -1) == 1);
    ssize_t bytes = read(events, text, sizeof text);
    fwrite(text, 1, bytes, stdout);
    return bytes;
}

static void *emit_in_two_parts(void *unused) {
    REQUIRE(emit(1, 7, "@7f000(3ea) W", 5) == 1);
    return NULL;
}

static void driver_events(void) {
    start_hsa();
    emit = dlsym(RTLD_DEFAULT, "ringtrace_soft_gpu_emit");
    int events = subscribe(1002, 1 << (5 - 1) | 1 << (7 - 1) | 1 << (10 - 1));
    char byte;
    REQUIRE(emit(0, 5, "another GPU", 0) == 0 && emit(1, 6, "not asked for", 0) == 0);
    REQUIRE(emit(2, 5, "no such GPU", 0) == -1 && emit(1, 0, "no such event", 0) == -1);
    REQUIRE(read(events, &byte, 1) == -1 && errno == EAGAIN);

    REQUIRE(emit(1, 5, "@7f000(200) 0->3ea 3ea:0 1", 0) == 1 && emit(1, 10, "3ea R", 0) == 1);
    print_one_read(events);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, emit_in_two_parts, NULL));
    REQUIRE(print_one_read(events) == 5);
    print_one_read(events);
    CHECK(pthread_join(thread, NULL));

    int taken = 0, lines = 0;
    while (emit(1, 10, "3ea R", 0) == 1) taken++;
    while (read(events, &byte, 1) == 1) lines += byte == '\n';
    REQUIRE(taken > 50 && lines == taken);
    close(events);
    REQUIRE(emit(1, 10, "3ea R", 0) == 0);
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(idle),  SCENARIO(every_gpu), SCENARIO(restart),
                                    SCENARIO(forks), SCENARIO(killed),    SCENARIO(driver_events),
                                    {NULL, NULL}};
    run_scenario(scenarios, argv[1]);
}
