/* Keeps the program's signal handlers out of the library.
 *
 * Perl runs a handler at once if POSIX::sigaction set it without `safe`, or under PERL_SIGNALS=unsafe; and
 * its own C handler dies when 120 signals are waiting. Within the library, the first could free the values
 * being read, and a `die` would leave an event unfinished or a lock held. To block signals would take two
 * system calls for each event. So perl's C handlers are wrapped: a signal that interrupts the library is
 * written down, and handed to perl as soon as the library returns. */

typedef void (*signal_handler)(int, siginfo_t *, void *);

typedef struct {
    signal_handler handler;
    int number;
    siginfo_t info; /* an old perl tells a signal that was not deferred by its having one */
    sigset_t mask; /* what the kernel had blocked for the handler */
} held_signal;

#define MOST_HELD 32

/* One interpreter's. A handler looks through them all, so they are used again and never freed. */
typedef struct signal_guard {
    volatile sig_atomic_t is_holding, count;
    pthread_t thread;
    bool is_taken;
    struct signal_guard *next;
    held_signal held[MOST_HELD];
} signal_guard;

static signal_guard *guards;
static volatile sig_atomic_t is_exiting;

#define FOR_EACH_GUARD(guard) for (guard = __atomic_load_n(&guards, __ATOMIC_ACQUIRE); guard; guard = guard->next)

/* NULL if there is no memory. */
static signal_guard *take_guard(void)
{
    signal_guard *guard;
    FOR_EACH_GUARD(guard)
        if (!__atomic_test_and_set(&guard->is_taken, __ATOMIC_ACQUIRE))
            return guard;
    if (!(guard = calloc(1, sizeof *guard)))
        return NULL;
    guard->is_taken = true;
    while (!__atomic_compare_exchange_n(&guards, &guard->next, guard, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
    return guard;
}

static void give_guard_back(signal_guard *guard)
{
    __atomic_clear(&guard->is_taken, __ATOMIC_RELEASE);
}

/* Handlers nest, so a list of held signals is changed only with all signals blocked. */
static void block_signals(sigset_t *old)
{
    sigset_t all;
    sigfillset(&all);
    sigemptyset(old);
    pthread_sigmask(SIG_SETMASK, &all, old);
}

/* As in the kernel, two of one signal are merged, unless it is a real-time one and there is room. */
static void hold(signal_guard *guard, signal_handler handler, int number, const siginfo_t *info)
{
    held_signal signal = { .handler = handler, .number = number };
    bool is_merged = false;
    struct sigaction action;
    int index;
    block_signals(&signal.mask);
    if (sigaction(number, NULL, &action) == 0 && action.sa_flags & SA_SIGINFO && info)
        signal.info = *info;
    for (index = 0; index < guard->count; index++)
        is_merged |= guard->held[index].number == number && (number < SIGRTMIN || guard->count >= MOST_HELD / 2);
    if (!is_merged && guard->count < MOST_HELD)
        guard->held[guard->count++] = signal;
    pthread_sigmask(SIG_SETMASK, &signal.mask, NULL);
}

static void take_signal(signal_handler handler, int number, siginfo_t *info, void *context)
{
    /* To return from one of these is to meet the same fault again. */
    const bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE || number == SIGABRT;
    signal_guard *guard;
    FOR_EACH_GUARD(guard) {
        if (guard->is_holding && !is_fault && pthread_equal(guard->thread, pthread_self())) {
            const int error = errno;
            hold(guard, handler, number, info);
            errno = error;
            return;
        }
    }
    if (!is_exiting || is_fault)
        handler(number, info, context);
}

static void deliver_signals(signal_guard *guard);

static void deliver_the_rest(pTHX_ void *guard)
{
    PERL_UNUSED_CONTEXT;
    deliver_signals(guard);
}

/* Runs each handler under the mask that it would have had. If one dies, the others run as that unwinds. */
NEVER_INLINE void deliver_signals(signal_guard *guard)
{
    dTHX;
    while (guard->count) {
        const I32 saved = PL_savestack_ix;
        held_signal signal;
        sigset_t mask;
        block_signals(&mask);
        signal = guard->held[0];
        if (!guard->count) {
            pthread_sigmask(SIG_SETMASK, &mask, NULL);
            return;
        }
        if (--guard->count) {
            memmove(guard->held, guard->held + 1, guard->count * sizeof signal);
            SAVEDESTRUCTOR_X(deliver_the_rest, guard);
        }
        pthread_sigmask(SIG_SETMASK, &signal.mask, NULL);
        signal.handler(signal.number, &signal.info, NULL);
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
        PL_savestack_ix = saved;
    }
}

ALWAYS_INLINE void hold_signals(signal_guard *guard)
{
    guard->is_holding = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

ALWAYS_INLINE void release_signals(signal_guard *guard)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    guard->is_holding = false;
    if (UNLIKELY(guard->count))
        deliver_signals(guard);
}

/* Perl has a variable for each of its C handlers, and gives the kernel what it finds there. Some take only the
 * signal's number, and ignore the other two arguments. */
#if PERL_VERSION >= 32
#define FOR_EACH_HANDLER(DO) DO(csighandlerp) DO(csighandler1p) DO(csighandler3p) DO(sighandler1p) DO(sighandler3p)
#else
#define FOR_EACH_HANDLER(DO) DO(csighandlerp) DO(sighandlerp)
#endif

#define DEFINE_WRAPPER(name)                                               \
    static signal_handler plain_##name;                                    \
    static void wrapped_##name(int number, siginfo_t *info, void *context) \
    {                                                                      \
        take_signal(plain_##name, number, info, context);                  \
    }
FOR_EACH_HANDLER(DEFINE_WRAPPER)

/* Wraps the handler in a variable, and wherever the kernel already has it. */
static void wrap_handler(void *variable, signal_handler *plain, signal_handler wrapper)
{
    struct sigaction action;
    signal_handler present;
    int number;
    memcpy(&present, variable, sizeof present);
    if (*plain && present != *plain)
        return;
    *plain = present;
    memcpy(variable, &wrapper, sizeof wrapper);
    for (number = 1; number < NSIG; number++) {
        if (sigaction(number, NULL, &action) == 0 && action.sa_sigaction == present) {
            action.sa_sigaction = wrapper;
            sigaction(number, &action, NULL);
        }
    }
}

/* `exit` waits for the tracers' results when perl has been freed, and no handler of its can run. */
static void notice_exit(void)
{
    is_exiting = true;
}

/* The child of a `fork` has neither its parent's signals, nor its other threads. */
static void forget_held_signals(void)
{
    signal_guard *guard;
    FOR_EACH_GUARD(guard)
        guard->is_holding = guard->count = 0;
}

static void wrap_handlers(pTHX)
{
    if (!plain_csighandlerp) {
        atexit(notice_exit);
        pthread_atfork(NULL, NULL, forget_held_signals);
    }
#define WRAP(name) wrap_handler(&PL_##name, &plain_##name, wrapped_##name);
    FOR_EACH_HANDLER(WRAP)
}
