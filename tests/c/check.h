/* The assertions of the C and C++ tests. Unlike assert, they are never compiled out. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memledger.h"

static inline void check_that(int holds, const char *what, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n  mm_last_error: %s\n", file, line, what, mm_last_error());
  exit(1);
}

static inline void check_equal(long long found, long long expected, const char *what,
                               const char *file, int line) {
  if (found != expected) fprintf(stderr, "found %lld, expected %lld\n", found, expected);
  check_that(found == expected, what, file, line);
}

static inline void check_says(const char *text, const char *part, const char *file, int line) {
  if (!strstr(text, part)) fprintf(stderr, "found \"%s\"\n", text);
  check_that(strstr(text, part) != NULL, part, file, line);
}

#define CHECK(condition) check_that(!!(condition), #condition, __FILE__, __LINE__)
#define EQUAL(found, expected) check_equal(found, expected, #found, __FILE__, __LINE__)
#define SAYS(text, part) check_says(text, part, __FILE__, __LINE__)
#define OK(call) EQUAL(call, MM_OK)
/* The call answers `status`, and mm_last_error contains `part`. */
#define FAILS(call, status, part) (EQUAL(call, status), SAYS(mm_last_error(), part))
#define RUN(test) (test(), printf("ok %s\n", #test))

#endif
