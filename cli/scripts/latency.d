/*
 * How long the calls of some functions take
 *
 * Usage: tracetap TARGET -s latency MODULE:FUNCTION
 *
 * The time is by the clock, so it includes waiting, and the calls that the function makes.
 */

#pragma D option quiet
/* A traced loop has a call pending for each turn, up to this many. */
#pragma D option pendingreturns=1000

/* Python's methods of one name differ in their classes, which a trace without arguments lacks. */
inline string function = probeprov == "python" && args.qualname != NULL ? args.qualname : probefunc;

self int depth;
self uint64_t began[int];
this int depth;

/* Erlang knows the depth itself, even in a process that has hibernated in mid-call. */
erlang:$1:function-entry /args.depth > 0/ { self->began[args.depth] = timestamp; }
erlang:$1:function-return, erlang:$1:function-exception { this->depth = args.depth; }

python:$1:function-entry, perl:$1:sub-entry { self->began[++self->depth] = timestamp; }
python:$1:function-return, perl:$1:sub-return /self->depth/ { this->depth = self->depth--; }

erlang:$1:function-return, erlang:$1:function-exception, python:$1:function-return, perl:$1:sub-return
/self->began[this->depth]/
{
    this->ns = timestamp - self->began[this->depth];
    self->began[this->depth] = 0;
    this->function = strjoin(strjoin(probemod, ":"), function);
    @us[this->function] = quantize(this->ns / 1000);
    @calls[this->function] = count();
    @mean_us[this->function] = avg(this->ns);
    @max_us[this->function] = max(this->ns);
    @total_us[this->function] = sum(this->ns);
}

END
{
    normalize(@total_us, 1000);
    normalize(@mean_us, 1000);
    normalize(@max_us, 1000);
    printa("%s, in microseconds%@d\n", @us);
    printf("%12s %10s %10s %10s  %s\n", "TOTAL us", "CALLS", "MEAN us", "MAX us", "FUNCTION");
    printa("%@12d %@10d %@10d %@10d  %s\n", @total_us, @calls, @mean_us, @max_us);
}
