/* A framework's extension, which links hip_work.hip, rocprofiler-register and rocprofiler-sdk. With
 * HOST defined, it is the program that opens one as Python does, outside the global scope.
 * PROFILER says when the extension starts its profiler: "early", "late", or never. */
#include <dlfcn.h>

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

/* Debian's ROCr does not hand its table over, so this does, as the first of its tools. */
bool OnLoad(void *table) {
    uint64_t id;
    REQUIRE(rocprofiler_register_library_api_table("hsa", NULL, 11800, &table, 1, &id) <= 1);
    return true;
}

void run(int count, char **arguments, int (*work)(int, char **)) {
    const char *when = getenv("PROFILER") ? getenv("PROFILER") : "";
    if (strcmp(when, "late") == 0) {
        work(2, (char *[]){arguments[0], "special_streams"});
        unsetenv("HIP_TABLE");
    }
    if (*when) rocprofiler_force_configure();
    work(count, arguments);
}
#endif
