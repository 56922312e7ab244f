#pragma once
#include <sched.h>

/* Keeps the calling thread, and those that it starts, on one CPU. */
static inline void pin(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}
