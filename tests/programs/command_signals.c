/* Prints each signal that it gets, until its input ends. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void print_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code == SI_QUEUE)
        dprintf(1, "queued %d from %d\n", info->si_value.sival_int, info->si_pid);
    else
        dprintf(1, "signal %d\n", number);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    struct sigaction action = {.sa_sigaction = print_signal, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    for (int number = 1; number <= SIGRTMAX; number++) {
        int stops = number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
        if (!stops || strcmp(mode, "stoppable") != 0) sigaction(number, &action, NULL);
    }
    if (strcmp(mode, "own_group") == 0) setpgid(0, 0);
    dprintf(1, "pid %d\n", getpid());
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, -1) != 1) {}
}
