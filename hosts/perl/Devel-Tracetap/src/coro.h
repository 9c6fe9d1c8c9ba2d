/* Coro, whose coroutines each have their own perl stacks, and share C stacks where they can.
 *
 * - It starts each in perl's default run loop, so the library makes ours its default.
 * - A *switch* is a call that may go on in another coroutine: `cede`, `join` and the like. The first time, such
 *   an XS sub only rewrites its op to `coro.run_switch`, and has it run again.
 * - Coroutines share a C stack if they switch at the same depth of it. So a switch runs in `run_ops` itself, and
 *   what is to be done after it waits on the coroutine's own save stack.
 * - That XS sub dies unless its op has the function that is in PL_ppaddr, which `hook_calls` changes. So each op
 *   is brought into line before it runs, and only Coro's own thread changes the table. */

/* Coro's mark on a sub that switches. */
#define CVf_SWITCHES 0x4000

/* ---- Tasks. A coroutine's number is kept on its argument stack, which is freed with it. ---- */

static int end_coroutine(pTHX_ SV *stack, MAGIC *mg)
{
    my_cxt_t *self = own_state(aTHX);
    PERL_UNUSED_ARG(stack);
    if (self)
        QUIETLY(self, host->coroutine_ends(PTR2UV(mg->mg_ptr)));
    return 0;
}

static const MGVTBL task_magic = { .svt_free = end_coroutine };

NEVER_INLINE void notice_coroutine(my_cxt_t *self)
{
    dTHXa(self->perl);
    SV *stack = (SV *)PL_mainstack;
    const MAGIC *mg = mg_findext(stack, PERL_MAGIC_ext, &task_magic);
    if (!mg && PL_mainstack != self->main_stack)
        mg = sv_magicext(stack, NULL, PERL_MAGIC_ext, &task_magic, INT2PTR(char *, host->coroutine_begins()), 0);
    self->interpreter->task = mg ? PTR2UV(mg->mg_ptr) : self->main_task;
}

/* ---- Switches ---- */

typedef struct {
    xs_call call;
    const OP *op, *next;
    I32 base; /* the height of the save stack without this */
} pending_switch;

/* If the op is another, the switch has ended while there was no tracer to see it. */
static void switch_unwinds(pTHX_ void *place)
{
    const pending_switch *pending = SSPTR(PTR2IV(place), pending_switch *);
    my_cxt_t *self = own_state(aTHX);
    if (self && PL_op == pending->op)
        return_from_xs(aTHX_ self, pending->call, false);
}

static void await_switch(pTHX_ const OP *op, xs_call begun)
{
    if (begun.pending.sub && withdraw(aTHX_ begun.pending, xs_unwinds)) {
        const I32 base = PL_savestack_ix;
        const SSize_t place = SSNEW(sizeof(pending_switch));
        *SSPTR(place, pending_switch *) = (pending_switch){ begun, op, op->op_next, base };
        SAVEDESTRUCTOR_X(switch_unwinds, INT2PTR(void *, place));
    }
}

/* A switch may have led to this op: to the end of an earlier switch, or to the start of a coroutine. */
NEVER_INLINE void notice_switch(pTHX_ my_cxt_t *self, const OP *op)
{
    CV *cv = sub_starting_at(aTHX_ op);
    const ANY *top;
    attend(self, NULL);
    top = PL_savestack + PL_savestack_ix;
    if (cv && cxstack_ix == 0 && PL_curstack == PL_mainstack && PL_mainstack != self->main_stack) {
        if (ATTENTION(self) & TT_CALLS)
            enter_sub(aTHX_ self, cv);
    } else if (PL_savestack_ix >= DESTRUCTOR_SLOTS && top[-1].any_uv == SAVEt_DESTRUCTOR_X
        && top[-DESTRUCTOR_SLOTS].any_dxptr == switch_unwinds) {
        const pending_switch pending = *SSPTR(PTR2IV(top[-2].any_ptr), pending_switch *);
        if (pending.next == op) {
            PL_savestack_ix = pending.base;
            return_from_xs(aTHX_ self, pending.call, true);
        }
    }
}

/* Makes a call. If it is a switch, that is left for `run_ops` to make, and the op is handed back. */
static OP *run_coro_call(pTHX_ my_cxt_t *self, OP *op, bool *is_switch)
{
    SV *target = *PL_stack_sp;
    CV *cv = ATTENTION(self) & TT_TRACED ? xs_in(aTHX_ target) : NULL;
    xs_call begun;
    OP *next;
    if (op->op_slabbed && op->op_ppaddr == plain_entersub && PL_ppaddr[OP_ENTERSUB] == entersub_from_c)
        op->op_ppaddr = entersub_from_c;
    if (!(ATTENTION(self) & TT_TRACED) && op->op_ppaddr == coro.run_switch) {
        *is_switch = true;
        return op;
    }
    if (!cv || !op->op_slabbed || is_for_debugger(aTHX_ op, cv))
        return run_entersub(aTHX_ self, op, ATTENTION(self));
    begun = enter_xs_op(aTHX_ self, op, cv);
    if (op->op_ppaddr != coro.run_switch || SvTYPE(target) != SVt_PVGV || !(CvFLAGS(cv) & CVf_SWITCHES)) {
        next = op->op_ppaddr(aTHX);
        if (op->op_ppaddr != coro.run_switch || next != PL_op || next->op_type != OP_CUSTOM) {
            leave_xs(aTHX_ self, cv, begun);
            return next;
        }
        /* This op of Coro's puts the arguments back. */
        next->op_ppaddr(aTHX);
    }
    await_switch(aTHX_ op, begun);
    *is_switch = true;
    return op;
}

/* ---- Coro's arrival ---- */

/* Some coroutines run in a loop that is not ours, where no op can be brought into line. */
static void lose_coroutines(my_cxt_t *self, const char *why)
{
    __atomic_store_n(&coro.has_other_loops, true, __ATOMIC_RELAXED);
    hook_calls(false);
    QUIETLY(self, host->misses(why));
}

static XSPROTO(notice_trace)
{
    my_cxt_t *self = own_state(aTHX);
    if (self)
        lose_coroutines(self, "Coro::State::trace gives them a run loop of its own");
    coro.trace(aTHX_ cv);
}

static Perl_ppaddr_t find_switch(pTHX)
{
    tt_cursor cursor = { .patience = SIZE_MAX };
    const SV *name;
    tt_text key;
    while ((name = next_entry(PL_custom_op_names, &cursor, &key)))
        if (SvPOK(name) && strEQ(SvPVX_const(name), "coro_slf"))
            return INT2PTR(Perl_ppaddr_t, strtoull(key.start, NULL, 10));
    return NULL;
}

/* Coro loads its library in a BEGIN block, and names its op there. If it was loaded first, it has run no coroutine
 * yet, since to start one is to begin perl's RUN phase. */
NEVER_INLINE void look_for_coro(pTHX_ my_cxt_t *self)
{
    const Perl_ppaddr_t run_switch = PL_custom_op_names && !coro.run_switch ? find_switch(aTHX) : NULL;
    CV *trace = run_switch ? get_cvs("Coro::State::trace", 0) : NULL;
    bool has_loop;
    if (!run_switch)
        return;
    __atomic_store_n(&coro.run_switch, run_switch, __ATOMIC_RELAXED);
    self->has_coro = true;
    QUIETLY(self, has_loop = host->meets_coro(run_switch, RUNOPS_DEFAULT, run_ops));
    if (!has_loop)
        lose_coroutines(self, "this build of Coro cannot be given another run loop");
    if (trace && CvISXSUB(trace)) {
        coro.trace = CvXSUB(trace);
        CvXSUB(trace) = notice_trace;
    }
}
