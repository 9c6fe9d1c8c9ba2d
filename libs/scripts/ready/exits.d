/*
 * Why processes end
 *
 * Usage: tracetap TARGET -s exits
 *
 * A reason is known by its tag: {{badmatch, 1}, Stack} is badmatch. Cowboy and Plug wrap theirs further.
 */

#pragma D option quiet

erlang:::process-exit
{
    this->reason = args.reason;
    if (kindof(this->reason) == "tuple" && length(this->reason)) { this->reason = this->reason[0]; }
    if (kindof(this->reason) == "tuple" && length(this->reason)) { this->reason = this->reason[0]; }
    if (kindof(this->reason) == "tuple" && length(this->reason)) { this->reason = this->reason[0]; }
    if (kindof(this->reason.__struct__) == "symbol" && this->reason.__struct__ == "Elixir.Plug.Conn.WrapperError") {
        this->reason = this->reason.reason;
    }
    if (kindof(this->reason) == "tuple" && length(this->reason)) { this->reason = this->reason[0]; }
    if (kindof(this->reason.__struct__) == "symbol") { this->reason = this->reason.__struct__; }
    @exits[this->reason] = count();
}

END
{
    printf("%10s  %s\n", "EXITS", "REASON");
    printa("%@10d  %a\n", @exits);
}
