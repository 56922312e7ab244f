/* Faults of an HSA program, with and without handlers of its own. */
#include "hsa_test.h"

static hsa_signal_t reported;

static void queue_error(hsa_status_t status, hsa_queue_t *queue, void *data) {
    printf("error %#x of queue %s\n", status, queue == *(hsa_queue_t **)data ? "ours" : "another");
    hsa_signal_store_screlease(reported, 0);
}

static void send_bad_packet(void (*callback)(hsa_status_t, hsa_queue_t *, void *)) {
    static hsa_queue_t *queue;
    CHECK(hsa_queue_create(machine.gpus[0], 64, HSA_QUEUE_TYPE_MULTI, callback, &queue, 0, 0, &queue));
    uint64_t packet[8] = {9};
    submit(queue, packet);
}

static void bad_packet(void) {
    send_bad_packet(NULL);
    pause();
}

static void handled_bad_packet(void) {
    send_bad_packet(queue_error);
    wait_for(reported);
}

static void wild_pointer(void) {
    hsa_executable_t kernels = load_kernels(0);
    hsa_queue_t *queue = new_queue(0, 64);
    gate_t *gate = new_gate();
    launch(queue, find_kernel(kernels, 0, "alpha"), 1, NULL, true, NO_SIGNAL);
    launch(queue, find_kernel(kernels, 0, "soft_gpu_gate"), 1, gate, true, NO_SIGNAL);
    launch(queue, find_kernel(kernels, 0, "beta"), 1, NULL, true, NO_SIGNAL);
    open_gate(gate, 0xdead000);
    pause();
}

static hsa_status_t system_event(const hsa_amd_event_t *event, void *data) {
    printf("fault at %#" PRIx64 "\n", event->memory_fault.virtual_address);
    _exit(7);
}

static void handled_wild_pointer(void) {
    CHECK(hsa_amd_register_system_event_handler(system_event, NULL));
    wild_pointer();
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(bad_packet), SCENARIO(handled_bad_packet), SCENARIO(wild_pointer),
                                    SCENARIO(handled_wild_pointer), {NULL, NULL}};
    setvbuf(stdout, NULL, _IOLBF, 0);
    start_hsa();
    reported = new_signal(1);
    run_scenario(scenarios, argv[1]);
}
