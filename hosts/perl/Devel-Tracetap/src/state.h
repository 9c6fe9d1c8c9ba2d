/* What the shim keeps for the process, and for each interpreter. */

#ifdef MULTIPLICITY
#define THIS_PERL ((void *)aTHX)
#else
#define THIS_PERL NULL
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE static __attribute__((noinline))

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
    pthread_t thread;
    int *error; /* that thread's errno, which is the program's $! */
    enum perl_phase phase;
    U32 level; /* how many calls have their returns pending */
    known_sub known[KNOWN_SUBS];
} my_cxt_t;

START_MY_CXT

static const tt_host *host;

#define ATTENTION(self) __atomic_load_n((self)->attention, __ATOMIC_RELAXED)

/* Calls into the library, leaving $! as it was. */
#define QUIETLY(self, statement)          \
    STMT_START {                          \
        const int error = *(self)->error; \
        statement;                        \
        *(self)->error = error;           \
    } STMT_END

/* The state of this interpreter, or NULL if it has none of its own. */
PERL_STATIC_INLINE my_cxt_t *own_state(pTHX)
{
    dMY_CXT;
    return LIKELY(MY_CXT.perl == THIS_PERL && MY_CXT.interpreter) ? &MY_CXT : NULL;
}

static void attend(my_cxt_t *self, const tt_name *xs)
{
    if (UNLIKELY(ATTENTION(self) & TT_ERRAND))
        QUIETLY(self, host->attend(self->interpreter, xs));
}

static void notice_phase(pTHX_ my_cxt_t *self)
{
    const enum perl_phase old = self->phase;
    self->phase = PL_phase;
    QUIETLY(self, host->phase(self->interpreter, PL_phase_names[PL_phase], PL_phase_names[old]));
}

/* A thread's interpreter is made, and later destroyed, on other threads than the one that it runs on. */
PERL_STATIC_INLINE void keep_up(pTHX_ my_cxt_t *self)
{
    if (UNLIKELY(!pthread_equal(self->thread, pthread_self()))) {
        self->thread = pthread_self();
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
