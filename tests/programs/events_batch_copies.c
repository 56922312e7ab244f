/* Batches of copies, through newer_rocr.c. usage: events_batch_copies SCENARIO PATH-OF-THE-TOOL */
#include <dlfcn.h>

#include "hsa_test.h"
#include "newer_rocr.h"

enum { BYTES = 1 << 20 };

static newer_rocr_t *newer;
static char *host, *back, *vram;

static copy_operation_t upload(size_t bytes, hsa_signal_t done) {
    return (copy_operation_t){.version = 1, .done = done, .source = host, .sender = machine.cpu,
                              .receiver = machine.gpus[0], .destination = vram, .bytes = bytes};
}

static void run_batch(const copy_operation_t *operations, uint32_t count) {
    CHECK((*newer->batch_copy)(operations, count, 0, NULL));
    for (uint32_t i = 0; i < count; i++) wait_for(operations[i].done);
    for (uint32_t i = 0; i < count; i++) REQUIRE(hsa_signal_load_relaxed(operations[i].done) == 0);
}

static void own_signals(void) {
    run_batch((copy_operation_t[]){upload(1000, new_signal(1)), upload(1001, new_signal(1))}, 2);
}

static void shared_signal(void) {
    hsa_signal_t done = new_signal(2);
    run_batch((copy_operation_t[]){upload(1000, done), upload(1001, done)}, 2);
}

static void lists(void) {
    copy_operation_t list = upload(0, new_signal(1)), broadcast = upload(500, new_signal(1));
    list.entries = broadcast.entries = 2;
    list.source = (void *[]){host, host + 300};
    list.destination = (void *[]){vram, vram + 300};
    list.receivers = (hsa_agent_t[]){machine.gpus[0], machine.gpus[0]};
    list.sizes = (size_t[]){300, 400};
    broadcast.form = COPY_BROADCAST;
    broadcast.destination = (void *[]){vram + 4096, device_memory(1, BYTES)};
    broadcast.receivers = machine.gpus;
    run_batch((copy_operation_t[]){list, broadcast}, 2);

    copy_operation_t download = {.version = 1, .done = new_signal(1), .source = vram, .sender = machine.gpus[0],
                                 .receiver = machine.cpu, .destination = back, .bytes = 700};
    run_batch(&download, 1);
    REQUIRE(memcmp(host, back, 700) == 0);
}

static void unknown_form(void) {
    copy_operation_t unknown = upload(1001, new_signal(1));
    unknown.form = 99;
    run_batch((copy_operation_t[]){upload(1000, new_signal(1)), unknown}, 2);
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(own_signals), SCENARIO(shared_signal), SCENARIO(lists),
                                    SCENARIO(unknown_form), {NULL, NULL}};
    REQUIRE(argc == 3);
    start_hsa();
    newer = dlsym(dlopen(argv[2], RTLD_LAZY | RTLD_NOLOAD), "newer_rocr");
    host = host_memory(BYTES), back = host_memory(BYTES), vram = device_memory(0, BYTES);
    for (int i = 0; i < BYTES; i++) host[i] = i % 251;
    run_scenario(scenarios, argv[1]);
}
