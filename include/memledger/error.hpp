// Statuses as exceptions, and exceptions as statuses.

#ifndef MEMLEDGER_ERROR_HPP
#define MEMLEDGER_ERROR_HPP

#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "../memledger.h"

namespace memledger {

/// A failed call: its status, and mm_last_error as what().
class Error : public std::runtime_error {
public:
  Error(mm_status status, const std::string &text) : std::runtime_error(text), status_(status) {}
  mm_status status() const noexcept { return status_; }

private:
  mm_status status_;
};

/// MM_REFUSED. what() names the limit and the largest holders.
struct Refused : Error {
  using Error::Error;
};

/// MM_TIMED_OUT. what() names the limit and the largest holders.
struct TimedOut : Error {
  using Error::Error;
};

/// MM_CANCELLED.
struct Cancelled : Error {
  using Error::Error;
};

/// MM_STEP_ASIDE. The task must free everything and start again, so that an older one can finish.
struct StepAside : Error {
  using Error::Error;
};

namespace detail {

template <class T> void destroy(void *object) noexcept { delete static_cast<T *>(object); }

/// The `drop` of an exception that travels as the cause of a failure. Its address tells such a
/// cause from another library's.
inline void drop_exception(void *cause) noexcept { destroy<std::exception_ptr>(cause); }

/// Throws the exception with which a callback failed this thread's last call, if one did.
inline void rethrow_cause(mm_status status) {
  if (status != MM_CALLBACK_FAILED) return;
  if (const auto cause = static_cast<std::exception_ptr *>(mm_last_cause(drop_exception))) {
    const std::exception_ptr exception = *cause;
    // This drops the cause now, so that the exception ends with its handler. By the thread's next
    // failure, the library that holds drop_exception may have been unloaded.
    mm_fail(mm_last_error());
    std::rethrow_exception(exception);
  }
}

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(mm_status status) {
  rethrow_cause(status);
  const std::string text = mm_last_error();
  switch (status) {
  case MM_REFUSED: throw Refused(status, text);
  case MM_TIMED_OUT: throw TimedOut(status, text);
  case MM_CANCELLED: throw Cancelled(status, text);
  case MM_STEP_ASIDE: throw StepAside(status, text);
  default: throw Error(status, text);
  }
}

inline void check(mm_status status) {
  if (status != MM_OK) raise(status);
}

/// True for MM_OK and false for `no`.
inline bool answer(mm_status status, mm_status no) {
  if (status != MM_OK && status != no) raise(status);
  return status == MM_OK;
}

/// Calls a C function whose last parameter is its result.
template <class T, class Function, class... Arguments>
T get(Function function, Arguments... arguments) {
  T result;
  check(function(arguments..., &result));
  return result;
}

template <class Function, class... Arguments>
std::string text(Function function, Arguments... arguments) {
  return get<const char *>(function, arguments...);
}

inline mm_status fail_with_current_exception(const char *what) noexcept {
  auto *const cause = new (std::nothrow) std::exception_ptr(std::current_exception());
  return cause ? mm_fail_with(what, cause, drop_exception) : mm_fail(what);
}

/// Runs a callback for C, which no exception may reach.
template <class Callback, class... Arguments>
mm_status call(void *callback, Arguments... arguments) noexcept {
  try {
    (*static_cast<Callback *>(callback))(arguments...);
    return MM_OK;
  } catch (const std::exception &error) {
    return fail_with_current_exception(error.what());
  } catch (...) {
    return fail_with_current_exception("a C++ exception that is no std::exception");
  }
}

} // namespace detail

} // namespace memledger

#endif // MEMLEDGER_ERROR_HPP
