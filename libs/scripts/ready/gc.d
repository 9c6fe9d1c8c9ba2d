/*
 * How long garbage collections take, and which tasks spend the most on them
 *
 * Usage: tracetap TARGET -s gc
 */

#pragma D option quiet

self uint64_t began;
self int generation;
this string kind;

erlang:::gc_minor-start, erlang:::gc_major-start { self->began = timestamp; }
erlang:::gc_minor-end { this->kind = "minor"; }
erlang:::gc_major-end { this->kind = "major"; }

python:::gc-start { self->began = timestamp; self->generation = args.generation; }
python:::gc-done { this->kind = strjoin("generation ", lltostr(self->generation)); self->generation = 0; }

erlang:::gc_minor-end, erlang:::gc_major-end, python:::gc-done
/self->began/
{
    this->ns = timestamp - self->began;
    self->began = 0;
    @us[this->kind] = quantize(this->ns / 1000);
    @total_us[task] = sum(this->ns);
}

END
{
    printa("%s collections, in microseconds%@d\n", @us);
    normalize(@total_us, 1000);
    trunc(@total_us, 20);
    printf("%12s  %s\n", "TOTAL us", "TASK (the top 20)");
    printa("%@12d  %a\n", @total_us);
}
