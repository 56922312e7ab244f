// Walks the driver's topology as JAX and RCCL do, and prints each path in it.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "check.h"

namespace fs = std::filesystem;

// What a program that was built against an older glibc calls.
static auto old_stat = (int (*)(int, const char *, struct stat *))dlsym(RTLD_DEFAULT, "__xstat");

// The type of a path, or 0 if there is none. Every way of asking must agree.
static unsigned type_of(const fs::path &path) {
    struct stat plain = {}, link = {}, relative = {}, old = {};
    struct statx extended = {};
    int result = stat(path.c_str(), &plain);
    REQUIRE(result == 0 || errno == ENOENT);
    REQUIRE(access(path.c_str(), R_OK) == result && lstat(path.c_str(), &link) == result);
    REQUIRE(fstatat(AT_FDCWD, path.c_str(), &relative, 0) == result);
    REQUIRE(statx(AT_FDCWD, path.c_str(), 0, STATX_TYPE, &extended) == result);
    REQUIRE(old_stat(1, path.c_str(), &old) == result);
    for (unsigned mode : {link.st_mode, relative.st_mode, old.st_mode, mode_t(extended.stx_mode)})
        REQUIRE((mode & S_IFMT) == (plain.st_mode & S_IFMT));
    return plain.st_mode & S_IFMT;
}

static void walk(const fs::path &root, const fs::path &inside) {
    DIR *folder = opendir((root / inside).c_str());
    REQUIRE(folder && fs::is_directory(root / inside));
    while (dirent *entry = readdir(folder)) {
        fs::path path = inside / entry->d_name;
        REQUIRE(type_of(root / path) == unsigned(DTTOIF(entry->d_type)));
        printf("%s%s\n", path.c_str(), entry->d_type == DT_DIR ? "/" : "");
        if (entry->d_type == DT_DIR)
            walk(root, path);
        else
            REQUIRE(fs::file_size(root / path) > 0);
    }
    closedir(folder);
}

int main(int argc, char **argv) {
    fs::path root = argv[1];
    REQUIRE(type_of(root) == S_IFDIR && type_of(root / "nodes/9") == 0);
    REQUIRE(type_of("/dev/kfd") == S_IFCHR && type_of("/dev/dri/renderD129") == S_IFCHR);
    REQUIRE(type_of("/dev/dri/renderD136") == 0 && type_of(argv[0]) == S_IFREG);
    walk(root, "");
}
