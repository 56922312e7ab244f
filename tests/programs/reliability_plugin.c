/* A library that calls the program's `in_constructor` while it is being loaded. */
extern void (*in_constructor)(void);

__attribute__((constructor)) static void construct(void) { in_constructor(); }
