/* What every test program needs, in C, C++ or HIP. */
#pragma once
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Ends the program unless the condition holds. */
#define REQUIRE(condition) require(condition, 0, #condition, __FILE__, __LINE__)
/* Ends the program unless an HSA or HIP call succeeds. */
#define CHECK(call) check((int)(call), #call, __FILE__, __LINE__)

static inline void require(bool holds, int status, const char *what, const char *file, int line) {
    if (holds) return;
    fflush(stdout);
    fprintf(stderr, "%s:%d: failed: %s (status %#x)\n", file, line, what, status);
    _exit(1);
}

static inline void check(int status, const char *what, const char *file, int line) {
    require(status == 0, status, what, file, line);
}

static inline uint64_t boottime_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

/* A program that holds several tests lists them, ending with {NULL, NULL}, and runs one by name. */
typedef struct {
    const char *name;
    void (*run)(void);
} scenario_t;

#define SCENARIO(function) {#function, function}

static inline void run_scenario(const scenario_t *scenario, const char *name) {
    while (name && scenario->name && strcmp(scenario->name, name) != 0) scenario++;
    REQUIRE(name && scenario->name);
    scenario->run();
}
