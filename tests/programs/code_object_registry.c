/* A program that follows its own executables through the C API. The first argument names a
 * scenario, and OTHER_KERNELS a second code object. */
#include <pthread.h>
#include <ringtrace.h>

#include "code_object_routes.h"

#define CREATED RINGTRACE_EXECUTABLE_CREATED
#define DESTROYED RINGTRACE_EXECUTABLE_DESTROYED
#define add ringtrace_executables_add_callback
#define take_back ringtrace_executables_remove_callback
#define REFUSED(call) REQUIRE((call) == RINGTRACE_ERROR_INVALID_ARGUMENT)
#define LOAD(place) __atomic_load_n(place, __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(place, value, __ATOMIC_SEQ_CST)

typedef ringtrace_executable_change_t change_t;
typedef const ringtrace_executable_t *seen_t;

static hsa_executable_t load(void) { return load_frozen(FROM_MEMORY, 0, KERNELS_PATH); }

static int count_one(seen_t executable, void *count) {
    (void)executable;
    ++*(int *)count;
    return 0;
}

static int listed(void) {
    int count = 0;
    CHECK(ringtrace_executables_iterate(count_one, &count));
    return count;
}

static bool is_file(const ringtrace_elf_t *elf, const char *path) {
    size_t bytes;
    void *contents = read_file(path, &bytes);
    bool same = elf->length == bytes && memcmp(elf->bytes, contents, bytes) == 0;
    free(contents);
    return same;
}

static void require_elf(uint64_t loaded, const char *path) {
    const ringtrace_elf_t *elf;
    CHECK(ringtrace_elf_acquire(loaded, &elf));
    REQUIRE(is_file(elf, path));
    ringtrace_elf_release(elf);
}

static ringtrace_kernel_symbol_t kernel_at(uint64_t object) {
    ringtrace_kernel_symbol_t kernel = {.size = sizeof kernel};
    CHECK(ringtrace_kernel_find(object, &kernel));
    return kernel;
}

/* The runtime still knows the executable, and so does the registry. */
static void require_valid(seen_t seen) {
    uint64_t alpha = find_kernel((hsa_executable_t){seen->handle}, 0, "alpha").object;
    REQUIRE(kernel_at(alpha).executable == seen->handle);
}

static char events[64];

/* Appends its letter: a capital for CREATED. The calls inside would hang if a lock were held. */
static void log_change(change_t change, seen_t seen, void *letter) {
    events[strlen(events)] = *(char *)letter + (change == CREATED ? 'A' - 'a' : 0);
    events[strlen(events)] = '0' + listed();
    require_valid(seen);
    require_elf(seen->code_objects[0]->handle, KERNELS_PATH);
    CHECK(take_back(log_change, "unknown"));
}

static void require_events(const char *expected) {
    if (strcmp(events, expected) != 0) fprintf(stderr, "got %s, not %s\n", events, expected);
    REQUIRE(strcmp(events, expected) == 0);
    memset(events, 0, sizeof events);
}

static int stop_at_once(seen_t executable, void *count) { return count_one(executable, count) + 1; }

static void order(void) {
    static char a = 'a', b = 'b', c = 'c';
    REFUSED(add(NULL, NULL));
    REFUSED(take_back(NULL, NULL));
    REFUSED(ringtrace_executables_iterate(NULL, NULL));
    CHECK(take_back(log_change, &a));
    CHECK(add(log_change, &a));
    CHECK(add(log_change, &b));
    REQUIRE(add(log_change, &b) == RINGTRACE_ERROR_ALREADY_CONFIGURED);

    hsa_executable_t first = load();
    require_events("A1B1");
    CHECK(add(log_change, &c));
    require_events("C1");
    hsa_executable_t second = load();
    require_events("A2B2C2");
    int visited = 0;
    CHECK(ringtrace_executables_iterate(stop_at_once, &visited));
    REQUIRE(visited == 1);

    CHECK(hsa_executable_destroy(first));
    require_events("c1b1a1");
    CHECK(take_back(log_change, &b));
    CHECK(hsa_executable_destroy(second));
    require_events("c0a0");
}

static void failed_freeze(void) {
    static char a = 'a';
    CHECK(add(log_change, &a));
    hsa_executable_t frozen = load(), born_frozen, unfrozen = new_executable();
    require_events("A1");
    CHECK(hsa_executable_create(HSA_PROFILE_FULL, HSA_EXECUTABLE_STATE_FROZEN, NULL, &born_frozen));
    REQUIRE(hsa_executable_freeze(frozen, NULL) != HSA_STATUS_SUCCESS);
    REQUIRE(hsa_executable_freeze(born_frozen, NULL) != HSA_STATUS_SUCCESS);
    REQUIRE(hsa_executable_freeze((hsa_executable_t){0}, NULL) != HSA_STATUS_SUCCESS);
    load_by(FROM_MEMORY, unfrozen, 0, KERNELS_PATH, NULL);
    CHECK(hsa_executable_destroy(unfrozen));
    CHECK(hsa_executable_destroy(born_frozen));
    require_events("");
    REQUIRE(listed() == 1);
}

static int stage;

static void dawdle(change_t change, seen_t seen, void *unused) {
    (void)unused;
    if (change == DESTROYED) {
        REQUIRE(LOAD(&stage) == 2);
        STORE(&stage, 3);
        return;
    }
    STORE(&stage, 1);
    /* The destroy has begun once the executable is off the list. */
    while (listed() != 0) usleep(1000);
    usleep(50000);
    require_valid(seen);
    STORE(&stage, 2);
}

static void *add_dawdler(void *unused) {
    CHECK(add(dawdle, NULL));
    return unused;
}

static void pinned(void) {
    hsa_executable_t executable = load();
    pthread_t adder;
    CHECK(pthread_create(&adder, NULL, add_dawdler, NULL));
    while (LOAD(&stage) == 0) usleep(1000);
    CHECK(hsa_executable_destroy(executable));
    REQUIRE(LOAD(&stage) == 3);
    CHECK(pthread_join(adder, NULL));
}

/* What one callback has had, by the load's number. */
enum { LOADERS = 3, MAX_LOADS = 1 << 15 };
static uint8_t had[MAX_LOADS];
static int loads_left, loaders_running;
static uint64_t held_load[LOADERS];
static pthread_rwlock_t between_steps = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void tally(change_t change, seen_t seen, void *unused) {
    (void)unused;
    uint8_t before = __atomic_fetch_add(&had[seen->code_objects[0]->load], 1, __ATOMIC_SEQ_CST);
    REQUIRE(before == (change == CREATED ? 0 : 1));
    require_valid(seen);
}

static __thread uint64_t own_load;

static void note_own(change_t change, seen_t seen, void *unused) {
    (void)unused;
    if (change == CREATED) own_load = seen->code_objects[0]->load;
}

static void *churn(void *held) {
    while (__atomic_sub_fetch(&loads_left, 1, __ATOMIC_SEQ_CST) > 0) {
        pthread_rwlock_rdlock(&between_steps);
        hsa_executable_t executable = load();
        *(uint64_t *)held = own_load;
        pthread_rwlock_unlock(&between_steps);
        pthread_rwlock_rdlock(&between_steps);
        CHECK(hsa_executable_destroy(executable));
        *(uint64_t *)held = 0;
        pthread_rwlock_unlock(&between_steps);
    }
    __atomic_sub_fetch(&loaders_running, 1, __ATOMIC_SEQ_CST);
    return NULL;
}

/* Adds a callback amid loads and unloads, then halts them: it must know exactly what is loaded. */
static void racing(void) {
    loads_left = atoi(getenv("LOADS"));
    REQUIRE(loads_left + 20 < MAX_LOADS);
    CHECK(add(note_own, NULL));
    for (int i = 0; i < 20; i++) load();
    pthread_t loaders[LOADERS];
    loaders_running = LOADERS;
    for (int i = 0; i < LOADERS; i++)
        CHECK(pthread_create(&loaders[i], NULL, churn, &held_load[i]));
    do {
        memset(had, 0, sizeof had);
        CHECK(add(tally, NULL));
        pthread_rwlock_wrlock(&between_steps);
        for (uint64_t number = 1; number < MAX_LOADS; number++) {
            bool is_loaded = number <= 20;
            for (int i = 0; i < LOADERS; i++) is_loaded |= held_load[i] == number;
            REQUIRE((had[number] == 1) == is_loaded);
        }
        pthread_rwlock_unlock(&between_steps);
        usleep(200);
        CHECK(take_back(tally, NULL));
    } while (LOAD(&loaders_running) != 0);
    for (int i = 0; i < LOADERS; i++) CHECK(pthread_join(loaders[i], NULL));
}

static void copies(void) {
    hsa_loaded_code_object_t loaded[2];
    hsa_executable_t executables[2];
    for (int i = 0; i < 2; i++) {
        load_by(FROM_MEMORY, executables[i] = new_executable(), 0, KERNELS_PATH, &loaded[i]);
        CHECK(hsa_executable_freeze(executables[i], NULL));
    }
    const ringtrace_elf_t *held, *none = NULL;
    CHECK(ringtrace_elf_acquire(loaded[0].handle, &held));
    CHECK(hsa_executable_destroy(executables[0]));
    REFUSED(ringtrace_elf_acquire(loaded[0].handle, &none));
    REFUSED(ringtrace_elf_acquire(loaded[1].handle, NULL));
    require_elf(loaded[1].handle, KERNELS_PATH);
    CHECK(hsa_executable_destroy(executables[1]));
    /* Would reuse the memory, had it been freed. */
    for (int i = 0; i < 8; i++) load_frozen(FROM_MEMORY, 0, getenv("OTHER_KERNELS"));
    REQUIRE(is_file(held, KERNELS_PATH) && !none);
    ringtrace_elf_release(held);
    ringtrace_elf_release(NULL);
}

/* The same bytes, loaded for two GPUs from two buffers, are kept once. Other bytes are not. */
static void shared_copies(void) {
    const char *paths[] = {KERNELS_PATH, KERNELS_PATH, getenv("OTHER_KERNELS")};
    const ringtrace_elf_t *elves[3];
    for (int i = 0; i < 3; i++) {
        hsa_loaded_code_object_t loaded;
        hsa_executable_t executable = new_executable();
        load_by(FROM_MEMORY, executable, i % 2, paths[i], &loaded);
        CHECK(hsa_executable_freeze(executable, NULL));
        CHECK(ringtrace_elf_acquire(loaded.handle, &elves[i]));
        REQUIRE(is_file(elves[i], paths[i]));
    }
    REQUIRE(elves[0]->bytes == elves[1]->bytes && elves[0]->bytes != elves[2]->bytes);
}

static int symbols_checked;

/* What the runtime says of a symbol is what the registry says of its kernel object. */
static hsa_status_t check_symbol(hsa_executable_t executable, hsa_agent_t agent,
                                 hsa_executable_symbol_t symbol, void *unused) {
    (void)unused;
    hsa_symbol_kind_t kind;
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind));
    if (kind != HSA_SYMBOL_KIND_KERNEL) return HSA_STATUS_SUCCESS;
    uint64_t object;
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                         &object));
    ringtrace_kernel_symbol_t ours = kernel_at(object);
    ringtrace_agent_t gpu = {.size = sizeof gpu};
    CHECK(ringtrace_agent_info(ours.agent, &gpu));
    REQUIRE(ours.handle == symbol.handle && ours.executable == executable.handle);
    REQUIRE(machine.gpus[gpu.gpu_index].handle == agent.handle);
    kernel_t by_name = find_kernel(executable, gpu.gpu_index, ours.name);
    REQUIRE(by_name.object == object && by_name.lds_bytes == ours.lds_bytes);
    REQUIRE(by_name.scratch_bytes == ours.scratch_bytes);
    bool is_other = strncmp(ours.name, "other_", 6) == 0;
    require_elf(ours.loaded_code_object, is_other ? getenv("OTHER_KERNELS") : KERNELS_PATH);
    symbols_checked++;
    return HSA_STATUS_SUCCESS;
}

static int check_loads(seen_t seen, void *route) {
    REQUIRE(seen->code_object_count == 3);
    for (int i = 0; i < 3; i++) {
        const ringtrace_loaded_code_object_t *loaded = seen->code_objects[i];
        REQUIRE(loaded->agent_handle == machine.gpus[i == 2].handle);
        REQUIRE(loaded->is_file_backed == (*(route_t *)route == FROM_FILE));
        REQUIRE(!loaded->is_file_backed || strncmp(loaded->uri, "file:///", 8) == 0);
        for (size_t k = 0; k < loaded->kernel_count; k++) {
            uint64_t object = loaded->kernels[k]->kernel_object;
            REQUIRE(object - loaded->base < loaded->loaded_bytes);
            REQUIRE(kernel_at(object).loaded_code_object == loaded->handle);
            symbols_checked--;
        }
    }
    return 0;
}

/* One executable has two code objects on one GPU, and one of them again on another. */
static void maps(void) {
    for (route_t route = 0; route < ROUTES; route++) {
        hsa_executable_t executable = new_executable();
        load_by(route, executable, 0, KERNELS_PATH, NULL);
        load_by(route, executable, 0, getenv("OTHER_KERNELS"), NULL);
        load_by(route, executable, 1, KERNELS_PATH, NULL);
        CHECK(hsa_executable_freeze(executable, NULL));
        for (int gpu = 0; gpu < 2; gpu++)
            CHECK(hsa_executable_iterate_agent_symbols(executable, machine.gpus[gpu], check_symbol,
                                                       NULL));
        REQUIRE(symbols_checked > 12);
        CHECK(ringtrace_executables_iterate(check_loads, &route));
        REQUIRE(symbols_checked == 0);

        uint64_t alpha = find_kernel(executable, 0, "alpha").object;
        ringtrace_kernel_symbol_t none = {.size = sizeof none};
        REFUSED(ringtrace_kernel_find(alpha + 1, &none));
        CHECK(hsa_executable_destroy(executable));
        REFUSED(ringtrace_kernel_find(alpha, &none));
    }
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(order),  SCENARIO(failed_freeze), SCENARIO(pinned),
                                    SCENARIO(racing), SCENARIO(copies),        SCENARIO(maps),
                                    SCENARIO(shared_copies), {NULL, NULL}};
    start_hsa();
    run_scenario(scenarios, argv[1]);
}
