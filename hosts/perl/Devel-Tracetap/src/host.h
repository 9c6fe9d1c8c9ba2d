/* What passes between the shim, which is compiled for one perl, and libtracetap_perl.so, which knows
 * none. hosts/perl/native/src/shim.rs says the same in Rust. It is private to one version of both. */

#define TT_INTERFACE 3

/* Why an interpreter's run loop must look at its ops. Zero while it is dormant. */
enum {
    TT_TRACED = 1, /* there is some tracer or client */
    TT_CALLS = 2,
    TT_LOADS = 4,
    TT_OPS = 8,
    TT_REQUEST = 16, /* call `attend` before the next op */
    TT_CORO = 32    /* as TT_TRACED, and Coro has been loaded */
};

enum { TT_OP_ENTRY, TT_LOADING_FILE, TT_LOADED_FILE };

typedef enum {
    TT_UNDEF,
    TT_INT,
    TT_UINT,
    TT_FLOAT,
    TT_STRING,
    TT_ARRAY, /* a reference to one, as are the next three */
    TT_HASH,
    TT_CODE,
    TT_REFERENCE,
    TT_GLOB,
    TT_MAGICAL /* it cannot be read without running code */
} tt_kind;

typedef struct {
    const char *start;
    size_t length;
    uint32_t hash; /* only in a tt_name */
    bool is_utf8;
} tt_text;

typedef struct {
    tt_text package, name;
} tt_name;

typedef struct {
    tt_kind kind;
    uint64_t bits;  /* the number, or the address of what is referred to */
    SV **items;     /* an array's */
    size_t count;   /* an array's items, or a hash's keys */
    tt_text text;   /* the string; or the type of a TT_REFERENCE */
    tt_name name;   /* of code or a glob */
    tt_text class;  /* of an object */
} tt_scalar;

/* Where a sub starts, and its arguments or results. */
typedef struct {
    const char *file;
    uint32_t line; /* 0 if it has none */
    uint32_t level; /* where its return waits on its task's save stack */
    bool is_xs;
    bool is_list;
    bool has_raised;
    SV **values; /* NULL if there are none to be had */
    size_t count;
} tt_call;

/* Code outside any sub has no name, only a package. */
typedef struct {
    tt_name name;
    const char *file;
    uint32_t line;
} tt_frame;

/* A place among a hash's entries. */
typedef struct {
    size_t bucket, place;
    size_t patience; /* how many more empty buckets and deleted keys may be passed over */
} tt_cursor;

/* How the library reads a perl. None of it runs Perl code. A visitor returns false to stop. */
typedef struct {
    void (*read)(const SV *sv, tt_scalar *out);
    /* NULL at the end, or when the cursor has no patience left. */
    const SV *(*next_entry)(const HV *hash, tt_cursor *cursor, tt_text *key);
    const SV *(*fetch)(const HV *hash, const tt_text *key);
    void (*frames)(void *perl, void *visitor, bool (*visit)(void *, const tt_frame *));
    void (*subs)(void *perl, void *visitor, bool (*visit)(void *, const tt_name *));
    SV *(*make)(void *perl, const tt_scalar *scalar);
    /* Takes the value over. An array ignores the key. */
    void (*put)(void *perl, SV *container, const tt_text *key, SV *value);
    /* Whether the process's calls from C to XS subs are to be watched. Any thread. */
    void (*watch_callbacks)(bool on);
    /* The run loop that has taken the place of ours, or NULL. Any thread. */
    runops_proc_t (*other_loop)(void *perl);
} tt_shim;

/* These three go on in the library. */
typedef struct {
    const uint32_t *attention;
    uint64_t task; /* that of the next event */
} tt_interpreter;

typedef struct {
    const bool *is_enabled;
} tt_site;

enum { TT_ENTRY, TT_RETURN };

/* One interpreter's record of a sub. The shim counts its entries and returns, which is all that some
 * tracers need. The flags change only within a call of the library. */
typedef struct {
    struct {
        uint64_t total;
        bool fires, is_wanted;
    } counts[2];
} tt_sub;

typedef struct tt_tracer tt_tracer;

/* Each is called on the interpreter's thread. One that can fail then returns NULL, and sets `why`. */
typedef struct {
    uint32_t interface;
    /* The run loop could not be replaced if it `is_late`, or if another module has set an `other_loop`. */
    void (*install)(const tt_shim *shim, const char *backend_folder, bool is_late, runops_proc_t other_loop);
    tt_interpreter *(*interpreter_begins)(void *perl);
    void (*interpreter_moves)(tt_interpreter *);
    void (*interpreter_ends)(tt_interpreter *);
    /* Serves `tracetap -c`, if that started the program. True if it is not to run. */
    bool (*serve)(tt_interpreter *);
    void (*program_ends)(void);
    /* `xs` is the XS sub that has just run, or NULL. */
    void (*attend)(tt_interpreter *, const tt_name *xs);

    /* Has the library that holds `run_switch` use one loop where it used another. False if it cannot. */
    bool (*meets_coro)(Perl_ppaddr_t run_switch, runops_proc_t old_loop, runops_proc_t new_loop);
    /* Says why some coroutines cannot be seen, from now on. */
    void (*misses)(const char *why);
    uint64_t (*coroutine_begins)(void);
    void (*coroutine_ends)(uint64_t task);

    /* `xs_file` is NULL for a sub in Perl. The record lasts as long as the interpreter. */
    tt_sub *(*find)(tt_interpreter *, const tt_name *, const char *xs_file);
    void (*call)(tt_interpreter *, const tt_sub *, int which, const tt_call *);
    void (*mark)(tt_interpreter *, int which, const tt_text *);
    void (*phase)(tt_interpreter *, const char *new_phase, const char *old_phase);

    /* The words are the provider, the probe, and each argument's name and type. */
    const tt_site *(*declare)(tt_interpreter *, const tt_text *words, size_t count, SV **why);
    void (*fire)(tt_interpreter *, const tt_site *, SV **arguments, size_t count);

    /* The words are the pipeline, and each option's name and value. */
    tt_tracer *(*attach)(tt_interpreter *, const tt_text *words, size_t count, SV **why);
    SV *(*read)(tt_interpreter *, tt_tracer *, bool reset, SV **why);
    SV *(*detach)(tt_interpreter *, tt_tracer *, SV **why);
    void (*release)(tt_tracer *);
} tt_host;
