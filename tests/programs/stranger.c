/* As the user "nobody", asks the recorder of the process with this PID for a window, as `attach`
 * would without its own checks. Prints how many bytes it got before the other end hung up. */
#include <stddef.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "check.h"

int main(int argc, char **argv) {
    struct stat pids;
    REQUIRE(argc == 2 && stat("/proc/self/ns/pid", &pids) == 0 && setuid(65534) == 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = sprintf(address.sun_path + 1, "ringtrace-1/recorder/%lu/%s", pids.st_ino, argv[1]);
    int line = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(connect(line, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length));
    char answer[64];
    printf("answer %zd\n", read(line, answer, sizeof answer));
}
