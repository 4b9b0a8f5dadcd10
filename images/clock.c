/* Moves the clocks of the processes that preload it, by an offset that they share with the agent.
 *
 * A timed wait is cut into short slices, and publishes when it would end. So the agent can skip to that
 * time, and the wait then ends at once. probe/tlslab_probe/moved_clock.py is the agent's side.
 * Linux on x86-64, with glibc or musl.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#pragma weak dlvsym /* musl has none */

typedef long nanos;
#define SECOND 1000000000L
#define MILLISECOND 1000000L
#define SLICE (2 * MILLISECOND)
#define WAITERS_PER_SLICE 16 /* with more, slices are longer, so that idle threads take little CPU */
#define LONGEST (SECOND * 86400 * 365 * 10)
#define PAST 1
#define SLOTS 4096

/* The owner of a wait is a thread's id. That of an alarm is a process's, negated. */
struct slot {
    volatile long owner;
    volatile nanos deadline, interval;
};

static struct {
    volatile nanos offset;
    volatile long held; /* -1: no timed wait may return. A process's id: none of its own may */
    volatile long waiters;
    struct slot slots[SLOTS];
} *shared;

static __thread volatile long signals_handled __attribute__((tls_model("initial-exec")));

static long raw(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
#define RAW(...) RAW_(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define RAW_(n, a, b, c, d, e, f, ...) raw(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static long with_errno(long result) {
    if (result >= 0 || result < -4095) return result;
    errno = -result;
    return -1;
}

#define NEXT(name) ({ static __typeof__(name) *next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })

__attribute__((constructor)) static void attach(void) {
    const char *path = getenv("TLSLAB_CLOCK");
    long file = path ? RAW(SYS_open, path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    long address = RAW(SYS_mmap, 0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (address > 0) shared = (void *)address;
    RAW(SYS_close, file);
}

/* Clocks */

static nanos from_timespec(const struct timespec *time) {
    return time->tv_sec > (1L << 32) ? (1L << 32) * SECOND : time->tv_sec * SECOND + time->tv_nsec;
}
static nanos from_timeval(const struct timeval *time) {
    return from_timespec(&(struct timespec){time->tv_sec, time->tv_usec * 1000});
}
static struct timespec to_timespec(nanos time) { return (struct timespec){time / SECOND, time % SECOND}; }
static struct timeval to_timeval(nanos time) { return (struct timeval){time / SECOND, time % SECOND / 1000}; }

static nanos real(clockid_t clock) {
    struct timespec time = {0, 0};
    RAW(SYS_clock_gettime, clock, &time);
    return from_timespec(&time);
}
static nanos moved(clockid_t clock) { return real(clock) + (shared ? shared->offset : 0); }
static nanos now(void) { return moved(CLOCK_MONOTONIC); }
static nanos left_until(nanos deadline) { return (deadline -= now()) > 0 ? deadline : 0; }
static nanos after(nanos length) { return now() + (length < LONGEST ? length : LONGEST); }
static nanos at(clockid_t clock, const struct timespec *time) {
    return from_timespec(time) - real(clock) + real(CLOCK_MONOTONIC);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    long result = RAW(SYS_clock_gettime, clock, time);
    int counts_cpu = clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
    if (!result && shared && !counts_cpu) *time = to_timespec(from_timespec(time) + shared->offset);
    return with_errno(result);
}

int moved_gettimeofday(struct timeval *time, void *zone) __asm__("gettimeofday");
int moved_gettimeofday(struct timeval *time, void *zone) {
    if (time) *time = to_timeval(moved(CLOCK_REALTIME));
    return zone ? with_errno(RAW(SYS_gettimeofday, 0, zone)) : 0;
}

time_t time(time_t *copy) {
    time_t seconds = moved(CLOCK_REALTIME) / SECOND;
    return copy ? *copy = seconds : seconds;
}

/* Signals. One that is handled between two slices must still interrupt the wait, so handlers are counted. */

typedef void handler(int, siginfo_t *, void *);
static handler *volatile handlers[NSIG];

static void counting_handler(int number, siginfo_t *info, void *context) {
    signals_handled++;
    handlers[number](number, info, context);
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number < 1 || number >= NSIG) return NEXT(sigaction)(number, action, old);
    handler *earlier = handlers[number];
    struct sigaction counted;
    if (action && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
        action->sa_sigaction != counting_handler) {
        counted = *action;
        handlers[number] = action->sa_sigaction;
        counted.sa_sigaction = counting_handler;
        action = &counted;
    }
    int result = NEXT(sigaction)(number, action, old);
    if (!result && old && old->sa_sigaction == counting_handler) old->sa_sigaction = earlier;
    return result;
}

/* Timed waits */

static struct slot *slot_of(long owner) {
    static struct slot unpublished;
    for (long step = 0; step < SLOTS; step++) {
        struct slot *slot = &shared->slots[(labs(owner) + step) % SLOTS];
        if (slot->owner == owner || __sync_bool_compare_and_swap(&slot->owner, 0, owner)) return slot;
    }
    return &unpublished;
}

/* Waits for a real time. It returns -ETIMEDOUT if nothing happened, or else as a system call does. */
typedef long attempt(nanos length, void *arguments);

static long wait_until(nanos deadline, attempt *wait, void *arguments) {
    long signals = signals_handled, result;
    nanos left = left_until(deadline);
    if (!shared || !left) return wait(left, arguments);
    struct slot *slot = slot_of(RAW(SYS_gettid, 0));
    slot->deadline = deadline;
    __sync_fetch_and_add(&shared->waiters, 1);
    do {
        nanos slice = SLICE * (1 + shared->waiters / WAITERS_PER_SLICE);
        result = wait(left < slice ? left : slice, arguments);
        if (result == -ETIMEDOUT && signals != signals_handled) result = -EINTR;
    } while (result == -ETIMEDOUT && (left = left_until(deadline)));
    slot->deadline = PAST;
    __sync_fetch_and_sub(&shared->waiters, 1);
    while (shared->held && (shared->held < 0 || shared->held == RAW(SYS_getpid, 0)))
        RAW(SYS_nanosleep, (&(struct timespec){0, MILLISECOND / 10}));
    slot->deadline = 0;
    slot->owner = 0;
    return result;
}

static long or_timeout(long ready) { return ready ? ready : -ETIMEDOUT; }
static int ready_count(long result) { return with_errno(result == -ETIMEDOUT ? 0 : result); }

struct poll_call { struct pollfd *files; nfds_t count; const sigset_t *mask; };

static long poll_once(nanos length, void *arguments) {
    struct poll_call *call = arguments;
    struct timespec time = to_timespec(length);
    return or_timeout(RAW(SYS_ppoll, call->files, call->count, &time, call->mask, 8));
}

int ppoll(struct pollfd *files, nfds_t count, const struct timespec *length, const sigset_t *mask) {
    if (!length) return NEXT(ppoll)(files, count, length, mask);
    struct poll_call call = {files, count, mask};
    return ready_count(wait_until(after(from_timespec(length)), poll_once, &call));
}

int poll(struct pollfd *files, nfds_t count, int milliseconds) {
    if (milliseconds <= 0) return NEXT(poll)(files, count, milliseconds);
    struct poll_call call = {files, count, 0};
    return ready_count(wait_until(after(milliseconds * MILLISECOND), poll_once, &call));
}

int __poll_chk(struct pollfd *files, nfds_t count, int milliseconds, size_t room) {
    return poll(files, count, milliseconds);
}

struct select_call { int count; fd_set *sets[3]; const sigset_t *mask; };

static long select_once(nanos length, void *arguments) {
    struct select_call *call = arguments;
    size_t size = (call->count + 63) / 64 * 8;
    char asked[3][size + 1];
    struct timespec time = to_timespec(length);
    long mask[2] = {(long)call->mask, 8};
    for (int n = 0; n < 3; n++)
        if (call->sets[n]) memmove(asked[n], call->sets[n], size);
    fd_set *copies[3];
    for (int n = 0; n < 3; n++) copies[n] = call->sets[n] ? (fd_set *)asked[n] : 0;
    long ready = RAW(SYS_pselect6, call->count, copies[0], copies[1], copies[2], &time, mask);
    for (int n = 0; n < 3; n++)
        if (call->sets[n] && ready > 0) memmove(call->sets[n], asked[n], size);
    return or_timeout(ready);
}

static int select_until(nanos deadline, struct select_call call) {
    long result = wait_until(deadline, select_once, &call);
    for (int n = 0; n < 3; n++)
        if (call.sets[n] && result == -ETIMEDOUT) memset(call.sets[n], 0, (call.count + 63) / 64 * 8);
    return ready_count(result);
}

static int is_plain(int count, long seconds) { return count >= 0 && count <= 65536 && seconds >= 0; }

int select(int count, fd_set *read, fd_set *write, fd_set *other, struct timeval *length) {
    if (!length || !is_plain(count, length->tv_sec)) return NEXT(select)(count, read, write, other, length);
    nanos deadline = after(from_timeval(length));
    int result = select_until(deadline, (struct select_call){count, {read, write, other}, 0});
    *length = to_timeval(left_until(deadline));
    return result;
}

int pselect(int count, fd_set *read, fd_set *write, fd_set *other, const struct timespec *length,
            const sigset_t *mask) {
    if (!length || !is_plain(count, length->tv_sec))
        return NEXT(pselect)(count, read, write, other, length, mask);
    return select_until(after(from_timespec(length)), (struct select_call){count, {read, write, other}, mask});
}

struct epoll_call { int epoll; struct epoll_event *events; int most; const sigset_t *mask; };

static long epoll_once(nanos length, void *arguments) {
    struct epoll_call *call = arguments;
    long milliseconds = (length + MILLISECOND - 1) / MILLISECOND;
    return or_timeout(RAW(SYS_epoll_pwait, call->epoll, call->events, call->most, milliseconds, call->mask, 8));
}

int epoll_pwait(int epoll, struct epoll_event *events, int most, int milliseconds, const sigset_t *mask) {
    if (milliseconds <= 0) return NEXT(epoll_pwait)(epoll, events, most, milliseconds, mask);
    struct epoll_call call = {epoll, events, most, mask};
    return ready_count(wait_until(after(milliseconds * MILLISECOND), epoll_once, &call));
}

int epoll_wait(int epoll, struct epoll_event *events, int most, int milliseconds) {
    return epoll_pwait(epoll, events, most, milliseconds, 0);
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    int is_absolute = flags & TIMER_ABSTIME;
    nanos deadline = is_absolute ? at(clock, time) : after(from_timespec(time));
    if (wait_until(deadline, poll_once, &(struct poll_call){0, 0, 0}) == -ETIMEDOUT) return 0;
    if (left && !is_absolute) *left = to_timespec(left_until(deadline));
    return EINTR;
}

int nanosleep(const struct timespec *length, struct timespec *left) {
    return with_errno(-clock_nanosleep(CLOCK_MONOTONIC, 0, length, left));
}

int usleep(useconds_t microseconds) {
    struct timespec length = to_timespec(microseconds * 1000L);
    return nanosleep(&length, 0);
}

unsigned sleep(unsigned seconds) {
    struct timespec length = {seconds, 0};
    return nanosleep(&length, &length) ? length.tv_sec : 0;
}

static long semaphore_once(nanos length, void *semaphore) {
    struct timespec end = to_timespec(real(CLOCK_REALTIME) + length);
    return NEXT(sem_timedwait)(semaphore, &end) ? -errno : 0;
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *end) {
    return with_errno(wait_until(at(clock, end), semaphore_once, semaphore));
}

int sem_timedwait(sem_t *semaphore, const struct timespec *end) {
    return with_errno(wait_until(at(CLOCK_REALTIME, end), semaphore_once, semaphore));
}

/* A condition's wait cannot be resumed, since it would miss a notification. So a long one returns early, as
 * if woken for nothing. A short one, such as that for Python's GIL, must be seen to time out. */
#define CONDITION_SLICE (20 * MILLISECOND)

struct condition_call { pthread_cond_t *condition; pthread_mutex_t *mutex; clockid_t clock; int names_clock; };

int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);

static int condition_until(const struct timespec *end, struct condition_call call) {
    static __typeof__(pthread_cond_timedwait) *timedwait;
    if (!timedwait && dlvsym) timedwait = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
    if (!timedwait) timedwait = NEXT(pthread_cond_timedwait);
    nanos deadline = at(call.clock, end), left = left_until(deadline);
    int is_cut = shared && left > CONDITION_SLICE;
    struct timespec until = to_timespec(real(call.clock) + (is_cut ? CONDITION_SLICE : left));
    struct slot *slot = is_cut ? slot_of(RAW(SYS_gettid, 0)) : 0;
    if (slot) slot->deadline = deadline;
    int result = call.names_clock ? NEXT(pthread_cond_clockwait)(call.condition, call.mutex, call.clock, &until)
                                  : timedwait(call.condition, call.mutex, &until);
    if (slot) slot->deadline = slot->owner = 0;
    return result == ETIMEDOUT && is_cut && left_until(deadline) ? 0 : result;
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *end) {
    return condition_until(end, (struct condition_call){condition, mutex, clock, 1});
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *end) {
    clockid_t clock = end->tv_sec > 1000000000 ? CLOCK_REALTIME : CLOCK_MONOTONIC; /* it cannot be asked */
    return condition_until(end, (struct condition_call){condition, mutex, clock, 0});
}

static long futex_once(nanos length, void *arguments) {
    long *a = arguments;
    struct timespec time = to_timespec(length);
    return RAW(SYS_futex, a[0], FUTEX_WAIT | (a[1] & FUTEX_PRIVATE_FLAG), a[2], &time);
}

/* Rust's locks and older releases of libuv make their system calls through this. */
long syscall(long number, ...) {
    long a[6];
    va_list given;
    va_start(given, number);
    for (int n = 0; n < 6; n++) a[n] = va_arg(given, long);
    va_end(given);
    int operation = a[1] & FUTEX_CMD_MASK;
    if (number == SYS_futex && operation == FUTEX_WAIT && a[3])
        return with_errno(wait_until(after(from_timespec((void *)a[3])), futex_once, a));
    if (number == SYS_futex && operation == FUTEX_WAIT_BITSET && a[3] && (int)a[5] == -1) {
        clockid_t clock = a[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
        return with_errno(wait_until(at(clock, (void *)a[3]), futex_once, a));
    }
    if (number == SYS_epoll_wait || number == SYS_epoll_pwait)
        return epoll_pwait(a[0], (void *)a[1], a[2], a[3], number == SYS_epoll_wait ? 0 : (void *)a[4]);
    if (number == SYS_clock_gettime) return clock_gettime(a[0], (void *)a[1]);
    return with_errno(raw(number, a[0], a[1], a[2], a[3], a[4], a[5]));
}

/* Alarms. The kernel's timer cannot be moved, so the agent sends the signal. */

static struct slot *own_alarm(void) {
    long owner = -RAW(SYS_getpid, 0);
    for (int n = 0; n < SLOTS; n++)
        if (shared->slots[n].owner == owner) return &shared->slots[n];
    return slot_of(owner);
}

int getitimer(__itimer_which_t which, struct itimerval *timer) {
    if (!shared || which != ITIMER_REAL) return NEXT(getitimer)(which, timer);
    struct slot *slot = own_alarm();
    *timer = (struct itimerval){to_timeval(slot->interval), to_timeval(left_until(slot->deadline))};
    return 0;
}

int setitimer(__itimer_which_t which, const struct itimerval *timer, struct itimerval *old) {
    if (!shared || which != ITIMER_REAL) return NEXT(setitimer)(which, timer, old);
    if (old) getitimer(which, old);
    struct slot *slot = own_alarm();
    nanos length = from_timeval(&timer->it_value);
    slot->interval = from_timeval(&timer->it_interval);
    slot->deadline = length ? after(length) : 0;
    return 0;
}

unsigned alarm(unsigned seconds) {
    struct itimerval old;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {seconds, 0}}, &old);
    return old.it_value.tv_sec + (old.it_value.tv_usec > 0);
}
