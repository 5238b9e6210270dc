/* What a process does when it, or a neighbour, dies. None of it may wait for the GIL, which a long call can hold. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif
#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif

/* The bytes that a rank may send to its neighbours. */
enum {
    GOODBYE = 'B',
    JOB_FAILED = 'X'
};

enum {
    LAUNCHER_MICROSECONDS = 100000 /* A launcher drops text that comes just before a process ends. */
};

/* A rank's connections in the ring. */
typedef struct {
    volatile int sockets[2]; /* to the two neighbours, each -1 until it is connected */
    volatile int has_left;   /* whether this rank has left the ring */
} Links;

/* Send one byte to each neighbour that is connected. */
static void tell_neighbours(Links *links, char word) {
    for (int side = 0; side < 2; side++) {
        if (links->sockets[side] >= 0) {
            send(links->sockets[side], &word, 1, MSG_NOSIGNAL);
        }
    }
}

/* Wait on the connection to one neighbour, and return once either end has left. If the neighbour is lost instead, print
   one of the two texts, and end this process and its neighbours. */
static void watch_link(Links *links, int side, const char *if_dead, const char *if_silent, int delay_microseconds) {
    char word = 0;
    ssize_t received;
    do {
        received = recv(links->sockets[side], &word, 1, 0);
    } while (received < 0 && errno == EINTR);
    const int has_died = received == 0 || errno == ECONNRESET;
    const char *text = has_died ? if_dead : if_silent;

    if (word == GOODBYE) {
        return;
    }
    if (word != JOB_FAILED) {
        usleep(delay_microseconds);
    }
    if (links->has_left) {
        return;
    }

    if (word != JOB_FAILED) {
        ssize_t written = write(STDERR_FILENO, text, strlen(text));
        if (written > 0) {
            usleep(LAUNCHER_MICROSECONDS);
        }
    }
    tell_neighbours(links, JOB_FAILED);
    _exit(1);
}

enum {
    REPORT_SECONDS = 10,
    CRASH_STACK_BYTES = 1 << 20
};

static struct sigaction earlier_actions[NSIG];
static void (*report_crash)(int number);
static volatile pid_t reporting_process;

/* Call `report_crash`, if this is the first crash of the process that prepared the reports. */
static void report_once(int number) {
    if (!__sync_bool_compare_and_swap(&reporting_process, getpid(), 0)) {
        return; /* A forked child says nothing. */
    }
    signal(SIGALRM, SIG_DFL);
    alarm(REPORT_SECONDS); /* The report runs Python in a damaged process, where it may wait for a lock for good. */
    report_crash(number);
    alarm(0);
}

/* Report a signal, and then pass it on to the action that it had before. */
static void on_fatal_signal(int number) {
    sigaction(number, &earlier_actions[number], NULL);
    report_once(number);
    raise(number);
}

/* Report a call of `exit` from C, as the signal 0. After Python's own exit, do nothing. */
static void on_exit_call(void) {
    if (Py_IsInitialized()) {
        report_once(0);
    }
}

/* Have `report` called if this process crashes. `catch_signal` adds each signal that counts as a crash. */
static void prepare_reports(void (*report)(int)) {
    stack_t stack = {.ss_sp = malloc(CRASH_STACK_BYTES), .ss_size = CRASH_STACK_BYTES};
    if (stack.ss_sp) {
        sigaltstack(&stack, NULL); /* The crash may be that the usual stack is full. */
    }
    report_crash = report;
    reporting_process = getpid();
    atexit(on_exit_call);
}

/* Have a signal reported as a crash, and remember its earlier action. */
static void catch_signal(int number) {
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK | SA_NODEFER};
    sigaction(number, &action, &earlier_actions[number]);
}

/* Give the path of the library that handles a signal, or "". */
static const char *library_of_handler(int number) {
    struct sigaction action;
    Dl_info found;
    sigaction(number, NULL, &action);
    return dladdr((void *)action.sa_handler, &found) ? found.dli_fname : "";
}

/* On Linux, have this process killed when its parent ends. */
static void end_with_parent(void) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}
