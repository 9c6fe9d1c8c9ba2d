/*
 * Which processes send the most messages, and to whom
 *
 * Usage: tracetap TARGET -s messages
 *
 * A message is counted as it arrives, since only then are both ends known as pids.
 */

#pragma D option quiet

erlang:::message-queued
{
    @messages[args.sender, args.receiver] = count();
    @all = count();
}

END
{
    trunc(@messages, 20);
    printf("%10s  %s\n", "MESSAGES", "SENDER -> RECEIVER (the top 20)");
    printa("%@10d  %s -> %s\n", @messages);
    printa("%@10d  in all\n", @all);
}
