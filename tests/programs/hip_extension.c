/* A framework's extension, which links hip_work.hip, rocprofiler-register and rocprofiler-sdk. With
 * HOST defined, it is the program that opens one as Python does, outside the global scope.
 * PROFILER says when the extension starts its profiler: "early", "late", or never. With
 * "again_and_again" it starts early, and more clients keep coming while the work runs. */
#include <dlfcn.h>
#include <pthread.h>

#include "check.h"

#ifdef HOST
int main(int count, char **arguments) {
    void *extension = dlopen(getenv("EXTENSION"), RTLD_NOW | RTLD_LOCAL);
    REQUIRE(extension);
    ((void (*)(int, char **, void *))dlsym(extension, "run"))(count, arguments, dlsym(extension, "main"));
}
#else
int rocprofiler_force_configure(void);
int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

#ifdef CONFIGURE
/* The register takes this name as a sign of a client, if it can see it. */
void *rocprofiler_configure(void) { return NULL; }
#endif

static void *hsa_table;

/* Debian's ROCr does not hand its table over, so this does, as the first of its tools. */
bool OnLoad(void *table) {
    uint64_t id;
    REQUIRE(rocprofiler_register_library_api_table("hsa", NULL, 11800, &table, 1, &id) <= 1);
    __atomic_store_n(&hsa_table, table, __ATOMIC_RELEASE);
    return true;
}

static bool is_over;

/* For each client that comes late, the SDK has the register pass every table again. */
static void *bring_clients(void *unused) {
    while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
        void *table = __atomic_load_n(&hsa_table, __ATOMIC_ACQUIRE);
        int (*pass)(const char *, uint64_t, uint64_t, void **, uint64_t) = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
        if (table) CHECK(pass("hsa", 11800, 0, &table, 1));
        usleep(200);
    }
    return unused;
}

void run(int count, char **arguments, int (*work)(int, char **)) {
    const char *when = getenv("PROFILER") ? getenv("PROFILER") : "";
    if (strcmp(when, "late") == 0) {
        work(2, (char *[]){arguments[0], "special_streams"});
        unsetenv("HIP_TABLE");
    }
    if (*when) rocprofiler_force_configure();
    pthread_t clients;
    bool has_more = strcmp(when, "again_and_again") == 0;
    if (has_more) REQUIRE(pthread_create(&clients, NULL, bring_clients, NULL) == 0);
    work(count, arguments);
    __atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
    if (has_more) pthread_join(clients, NULL);
}
#endif
