/* The part of tracetap's Perl host that is compiled for each perl. It is one unit, so that the run
 * loop has the rest inlined. */

#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>

#ifndef G_LIST
#define G_LIST G_ARRAY
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE static __attribute__((noinline))

#include "src/host.h"
#include "src/signals.h"
#include "src/state.h"
#include "src/reader.h"
#include "src/calls.h"
#include "src/xs.h"
#include "src/coro.h"
#include "src/loop.h"
#include "src/api.h"

static const tt_shim shim = {
    read_scalar, next_entry, fetch_entry, visit_frames, visit_subs, make_scalar, put_value, watch_callbacks,
    other_loop,
};

static void open_library(pTHX_ const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const tt_host *found = library ? dlsym(library, "tracetap_perl_host") : NULL;
    if (!found)
        croak("Devel::Tracetap cannot load its library: %s", dlerror());
    if (found->interface != TT_INTERFACE)
        croak("%s has interface %d, and Devel::Tracetap has %d; build both again", path, (int)found->interface,
            TT_INTERFACE);
    host = found;
}

static void begin_interpreter(pTHX_ my_cxt_t *self)
{
    *self = (my_cxt_t){ .perl = THIS_PERL, .guard = take_guard(), .error = &errno, .phase = PL_phase };
    if (self->guard) {
        self->guard->thread = pthread_self();
        QUIETLY(self, self->interpreter = host->interpreter_begins(THIS_PERL));
    }
    if (!self->interpreter)
        croak("Devel::Tracetap has failed to start");
    self->attention = self->interpreter->attention;
    self->main_task = self->interpreter->task;
    self->main_stack = PL_mainstack;
}

/* A clone inherits this with its parent's list of things to do at exit. */
static void end_interpreter(pTHX_ void *unused)
{
    my_cxt_t *self = present_state(aTHX);
    PERL_UNUSED_ARG(unused);
    if (!self)
        return;
    QUIETLY(self, (host->interpreter_ends(self->interpreter), self->interpreter = NULL));
    give_guard_back(self->guard);
    if (PL_runops == run_ops)
        PL_runops = plain_run_ops;
}

MODULE = Devel::Tracetap    PACKAGE = Devel::Tracetap

PROTOTYPES: DISABLE

BOOT:
{
    MY_CXT_INIT;
    PERL_UNUSED_VAR(MY_CXT);
}

void
_install(const char *library, const char *backend_folder)
CODE:
    dMY_CXT;
    if (!MY_CXT.interpreter) {
        const runops_proc_t other = loop_in_the_way(aTHX);
        const bool is_late = PL_phase >= PERL_PHASE_RUN;
        open_library(aTHX_ library);
        host->install(&shim, backend_folder, is_late, other);
        wrap_handlers(aTHX);
        begin_interpreter(aTHX_ &MY_CXT);
        call_atexit(end_interpreter, NULL);
        if (!is_late && !other) {
            take_loop(aTHX);
            look_for_coro(aTHX_ &MY_CXT);
        }
    }

void
_serve()
CODE:
    my_cxt_t *self = living_state(aTHX);
    bool is_abandoned;
    QUIETLY(self, is_abandoned = host->serve(self->interpreter));
    if (is_abandoned)
        _exit(1);

void
CLONE(...)
CODE:
#ifdef USE_ITHREADS
    if (!own_state(aTHX)) {
        MY_CXT_CLONE;
        begin_interpreter(aTHX_ &MY_CXT);
    }
#endif
    PERL_UNUSED_VAR(items);

void
_declare(SV *name, ...)
CODE:
    my_cxt_t *self = living_state(aTHX);
    const tt_text *words = words_at(aTHX_ ax + 1, items - 1);
    const tt_site *site;
    SV *why = NULL;
    QUIETLY(self, site = host->declare(self->interpreter, words, items - 1, &why));
    define_probe(aTHX_ name, checked(aTHX_ site, why), (items - 3) / 2);

SV *
attach(...)
CODE:
    my_cxt_t *self = living_state(aTHX);
    const tt_text *words;
    tt_tracer *tracer;
    SV *why = NULL;
    if (items % 2 == 0)
        croak_xs_usage(cv, "pipeline, option => value, ...");
    words = words_at(aTHX_ ax, items);
    QUIETLY(self, tracer = host->attach(self->interpreter, words, items, &why));
    RETVAL = wrap_tracer(aTHX_ checked(aTHX_ tracer, why));
OUTPUT:
    RETVAL

MODULE = Devel::Tracetap    PACKAGE = Devel::Tracetap::Tracer

void
read(SV *object, ...)
PPCODE:
    my_cxt_t *self = living_state(aTHX);
    tt_tracer *tracer = tracer_in(aTHX_ object);
    SV *result, *why = NULL;
    SSize_t index, count;
    bool reset;
    AV *rows;
    if (items != 1 && (items != 3 || strNE(SvPV_nolen(ST(1)), "reset")))
        croak_xs_usage(cv, "tracer, reset => BOOLEAN");
    reset = items == 3 && SvTRUE(ST(2));
    QUIETLY(self, result = host->read(self->interpreter, tracer, reset, &why));
    rows = (AV *)SvRV(sv_2mortal(checked(aTHX_ result, why)));
    count = av_top_index(rows) + 1;
    XSprePUSH;
    if (GIMME_V != G_LIST)
        XSRETURN_IV(count);
    for (index = 0; index < count; index++)
        mXPUSHs(av_shift(rows));

SV *
detach(SV *object)
CODE:
    my_cxt_t *self = living_state(aTHX);
    tt_tracer *tracer = tracer_in(aTHX_ object);
    SV *why = NULL;
    QUIETLY(self, RETVAL = host->detach(self->interpreter, tracer, &why));
    checked(aTHX_ RETVAL, why);
OUTPUT:
    RETVAL
