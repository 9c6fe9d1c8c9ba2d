erlang:::gc-pause { @gc[$1, groupof(task)] = sum(args.duration); }

python:::gc-start { self->began = timestamp; }
python:::gc-done /self->began/ { @gc[$1, lltostr(tid)] = sum(timestamp - self->began); self->began = 0; }
