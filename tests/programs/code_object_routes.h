/* Every route by which a program can load kernels.hip. Each leaves the executable unfrozen. */
#pragma once
#include <fcntl.h>
#include <sys/mman.h>

#include "hsa_test.h"

/* Room for a code object in the program's own image, which the runtime takes for its file. */
static char in_image[1 << 20] = {1};

typedef enum { FROM_MEMORY, DEPRECATED, FROM_IMAGE, FROM_DELETED_FILE, FROM_FILE, ROUTES } route_t;

static inline hsa_executable_t new_executable(void) {
    hsa_executable_t executable;
    CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                    &executable));
    return executable;
}

/* The bytes are gone when this returns, so whoever reads them later crashes or gets zeros. */
static inline void load_by(route_t route, hsa_executable_t executable, int gpu, const char *path,
                           hsa_loaded_code_object_t *loaded) {
    size_t bytes;
    void *contents = read_file(path, &bytes);
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *elf = memcpy(route == FROM_IMAGE ? in_image : pages, contents, bytes);
    free(contents);

    if (route == DEPRECATED) {
        hsa_code_object_t object = {(uint64_t)elf};
        CHECK(hsa_executable_load_code_object(executable, machine.gpus[gpu], object, NULL));
    } else {
        hsa_code_object_reader_t reader;
        if (route == FROM_FILE || route == FROM_DELETED_FILE) {
            int file = route == FROM_FILE ? open(path, O_RDONLY) : memfd_create("module", 0);
            REQUIRE(route == FROM_FILE || write(file, elf, bytes) == (ssize_t)bytes);
            CHECK(hsa_code_object_reader_create_from_file(file, &reader));
            close(file);
        } else {
            CHECK(hsa_code_object_reader_create_from_memory(elf, bytes, &reader));
        }
        CHECK(hsa_executable_load_agent_code_object(executable, machine.gpus[gpu], reader, NULL,
                                                    loaded));
        CHECK(hsa_code_object_reader_destroy(reader));
    }
    memset(elf, 0, bytes);
    munmap(pages, bytes);
}

static inline hsa_executable_t load_frozen(route_t route, int gpu, const char *path) {
    hsa_executable_t executable = new_executable();
    load_by(route, executable, gpu, path, NULL);
    CHECK(hsa_executable_freeze(executable, NULL));
    return executable;
}
