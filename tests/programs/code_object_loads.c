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

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(routes), {NULL, NULL}};
    start_hsa();
    run_scenario(scenarios, argv[1]);
}
