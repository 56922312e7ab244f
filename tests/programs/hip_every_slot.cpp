// Calls every slot of HIP's tables through the tracer's wrappers, with the header's own types,
// and checks each argument that arrives and each result that comes back. For each traced call it
// prints what callbacks should see, with * for a structure.
#include <hip/hip_runtime.h>
#include <hip/hip_deprecated.h>
#include <hip/amd_detail/amd_hip_gl_interop.h>
#include <hip/amd_detail/hip_api_trace.hpp>

#include <utility>

#include "hip_tables.h"
#include "hip_values.h"

static const char *expected;
static unsigned arrivals;

template <class T> static void require_value(const T &got, unsigned place) {
    T wanted = value<T>(place);
    require(memcmp(&got, &wanted, sizeof got) == 0, place, expected, __FILE__, __LINE__);
}

template <class Function> struct Slot;

template <class Result, class... Arguments> struct Slot<Result (*)(Arguments...)> {
    template <int Number> static Result real(Arguments... arguments) {
        [[maybe_unused]] unsigned place = 0;
        require(seed == Number, Number, expected, __FILE__, __LINE__);
        (require_value(arguments, place++), ...);
        arrivals++;
        return value<Result>(20);
    }

    template <size_t... Places>
    static void call(Result (*slot)(Arguments...), bool traced, std::index_sequence<Places...>) {
        unsigned before = arrivals;
        require_value(slot(value<Arguments>(Places)...), 20);
        REQUIRE(arrivals == before + 1);
        if (!traced) return;
        printf("Expect %s", expected);
        (print(" %" PRIu64, value<Arguments>(Places)), ...);
        if (!std::is_class_v<Result>) print(" -> %" PRId64, value<Result>(20));
        printf("\n");
        fflush(stdout);
    }

    static void call(Result (*slot)(Arguments...), bool traced) {
        call(slot, traced, std::index_sequence_for<Arguments...>());
    }
};

static HipDispatchTable runtime = {sizeof runtime};
static HipCompilerDispatchTable compiler = {sizeof compiler};

int main() {
    make_pattern();
#define SLOT(table, name, number) table.name##_fn = Slot<t_##name>::real<number>;
#include "slots.h"
#undef SLOT
    hand_over("hip", 70100, &runtime);
    hand_over("hip_compiler", 70100, &compiler);
    for (bool traced : {false, true}) {
        switch_probe("calls", traced);
        switch_probe("kernels", traced);
#define SLOT(table, name, number) \
    expected = #name, seed = number, Slot<t_##name>::call(table.name##_fn, traced);
#include "slots.h"
    }
}
