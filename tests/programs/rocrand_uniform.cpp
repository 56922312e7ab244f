// Draws five batches of numbers with rocRAND, on a stream of its own.
#include <hip/hip_runtime_api.h>
#include <rocrand/rocrand.h>

#include "check.h"

int main() {
    float *numbers;
    hipStream_t stream;
    rocrand_generator generator;
    CHECK(hipMalloc((void **)&numbers, 4096 * sizeof *numbers));
    CHECK(hipStreamCreate(&stream));
    CHECK(rocrand_create_generator(&generator, ROCRAND_RNG_PSEUDO_XORWOW));
    CHECK(rocrand_set_stream(generator, stream));
    for (int batch = 0; batch < 5; batch++) CHECK(rocrand_generate_uniform(generator, numbers, 4096));
    CHECK(hipStreamSynchronize(stream));
    CHECK(rocrand_destroy_generator(generator));
}
