/*
 * Which processes send the most messages, and to whom
 *
 * Usage: tracetap TARGET -s messages
 *
 * A message is counted as it arrives, since only then are both ends known as pids. A process in its first second
 * goes by what it was started as.
 */

#pragma D option quiet

erlang:::message-queued
{
    @messages[groupof(args.sender), groupof(args.receiver)] = count();
    @all = count();
}

END
{
    trunc(@messages, 20);
    printf("%10s  %s\n", "MESSAGES", "SENDER -> RECEIVER (the top 20)");
    printa("%@10d  %a -> %a\n", @messages);
    printa("%@10d  in all\n", @all);
}
