#pragma once
#include <sched.h>
#include <stdlib.h>

/* Keeps the calling thread, and those that it starts, on one CPU, unless UNPINNED is set. */
static inline void pin(int cpu) {
    if (getenv("UNPINNED")) return;
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}
