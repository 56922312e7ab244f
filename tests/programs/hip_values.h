// Values for arguments of any type, and how a callback should show them.
#pragma once
#include <type_traits>

#include "check.h"

static unsigned char pattern[4096];
static unsigned seed;

// Every byte has its top bit set, so that a value that is cut or wrongly widened shows.
static void make_pattern() {
    for (unsigned n = 0; n < sizeof pattern; n++) pattern[n] = 0x80 | (n * n / 3 + n) % 127;
}

// It differs with `place` and `seed`. A pointer may be followed.
template <class T> static T value(unsigned place) {
    T made;
    const unsigned char *bytes = pattern + seed % 1000 * 2 + place * 72;
    memcpy(&made, std::is_pointer_v<T> ? (const void *)&bytes : bytes, sizeof made);
    return made;
}

// Prints * for a structure.
template <class T> static void print(const char *format, const T &shown) {
    uint64_t word = 0;
    if constexpr (std::is_class_v<T>) return (void)printf(" *");
    else if constexpr (std::is_enum_v<T> || std::is_same_v<T, int>) word = *(const int *)&shown;
    else memcpy(&word, &shown, sizeof shown);
    printf(format, word);
}
