/* A workload that has loaded the library which ROCTX names, makes one marker, and starts no runtime. */
#include <dlfcn.h>
#include <stdlib.h>

static void *roctx;

__attribute__((constructor)) static void load(void) { roctx = dlopen(getenv("ROCTX"), RTLD_NOW); }

int main(void) {
    ((void (*)(const char *))dlsym(roctx, "roctxMarkA"))("alone");
    return 0;
}
