/*
 * What holds memory, and what grows
 *
 * Usage: tracetap TARGET -s memory
 *
 * In Erlang it looks at every process and ETS table each second, or more rarely on a large node. What grows has a most
 * that is far above its least. In Python it samples what is allocated, and has what is still held by the stack that made it.
 */

#pragma D option quiet
#pragma D option snapshot=1s

int is_erlang;
this string what;

erlang:::task-state
{
    is_erlang = 1;
}

erlang:::task-state
/args.memory + args.binaries >= 1024 * 1024/
{
    this->what = args.name != NULL ? args.name : args.kind != NULL ? args.kind : "-";
    @most_kb[args.task, this->what, node] = max((args.memory + args.binaries) / 1024);
    @least_kb[args.task, this->what, node] = min((args.memory + args.binaries) / 1024);
    @binaries_kb[args.task, this->what, node] = max(args.binaries / 1024);
    @messages[args.task, this->what, node] = max(args.queue_length);
}

erlang:::table-state
/args.memory >= 256 * 1024/
{
    @table_most_kb[args.table, args.owner, node] = max(args.memory / 1024);
    @table_least_kb[args.table, args.owner, node] = min(args.memory / 1024);
    @objects[args.table, args.owner, node] = max(args.size);
}

python:::memory-allocate { @allocated_kb[ustack(4)] = sum(args.size); @held_kb[ustack(4)] = sum(args.size); }
python:::memory-free { @held_kb[ustack(4)] = sum(-args.size); }

END
/is_erlang/
{
    printf("%10s %10s %10s %10s  %s\n", "MOST KB", "LEAST KB", "BINARY KB", "MESSAGES", "PROCESS");
    printa("%@10d %@10d %@10d %@10d  %s %s on %s\n", @most_kb, @least_kb, @binaries_kb, @messages);
    printf("\n%10s %10s %10s  %s\n", "MOST KB", "LEAST KB", "OBJECTS", "TABLE AND OWNER");
    printa("%@10d %@10d %@10d  %s %s on %s\n", @table_most_kb, @table_least_kb, @objects);
}

END
{
    trunc(@allocated_kb, 3); trunc(@held_kb, 3);
    normalize(@allocated_kb, 1024); normalize(@held_kb, 1024);
    printa("%@d KB were allocated at%-4k\n", @allocated_kb);
    printa("%@d KB are still held, from%-4k\n", @held_kb);
}
