/*
 * Where each kind of call to a server spends its time
 *
 * Usage: tracetap TARGET -s server
 *
 * For erlang: a call of a gen_server or a gen_statem is known by the server's name or kind, and by its tag. It is queued
 * from when it is sent until the server takes it. Waiting is the rest: in a call of its own, or for a scheduler.
 */

#pragma D option quiet

this string tag;

tracetap:::request-hop
/args.way == "call"/
{
    this->tag = strtok(copyinstr(args.what), "{[,");
    @total_us[args.name, this->tag] = sum(args.duration + (args.queued != NULL ? args.queued : 0));
    @calls[args.name, this->tag] = count();
    @queued_us[args.name, this->tag] = avg(args.queued != NULL ? args.queued : 0);
    @running_us[args.name, this->tag] = avg(args.running);
    @gc_us[args.name, this->tag] = avg(args.gc);
    @waiting_us[args.name, this->tag] = avg(args.duration - args.running - args.gc);
}

END
{
    normalize(@total_us, 1000); normalize(@queued_us, 1000); normalize(@running_us, 1000);
    normalize(@gc_us, 1000); normalize(@waiting_us, 1000);
    printf("%12s %9s %10s %10s %10s %10s  %s\n", "TOTAL us", "CALLS", "QUEUED us", "RUNNING us", "GC us", "WAITING us", "SERVER AND CALL (the times are means)");
    printa("%@12d %@9d %@10d %@10d %@10d %@10d  %s %s\n", @total_us, @calls, @queued_us, @running_us, @gc_us, @waiting_us);
}
