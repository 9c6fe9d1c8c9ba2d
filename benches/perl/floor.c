/* The least that a tracer of Perl's subs can cost: a run loop that notices each call, and a destructor
 * for its return, both doing nothing. */

#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"

static volatile UV events;

static void on_return(pTHX_ void *unused)
{
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(unused);
    events++;
}

static int run_ops(pTHX)
{
    OP *op = PL_op;
    do {
        if (UNLIKELY(op->op_type == OP_ENTERSUB)) {
            const I32 depth = cxstack_ix;
            op = op->op_ppaddr(aTHX);
            if (cxstack_ix > depth) {
                events++;
                SAVEDESTRUCTOR_X(on_return, NULL);
            }
        } else {
            op = op->op_ppaddr(aTHX);
        }
    } while ((PL_op = op));
    PERL_ASYNC_CHECK();
    TAINT_NOT;
    return 0;
}

XS_EXTERNAL(install_floor)
{
    dXSARGS;
    PERL_UNUSED_VAR(items);
    PERL_UNUSED_ARG(cv);
    PL_runops = run_ops;
    XSRETURN_EMPTY;
}
