erlang:::gc_minor-start, erlang:::gc_major-start, python:::gc-start
{
    self->began = timestamp;
}

erlang:::gc_minor-end, erlang:::gc_major-end, python:::gc-done
/self->began/
{
    @gc[$1, groupof(task)] = sum(timestamp - self->began);
    self->began = 0;
}
