// A tool that the runtime loads first, and that then hands the runtime's tables to the tracer named
// by $TRACER in the way that $HAND_OVER says. FUNCTIONS names a file of FUNCTION(table, name)
// lines, made from the runtime's own header.
#define AMD_INTERNAL_BUILD
#include <dlfcn.h>
#include <hsa/hsa_api_trace.h>

#include <array>
#include <string>
#include <tuple>
#include <utility>

#include "check.h"

namespace {

HsaApiTable *root;
// While this names a probe, that one checks its arguments, and no function reaches the runtime.
thread_local int probing;
int arrivals;
// The tracer may read the queue or signal that it is given.
alignas(64) char zeros[16][256];

template <class T> T pattern(size_t position) {
    if constexpr (std::is_same_v<T, bool>) return true;
    T value;
    if constexpr (sizeof value == sizeof(char *)) {
        char *address = zeros[position];
        return memcpy((void *)&value, &address, sizeof value), value;
    }
    for (size_t i = 0; i < sizeof value; i++) ((unsigned char *)&value)[i] = 0x11 * (position + 1) + i;
    return value;
}

template <class T> bool is_pattern(const T &value, size_t position) {
    T expected = pattern<T>(position);
    return memcmp(&value, &expected, sizeof value) == 0;
}

template <int Id, class Function> struct Probe;

template <int Id, class Result, class... Arguments> struct Probe<Id, Result (*)(Arguments...)> {
    static inline Result (*real)(Arguments...);

    static Result below(Arguments... arguments) {
        if (!probing) return real(arguments...);
        [[maybe_unused]] size_t position = 0;
        // The tracer wraps a new queue's error callback and its data, to record the error.
        constexpr bool makes_queue = (std::is_same_v<Arguments, void (*)(hsa_status_t, hsa_queue_t *, void *)> || ...);
        [[maybe_unused]] auto is_wrapped = [&] { return makes_queue && (position == 4 || position == 5); };
        if (probing == Id) {
            REQUIRE(((is_pattern(arguments, position++) || is_wrapped()) && ...));
            arrivals++;
        }
        if constexpr (!std::is_void_v<Result>) return pattern<Result>(0);
    }

    template <size_t... Position>
    static void call(Result (*top)(Arguments...), std::index_sequence<Position...>) {
        if constexpr (std::is_void_v<Result>) top(pattern<Arguments>(Position)...);
        else REQUIRE(is_pattern(top(pattern<Arguments>(Position)...), 0));
    }

    static void call(Result (*top)(Arguments...)) { call(top, std::index_sequence_for<Arguments...>{}); }
};

#define PROBE(table, name) Probe<__LINE__, decltype(root->table->name##_fn)>

void put_probes_below() {
#define FUNCTION(table, name) \
    PROBE(table, name)::real = std::exchange(root->table->name##_fn, PROBE(table, name)::below);
#include FUNCTIONS
#undef FUNCTION
}

template <class Function> Function tracer(const char *name) {
    void *symbol = dlsym(dlopen(getenv("TRACER"), RTLD_NOW), name);
    REQUIRE(symbol);
    return (Function)symbol;
}

void through_register(HsaApiTable *table) {
    using SetApiTable = int (*)(const char *, uint64_t, uint64_t, HsaApiTable **, uint64_t);
    REQUIRE(tracer<SetApiTable>("rocprofiler_set_api_table")("hsa", 0, 0, &table, 1) == 0);
}

void through_on_load(HsaApiTable *table) {
    REQUIRE(tracer<bool (*)(HsaApiTable *, uint64_t, uint64_t, void *)>("OnLoad")(table, 0, 0, nullptr));
}

long weigh(long a, long b, long c, long d, long e, long f, long g) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
}

// The runtime's core table, with eight functions that nobody knows yet. It may call the third.
void as_a_longer_table(bool is_called) {
    static struct {
        CoreApiTable known;
        std::array<decltype(&weigh), 8> unknown;
    } longer;
    longer.known = *root->core_;
    longer.known.version.minor_id = sizeof longer;
    longer.unknown.fill(weigh);
    HsaApiTable newer = *root;
    newer.core_ = &longer.known;
    through_on_load(&newer);
    for (int i = 0; is_called && i < 2; i++) REQUIRE(longer.unknown[2](1, 2, 3, 4, 5, 6, 7) == 140);
    longer.known.version = root->core_->version;
    *root->core_ = longer.known;
}

// Calls each slot with a pattern in every argument, and prints "called NAME".
void call_every_slot() {
#define FUNCTION(table, name) \
    arrivals = 0, probing = __LINE__;                 \
    PROBE(table, name)::call(root->table->name##_fn); \
    REQUIRE(arrivals == 1);                           \
    puts("called " #name);
#include FUNCTIONS
#undef FUNCTION
    probing = 0;
}

}  // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    root = table;
    std::string how = getenv("HAND_OVER");
    if (how == "probed") put_probes_below();
    if (how == "longer" || how == "longer and called") as_a_longer_table(how != "longer");
    else through_register(root);
    if (how == "twice") through_on_load(root), through_register(root);
    if (how == "probed") call_every_slot();
    return true;
}
