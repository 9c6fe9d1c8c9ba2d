/* Reads names, values, stacks and symbol tables for the library. Nothing here runs Perl code, calls
 * magic, or moves a hash's iterator; and no read of a value takes longer because the value is large. */

/* A program can make up a name of any length. */
#define LONGEST_NAME 1024

PERL_STATIC_INLINE tt_text text_of_key(const HEK *key)
{
    if (!key)
        return (tt_text){ .start = "__ANON__", .length = 8 };
    return (tt_text){ HEK_KEY(key), HEK_LEN(key), HEK_HASH(key), cBOOL(HEK_UTF8(key)) };
}

/* A package and a name in it. Either is NULL if it has gone. */
typedef struct {
    const HEK *package, *name;
} name_keys;

ALWAYS_INLINE const HEK *key_of_stash(HV *stash)
{
    return stash && SvTYPE(stash) == SVt_PVHV ? HvNAME_HEK(stash) : NULL;
}

ALWAYS_INLINE name_keys keys_of_glob(GV *gv)
{
    return gv && isGV_with_GP(gv) ? (name_keys){ key_of_stash(GvSTASH(gv)), GvNAME_HEK(gv) } : (name_keys){ 0 };
}

/* CvGV would make a glob for a sub that has none. */
ALWAYS_INLINE name_keys keys_of_sub(CV *cv)
{
    if (CvNAMED(cv))
        return (name_keys){ key_of_stash(CvSTASH(cv)), CvNAME_HEK(cv) };
    return keys_of_glob(((XPVCV *)SvANY(cv))->xcv_gv_u.xcv_gv);
}

/* It is not cut within a character. */
static tt_text text_of_name(const HEK *key)
{
    tt_text text = text_of_key(key);
    if (UNLIKELY(text.length > LONGEST_NAME)) {
        text.length = LONGEST_NAME;
        while (text.length > LONGEST_NAME - 3 && (text.start[text.length] & 0xc0) == 0x80)
            text.length--;
    }
    return text;
}

static tt_name name_of(name_keys keys)
{
    return (tt_name){ text_of_name(keys.package), text_of_name(keys.name) };
}

static tt_text name_of_stash(HV *stash)
{
    return text_of_name(key_of_stash(stash));
}

static tt_name name_of_sub(CV *cv)
{
    return name_of(keys_of_sub(cv));
}

static tt_text text_of_c(const char *text)
{
    return (tt_text){ .start = text, .length = strlen(text) };
}

static tt_text text_of_string(const SV *sv)
{
    return (tt_text){ .start = SvPVX_const(sv), .length = SvCUR(sv), .is_utf8 = cBOOL(SvUTF8(sv)) };
}

static bool is_tied(const SV *container)
{
    return SvRMAGICAL(container)
        && (mg_find(container, PERL_MAGIC_tied) || mg_find(container, PERL_MAGIC_regdata));
}

static const char *type_of(const SV *referent)
{
    switch (SvTYPE(referent)) {
    case SVt_PVAV: return "ARRAY";
    case SVt_PVHV: return "HASH";
    case SVt_PVGV: return "GLOB";
    case SVt_PVIO: return "IO";
    case SVt_PVFM: return "FORMAT";
    case SVt_PVLV: return "LVALUE";
    case SVt_REGEXP: return "REGEXP";
    default: return SvTYPE(referent) > SVt_PVIO ? "OBJECT" : SvROK(referent) ? "REF" : "SCALAR";
    }
}

/* A restricted hash keeps a place for each key that has been deleted. */
static size_t count_keys(const HV *hash)
{
    const MAGIC *places = mg_find((const SV *)hash, PERL_MAGIC_rhash);
    return HvTOTALKEYS(hash) - (places ? places->mg_len : 0);
}

static void read_reference(SV *referent, tt_scalar *out)
{
    const svtype type = SvTYPE(referent);
    out->bits = PTR2UV(referent);
    if (SvOBJECT(referent))
        out->class = name_of_stash(SvSTASH(referent));
    if (type == SVt_PVAV && !is_tied(referent)) {
        out->kind = TT_ARRAY;
        out->items = AvARRAY((AV *)referent);
        out->count = AvFILLp((AV *)referent) + 1;
    } else if (type == SVt_PVHV && !is_tied(referent)) {
        out->kind = TT_HASH;
        out->count = count_keys((HV *)referent);
    } else if (type == SVt_PVCV) {
        out->kind = TT_CODE;
        out->name = name_of_sub((CV *)referent);
    } else {
        out->kind = TT_REFERENCE;
        out->text = text_of_c(type_of(referent));
    }
}

/* Taint is get magic too, but leaves the value where it can be read. A magical string in memory that is not
 * perl's may be a mapped file, which can block or fault. */
static bool needs_magic(const SV *sv)
{
    const MAGIC *mg;
    for (mg = SvGMAGICAL(sv) ? SvMAGIC(sv) : NULL; mg; mg = mg->mg_moremagic)
        if (mg->mg_virtual && mg->mg_virtual->svt_get && mg->mg_type != PERL_MAGIC_taint)
            return true;
    return SvMAGICAL(sv) && SvPOK(sv) && !SvLEN(sv) && !SvIsCOW(sv) && mg_find(sv, PERL_MAGIC_uvar);
}

/* Perl's stack holds no references, so an argument may have been freed, or be half way there. */
PERL_STATIC_INLINE bool is_gone(const SV *sv)
{
    return !sv || !SvREFCNT(sv) || SvTYPE(sv) >= SVt_LAST;
}

/* `out` starts as zeros. */
static void read_scalar(const SV *sv, tt_scalar *out)
{
    if (is_gone(sv) || SvTYPE(sv) >= SVt_PVAV || (SvROK(sv) && is_gone(SvRV(sv)))) {
        out->kind = TT_UNDEF;
    } else if (needs_magic(sv)) {
        out->kind = TT_MAGICAL;
    } else if (SvROK(sv)) {
        read_reference(SvRV(sv), out);
    } else if (isGV_with_GP(sv)) {
        out->kind = TT_GLOB;
        out->name = name_of(keys_of_glob((GV *)sv));
    } else if (isREGEXP(sv) || SvTYPE(sv) == SVt_INVLIST) {
        out->kind = TT_REFERENCE;
        out->bits = PTR2UV(sv);
        out->text = text_of_c("REGEXP");
    } else if (SvPOK(sv)) {
        out->kind = TT_STRING;
        out->text = text_of_string(sv);
    } else if (SvIOK(sv)) {
        out->kind = SvIsUV(sv) ? TT_UINT : TT_INT;
        out->bits = SvIsUV(sv) ? (uint64_t)SvUVX(sv) : (uint64_t)(int64_t)SvIVX(sv);
    } else if (SvNOKp(sv)) {
        const double number = SvNVX(sv);
        out->kind = TT_FLOAT;
        memcpy(&out->bits, &number, sizeof number);
    } else {
        out->kind = SvOK(sv) ? TT_MAGICAL : TT_UNDEF;
    }
}

/* A hash never gives back its buckets, so one with few keys may have millions that are empty. */
static const SV *next_entry(const HV *hash, tt_cursor *cursor, tt_text *key)
{
    while (HvARRAY(hash) && cursor->bucket <= HvMAX(hash) && cursor->patience) {
        const HE *entry = HvARRAY(hash)[cursor->bucket];
        size_t place;
        for (place = 0; entry && place < cursor->place; place++)
            entry = HeNEXT(entry);
        cursor->bucket += !entry;
        cursor->place = entry ? place + 1 : 0;
        if (entry && HeVAL(entry) && HeVAL(entry) != &PL_sv_placeholder && HeKLEN(entry) >= 0) {
            *key = text_of_key(HeKEY_hek(entry));
            return HeVAL(entry);
        }
        cursor->patience--;
    }
    return NULL;
}

/* Perl keeps a key as Latin-1 if it can. `key` must be well formed. */
static tt_text as_kept(tt_text key, char buffer[LONGEST_NAME])
{
    const U8 *next = (const U8 *)key.start, *end = next + key.length;
    size_t length = 0;
    while (key.is_utf8 && next < end && *next < 0xc4 && length < LONGEST_NAME) {
        const bool is_ascii = *next < 0x80;
        buffer[length++] = is_ascii ? *next : next[0] << 6 | (next[1] & 0x3f);
        next += is_ascii ? 1 : 2;
    }
    return key.is_utf8 && next == end ? (tt_text){ .start = buffer, .length = length } : key;
}

/* Perl's own look-up allocates, calls magic, and dies for a key that a restricted hash lacks. */
static const SV *fetch_entry(const HV *hash, const tt_text *given)
{
    char buffer[LONGEST_NAME];
    const tt_text key = as_kept(*given, buffer);
    const HE *entry;
    U32 code;
    if (!HvARRAY(hash) || is_tied((const SV *)hash))
        return NULL;
    PERL_HASH(code, key.start, key.length);
    for (entry = HvARRAY(hash)[code & HvMAX(hash)]; entry; entry = HeNEXT(entry))
        if (HeHASH(entry) == code && (size_t)HeKLEN(entry) == key.length && cBOOL(HeKUTF8(entry)) == key.is_utf8
            && memEQ(HeKEY(entry), key.start, key.length))
            return HeVAL(entry) == &PL_sv_placeholder ? NULL : HeVAL(entry);
    return NULL;
}

static bool is_file(const PERL_CONTEXT *cx)
{
    return CxTYPE(cx) == CXt_EVAL && (CxOLD_OP_TYPE(cx) == OP_REQUIRE || CxOLD_OP_TYPE(cx) == OP_DOFILE);
}

/* The Perl sub of a context. There is none while the context is being taken down. */
ALWAYS_INLINE CV *sub_of(const PERL_CONTEXT *cx)
{
    CV *cv = CxTYPE(cx) == CXt_SUB && !(cx->cx_type & CXp_SUB_RE_FAKE) ? cx->blk_sub.cv : NULL;
    return cv && SvTYPE(cv) == SVt_PVCV && !CvISXSUB(cv) ? cv : NULL;
}

/* Coro unwinds the whole save stack of a cancelled coroutine first, and only then takes its contexts down. */
ALWAYS_INLINE bool is_unwound(pTHX_ const PERL_CONTEXT *cx)
{
    return UNLIKELY(coro.run_switch) && cx->blk_oldsaveix > PL_savestack_ix;
}

/* The innermost context that has not been unwound, or NULL. */
static const PERL_CONTEXT *innermost_context(pTHX)
{
    const PERL_SI *level;
    I32 index;
    for (level = PL_curstackinfo; level; level = level->si_prev)
        for (index = level->si_cxix; index >= 0; index--)
            if (!is_unwound(aTHX_ &level->si_cxstack[index]))
                return &level->si_cxstack[index];
    return NULL;
}

static tt_frame frame_at(pTHX_ const COP *cop, CV *cv)
{
    tt_frame frame = { .file = cop ? CopFILE(cop) : NULL, .line = cop ? CopLINE(cop) : 0 };
    if (cv)
        frame.name = name_of_sub(cv);
    else
        frame.name.package = name_of_stash(cop == &PL_compiling ? PL_curstash : cop ? CopSTASH(cop) : NULL);
    return frame;
}

static void visit_frames(void *perl, void *visitor, bool (*visit)(void *, const tt_frame *))
{
    dTHXa(perl);
    const COP *cop = PL_curcop;
    const PERL_SI *level;
    tt_frame frame;
    I32 index;
    PERL_UNUSED_ARG(perl);
    for (level = PL_curstackinfo; level; level = level->si_prev) {
        for (index = level->si_cxix; index >= 0; index--) {
            const PERL_CONTEXT *cx = &level->si_cxstack[index];
            if (!sub_of(cx) && !is_file(cx) && !(CxTYPE(cx) == CXt_EVAL && CxOLD_OP_TYPE(cx) == OP_ENTEREVAL))
                continue;
            frame = frame_at(aTHX_ cop, sub_of(cx));
            if (!is_unwound(aTHX_ cx) && !visit(visitor, &frame))
                return;
            cop = cx->blk_oldcop;
        }
    }
    /* Nothing has called a coroutine's first sub. */
    frame = frame_at(aTHX_ cop, NULL);
    if (!coro.run_switch || cop != &PL_compiling || PL_parser)
        visit(visitor, &frame);
}

/* The subs of packages that are nested deeper are met when they are called. */
#define DEEPEST_PACKAGE 16

/* A nested package has a longer name, so no alias can lead round in a circle. */
static void visit_stash(HV *stash, size_t named, int depth, void *visitor, bool (*visit)(void *, const tt_name *))
{
    tt_cursor cursor = { .patience = SIZE_MAX };
    const SV *sv;
    tt_text key;
    while ((sv = next_entry(stash, &cursor, &key))) {
        const bool is_glob = isGV_with_GP(sv) && GvGP((GV *)sv);
        SV *code = is_glob ? (SV *)GvCVu((GV *)sv) : SvROK(sv) ? SvRV(sv) : NULL;
        HV *inner = is_glob ? GvHV((GV *)sv) : NULL;
        const tt_text package = name_of_stash(inner);
        if (code && SvTYPE(code) == SVt_PVCV && CvROOT((CV *)code)) {
            const tt_name name = name_of_sub((CV *)code);
            visit(visitor, &name);
        }
        if (depth < DEEPEST_PACKAGE && key_of_stash(inner) && package.length > named
            && !memEQs(package.start, package.length, "main"))
            visit_stash(inner, package.length, depth + 1, visitor, visit);
    }
}

static void visit_subs(void *perl, void *visitor, bool (*visit)(void *, const tt_name *))
{
    dTHXa(perl);
    PERL_UNUSED_ARG(perl);
    if (PL_defstash)
        visit_stash(PL_defstash, 0, 0, visitor, visit);
}
