/* Sees XS subs begin and end, which have no context and no ops. */

static XSPROTO(fire_user_probe);
static XSPROTO(diverted_xs);

/* The XS sub that perl is about to find in this value, if that can be told without running code. */
ALWAYS_INLINE CV *xs_in(pTHX_ SV *sv)
{
    CV *cv = NULL;
    if (UNLIKELY(!sv))
        return NULL;
    if (SvTYPE(sv) == SVt_PVCV)
        cv = (CV *)sv;
    else if (UNLIKELY(SvGMAGICAL(sv)))
        return NULL;
    else if (SvROK(sv))
        cv = (CV *)SvRV(sv);
    else if (isGV_with_GP(sv))
        cv = GvCVu((GV *)sv);
    else if (SvPOK(sv) && (PL_op->op_type == OP_SORT || !(PL_op->op_private & HINT_STRICT_REFS)))
        cv = get_cvn_flags(SvPVX_const(sv), SvCUR(sv), SvUTF8(sv));
    if (!cv || SvTYPE(cv) != SVt_PVCV || LIKELY(!CvISXSUB(cv)))
        return NULL;
    if (!CvXSUB(cv) || CvXSUB(cv) == fire_user_probe || CvXSUB(cv) == diverted_xs)
        return NULL;
    /* Perl makes up a nameless constant to stand in for a missing `import`. */
    return CvCONST(cv) && !CvXSUBANY(cv).any_ptr ? NULL : cv;
}

/* A call of an XS sub that is under way. */
typedef struct {
    pending_return pending;
    SSize_t mark;
    U8 context;
} xs_call;

static void return_from_xs(pTHX_ my_cxt_t *self, xs_call begun, bool has_returned)
{
    if (tally(begun.pending.sub, TT_RETURN)) {
        tt_call call = { .level = begun.pending.slot, .is_xs = true, .has_raised = !has_returned && is_dying(aTHX) };
        if (has_returned)
            lend_results(aTHX_ &call, begun.context, begun.mark);
        fire(self, begun.pending.sub, TT_RETURN, &call);
    }
}

static void xs_unwinds(pTHX_ void *sub)
{
    my_cxt_t *self = own_state(aTHX);
    if (sub && self)
        return_from_xs(aTHX_ self, (xs_call){ .pending = { sub, PL_savestack_ix } }, false);
}

static bool is_key(const HEK *key, const char *text)
{
    return key && (size_t)HEK_LEN(key) == strlen(text) && memEQ(HEK_KEY(key), text, strlen(text));
}

/* `top` is its last argument, or NULL if it is given the caller's @_. */
static xs_call enter_xs(pTHX_ my_cxt_t *self, CV *cv, SV **top, U8 context)
{
    const name_keys keys = keys_of_sub(cv);
    tt_sub *sub = ATTENTION(self) & TT_CALLS ? find_sub(self, cv) : NULL;
    xs_call begun = { .mark = TOPMARK, .context = context };
    if (sub)
        begun.pending = await_return(aTHX_ sub, xs_unwinds);
    if (sub && tally(sub, TT_ENTRY)) {
        tt_call call = { .file = CvFILE(cv), .level = begun.pending.slot, .is_xs = true, .is_list = true };
        if (top)
            lend_stack(aTHX_ &call, begun.mark, top);
        else
            lend_underscore(aTHX_ &call);
        fire(self, sub, TT_ENTRY, &call);
    }
    /* It ends the process without the C library's exit handlers. */
    if (UNLIKELY(is_key(keys.name, "_exit") && is_key(keys.package, "POSIX")))
        QUIETLY(self, host->program_ends());
    return begun;
}

/* A sample that fell due meanwhile belongs to the XS sub, if that has not freed itself. */
static void leave_xs(pTHX_ my_cxt_t *self, CV *cv, xs_call begun)
{
    if (UNLIKELY(ATTENTION(self) & TT_REQUEST) && SvTYPE(cv) == SVt_PVCV && CvISXSUB(cv)) {
        const tt_name name = name_of_sub(cv);
        attend(self, &name);
    }
    if (begun.pending.sub && withdraw(aTHX_ begun.pending, xs_unwinds))
        return_from_xs(aTHX_ self, begun, true);
}

/* Under the debugger it is DB::sub that is called, and that makes the real call. */
ALWAYS_INLINE bool is_for_debugger(pTHX_ const OP *op, CV *cv)
{
    return UNLIKELY(op->op_private & OPpENTERSUB_DB) && PL_DBsub && GvCV(PL_DBsub) && !CvNODEBUG(cv);
}

ALWAYS_INLINE xs_call enter_xs_op(pTHX_ my_cxt_t *self, const OP *op, CV *cv)
{
    return enter_xs(aTHX_ self, cv, op->op_flags & OPf_STACKED ? PL_stack_sp - 1 : NULL, OP_GIMME(op, G_LIST));
}

NEVER_INLINE OP *run_xs_op(pTHX_ my_cxt_t *self, CV *cv, Perl_ppaddr_t entersub)
{
    xs_call begun;
    OP *next;
    if (is_for_debugger(aTHX_ PL_op, cv))
        return entersub(aTHX);
    begun = enter_xs_op(aTHX_ self, PL_op, cv);
    next = entersub(aTHX);
    leave_xs(aTHX_ self, cv, begun);
    return next;
}

/* `goto` and `sort` call an XS sub's function themselves, in the middle of the op. So the function is
 * swapped for `diverted_xs`, and kept in magic until that has been called. If the op dies first, the
 * next call puts it back. */
static const MGVTBL diversion;

static void divert(pTHX_ CV *cv)
{
    sv_unmagicext((SV *)cv, PERL_MAGIC_ext, (MGVTBL *)&diversion);
    sv_magicext((SV *)cv, NULL, PERL_MAGIC_ext, &diversion, FPTR2DPTR(const char *, CvXSUB(cv)), 0);
    CvXSUB(cv) = diverted_xs;
}

static void undivert(pTHX_ CV *cv)
{
    if (CvISXSUB(cv) && CvXSUB(cv) == diverted_xs) {
        CvXSUB(cv) = DPTR2FPTR(XSUBADDR_t, mg_findext((SV *)cv, PERL_MAGIC_ext, &diversion)->mg_ptr);
        sv_unmagicext((SV *)cv, PERL_MAGIC_ext, (MGVTBL *)&diversion);
    }
}

static XSPROTO(diverted_xs)
{
    my_cxt_t *self = present_state(aTHX);
    const bool is_sorting = PL_curstackinfo->si_type == PERLSI_SORT && PL_sortcop == (OP *)cv;
    xs_call begun;
    undivert(aTHX_ cv);
    if (!self) {
        CvXSUB(cv)(aTHX_ cv);
        return;
    }
    begun = enter_xs(aTHX_ self, cv, PL_stack_sp, is_sorting ? G_SCALAR : G_LIST);
    CvXSUB(cv)(aTHX_ cv);
    leave_xs(aTHX_ self, cv, begun);
    if (is_sorting && CvISXSUB(cv) && CvXSUB(cv))
        divert(aTHX_ cv);
}

/* C code calls a sub (DESTROY, a tie's method, an overloaded operator) through PL_ppaddr, outside the
 * run loop. An XS sub called so is seen only by a hook in that table, which is there while calls are traced. */
static Perl_ppaddr_t plain_entersub;
static bool is_hooked;

/* A loop that was in the place of ours during such a call. It may be gone again before a tracer looks. */
static runops_proc_t passing_loop;

static OP *entersub_from_c(pTHX)
{
    OP *op = PL_op;
    my_cxt_t *self;
    CV *cv;
    /* An op that was compiled meanwhile has the hook as its function, until it runs without a tracer. */
    if (op->op_slabbed) {
        if (UNLIKELY(!is_hooked) && op->op_ppaddr == entersub_from_c)
            op->op_ppaddr = plain_entersub;
        return plain_entersub(aTHX);
    }
    if (UNLIKELY(PL_runops != run_ops)) {
        if (is_hooked && PL_runops != RUNOPS_DEFAULT)
            __atomic_store_n(&passing_loop, PL_runops, __ATOMIC_RELAXED);
        return plain_entersub(aTHX);
    }
    self = present_state(aTHX);
    cv = self && ATTENTION(self) & TT_CALLS ? xs_in(aTHX_ *PL_stack_sp) : NULL;
    if (cv)
        attend(self, NULL);
    return cv ? run_xs_op(aTHX_ self, cv, plain_entersub) : plain_entersub(aTHX);
}

/* The hook goes in front of whatever is in the table. If another module has since put its own in front of
 * ours, both stay. */
static void hook_calls(bool on)
{
    Perl_ppaddr_t *const entry = &PL_ppaddr[OP_ENTERSUB];
    Perl_ppaddr_t present = __atomic_load_n(entry, __ATOMIC_RELAXED);
    if (!on)
        __atomic_store_n(&passing_loop, NULL, __ATOMIC_RELAXED);
    if (on == is_hooked || (!on && present != entersub_from_c))
        return;
    if (on && present != entersub_from_c)
        __atomic_store_n(&plain_entersub, present, __ATOMIC_RELAXED);
    if (__atomic_compare_exchange_n(entry, &present, on ? entersub_from_c : plain_entersub, false, __ATOMIC_RELEASE,
            __ATOMIC_RELAXED))
        __atomic_store_n(&is_hooked, on, __ATOMIC_RELAXED);
}

/* With Coro it is left to `attend`. */
static void watch_callbacks(bool on)
{
    if (!__atomic_load_n(&coro.run_switch, __ATOMIC_RELAXED))
        hook_calls(on);
}

/* An op that C code has made for one call is left to the hook, if it leads there. */
ALWAYS_INLINE OP *run_entersub(pTHX_ my_cxt_t *self, OP *op, U32 attention)
{
    const I32 depth = cxstack_ix;
    CV *cv = xs_in(aTHX_ *PL_stack_sp);
    OP *next;
    if (cv && (op->op_slabbed || !is_hooked || op->op_ppaddr == plain_entersub))
        next = run_xs_op(aTHX_ self, cv, op->op_ppaddr);
    else
        next = op->op_ppaddr(aTHX);
    if (attention & TT_CALLS && cxstack_ix > depth && (cv = sub_starting_at(aTHX_ next)))
        enter_sub(aTHX_ self, cv);
    return next;
}
