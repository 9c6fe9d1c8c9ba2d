/* The time that each process spends collecting its garbage. */

erlang:::gc_minor-start, erlang:::gc_major-start
{
    self->began = timestamp;
}

erlang:::gc_minor-end, erlang:::gc_major-end
/self->began/
{
    @time[args.task] = sum(timestamp - self->began);
    self->began = 0;
}
