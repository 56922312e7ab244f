/* Loads and unloads code objects, knowing of no tracer. The first argument names a scenario. */
#include "code_object_routes.h"

/* Launches `alpha` once from each route's load. The last load is left to hsa_shut_down. */
static void routes(void) {
    hsa_queue_t *queue = new_queue(0, 64);
    printf("alpha");
    for (route_t route = 0; route < ROUTES; route++) {
        hsa_executable_t executable = load_frozen(route, 0, KERNELS_PATH);
        kernel_t alpha = find_kernel(executable, 0, "alpha");
        printf(" %" PRIu64, alpha.object);
        launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
        drain(queue);
        if (route + 1 < ROUTES) CHECK(hsa_executable_destroy(executable));
    }
    printf("\n");
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_shut_down());
}

/* Loads FIRST and SECOND from memory in turn, each after the other's unload, and launches both. */
static void in_turn(void) {
    hsa_queue_t *queue = new_queue(0, 64);
    printf("alpha");
    for (int turn = 0; turn < 8; turn++) {
        const char *path = getenv(turn % 2 ? "SECOND" : "FIRST");
        hsa_executable_t executable = load_frozen(FROM_MEMORY, 0, path);
        kernel_t alpha = find_kernel(executable, 0, "alpha");
        printf(" %" PRIu64, alpha.object);
        launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
        drain(queue);
        CHECK(hsa_executable_destroy(executable));
    }
    printf("\n");
}

static void from_file(void) { load_frozen(FROM_FILE, 0, getenv("FIRST")); }

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {
        SCENARIO(routes), SCENARIO(in_turn), SCENARIO(from_file), {NULL, NULL}};
    start_hsa();
    run_scenario(scenarios, argv[1]);
}
