/* What a Perl program calls: its own probes, and tracers that it attaches to itself. */

static SV *make_scalar(void *perl, const tt_scalar *scalar)
{
    dTHXa(perl);
    double number;
    SV *sv;
    PERL_UNUSED_ARG(perl);
    switch (scalar->kind) {
    case TT_INT: return newSViv((IV)scalar->bits);
    case TT_UINT: return newSVuv((UV)scalar->bits);
    case TT_FLOAT: memcpy(&number, &scalar->bits, sizeof number); return newSVnv(number);
    case TT_ARRAY: return newRV_noinc((SV *)newAV());
    case TT_HASH: return newRV_noinc((SV *)newHV());
    case TT_STRING:
        sv = newSVpvn(scalar->text.length ? scalar->text.start : "", scalar->text.length);
        sv_utf8_decode(sv);
        return sv;
    default: return newSV(0);
    }
}

static void put_value(void *perl, SV *container, const tt_text *key, SV *value)
{
    dTHXa(perl);
    PERL_UNUSED_ARG(perl);
    if (SvTYPE(SvRV(container)) == SVt_PVAV)
        av_push((AV *)SvRV(container), value);
    else
        (void)hv_store((HV *)SvRV(container), key->start, -(I32)key->length, value, 0);
}

static my_cxt_t *living_state(pTHX)
{
    my_cxt_t *self = present_state(aTHX);
    if (!self)
        croak("Devel::Tracetap cannot be used while its interpreter is being cloned or destroyed");
    return self;
}

/* Dies at the caller's line if the library has refused. */
static void *checked(pTHX_ const void *result, SV *why)
{
    if (!result)
        croak("%" SVf, SVfARG(why ? sv_2mortal(why) : newSVpvs_flags("tracetap has failed", SVs_TEMP)));
    return (void *)result;
}

/* The texts of some arguments, until the caller's statement ends. Reading one may move the stack. */
static const tt_text *words_at(pTHX_ SSize_t first, SSize_t total)
{
    tt_text *words = (tt_text *)SvPVX(sv_2mortal(newSV(total * sizeof *words + 1)));
    SSize_t index;
    for (index = 0; index < total; index++) {
        SV *word = sv_newmortal();
        sv_copypv(word, PL_stack_base[first + index]);
        words[index] = text_of_string(word);
    }
    return words;
}

static bool is_enabled(const tt_site *site)
{
    return __atomic_load_n(site->is_enabled, __ATOMIC_RELAXED);
}

static XSPROTO(fire_user_probe)
{
    dXSARGS;
    const tt_site *site = CvXSUBANY(cv).any_ptr;
    my_cxt_t *self = present_state(aTHX);
    SSize_t index;
    if (self && is_enabled(site)) {
        /* As any function would, it fetches $1 or a tied value. */
        for (index = 0; index < items; index++) {
            if (SvGMAGICAL(ST(index))) {
                SV *plain = sv_mortalcopy(ST(index));
                ST(index) = plain;
            }
        }
        FIRING(self, host->fire(self->interpreter, site, &ST(0), items));
    }
    XSRETURN_EMPTY;
}

static int read_flag(pTHX_ SV *flag, MAGIC *mg)
{
    sv_setiv(flag, is_enabled((const tt_site *)mg->mg_ptr));
    return 0;
}

static const MGVTBL flag_magic = { .svt_get = read_flag };

/* Compiles `shop::sold(...)` as `$shop::sold and shop::sold(...)`. */
static OP *guard_call(pTHX_ OP *call, GV *name, SV *glob)
{
    CV *cv = GvCV((GV *)glob);
    OP *flag = newUNOP(OP_RV2SV, 0, newGVOP(OP_GV, 0, (GV *)glob));
    call = cv ? ck_entersub_args_proto_or_list(call, name, (SV *)cv) : ck_entersub_args_list(call);
    return newLOGOP(OP_AND, 0, flag, call);
}

/* Makes the function and the variable of a probe, unless an earlier declaration has. */
static void define_probe(pTHX_ SV *name, const tt_site *site, SSize_t arguments)
{
    GV *glob = gv_fetchsv(name, GV_ADDMULTI, SVt_PVCV);
    SV *prototype = newSVpvs_flags("", SVs_TEMP);
    CV *cv = GvCV(glob);
    if (cv && CvISXSUB(cv) && CvXSUBANY(cv).any_ptr == site)
        return;
    if (cv && CvROOT(cv))
        croak("%" SVf " is already a sub; give the probe or its provider another name", SVfARG(name));
    while (arguments--)
        sv_catpvs(prototype, "$");
    cv = newXS_flags(SvPV_nolen(name), fire_user_probe, __FILE__, SvPVX(prototype), 0);
    CvXSUBANY(cv).any_ptr = (void *)site;
    cv_set_call_checker(cv, guard_call, (SV *)glob);
    sv_magicext(GvSVn(glob), NULL, PERL_MAGIC_ext, &flag_magic, (const char *)site, 0);
}

static int release_tracer(pTHX_ SV *sv, MAGIC *mg)
{
    tt_tracer *tracer = (tt_tracer *)mg->mg_ptr;
    my_cxt_t *self = own_state(aTHX);
    dSAVE_ERRNO;
    PERL_UNUSED_ARG(sv);
    mg->mg_ptr = NULL;
    if (tracer && self)
        QUIETLY(self, host->release(tracer));
    else if (tracer)
        host->release(tracer);
    RESTORE_ERRNO;
    return 0;
}

static int disown_tracer(pTHX_ MAGIC *mg, CLONE_PARAMS *parameters)
{
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(parameters);
    mg->mg_ptr = NULL;
    return 0;
}

static const MGVTBL tracer_magic = { .svt_free = release_tracer, .svt_dup = disown_tracer };

static SV *wrap_tracer(pTHX_ tt_tracer *tracer)
{
    SV *object = newSV(0);
    sv_magicext(object, NULL, PERL_MAGIC_ext, &tracer_magic, (const char *)tracer, 0)->mg_flags |= MGf_DUP;
    return sv_bless(newRV_noinc(object), gv_stashpvs("Devel::Tracetap::Tracer", GV_ADD));
}

static tt_tracer *tracer_in(pTHX_ SV *object)
{
    const bool has_magic = SvROK(object) && SvTYPE(SvRV(object)) >= SVt_PVMG;
    const MAGIC *mg = has_magic ? mg_findext(SvRV(object), PERL_MAGIC_ext, &tracer_magic) : NULL;
    if (!mg)
        croak("not a tracer; Devel::Tracetap::attach makes one");
    if (!mg->mg_ptr)
        croak("this tracer belongs to the thread that attached it");
    return (tt_tracer *)mg->mg_ptr;
}
