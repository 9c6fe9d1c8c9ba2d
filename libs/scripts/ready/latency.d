/*
 * How long the calls of some functions take
 *
 * Usage: tracetap TARGET -s latency MODULE:FUNCTION
 *
 * The time is by the clock, so it includes waiting, and the calls that the function makes. The total has a
 * recursion once. Self is without the calls of the other functions here.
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
    @max_us[this->function] = max(this->ns);
    @percentiles_us[this->function] = percentiles(this->ns);
    @mean_us[this->function] = avg(this->ns);
    @self_us[this->function] = sum(selftime);
    @total_us[this->function] = sum(recursive ? 0 : this->ns);
}

END
{
    normalize(@total_us, 1000);
    normalize(@self_us, 1000);
    normalize(@mean_us, 1000);
    normalize(@max_us, 1000);
    normalize(@percentiles_us, 1000);
    printf("%12s %12s %10s %10s %10s %10s %10s  %s\n", "TOTAL us", "SELF us", "MEAN us", "P50 us", "P99 us", "MAX us", "CALLS", "FUNCTION");
    printa("%@12d %@12d %@10d %@10.50d %@10.99d %@10d %@10d  %a\n", @total_us, @self_us, @mean_us, @percentiles_us, @percentiles_us,
        @max_us, @calls);
    trunc(@us, 3);
    printa("\n%a, in microseconds%@d", @us);
}
