/* Sees subs begin and end.
 *
 * However a sub ends (return, die, goto, last, exit), perl unwinds its part of the save stack. So a
 * destructor there fires the return. Where a sub ends with no such unwinding, as an XS sub or a sort
 * comparison does, the return is fired on the spot and the destructor withdrawn. */

/* The slots that a destructor takes on the save stack: its function, its argument and its type. */
#define DESTRUCTOR_SLOTS 3

/* A return that is waiting on the save stack. Its slot there is the level of its call. */
typedef struct {
    tt_sub *sub; /* NULL if there is none */
    I32 slot;
} pending_return;

NEVER_INLINE tt_sub *meet_sub(my_cxt_t *self, CV *cv, known_sub *known)
{
    static tt_sub nothing;
    const name_keys keys = keys_of_sub(cv);
    const tt_name name = name_of(keys);
    tt_sub *sub;
    QUIETLY(self, {
        sub = host->find(self->interpreter, &name, CvISXSUB(cv) ? CvFILE(cv) : NULL);
        if (sub && known)
            *known = ((known_sub){ keys.package, keys.name, name.package.hash, name.name.hash, sub });
    });
    return sub ? sub : &nothing;
}

ALWAYS_INLINE tt_sub *find_sub(my_cxt_t *self, CV *cv)
{
    const name_keys keys = keys_of_sub(cv);
    known_sub *known;
    if (UNLIKELY(!keys.package || !keys.name))
        return meet_sub(self, cv, NULL);
    known = &self->known[(HEK_HASH(keys.package) ^ HEK_HASH(keys.name)) % KNOWN_SUBS];
    if (LIKELY(known->name == keys.name && known->package == keys.package && known->name_hash == HEK_HASH(keys.name)
            && known->package_hash == HEK_HASH(keys.package)))
        return known->sub;
    return meet_sub(self, cv, known);
}

/* Counts an entry or a return, and says whether it is to be fired too. Other threads only read. */
ALWAYS_INLINE bool tally(tt_sub *sub, int which)
{
    __atomic_store_n(&sub->counts[which].total, sub->counts[which].total + 1, __ATOMIC_RELAXED);
    return sub->counts[which].fires;
}

ALWAYS_INLINE void fire(my_cxt_t *self, const tt_sub *sub, int which, const tt_call *call)
{
    FIRING(self, host->call(self->interpreter, sub, which, call));
}

/* It comes before the entry is fired, since a signal's handler may die as soon as that is done. */
ALWAYS_INLINE pending_return await_return(pTHX_ tt_sub *sub, DESTRUCTORFUNC_t unwinds)
{
    const pending_return pending = { sub->counts[TT_RETURN].is_wanted ? sub : NULL, PL_savestack_ix };
    if (pending.sub)
        SAVEDESTRUCTOR_X(unwinds, sub);
    return pending;
}

/* Takes a return's destructor back, unless that has already run. */
static bool withdraw(pTHX_ pending_return pending, DESTRUCTORFUNC_t unwinds)
{
    ANY *saved = PL_savestack + pending.slot;
    if (PL_savestack_ix < pending.slot + DESTRUCTOR_SLOTS || saved[0].any_dxptr != unwinds || saved[1].any_ptr != pending.sub)
        return false;
    if (PL_savestack_ix == pending.slot + DESTRUCTOR_SLOTS)
        PL_savestack_ix = pending.slot;
    else
        saved[1].any_ptr = NULL;
    return true;
}

ALWAYS_INLINE bool is_statement(const OP *op)
{
    return op && (op->op_type == OP_NEXTSTATE || op->op_type == OP_DBSTATE);
}

/* A method of a class, or a sub with lexical subs, has an op or two before its first statement. */
ALWAYS_INLINE void lend_start(tt_call *call, CV *cv)
{
    const OP *start = CvSTART(cv);
    int steps;
    for (steps = 0; start && !is_statement(start) && steps < 8; steps++)
        start = start->op_next;
    call->file = is_statement(start) ? CopFILE((const COP *)start) : CvFILE(cv);
    call->line = is_statement(start) ? CopLINE((const COP *)start) : 0;
}

PERL_STATIC_INLINE void lend_stack(pTHX_ tt_call *call, SSize_t mark, SV **top)
{
    call->values = PL_stack_base + mark + 1;
    call->count = top >= call->values ? top - call->values + 1 : 0;
}

PERL_STATIC_INLINE void lend_underscore(pTHX_ tt_call *call)
{
    static SV *nothing[1];
    AV *arguments = GvAV(PL_defgv);
    if (LIKELY(arguments && !is_tied((SV *)arguments))) {
        call->count = AvFILLp(arguments) + 1;
        call->values = call->count ? AvARRAY(arguments) : nothing;
    }
}

PERL_STATIC_INLINE void lend_results(pTHX_ tt_call *call, U8 context, SSize_t mark)
{
    if (context == G_VOID)
        return;
    lend_stack(aTHX_ call, mark, PL_stack_sp);
    call->is_list = context != G_SCALAR;
}

/* Future::AsyncAwait's op. It returns from a sub that must wait, and is the start of the copy that resumes it. */
NEVER_INLINE bool is_await(pTHX_ const OP *op)
{
    return op->op_type == OP_CUSTOM && strEQ(OP_NAME(op), "await");
}

/* A sub is being unwound, and has not returned. Any op may die, and only these leave a sub otherwise. */
static bool is_dying(pTHX)
{
    switch (PL_op ? PL_op->op_type : OP_EXIT) {
    case OP_EXIT:
    case OP_GOTO:
    case OP_LAST:
    case OP_NEXT:
    case OP_REDO:
    case OP_LEAVESUBLV: return false;
    default: return true;
    }
}

/* The sub's context is still there. A sub that `has_returned` has left its results on the stack. */
NEVER_INLINE void fire_return(pTHX_ my_cxt_t *self, pending_return pending, bool has_returned)
{
    const PERL_CONTEXT *cx = innermost_context(aTHX);
    CV *cv = cx ? sub_of(cx) : NULL;
    tt_call call = { .level = pending.slot, .has_raised = !has_returned && is_dying(aTHX) };
    if (cv)
        lend_start(&call, cv);
    if (cv && has_returned && !CvLVALUE(cv))
        lend_results(aTHX_ &call, cx->blk_gimme & G_WANT, cx->blk_oldsp);
    /* perl sets $@ before it unwinds, if an eval will catch the exception. */
    if (call.has_raised && PL_in_eval && !(PL_in_eval & EVAL_KEEPERR) && GvSV(PL_errgv)) {
        call.values = &GvSV(PL_errgv);
        call.count = 1;
    }
    fire(self, pending.sub, TT_RETURN, &call);
}

static void sub_unwinds(pTHX_ void *sub)
{
    my_cxt_t *self = own_state(aTHX);
    if (LIKELY(sub && self) && tally(sub, TT_RETURN)) {
        const OP *op = PL_op;
        const bool has_returned = op && (op->op_type == OP_LEAVESUB || op->op_type == OP_RETURN || is_await(aTHX_ op));
        fire_return(aTHX_ self, (pending_return){ sub, PL_savestack_ix }, has_returned);
    }
}

/* The Perl sub whose context is on top, if `next` is its first op. */
ALWAYS_INLINE CV *sub_starting_at(pTHX_ const OP *next)
{
    CV *cv = cxstack_ix >= 0 ? sub_of(CX_CUR()) : NULL;
    return cv && next && CvSTART(cv) == next ? cv : NULL;
}

NEVER_INLINE void fire_entry(pTHX_ my_cxt_t *self, const tt_sub *sub, CV *cv, I32 slot)
{
    tt_call call = { .level = slot, .is_list = true };
    lend_start(&call, cv);
    if (LIKELY(!CxMULTICALL(CX_CUR()) || CxHASARGS(CX_CUR())))
        lend_underscore(aTHX_ &call);
    fire(self, sub, TT_ENTRY, &call);
}

ALWAYS_INLINE pending_return enter_sub(pTHX_ my_cxt_t *self, CV *cv)
{
    tt_sub *sub;
    pending_return pending = { 0 };
    if (UNLIKELY(CvSTART(cv)->op_type == OP_CUSTOM) && SvMAGIC(cv) && is_await(aTHX_ CvSTART(cv)))
        return pending;
    sub = find_sub(self, cv);
    pending = await_return(aTHX_ sub, sub_unwinds);
    if (tally(sub, TT_ENTRY))
        fire_entry(aTHX_ self, sub, cv, pending.slot);
    return pending;
}
