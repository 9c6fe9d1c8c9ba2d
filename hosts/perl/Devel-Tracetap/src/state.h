/* What the shim keeps for the process, and for each interpreter. */

#ifdef MULTIPLICITY
#define THIS_PERL ((void *)aTHX)
#else
#define THIS_PERL NULL
#endif

#define MY_CXT_KEY "Devel::Tracetap::_state"

/* Perl shares one copy of each name, so another with the same address and hash is the same name. */
typedef struct {
    const HEK *package, *name;
    U32 package_hash, name_hash;
    tt_sub *sub;
} known_sub;

#define KNOWN_SUBS 1024

typedef struct {
    /* A clone shares its parent's state until CLONE has been called, and this tells them apart. */
    void *perl;
    tt_interpreter *interpreter; /* NULL once it has ended */
    const uint32_t *attention;
    signal_guard *guard;
    int *error; /* the errno of the guard's thread, which is the program's $! */
    enum perl_phase phase;
    bool has_coro;
    const AV *main_stack; /* the argument stack that is no coroutine's, and its task */
    uint64_t main_task;
    known_sub known[KNOWN_SUBS];
} my_cxt_t;

START_MY_CXT

static const tt_host *host;

/* See coro.h. All is zero until Coro has been loaded. */
static struct {
    Perl_ppaddr_t run_switch;
    XSUBADDR_t trace;
    bool has_other_loops;
} coro;

static int run_ops(pTHX);
static void hook_calls(bool on);
static void notice_coroutine(my_cxt_t *self);

#define ATTENTION(self) __atomic_load_n((self)->attention, __ATOMIC_RELAXED)

/* Calls into the library, leaving $! as it was. A signal's handler may run afterwards, and may die. */
#define QUIETLY(self, statement)                   \
    STMT_START {                                   \
        signal_guard *const guard = (self)->guard; \
        const int error = *(self)->error;          \
        hold_signals(guard);                       \
        statement;                                 \
        *(self)->error = error;                    \
        release_signals(guard);                    \
    } STMT_END

/* The same, for a call that may fire a probe. */
#define FIRING(self, statement) QUIETLY(self, (UNLIKELY((self)->has_coro) ? notice_coroutine(self) : (void)0, statement))

/* The state of this interpreter, or NULL if it has none of its own. */
PERL_STATIC_INLINE my_cxt_t *own_state(pTHX)
{
    dMY_CXT;
    return LIKELY(MY_CXT.perl == THIS_PERL && MY_CXT.interpreter) ? &MY_CXT : NULL;
}

static void attend(my_cxt_t *self, const tt_name *xs)
{
    if (LIKELY(!(ATTENTION(self) & TT_REQUEST)))
        return;
    FIRING(self, host->attend(self->interpreter, xs));
    /* The attention never changes without a request. */
    if (self->has_coro)
        hook_calls(ATTENTION(self) & TT_CALLS && !coro.has_other_loops);
}

static void notice_phase(pTHX_ my_cxt_t *self)
{
    const enum perl_phase old = self->phase;
    self->phase = PL_phase;
    FIRING(self, host->phase(self->interpreter, PL_phase_names[PL_phase], PL_phase_names[old]));
}

/* A thread's interpreter is made, and later destroyed, on other threads than the one that it runs on. */
PERL_STATIC_INLINE void keep_up(pTHX_ my_cxt_t *self)
{
    if (UNLIKELY(!pthread_equal(self->guard->thread, pthread_self()))) {
        self->guard->thread = pthread_self();
        self->error = &errno;
        QUIETLY(self, host->interpreter_moves(self->interpreter));
    }
    if (UNLIKELY(self->phase != PL_phase))
        notice_phase(aTHX_ self);
}

/* The same as `own_state`, for what C code may call with no run loop between. */
PERL_STATIC_INLINE my_cxt_t *present_state(pTHX)
{
    my_cxt_t *self = own_state(aTHX);
    if (LIKELY(self))
        keep_up(aTHX_ self);
    return self;
}
