/*
 * Which files are opened, and in Erlang what each kind of file operation costs
 *
 * Usage: tracetap TARGET -s files
 */

#pragma D option quiet

int has_operations;
self uint64_t began;

erlang:::efile_drv-entry { self->began = timestamp; }
erlang:::efile_drv-entry /args.operation == "open"/ { this->path = copyinstr(args.path); @opens[this->path] = count(); }
python:::audit /args.event == "open"/ { this->path = copyinstr(args.arguments[0]); @opens[this->path] = count(); }

erlang:::efile_drv-return
/self->began/
{
    this->ns = timestamp - self->began;
    self->began = 0;
    has_operations = 1;
    @total_us[args.operation] = sum(this->ns);
    @calls[args.operation] = count();
    @failed[args.operation] = sum(!args.success);
    @max_us[args.operation] = max(this->ns);
}

END
{
    trunc(@opens, 20);
    printf("%10s  %s\n", "OPENS", "PATH (the top 20)");
    printa("%@10d  %s\n", @opens);
}

END
/has_operations/
{
    normalize(@total_us, 1000);
    normalize(@max_us, 1000);
    printf("\n%12s %10s %10s %10s  %s\n", "TOTAL us", "CALLS", "FAILED", "MAX us", "OPERATION");
    printa("%@12d %@10d %@10d %@10d  %s\n", @total_us, @calls, @failed, @max_us);
}
