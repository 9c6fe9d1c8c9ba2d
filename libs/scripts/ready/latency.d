/*
 * How long the calls of some functions take
 *
 * Usage: tracetap TARGET -s latency MODULE:FUNCTION
 *
 * The time is by the clock, so it includes waiting, and the calls that the function makes. The total has a
 * recursion once.
 */

#pragma D option quiet
/* A traced loop has a call pending for each turn, up to this many. */
#pragma D option pendingreturns=1000

erlang:$1:function-return, erlang:$1:function-exception, python:$1:function-return, perl:$1:sub-return
{
    this->ns = elapsed;
    this->function = strjoin(strjoin(probemod, ":"), probefunc);
    @us[this->function] = quantize(this->ns / 1000);
    @calls[this->function] = count();
    @mean_us[this->function] = avg(this->ns);
    @max_us[this->function] = max(this->ns);
    @total_us[this->function] = sum(recursive ? 0 : this->ns);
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
