# cython: language_level=3, auto_pickle=False
"""Noticing that a neighbouring rank is lost, and speaking before a crash ends this one."""

cdef extern from "process.h" nogil:
    enum: GOODBYE
    ctypedef struct Links:
        int sockets[2]
        int has_left
    void tell_neighbours(Links* links, char word)
    void watch_link(Links* links, int side, const char* if_dead, const char* if_silent, int delay_microseconds)
    void prepare_reports(void (*report)(int) noexcept)
    void catch_signal(int number)
    const char* library_of_handler(int number)
    void end_with_parent()

cdef object reporter  # the function that `report_crashes` was last given


cdef class Neighbours:
    cdef Links links

    def __init__(self):
        self.links.sockets[0] = self.links.sockets[1] = -1

    def watch(self, int side, int socket, const char* if_dead, const char* if_silent, double delay):
        self.links.sockets[side] = socket
        if self.links.has_left:
            tell_neighbours(&self.links, GOODBYE)
        else:
            with nogil:
                watch_link(&self.links, side, if_dead, if_silent, <int>(1e6 * delay))
        self.links.sockets[side] = -1

    def leave(self):
        self.links.has_left = True
        tell_neighbours(&self.links, GOODBYE)


cdef void report(int number) noexcept with gil:
    """Call the reporter, from a signal's handler or from C's `exit`."""
    reporter(number)


def report_crashes(function, signals):
    global reporter
    if reporter is None:
        prepare_reports(report)
        for number in signals:
            catch_signal(number)
    reporter = function


def handler_library(int number):
    return library_of_handler(number)


def die_with_parent():
    end_with_parent()
