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

enum { GOODBYE = 'B', JOB_FAILED = 'X' };

/* The sockets to the two neighbours, each -1 until it is connected, and whether this rank has left the ring. */
typedef struct { volatile int sockets[2], has_left; } Links;

static void tell_neighbours(Links *links, char word) {
    for (int side = 0; side < 2; side++)
        if (links->sockets[side] >= 0) send(links->sockets[side], &word, 1, MSG_NOSIGNAL);
}

/* Returns once either end has left. If the other end is lost, it says so, and ends this process and its neighbours. */
static void watch_link(Links *links, int side, const char *if_dead, const char *if_silent, int delay_microseconds) {
    char word = 0;
    ssize_t received;
    do received = recv(links->sockets[side], &word, 1, 0);
    while (received < 0 && errno == EINTR);
    const char *text = received == 0 || errno == ECONNRESET ? if_dead : if_silent;
    if (word == GOODBYE) return;
    if (word != JOB_FAILED) usleep(delay_microseconds);
    if (links->has_left) return;
    if (word != JOB_FAILED && write(2, text, strlen(text)) > 0) usleep(100000);  /* A launcher drops late text. */
    tell_neighbours(links, JOB_FAILED);
    _exit(1);
}

enum { REPORT_SECONDS = 10, CRASH_STACK_BYTES = 1 << 20 };
static struct sigaction earlier_actions[NSIG];
static void (*report_crash)(int number);
static volatile pid_t reporting_process;

static void report_once(int number) {
    if (!__sync_bool_compare_and_swap(&reporting_process, getpid(), 0)) return;  /* A forked child says nothing. */
    signal(SIGALRM, SIG_DFL);
    alarm(REPORT_SECONDS);  /* The report runs Python in a damaged process, where it may wait for a lock for good. */
    report_crash(number);
    alarm(0);
}

static void on_fatal_signal(int number) {
    sigaction(number, &earlier_actions[number], NULL);
    report_once(number);
    raise(number);
}

static void on_exit_call(void) {
    if (Py_IsInitialized()) report_once(0);
}

static void prepare_reports(void (*report)(int)) {
    stack_t stack = {.ss_sp = malloc(CRASH_STACK_BYTES), .ss_size = CRASH_STACK_BYTES};
    if (stack.ss_sp) sigaltstack(&stack, NULL);  /* The crash may be that the usual stack is full. */
    report_crash = report;
    reporting_process = getpid();
    atexit(on_exit_call);
}

static void catch_signal(int number) {
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK | SA_NODEFER};
    sigaction(number, &action, &earlier_actions[number]);
}

static const char *library_of_handler(int number) {
    struct sigaction action;
    Dl_info found;
    sigaction(number, NULL, &action);
    return dladdr((void *)action.sa_handler, &found) ? found.dli_fname : "";
}

static void end_with_parent(void) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}
