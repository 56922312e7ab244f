/* Work for a sanitizer to watch, or for a process that has no memory left. The first argument names
 * a scenario. */
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "hsa_test.h"

static hsa_executable_t kernels;
static kernel_t alpha;
static char *volatile elf;

/* Only a tracer defines these. */
__attribute__((weak)) int roctxRangePushA(const char *), roctxRangePop(void);

static void range(int number) {
    char name[64];
    snprintf(name, sizeof name, "a range with a name that is long, and numbered %d", number);
    if (!roctxRangePushA) return;
    roctxRangePushA(name);
    roctxRangePop();
}

static void *mark(void *unused) {
    for (int number = 0; number < 500; number++) range(number);
    return unused;
}

static void on_threads(void *(*work)(void *)) {
    pthread_t threads[4];
    for (int n = 0; n < 4; n++) REQUIRE(pthread_create(&threads[n], NULL, work, NULL) == 0);
    for (int n = 0; n < 4; n++) REQUIRE(pthread_join(threads[n], NULL) == 0);
}

static void markers(void) {
    on_threads(mark);
    on_threads(mark);
}

/* Each fork meets the tracer's threads at work on the records of the threads that just ended. */
static void forks(void) {
    for (int round = 0; round < 5; round++) {
        markers();
        int status;
        if (fork() == 0) exit(mark(NULL) != NULL);
        REQUIRE(wait(&status) > 0 && status == 0);
    }
}

static void start_work(void) {
    start_hsa();
    size_t bytes;
    elf = read_file(KERNELS_PATH, &bytes);
    kernels = load_elf(0, elf, bytes);
    alpha = find_kernel(kernels, 0, "alpha");
}

static void *run_kernels(void *unused) {
    hsa_queue_t *queue = new_queue(0, 64);
    for (int n = 0; n < 200; n++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    drain(queue);
    CHECK(hsa_queue_destroy(queue));
    return mark(unused);
}

static void gpu(void) {
    start_work();
    on_threads(run_kernels);
    CHECK(hsa_executable_destroy(kernels));
    CHECK(hsa_shut_down());
}

static char *volatile block;

static void overflow(void) {
    markers();
    block = malloc(8);
    block[8] = 1;
}

static void *lose_a_block(void *unused) {
    block = malloc(1234);
    block = NULL;
    return unused;
}

static void leak(void) {
    markers();
    on_threads(lose_a_block);
}

static void *fill_the_block(void *unused) {
    mark(unused);
    static volatile size_t bytes = 64;
    return memset(block, 1, bytes);
}

static void race(void) {
    block = malloc(64);
    on_threads(fill_the_block);
}

/* Leaves `spare` bytes of address space, and nothing in malloc's free lists. */
static void use_up_memory(size_t spare) {
    void *kept = mmap(NULL, spare + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    REQUIRE(kept != MAP_FAILED && sizes && fscanf(sizes, "%ld", &pages) == 1);
    /* The stack cannot grow either, so it grows now. */
    volatile char stack[1 << 18];
    for (size_t at = 0; at < sizeof stack; at += 4096) stack[at] = 0;
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){pages * 4096, pages * 4096}) == 0);
    for (size_t bytes = 1 << 20; bytes >= 8; bytes -= bytes > 1024 ? bytes / 2 : 8) {
        while ((block = malloc(bytes))) {}
    }
    if (spare) munmap(kept, spare);
}

static void first_call_without_memory(void) {
    use_up_memory(0);
    mark(NULL);
}

static void kernels_without_memory(void) {
    start_work();
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t done = new_signal(1);
    for (int n = 0; n < 200; n++) {
        if (n == 100) use_up_memory(0);
        hsa_signal_store_relaxed(done, 1);
        launch(queue, alpha, 1, NULL, true, done);
        while (hsa_signal_load_scacquire(done) != 0) sched_yield();
        range(n);
    }
}

/* Has the tracer allocate until it says something. */
static void growth_without_memory(void) {
    int (*create_context)(uint64_t *) = dlsym(RTLD_DEFAULT, "ringtrace_context_create");
    range(0);
    use_up_memory(0);
    off_t said = lseek(STDERR_FILENO, 0, SEEK_CUR);
    for (uint64_t context; lseek(STDERR_FILENO, 0, SEEK_CUR) == said;) CHECK(create_context(&context));
    mark(NULL);
}

/* The runtime has room for the code object, and a tracer has none for a copy of its file. */
static void large_code_object(void) {
    start_hsa();
    size_t bytes, padded = 256 << 20;
    Elf64_Ehdr *header = read_file(KERNELS_PATH, &bytes);
    /* An ELF file ends with its section headers. */
    size_t sections = header->e_shnum * sizeof(Elf64_Shdr);
    elf = calloc(1, padded);
    memcpy(elf + padded - sections, (char *)header + header->e_shoff, sections);
    header->e_shoff = padded - sections;
    memcpy(elf, header, bytes);
    use_up_memory(64 << 20);
    find_kernel(load_elf(0, elf, padded), 0, "alpha");
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {
        SCENARIO(markers), SCENARIO(forks), SCENARIO(gpu), SCENARIO(overflow), SCENARIO(leak),
        SCENARIO(race), SCENARIO(first_call_without_memory), SCENARIO(kernels_without_memory),
        SCENARIO(growth_without_memory), SCENARIO(large_code_object), {NULL, NULL}};
    run_scenario(scenarios, argc > 1 ? argv[1] : NULL);
}
