// A ROCTx range that lasts as long as its scope. The program must run under ringtrace.
#pragma once
#include <dlfcn.h>

#include "check.h"

class Range {
  public:
    explicit Range(const char *name) {
        static auto *push = find<int(const char *)>("roctxRangePushA");
        push(name);
    }
    ~Range() {
        static auto *pop = find<int()>("roctxRangePop");
        pop();
    }

  private:
    template <typename Function> static Function *find(const char *name) {
        void *function = dlsym(RTLD_DEFAULT, name);
        REQUIRE(function);
        return (Function *)function;
    }
};
