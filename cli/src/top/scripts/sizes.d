/* The processes that are large or behind, however idle, and the tables. */

#pragma D option snapshot=1s

erlang:::task-state
/args.queue_length >= 10 || args.memory >= 256 * 1024 || args.binaries >= 256 * 1024/
{
    @large[$1, args.task] = max(args.binaries + args.queue_length * 100 + (args.memory == NULL ? 0 : args.memory));
}

erlang:::table-state
/args.memory >= 64 * 1024/
{
    @objects[$1, args.owner, args.table] = max(args.size);
    @bytes[$1, args.owner, args.table] = max(args.memory);
}
