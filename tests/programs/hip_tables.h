/* Handing HIP's tables to the preloaded tracer, as rocprofiler-register does in AMD's builds. */
#pragma once
#include <dlfcn.h>
#include <link.h>

#include "check.h"

/* Through AMD's own library, if RINGTRACE_TEST_REGISTER names it. */
static inline void hand_over(const char *name, uint64_t version, void *table) {
    const char *path = getenv("RINGTRACE_TEST_REGISTER");
    if (path) {
        typedef int (*enter_t)(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);
        REQUIRE(dlopen(path, RTLD_NOW | RTLD_NOLOAD) || dlopen(path, RTLD_NOW | RTLD_GLOBAL));
        enter_t enter = (enter_t)dlsym(RTLD_DEFAULT, "rocprofiler_register_library_api_table");
        uint64_t id;
        /* 1 says that it has found no profiler. */
        REQUIRE(enter(name, NULL, version, &table, 1, &id) <= 1);
        return;
    }
    typedef int (*set_table_t)(const char *, uint64_t, uint64_t, void **, uint64_t);
    set_table_t set_table = (set_table_t)dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    REQUIRE(set_table);
    CHECK(set_table(name, version, 0, &table, 1));
}

/* Starts or stops "calls" or "kernels" in tests/examples/hip_probe.rs. */
static inline void switch_probe(const char *name, bool on) {
    void (*set)(const char *, bool) = (void (*)(const char *, bool))dlsym(RTLD_DEFAULT, "hip_probe_switch");
    REQUIRE(set);
    fflush(stdout);
    set(name, on);
}

typedef struct {
    size_t functions;
    uintptr_t *table;
} table_search_t;

static inline int search_for_table(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    table_search_t *search = (table_search_t *)data;
    if (!strstr(object->dlpi_name, "libamdhip64")) return 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD) continue;
        uintptr_t start = object->dlpi_addr + part->p_vaddr;
        uintptr_t *word = (uintptr_t *)((start + part->p_filesz + 7) & ~7ul);
        for (; (uintptr_t)(word + search->functions) < start + part->p_memsz; word++) {
            size_t n = 1;
            if (*word != 8 * (search->functions + 1) || word[1] == 0) continue;
            while (n <= search->functions && (!word[n] || (word[n] > object->dlpi_addr && word[n] < start))) n++;
            if (n > search->functions) search->table = word;
        }
    }
    return 1;
}

/* A distribution's HIP calls through its tables but shows them to nobody. Once one has been used, it
 * can be found among the library's variables: its size, then that many of the library's functions
 * or nulls. */
static inline void *real_table(size_t functions) {
    table_search_t search = {functions, NULL};
    dl_iterate_phdr(search_for_table, &search);
    REQUIRE(search.table);
    return search.table;
}

#ifdef __HIP__
extern "C" const char *hipApiName(uint32_t id);

/* Hands over HIP's own tables if HIP_TABLE is set: "early", or "late" for after HIP's start. */
static inline void hand_over_if_asked(void) {
    const char *when = getenv("HIP_TABLE");
    if (!when) return;
    if (strcmp(when, "late") == 0) CHECK(hipInit(0));
    hipApiName(1);
    /* HIP 6.3 has no compiler of its own, and gets the programs of HIP 5.2. */
    bool is_7 = HIP_VERSION_MAJOR >= 7;
    hand_over("hip_compiler", is_7 ? 70200 : 60303, real_table(9));
    hand_over("hip", is_7 ? 70200 : 60303, real_table(is_7 ? 506 : 461));
}
#endif
