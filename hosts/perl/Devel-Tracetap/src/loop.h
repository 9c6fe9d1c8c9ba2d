/* The run loop. It takes the place of perl's own before the program starts, since a loop that is
 * running cannot be changed. While nothing is traced it tests one word for each op. */

/* The sub that is left has fired its return within the op. */
static OP *run_goto(pTHX_ my_cxt_t *self, OP *op)
{
    SV *target = op->op_flags & OPf_STACKED ? *PL_stack_sp : NULL;
    const bool is_to_sub = target && (SvGMAGICAL(target) || (SvROK(target) && SvTYPE(SvRV(target)) == SVt_PVCV));
    CV *cv = is_to_sub ? xs_in(aTHX_ target) : NULL;
    const bool is_to_xs = cv;
    OP *next;
    if (is_to_xs)
        divert(aTHX_ cv);
    next = op->op_ppaddr(aTHX);
    if (is_to_sub && !is_to_xs && (cv = sub_starting_at(aTHX_ next)))
        enter_sub(aTHX_ self, cv);
    return next;
}

/* A comparison in Perl runs a loop of its own, and is seen there. */
static OP *run_sort(pTHX_ OP *op)
{
    const bool names_sub = (op->op_flags & (OPf_STACKED | OPf_SPECIAL)) == OPf_STACKED;
    CV *cv = names_sub ? xs_in(aTHX_ PL_stack_base[TOPMARK + 1]) : NULL;
    OP *next;
    if (cv)
        divert(aTHX_ cv);
    next = op->op_ppaddr(aTHX);
    if (cv && SvTYPE(cv) == SVt_PVCV)
        undivert(aTHX_ cv);
    return next;
}

static void mark(my_cxt_t *self, int which, tt_text text)
{
    FIRING(self, host->mark(self->interpreter, which, &text));
}

static void file_unwinds(pTHX_ void *unused)
{
    my_cxt_t *self = own_state(aTHX);
    const bool has_run = PL_op && (PL_op->op_type == OP_LEAVEEVAL || PL_op->op_type == OP_RETURN);
    const SV *name = cxstack_ix >= 0 && is_file(CX_CUR()) ? CX_CUR()->blk_eval.old_namesv : NULL;
    PERL_UNUSED_ARG(unused);
    if (self && has_run && name && SvPOK(name))
        mark(self, TT_LOADED_FILE, text_of_string(name));
}

/* If `next` is the first op of a file that has just been compiled, waits for the file's end. */
static void notice_file(pTHX_ const OP *next)
{
    if (next == PL_eval_start && cxstack_ix >= 0 && is_file(CX_CUR()))
        SAVEDESTRUCTOR_X(file_unwinds, NULL);
}

/* `require` and `do`. A magical name is fetched here, once, in perl's stead. A reference must reach the
 * hooks in @INC as it is, so its name is known only when perl has compiled the file. */
static OP *run_load(pTHX_ my_cxt_t *self, OP *op)
{
    const I32 depth = cxstack_ix;
    const bool is_require = op->op_type == OP_REQUIRE;
    SV *name = *PL_stack_sp;
    bool is_reference;
    OP *next;
    if (name && SvGMAGICAL(name)) {
        SV *plain = sv_mortalcopy(name);
#ifdef PERL_RC_STACK
        rpp_replace_1_1(plain);
#else
        *PL_stack_sp = plain;
#endif
        name = plain;
    }
    is_reference = name && SvROK(name);
    if (name && SvPOK(name) && SvCUR(name) && !(is_require && (SvNIOKp(name) || SvVOK(name)))) {
        const tt_text path = text_of_string(name), bytes = { .start = path.start, .length = path.length };
        if (!is_require || !fetch_entry(GvHVn(PL_incgv), &bytes))
            mark(self, TT_LOADING_FILE, path);
    }
    next = op->op_ppaddr(aTHX);
    if (!next || cxstack_ix <= depth || !is_file(CX_CUR()))
        return next;
    name = CX_CUR()->blk_eval.old_namesv;
    if (is_reference && name && SvPOK(name))
        mark(self, TT_LOADING_FILE, text_of_string(name));
    notice_file(aTHX_ next);
    return next;
}

/* For each type of op, the attention under which it is not simply run. */
static const U8 watched[MAXO] = {
    [OP_ENTERSUB] = TT_TRACED, [OP_EXEC] = TT_TRACED,   [OP_GOTO] = TT_CALLS,
    [OP_SORT] = TT_CALLS,      [OP_REQUIRE] = TT_LOADS, [OP_DOFILE] = TT_LOADS,
};

NEVER_INLINE OP *run_rare_op(pTHX_ my_cxt_t *self, OP *op, bool *is_switch)
{
    U32 attention;
    attend(self, NULL);
    attention = ATTENTION(self);
    if (attention & TT_OPS)
        mark(self, TT_OP_ENTRY, text_of_c(OP_NAME(op)));
    if (self->has_coro && op->op_type == OP_ENTERSUB)
        return run_coro_call(aTHX_ self, op, is_switch);
    switch (watched[op->op_type] & attention ? op->op_type : OP_NULL) {
    case OP_ENTERSUB: return run_entersub(aTHX_ self, op, attention);
    case OP_GOTO: return run_goto(aTHX_ self, op);
    case OP_SORT: return run_sort(aTHX_ op);
    case OP_REQUIRE:
    case OP_DOFILE: return run_load(aTHX_ self, op);
    case OP_EXEC: QUIETLY(self, host->program_ends()); break;
    }
    return op->op_ppaddr(aTHX);
}

/* Runs ops for as long as there is no attention. Returns the next one. */
ALWAYS_INLINE OP *run_dormant(pTHX_ const uint32_t *attention, OP *op)
{
    while (LIKELY(!__atomic_load_n(attention, __ATOMIC_RELAXED)) && LIKELY(PL_op = op = op->op_ppaddr(aTHX)))
        continue;
    return op;
}

/* Runs ops for as long as there is attention, or up to a switch of Coro's. Returns the next one. */
NEVER_INLINE OP *run_watched(pTHX_ my_cxt_t *self, OP *op)
{
    const uint32_t *const word = self->attention;
    U32 attention;
    if (UNLIKELY(self->has_coro))
        notice_switch(aTHX_ self, op);
    while (op && (attention = __atomic_load_n(word, __ATOMIC_RELAXED))) {
        if (LIKELY(!((watched[op->op_type] | TT_OPS | TT_REQUEST) & attention))) {
            PL_op = op = op->op_ppaddr(aTHX);
        } else if (op->op_type == OP_ENTERSUB && !(attention & (TT_OPS | TT_REQUEST | TT_CORO))) {
            PL_op = op = run_entersub(aTHX_ self, op, attention);
        } else {
            bool is_switch = false;
            PL_op = op = run_rare_op(aTHX_ self, op, &is_switch);
            if (is_switch)
                break;
        }
    }
    return op;
}

/* C code may have entered a sub or a file before it started this loop. A sub that is called over and
 * over in one context, by `sort` or List::Util, ends with the loop: its return is handed back. */
NEVER_INLINE pending_return notice_beginning(pTHX_ my_cxt_t *self)
{
    pending_return pending = { 0 };
    CV *cv;
    attend(self, NULL);
    if (ATTENTION(self) & TT_LOADS)
        notice_file(aTHX_ PL_op);
    cv = ATTENTION(self) & TT_CALLS ? sub_starting_at(aTHX_ PL_op) : NULL;
    if (cv && !(CX_CUR()->cx_type & CXp_SUB_RE)) {
        pending = enter_sub(aTHX_ self, cv);
        if (!CxMULTICALL(CX_CUR()))
            pending.sub = NULL;
    }
    return pending;
}

static runops_proc_t plain_run_ops;

static int run_ops(pTHX)
{
    my_cxt_t *self = present_state(aTHX);
    pending_return pending = { 0 };
    OP *op = PL_op;
    if (UNLIKELY(!self))
        return plain_run_ops(aTHX);
    if (UNLIKELY(ATTENTION(self)))
        pending = notice_beginning(aTHX_ self);
    while (op) {
        /* On a new C stack, a coroutine goes on with the switch in which it had stopped. */
        if (UNLIKELY(op->op_ppaddr == coro.run_switch))
            PL_op = op = op->op_ppaddr(aTHX);
        if (op && (op = run_dormant(aTHX_ self->attention, op)))
            op = run_watched(aTHX_ self, op);
    }
    if (UNLIKELY(pending.sub) && withdraw(aTHX_ pending, sub_unwinds) && tally(pending.sub, TT_RETURN))
        fire_return(aTHX_ self, pending, true);
    if (UNLIKELY(PL_custom_op_names) && PL_parser)
        look_for_coro(aTHX_ self);
    PERL_ASYNC_CHECK();
    TAINT_NOT;
    return 0;
}

static runops_proc_t other_loop(void *perl)
{
    dTHXa(perl);
    const runops_proc_t present = __atomic_load_n(&PL_runops, __ATOMIC_RELAXED);
    PERL_UNUSED_ARG(perl);
    if (__atomic_load_n(&coro.has_other_loops, __ATOMIC_RELAXED))
        return NULL;
    return present == run_ops ? __atomic_load_n(&passing_loop, __ATOMIC_RELAXED) : present;
}

/* The loop that another module has set, or NULL. */
static runops_proc_t loop_in_the_way(pTHX)
{
    return PL_runops == Perl_runops_standard || PL_runops == Perl_runops_debug ? NULL : PL_runops;
}

static void take_loop(pTHX)
{
    plain_run_ops = PL_runops;
    PL_runops = run_ops;
}
