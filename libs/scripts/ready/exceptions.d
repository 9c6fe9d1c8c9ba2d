/*
 * The exceptions that leave some functions, even if they are caught further up
 *
 * Usage: tracetap TARGET -s exceptions MODULE:FUNCTION
 *
 * An Erlang reason that is a tuple is known by its tag, an Elixir or Python exception by its type, and a Perl
 * one by its class or its first line.
 */

#pragma D option quiet
/* A traced loop has a call pending for each turn, up to this many. */
#pragma D option pendingreturns=1000

this string exception;

erlang:$1:function-exception
{
    this->reason = args.reason;
    if (kindof(this->reason[0]) == "symbol" && kindof(this->reason) == "tuple") {
        this->reason = this->reason[0];
    } else if (kindof(this->reason.__struct__) == "symbol") {
        this->reason = this->reason.__struct__;
    }
    this->exception = strjoin(strjoin(args.class, ":"), copyinstr(this->reason));
    @exceptions[probemod, probefunc, this->exception] = count();
}

python:$1:function-return
/args.raised > 0/
{
    this->exception = kindof(args.value) == "none" ? "unknown" : strtok(copyinstr(args.value), "(");
    @exceptions[probemod, copyinstr(args.qualname), this->exception] = count();
}

perl:$1:sub-return
/args.raised > 0/
{
    this->exception = kindof(args.value) == "none" ? "" : copyinstr(args.value);
    this->exception = this->exception == "" ? "unknown" : strtok(this->exception, kindof(args.value) == "text" ? "\n" : "=");
    @exceptions[probemod, probefunc, this->exception] = count();
}

END
{
    printf("%10s  %s\n", "COUNT", "FUNCTION  EXCEPTION");
    printa("%@10d  %s:%s  %s\n", @exceptions);
}
