/*
 * What holds up a Python event loop, and where
 *
 * Usage: tracetap TARGET -s blocking
 *
 * It finds each callback or step of a task that takes over 10 ms, under asyncio or uvloop, whether that computes or
 * waits. The time is by the clock, and goes to the stacks that a sampler finds meanwhile.
 */

#pragma D option quiet

python:::loop-blocked
{
    @total_ms[ustack(8)] = sum(args.added);
    @longest_ms[ustack(8)] = max(args.duration);
}

END
{
    normalize(@total_ms, 1000000);
    normalize(@longest_ms, 1000000);
    printa("blocked for %@d ms in all, in callbacks that had run for up to %@d ms, at%k\n", @total_ms, @longest_ms);
}
