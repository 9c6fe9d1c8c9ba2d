#!/usr/bin/env perl
# Calls outer twice. The first call's return and the second's entry fall while a stalled trace drops events.
use v5.26;
use warnings;
use Time::HiRes qw(sleep);

sub inner { return 1 }

sub outer {
    my ($is_first) = @_;
    if ($is_first) {
        inner( 'x' x 3000 ) for 1 .. 6000;
        return;
    }
    mkdir 'stalled' or die "cannot make stalled: $!\n";
    sleep 0.01 while ( -s 't.tap' || 0 ) < 2_000_000;
    return inner();
}

outer($_) for 1, 0;
