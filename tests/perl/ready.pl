#!/usr/bin/env perl
# Work with known totals, for the ready scripts.
use v5.26;
use warnings;
use Time::HiRes qw(sleep);

sub nap {
    my ($depth) = @_;
    nap( $depth - 1 ) if $depth;
    sleep 0.01;
    return;
}

nap(2) for 1 .. 5;
