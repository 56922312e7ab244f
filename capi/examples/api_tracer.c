// A tool in C that prints each HSA call with its arguments and result, and each kernel.
//
//   cargo build -p ringtrace-capi
//   lib=$PWD/target/debug
//   cc -shared -fPIC -Icapi/include capi/examples/api_tracer.c -o api_tracer.so -L$lib -lringtrace
//   LD_LIBRARY_PATH=$lib LD_PRELOAD=./api_tracer.so HSA_TOOLS_LIB=libringtrace.so ./program
#define _GNU_SOURCE
#include <inttypes.h>
#include <ringtrace.h>
#include <stdio.h>
#include <time.h>

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

// Runs on the program's threads, on entry to and exit from each call.
static void on_call(ringtrace_call_t *call, void *out) {
    if (call->phase == RINGTRACE_PHASE_ENTER) {
        call->user_data = now_ns();
        return;
    }
    uint64_t took = now_ns() - call->user_data;
    flockfile(out);
    fprintf(out, "%s(", call->name);
    for (size_t i = 0; i < call->argument_count; i++)
        fprintf(out, "%s%s=%#" PRIx64, i ? ", " : "", call->argument_names[i], call->arguments[i]);
    fputc(')', out);
    if (call->has_result) fprintf(out, " = %" PRId64, call->result);
    fprintf(out, " in %" PRIu64 " ns\n", took);
    funlockfile(out);
}

// Runs on a thread of ringtrace's, and for the last time at the program's exit.
static void on_batch(ringtrace_batch_t *batch, void *out) {
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        ringtrace_dispatch_t kernel = {.size = sizeof kernel};
        if (ringtrace_record_dispatch(record, &kernel) == RINGTRACE_OK && kernel.timed)
            fprintf(out, "kernel %s ran for %" PRIu64 " ns\n", kernel.name,
                    record->end_ns - record->start_ns);
    }
}

__attribute__((constructor)) static void start(void) {
    ringtrace_context_t context;
    ringtrace_buffer_t buffer;
    if (ringtrace_context_create(&context) ||
        ringtrace_buffer_create(NULL, on_batch, stderr, &buffer) ||
        ringtrace_context_route(context, RINGTRACE_KIND_KERNEL_DISPATCH, NULL, 0, buffer) ||
        ringtrace_context_on_call(context, RINGTRACE_KIND_HSA_API, NULL, 0, on_call, stderr) ||
        ringtrace_context_start(context))
        fprintf(stderr, "api_tracer could not start: %s\n", ringtrace_last_error());
}
