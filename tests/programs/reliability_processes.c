/* Children, signals, descriptors and directories. Arguments: SCENARIO COUNT. */
#include <spawn.h>
#include <sys/stat.h>

#include "reliability.h"

static char *self;
static volatile bool stopping;

static void plain(void) {
    start_work();
    numbered_calls(new_counter(), 0, 1000);
    run_kernels(10);
}

static void *keep_calling(void *unused) {
    hsa_signal_t counter = new_counter();
    long calls = 0;
    for (; !stopping; calls += 100, usleep(20)) numbered_calls(counter, calls, calls + 100);
    return (void *)calls;
}

static void *keep_loading(void *unused) {
    long loads = 0;
    for (; !stopping && loads < 20000; loads++) {
        kernel_t kernel;
        hsa_executable_t executable = load_renamed(loads, &kernel);
        launch(queue, kernel, 1, NULL, true, NO_SIGNAL);
        drain(queue);
        CHECK(hsa_executable_destroy(executable));
    }
    return (void *)loads;
}

/* Of each four children, one exits, one calls _exit, one is killed and one never calls the runtime. */
static void forks(void) {
    start_work();
    pthread_t caller = start_thread(keep_calling, 0), loader = start_thread(keep_loading, 0);
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0) {
            if (i % 4 == 3) exit(own_status("Threads:", 10) != 1);
            /* The runtime's memory is not inherited, so a child can make only such calls. */
            uint16_t version;
            for (int call = 0; call < 500; call++) CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version));
            if (i % 4 == 2) raise(SIGKILL);
            if (i % 4 == 1) _exit(0);
            exit(0);
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && status == (i % 4 == 2 ? SIGKILL : 0));
    }
    stopping = true;
    void *calls, *loads;
    CHECK(pthread_join(caller, &calls));
    CHECK(pthread_join(loader, &loads));
    printf("parent %d %ld %ld\n", getpid(), (long)calls, (long)loads);
}

/* Works, has COUNT further generations spawned through a shell, and works again. */
static void generations(void) {
    plain();
    char command[4096], *arguments[] = {"sh", "-c", command, NULL};
    snprintf(command, sizeof command, "cat /dev/null && '%s' generations %ld; exit $?", self, count - 1);
    pid_t child;
    if (count > 0) {
        CHECK(posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ));
        reap(child);
    }
    run_kernels(10);
}

static void execs_itself(void) {
    plain();
    execl(self, self, "plain", NULL);
}

/* Prints what a process that never uses the GPU has of ours. */
static void bystander(void) {
    int descriptors = 0;
    for (int fd = 3; fd < 1024; fd++) descriptors += fcntl(fd, F_GETFD) != -1;
    printf("has %" PRIu64 " %d\n", own_status("Threads:", 10), descriptors);
}

/* Closes every descriptor, standard error too, and gives their numbers to one file of its own. */
static void closes_everything(void) {
    start_work();
    hsa_signal_t counter = new_counter();
    numbered_calls(counter, 0, 50000);
    announce("working");
    wait_for_test();
    for (int fd = 2; fd < 1000; fd++) close(fd);
    REQUIRE(open("own-file", O_RDWR | O_CREAT, 0600) == 2 && write(2, "mine", 4) == 4);
    for (int fd = 3; fd < 1000; fd++) REQUIRE(fcntl(2, F_DUPFD, fd) >= fd);
    REQUIRE(chdir("/") == 0);
    numbered_calls(counter, 50000, 100000);
    for (int fd = 2; fd < 1000; fd++) REQUIRE(fcntl(fd, F_GETFD) != -1);
}

static void signal_state(void) {
    plain();
    printf("signals %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", own_status("SigCgt:", 16),
           own_status("SigIgn:", 16), own_status("SigBlk:", 16));
}

static void print_signal(int signal) {
    const char *line = signal == SIGINT ? "INT\n" : "TERM\n";
    REQUIRE(write(1, line, strlen(line)) > 0);
    if (signal == SIGTERM) _exit(0);
}

static void prints_signals(void) {
    signal(SIGINT, print_signal);
    struct sigaction last = {.sa_handler = print_signal};
    sigfillset(&last.sa_mask);
    sigaction(SIGTERM, &last, NULL);
    announce("ready");
    for (;;) pause();
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {
        SCENARIO(plain),     SCENARIO(forks),             SCENARIO(generations),  SCENARIO(execs_itself),
        SCENARIO(bystander), SCENARIO(closes_everything), SCENARIO(signal_state), SCENARIO(prints_signals),
        {NULL, NULL}};
    self = argv[0];
    run_main(scenarios, argc, argv);
}
