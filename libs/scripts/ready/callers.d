/*
 * Who calls some functions, and how often
 *
 * Usage: tracetap TARGET -s callers MODULE:FUNCTION
 *
 * The caller is where the call will return to, so a function that made a tail call is passed over.
 */

#pragma D option quiet

erlang:$1:function-entry, python:$1:function-entry, perl:$1:sub-entry
{
    @calls[probemod, probefunc, caller] = count();
}

END
{
    printf("%10s  %s\n", "CALLS", "FUNCTION <- CALLER");
    printa("%@10d  %s:%s <- %a\n", @calls);
}
