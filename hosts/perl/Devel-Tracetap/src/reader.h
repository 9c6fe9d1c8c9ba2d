/* Reads names, values, stacks and symbol tables for the library. Nothing here runs Perl code, calls
 * magic, or moves a hash's iterator. */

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

static tt_name name_of(name_keys keys)
{
    return (tt_name){ text_of_key(keys.package), text_of_key(keys.name) };
}

static tt_text name_of_stash(HV *stash)
{
    return text_of_key(key_of_stash(stash));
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
    case SVt_REGEXP: return "REGEXP";
    default: return SvTYPE(referent) > SVt_PVIO ? "OBJECT" : SvROK(referent) ? "REF" : "SCALAR";
    }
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
        out->count = HvTOTALKEYS((HV *)referent);
    } else if (type == SVt_PVCV) {
        out->kind = TT_CODE;
        out->name = name_of_sub((CV *)referent);
    } else {
        out->kind = TT_REFERENCE;
        out->text = text_of_c(type_of(referent));
    }
}

/* Taint and pos() are get magic too, but leave the value where it can be read. */
static bool needs_magic(const SV *sv)
{
    const MAGIC *mg;
    for (mg = SvGMAGICAL(sv) ? SvMAGIC(sv) : NULL; mg; mg = mg->mg_moremagic)
        if (mg->mg_virtual && mg->mg_virtual->svt_get && mg->mg_type != PERL_MAGIC_taint)
            return true;
    return false;
}

/* `out` starts as zeros. Perl's stack holds no references, so an argument may have been freed. */
static void read_scalar(const SV *sv, tt_scalar *out)
{
    if (!sv || SvIS_FREED(sv) || (SvTYPE(sv) >= SVt_PVAV && SvTYPE(sv) != SVt_PVLV)) {
        out->kind = TT_UNDEF;
    } else if (needs_magic(sv)) {
        out->kind = TT_MAGICAL;
    } else if (SvROK(sv)) {
        read_reference(SvRV(sv), out);
    } else if (isGV_with_GP(sv)) {
        out->kind = TT_GLOB;
        out->name = name_of(keys_of_glob((GV *)sv));
    } else if (SvPOK(sv) && SvTYPE(sv) != SVt_REGEXP) {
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

#define FOR_EACH_ENTRY(hash, bucket, entry)                               \
    for (bucket = 0; HvARRAY(hash) && bucket <= HvMAX(hash); bucket++)    \
        for (entry = HvARRAY(hash)[bucket]; entry; entry = HeNEXT(entry)) \
            if (HeVAL(entry) && HeVAL(entry) != &PL_sv_placeholder && HeKLEN(entry) >= 0)

static void visit_entries(const HV *hash, void *visitor, bool (*visit)(void *, const tt_text *, const SV *))
{
    STRLEN bucket;
    const HE *entry;
    FOR_EACH_ENTRY(hash, bucket, entry) {
        const tt_text key = text_of_key(HeKEY_hek(entry));
        if (!visit(visitor, &key, HeVAL(entry)))
            return;
    }
}

/* Fetching a missing key from a restricted hash would die. */
static const SV *fetch_entry(void *perl, HV *hash, const tt_text *key)
{
    dTHXa(perl);
    const I32 length = key->is_utf8 ? -(I32)key->length : (I32)key->length;
    SV **found;
    PERL_UNUSED_ARG(perl);
    if (SvGMAGICAL(hash) || SvSMAGICAL(hash) || is_tied((SV *)hash) || !hv_exists(hash, key->start, length))
        return NULL;
    found = hv_fetch(hash, key->start, length, 0);
    return found ? *found : NULL;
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
            if (!visit(visitor, &frame))
                return;
            cop = cx->blk_oldcop;
        }
    }
    frame = frame_at(aTHX_ cop, NULL);
    visit(visitor, &frame);
}

/* A nested package has a longer name, so no alias can lead round in a circle. */
static void visit_stash(HV *stash, size_t named, void *visitor, bool (*visit)(void *, const tt_name *))
{
    STRLEN bucket;
    const HE *entry;
    FOR_EACH_ENTRY(stash, bucket, entry) {
        SV *sv = HeVAL(entry);
        const bool is_glob = isGV_with_GP(sv) && GvGP((GV *)sv);
        SV *code = is_glob ? (SV *)GvCVu((GV *)sv) : SvROK(sv) ? SvRV(sv) : NULL;
        HV *inner = is_glob ? GvHV((GV *)sv) : NULL;
        const tt_text package = name_of_stash(inner);
        if (code && SvTYPE(code) == SVt_PVCV && CvROOT((CV *)code)) {
            const tt_name name = name_of_sub((CV *)code);
            visit(visitor, &name);
        }
        if (inner && HvNAME_HEK(inner) && package.length > named && !memEQs(package.start, package.length, "main"))
            visit_stash(inner, package.length, visitor, visit);
    }
}

static void visit_subs(void *perl, void *visitor, bool (*visit)(void *, const tt_name *))
{
    dTHXa(perl);
    PERL_UNUSED_ARG(perl);
    if (PL_defstash)
        visit_stash(PL_defstash, 0, visitor, visit);
}
