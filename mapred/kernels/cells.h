/* What reading a value from text and writing it as text share. */
#pragma once
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* parse.pyx and render.pyx name these in the same order. */
enum { INTEGER, REAL, JSON_REAL, DECIMAL, DATE, DATETIME, INSTANT, TIME, DURATION, UUID };

#define SECOND 1000000LL
#define DAY (86400 * SECOND)
