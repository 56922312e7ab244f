/* A library that runs some of reliability_trouble.c while it is being loaded. */
extern void (*in_constructor)(void);

__attribute__((constructor)) static void construct(void) { in_constructor(); }
