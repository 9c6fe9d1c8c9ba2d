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

static void xs_unwinds(pTHX_ void *sub)
{
    my_cxt_t *self = own_state(aTHX);
    tt_call call = { .is_xs = true };
    if (sub && self && tally_return(self, sub))
        fire(self, sub, TT_RETURN, &call);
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
    if (sub && tally(sub, TT_ENTRY)) {
        tt_call call = { .file = CvFILE(cv), .is_xs = true, .is_list = true };
        if (top)
            lend_stack(aTHX_ &call, begun.mark, top);
        else
            lend_underscore(aTHX_ &call);
        fire(self, sub, TT_ENTRY, &call);
    }
    if (sub)
        begun.pending = await_return(aTHX_ self, sub, xs_unwinds);
    /* It ends the process without the C library's exit handlers. */
    if (UNLIKELY(is_key(keys.name, "_exit") && is_key(keys.package, "POSIX")))
        QUIETLY(self, host->program_ends());
    return begun;
}

/* A sample that fell due meanwhile belongs to the XS sub, if that has not freed itself. */
static void leave_xs(pTHX_ my_cxt_t *self, CV *cv, xs_call begun)
{
    tt_sub *sub = begun.pending.sub;
    if (UNLIKELY(ATTENTION(self) & TT_ERRAND) && SvTYPE(cv) == SVt_PVCV && CvISXSUB(cv)) {
        const tt_name name = name_of_sub(cv);
        attend(self, &name);
    }
    if (sub && withdraw(aTHX_ begun.pending, xs_unwinds) && tally_return(self, sub)) {
        tt_call call = { .is_xs = true };
        lend_results(aTHX_ &call, begun.context, begun.mark);
        fire(self, sub, TT_RETURN, &call);
    }
}

NEVER_INLINE OP *run_xs_op(pTHX_ my_cxt_t *self, CV *cv, Perl_ppaddr_t entersub)
{
    const OP *op = PL_op;
    xs_call begun;
    OP *next;
    /* Under the debugger it is DB::sub that is called, and that makes the real call. */
    if (UNLIKELY(op->op_private & OPpENTERSUB_DB) && PL_DBsub && GvCV(PL_DBsub) && !CvNODEBUG(cv))
        return entersub(aTHX);
    begun = enter_xs(aTHX_ self, cv, op->op_flags & OPf_STACKED ? PL_stack_sp - 1 : NULL, OP_GIMME(op, G_LIST));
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
 * run loop. An XS sub called so is seen only here. An op that is compiled meanwhile keeps this as its
 * function, but the run loop sees to those. */
static Perl_ppaddr_t plain_entersub;
static int run_ops(pTHX);

static OP *entersub_from_c(pTHX)
{
    my_cxt_t *self = !PL_op->op_slabbed && PL_runops == run_ops ? present_state(aTHX) : NULL;
    CV *cv = self && ATTENTION(self) & TT_CALLS ? xs_in(aTHX_ *PL_stack_sp) : NULL;
    if (cv)
        attend(self, NULL);
    return cv ? run_xs_op(aTHX_ self, cv, plain_entersub) : plain_entersub(aTHX);
}

/* If another module has put its own function there since, that stays. */
static void watch_callbacks(bool on)
{
    Perl_ppaddr_t expected = on ? plain_entersub : entersub_from_c;
    __atomic_compare_exchange_n(&PL_ppaddr[OP_ENTERSUB], &expected, on ? entersub_from_c : plain_entersub, false,
        __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}
