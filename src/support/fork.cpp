#include "support/fork.h"

#include <pthread.h>

namespace tenfold {
namespace {

/// Delays read, and a fork writes. It goes first, or a busy compiler would hold it off for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = open_gate;

/// How many times over this thread holds the gate.
thread_local int holds = 0;

void leave() {
  if (--holds == 0) pthread_rwlock_unlock(&gate);
}

/// The lock knows its writer by a thread id, which differs in the child.
void start_afresh() {
  if (--holds == 0) gate = open_gate;
}

[[maybe_unused]] const int wait_on_fork = pthread_atfork(halt_other_threads, leave, start_afresh);

}  // namespace

ForkDelay::ForkDelay() {
  if (holds++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkDelay::~ForkDelay() { leave(); }

void halt_other_threads() {
  if (holds++ == 0) pthread_rwlock_wrlock(&gate);
}

}  // namespace tenfold
