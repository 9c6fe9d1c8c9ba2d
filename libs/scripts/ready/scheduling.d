/*
 * How long processes wait for a scheduler, and which keep one the longest
 *
 * Usage: tracetap TARGET -s scheduling
 *
 * A wait runs from a process's spawn, or from the first message that is sent to its pid while it is
 * not running, to its next turn. The VM does not say when a timer, a port, or a message to a name or
 * an alias wakes a process, nor whether one that is scheduled out could have gone on.
 */

#pragma D option quiet

uint64_t woken[string];
self uint64_t began;

erlang:::process-spawn { woken[copyinstr(args.task)] = timestamp; }

erlang:::message-send
/kindof(args.receiver) == "task" && !woken[copyinstr(args.receiver)]/
{
    woken[copyinstr(args.receiver)] = timestamp;
}

erlang:::process-scheduled
{
    self->began = timestamp;
    this->woken = woken[task];
    if (this->woken && this->woken <= timestamp) {
        @wait_us = quantize((timestamp - this->woken) / 1000);
    }
}

/* What came during its turn has not waited for a scheduler. */
erlang:::process-unscheduled, erlang:::process-exit
{
    woken[task] = 0;
    if (self->began) {
        @longest_turn_us[task] = max((timestamp - self->began) / 1000);
        self->began = 0;
    }
}

END
{
    printa("waits for a scheduler, in microseconds%@d\n", @wait_us);
    trunc(@longest_turn_us, 20);
    printf("%16s  %s\n", "LONGEST TURN us", "PROCESS (the top 20)");
    printa("%@16d  %a\n", @longest_turn_us);
}
