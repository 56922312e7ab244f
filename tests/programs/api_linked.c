/* A C program that traces itself, with no HSA_TOOLS_LIB. With -DLATE it opens the library only once
 * the runtime is up. With -DREGISTER it is instead a tool that gives the runtime's table to
 * rocprofiler-register, as AMD's builds of the runtime do themselves. */
#include <dlfcn.h>

#include "hsa_test.h"

#ifdef REGISTER
bool OnLoad(void *table, uint64_t version, uint64_t failed, const char *const *names) {
    typedef int (*enter_t)(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);
    void *library = dlopen(getenv("RINGTRACE_TEST_REGISTER"), RTLD_NOW);
    uint64_t id;
    REQUIRE(library);
    /* 1 says that it has found no profiler. */
    REQUIRE(((enter_t)dlsym(library, "rocprofiler_register_library_api_table"))("hsa", NULL, 11800, &table, 1, &id) == 1);
    return true;
}
#else
#include <ringtrace.h>

#ifdef LATE
static void *library;
#define API(name) ((__typeof__(ringtrace_##name) *)dlsym(library, "ringtrace_" #name))
#else
#define API(name) ringtrace_##name
#endif

static int kernels, growths;

static void count_kernels(ringtrace_batch_t *batch, void *data) {
    for (const ringtrace_record_t *record; (record = API(batch_next)(batch));) {
        ringtrace_dispatch_t kernel = {.size = sizeof kernel};
        CHECK(API(record_dispatch)(record, &kernel));
        kernels += strcmp(kernel.name, "alpha") == 0 && record->external_correlation == 7;
    }
}

static void label(ringtrace_work_t *work, void *data) { work->external_correlation = 7; }
static void note_growth(void *data) { growths++; }

static int note_load(const ringtrace_executable_t *executable, void *handle) {
    REQUIRE(executable->code_object_count == 1 && executable->code_objects[0]->kernel_count > 1);
    *(uint64_t *)handle = executable->code_objects[0]->handle;
    return 0;
}

static void check_catalog(kernel_t alpha, hsa_queue_t *queue) {
    int found = 0;
    for (size_t index = 0; index < API(definition_count)(); index++) {
        ringtrace_definition_t it = {.size = sizeof it};
        CHECK(API(definition_get)(index, &it));
        found += it.defines == RINGTRACE_DEFINITION_KERNEL && strcmp(it.name, "alpha") == 0 && it.sgprs;
        found += it.defines == RINGTRACE_DEFINITION_QUEUE && it.hsa_queue_id == queue->id && it.packets == 64;
    }
    uint64_t listed = 0, again = 0;
    CHECK(API(executables_iterate)(note_load, &listed));
    CHECK(API(code_object_find)(listed, note_load, &again));
    REQUIRE(found == 2 && growths > 0 && again == listed);
}

int main(int argc, char **argv) {
#ifdef LATE
    start_hsa();
    REQUIRE((library = dlopen(argv[1], RTLD_NOW)));
#endif
    ringtrace_context_t context;
    ringtrace_buffer_t buffer;
    CHECK(API(context_create)(&context));
    CHECK(API(buffer_create)(NULL, count_kernels, NULL, &buffer));
    CHECK(API(context_route)(context, RINGTRACE_KIND_KERNEL_DISPATCH, NULL, 0, buffer));
    CHECK(API(context_on_work)(context, label, NULL));
    CHECK(API(context_on_definitions)(context, note_growth, NULL));
    REQUIRE(!API(runtime_is_hooked)("HSA"));
    ringtrace_status_t started = API(context_start)(context);
    if (started != RINGTRACE_OK) {
        REQUIRE(started == RINGTRACE_ERROR_NOT_HOOKED);
        puts(API(last_error)());
        return 0;
    }
#ifndef LATE
    start_hsa();
    REQUIRE(!getenv("HSA_TOOLS_LIB"));
#endif
    REQUIRE(API(runtime_is_hooked)("HSA") && !getenv("ROCPROFILER_REGISTER_FORCE_LOAD"));
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    for (int i = 0; i < 15; i++) {
        if (i == 10) {
            drain(queue);
            CHECK(API(context_remove_work_callback)(context));
        }
        launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    }
    drain(queue);
    CHECK(API(context_flush)(context, RINGTRACE_FOREVER));
    check_catalog(alpha, queue);
    printf("kernels %d\n", kernels);
}
#endif
